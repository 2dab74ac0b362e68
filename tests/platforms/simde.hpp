// Forced in front of a test program, this runs every x86 back end on SIMDe's portable versions of
// the intrinsics, so that a CPU without VNNI still checks those sources.
#pragma once

#define QARITH_EMULATE_X86
#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>

#include <cstdint>
#include <cstring>

// SIMDe 0.7.4 lacks these. qarith passes a full mask to all but the load and the store.
// NOLINTBEGIN(bugprone-reserved-identifier): they stand in for the compiler's own names
using __mmask16 = simde__mmask16;

namespace simde_extras {

template <class Narrow, class Wide = std::int32_t, class Packed>
simde__m512i widen(Packed packed) {
  constexpr std::size_t count = 64 / sizeof(Wide);
  Narrow narrow[count];
  std::memcpy(narrow, &packed, sizeof narrow);
  Wide wide[count];
  for (std::size_t i = 0; i < count; ++i) wide[i] = narrow[i];
  return simde_mm512_loadu_si512(wide);
}

inline simde__m512i round(simde__m512 x) {
  simde__m256 halves[2];
  std::memcpy(halves, &x, sizeof halves);
  const simde__m256i rounded[] = {simde_mm256_cvtps_epi32(halves[0]),
                                  simde_mm256_cvtps_epi32(halves[1])};
  return simde_mm512_loadu_si512(rounded);
}

inline simde__m512 widen_halves(simde__m256i packed) {
  const simde__m256 halves[] = {simde_mm256_cvtph_ps(simde_mm256_extracti128_si256(packed, 0)),
                                simde_mm256_cvtph_ps(simde_mm256_extracti128_si256(packed, 1))};
  return simde_mm512_loadu_ps(halves);
}

inline simde__m256i narrow_halves(simde__m512 x) {
  simde__m256 halves[2];
  std::memcpy(halves, &x, sizeof halves);
  return simde_mm256_set_m128i(simde_mm256_cvtps_ph(halves[1], 0),
                               simde_mm256_cvtps_ph(halves[0], 0));
}

inline simde__m512i load_masked(std::uint64_t mask, const void* from) {
  char bytes[64] = {};
  for (int i = 0; i < 64; ++i) {
    if ((mask >> i & 1) != 0) bytes[i] = static_cast<const char*>(from)[i];
  }
  return simde_mm512_loadu_si512(bytes);
}

inline void store_masked(void* to, std::uint64_t mask, simde__m512i v) {
  char bytes[64];
  simde_mm512_storeu_si512(bytes, v);
  for (int i = 0; i < 64; ++i) {
    if ((mask >> i & 1) != 0) static_cast<char*>(to)[i] = bytes[i];
  }
}

}  // namespace simde_extras

#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32
#undef _mm512_madd_epi16  // its alias has the arguments of the masked form
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_cvtepu8_epi16(v) simde_extras::widen<std::uint8_t, std::int16_t>(v)
#undef _mm512_cvtepi8_epi16
#define _mm512_cvtepi8_epi16(v) simde_extras::widen<std::int8_t, std::int16_t>(v)
#define _mm512_maskz_cvtps_ph(mask, v, mode) simde_extras::narrow_halves(v)
#define _mm512_maskz_cvtph_ps(mask, v) simde_extras::widen_halves(v)
#define _mm512_maskz_cvtepi8_epi32(mask, v) simde_extras::widen<std::int8_t>(v)
#define _mm512_maskz_cvtepu8_epi32(mask, v) simde_extras::widen<std::uint8_t>(v)
#define _mm512_maskz_cvtepi16_epi32(mask, v) simde_extras::widen<std::int16_t>(v)
#define _mm512_maskz_cvtepu16_epi32(mask, v) simde_extras::widen<std::uint16_t>(v)
#define _mm512_maskz_cvtps_epi32(mask, v) simde_extras::round(v)
#define _mm512_maskz_loadu_epi8 simde_extras::load_masked
#define _mm512_mask_storeu_epi8 simde_extras::store_masked
#define _mm512_stream_ps simde_mm512_storeu_ps
#define _mm512_testn_epi32_mask(a, b) (simde_mm512_test_epi32_mask(a, b) ^ 0xFFFF)
// NOLINTEND(bugprone-reserved-identifier)
