// Which instructions this CPU and its operating system can run.
#pragma once

#include <cstddef>

#include "compiler.hpp"

#if defined(QARITH_X86)
#include <cpuid.h>
#endif

#if defined(__APPLE__)
#include <sys/sysctl.h>

#include <cstdlib>
#elif defined(QARITH_ARM) && (defined(__linux__) || defined(__FreeBSD__))
#include <sys/auxv.h>
#elif defined(QARITH_ARM) && defined(_WIN32)
// As <windows.h> declares it. That header would bring its macros into the caller's code.
extern "C" __declspec(dllimport) int __stdcall IsProcessorFeaturePresent(unsigned long feature);
#endif

namespace qarith::detail::inline QARITH_BUILD {

struct cpu_features {
  bool avx2 = false;  // with FMA, F16C and POPCNT
  bool avx_vnni = false;
  bool avx512_vnni = false;  // with F, BW, DQ and VL
  bool neon = false;
  bool neon_dot = false;
  bool neon_i8mm = false;  // with the dot product
};

#if defined(__APPLE__)
inline bool system_reports(const char* feature) {
  int value = 0;
  std::size_t size = sizeof value;
  return sysctlbyname(feature, &value, &size, nullptr, 0) == 0 && value != 0;
}

// Before macOS 12.2, which is Darwin 21.3, a signal could corrupt the AVX-512 mask registers.
inline bool system_keeps_masks() {
  char release[64] = {};  // such as "21.3.0"
  std::size_t size = sizeof release - 1;
  if (sysctlbyname("kern.osrelease", release, &size, nullptr, 0) != 0) return false;
  char* rest = nullptr;
  const long first = std::strtol(release, &rest, 10);
  return first > 21 || (first == 21 && *rest == '.' && std::strtol(rest + 1, nullptr, 10) >= 3);
}
#elif defined(QARITH_ARM) && defined(__linux__)
inline unsigned long capabilities(unsigned long word) { return getauxval(word); }
#elif defined(QARITH_ARM) && defined(__FreeBSD__)
// FreeBSD gives the capability bits the same meanings as Linux does.
inline unsigned long capabilities(int word) {
  unsigned long bits = 0;
  return elf_aux_info(word, &bits, sizeof bits) == 0 ? bits : 0;
}
#endif

#if defined(QARITH_EMULATE_X86)

inline cpu_features detect_cpu() { return {.avx2 = true, .avx_vnni = true, .avx512_vnni = true}; }

#elif defined(QARITH_X86)

[[gnu::cold]] inline cpu_features detect_cpu() {
  struct leaf {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    leaf(unsigned number, unsigned sub) { __get_cpuid_count(number, sub, &eax, &ebx, &ecx, &edx); }
  };
  const auto has = [](unsigned word, unsigned bits) { return (word & bits) == bits; };
  cpu_features found;
  if (!has(leaf(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C | bit_POPCNT)) return found;

  // XCR0 says which registers the system saves: 0x06 for YMM, and 0xE0 more for ZMM and masks.
  unsigned saved = 0;
  [[maybe_unused]] unsigned high = 0;
  asm volatile("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
#if defined(__APPLE__)
  // macOS turns the AVX-512 registers on when a thread first uses them, so XCR0 does not tell.
  saved &= ~0xE0U;
  if (system_reports("hw.optional.avx512f") && system_keeps_masks()) saved |= 0xE0;
#endif
  const leaf extended(7, 0);
  found.avx2 = has(saved, 0x06) && has(extended.ebx, bit_AVX2);
  found.avx_vnni = found.avx2 && extended.eax >= 1 && has(leaf(7, 1).eax, 1U << 4);
  found.avx512_vnni = found.avx2 && has(saved, 0xE0) && has(extended.ecx, bit_AVX512VNNI) &&
                      has(extended.ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
  return found;
}

#elif defined(QARITH_ARM)

inline cpu_features detect_cpu() {
  bool dot = false;
  bool i8mm = false;
#if defined(__APPLE__)
  dot = system_reports("hw.optional.arm.FEAT_DotProd");
  i8mm = system_reports("hw.optional.arm.FEAT_I8MM");
#elif defined(__linux__) || defined(__FreeBSD__)
  dot = (capabilities(AT_HWCAP) & (1UL << 20)) != 0;    // HWCAP_ASIMDDP
  i8mm = (capabilities(AT_HWCAP2) & (1UL << 13)) != 0;  // HWCAP2_I8MM
#elif defined(_WIN32)
  dot = IsProcessorFeaturePresent(43) != 0;   // PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE
  i8mm = IsProcessorFeaturePresent(66) != 0;  // PF_ARM_V82_I8MM_INSTRUCTIONS_AVAILABLE
#endif
  return {.neon = true, .neon_dot = dot, .neon_i8mm = dot && i8mm};
}

#else

inline cpu_features detect_cpu() { return {}; }

#endif

inline const cpu_features& cpu() {
  static const cpu_features features = detect_cpu();
  return features;
}

}  // namespace qarith::detail::inline QARITH_BUILD
