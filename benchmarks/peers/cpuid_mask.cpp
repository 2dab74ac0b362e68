#include "peers/cpuid_mask.hpp"

#if defined(__x86_64__)

#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <initializer_list>
#include <string_view>

namespace bench {
namespace {

constexpr unsigned bits(std::initializer_list<int> positions) {
  unsigned mask = 0;
  for (const int position : positions) mask |= 1U << position;
  return mask;
}

// AVX-512 and AMX in leaf 7, subleaf 0.
constexpr unsigned hidden_ebx = bits({16, 17, 21, 26, 27, 28, 30, 31});
constexpr unsigned hidden_ecx = bits({1, 6, 11, 12, 14});
constexpr unsigned hidden_edx = bits({2, 3, 8, 22, 23, 24, 25});

bool allow_cpuid(bool allowed) {
  return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed ? 1L : 0L) == 0;
}

void answer_cpuid(int, siginfo_t* info, void* context) {
  constexpr std::string_view opcode = "\x0f\xa2";
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the register holds an address
  const auto* instruction = reinterpret_cast<const char*>(registers[REG_RIP]);
  if (info->si_code != SI_KERNEL || std::string_view(instruction, opcode.size()) != opcode) {
    std::signal(SIGSEGV, SIG_DFL);  // a real fault, which recurs on return
    return;
  }

  const auto leaf = static_cast<unsigned>(registers[REG_RAX]);
  const auto subleaf = static_cast<unsigned>(registers[REG_RCX]);
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  allow_cpuid(true);
  __cpuid_count(leaf, subleaf, eax, ebx, ecx, edx);
  allow_cpuid(false);
  if (leaf == 7 && subleaf == 0) {
    ebx &= ~hidden_ebx;
    ecx &= ~hidden_ecx;
    edx &= ~hidden_edx;
  } else if (leaf == 7) {
    eax = ebx = ecx = edx = 0;  // AVX-VNNI and later extensions
  }
  registers[REG_RAX] = eax;
  registers[REG_RBX] = ebx;
  registers[REG_RCX] = ecx;
  registers[REG_RDX] = edx;
  registers[REG_RIP] += opcode.size();
}

bool asks_for_avx2(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    const std::string_view flag = argv[i];
    if (flag == "--isa=avx2") return true;
    if (flag == "avx2" && std::string_view(argv[i - 1]) == "--isa") return true;
  }
  return false;
}

void mask_cpuid_if_asked(int argc, char** argv, char** /*environment*/) {
  if (!asks_for_avx2(argc, argv)) return;
  struct sigaction action{};
  action.sa_sigaction = answer_cpuid;
  action.sa_flags = SA_SIGINFO;
  if (sigaction(SIGSEGV, &action, nullptr) == 0) allow_cpuid(false);
}

// Runs before any shared library's constructor, since those may already ask for the CPU.
[[gnu::used, gnu::section(".preinit_array")]] auto* const before_libraries = mask_cpuid_if_asked;

}  // namespace

bool cpuid_is_masked() { return syscall(SYS_arch_prctl, ARCH_GET_CPUID, 0L) == 0; }

}  // namespace bench

#else

bool bench::cpuid_is_masked() { return false; }

#endif
