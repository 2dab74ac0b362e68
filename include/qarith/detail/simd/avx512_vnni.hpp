// AVX-512 with VNNI. portable.hpp describes the primitives.
#pragma once

#include "x86.hpp"

#if defined(QARITH_X86)
QARITH_X86_BEGIN("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
namespace qarith::detail::inline QARITH_BUILD::avx512_vnni {

struct backend {};
inline constexpr std::size_t vector_bytes = 64;
inline constexpr bool signed_rows = true;

#include "vectors.inl"

#include "exact_floats.inl"

using raw = __m512i;  // raw(v) is a cast

// GCC 12 warns about its own unmasked intrinsics. With this mask the instructions are the same.
inline constexpr __mmask16 all = 0xFFFF;

QARITH_INLINE f32v estimate_multiply_add(f32v a, f32v b, f32v c) {
  return _mm512_fmadd_ps(a, b, c);
}
QARITH_INLINE i32v round_to_int(f32v x) { return as<i32v>(_mm512_maskz_cvtps_epi32(all, x)); }
QARITH_INLINE bool any_lacks(i32v v, std::int32_t bits) {
  return _mm512_testn_epi32_mask(raw(v), raw(splat<i32v>(bits))) != 0;
}
QARITH_INLINE bool any_less(i16v a, i16v b) {
  return _mm512_cmpge_epi16_mask(raw(a), raw(b)) != UINT32_MAX;
}

QARITH_INLINE u8v narrow_to_bytes(const i32v (&v)[4]) {
  const __m512i bytes = _mm512_packus_epi16(_mm512_packs_epi32(raw(v[0]), raw(v[1])),
                                            _mm512_packs_epi32(raw(v[2]), raw(v[3])));
  const i32v order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return as<u8v>(_mm512_maskz_permutexvar_epi32(all, raw(order), bytes));
}

QARITH_INLINE u8v narrow_by_segments(const i32v (&v)[4], i16v offset) {
  return as<u8v>(_mm512_packus_epi16(
      _mm512_adds_epi16(_mm512_packs_epi32(raw(v[0]), raw(v[1])), raw(offset)),
      _mm512_adds_epi16(_mm512_packs_epi32(raw(v[2]), raw(v[3])), raw(offset))));
}

QARITH_INLINE u8v high_halves_to_bytes(const i32v (&v)[4]) {
  const __m512i odd = raw(iota<u16v>() * 2 + 1);
  const __m512i bytes = _mm512_packus_epi16(_mm512_permutex2var_epi16(raw(v[0]), odd, raw(v[1])),
                                            _mm512_permutex2var_epi16(raw(v[2]), odd, raw(v[3])));
  const i32v order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
  return as<u8v>(_mm512_maskz_permutexvar_epi32(all, raw(order), bytes));
}

QARITH_INLINE i32v load_widened(const std::int8_t* from) {
  return as<i32v>(_mm512_maskz_cvtepi8_epi32(all, load<__m128i>(from)));
}
QARITH_INLINE i32v load_widened(const std::uint8_t* from) {
  return as<i32v>(_mm512_maskz_cvtepu8_epi32(all, load<__m128i>(from)));
}
QARITH_INLINE i32v load_widened(const std::int16_t* from) {
  return as<i32v>(_mm512_maskz_cvtepi16_epi32(all, load<__m256i>(from)));
}
QARITH_INLINE i32v load_widened(const std::uint16_t* from) {
  return as<i32v>(_mm512_maskz_cvtepu16_epi32(all, load<__m256i>(from)));
}
QARITH_INLINE i32v load_widened(const std::int32_t* from) { return load<i32v>(from); }

QARITH_INLINE u16v to_float16(backend /*tag*/, f32v a, f32v b) {
  const __m512i low = _mm512_castsi256_si512(_mm512_maskz_cvtps_ph(all, a, 0));
  return as<u16v>(_mm512_maskz_inserti64x4(0xFF, low, _mm512_maskz_cvtps_ph(all, b, 0), 1));
}
QARITH_INLINE f32v load_float16(const void* from) {
  return _mm512_maskz_cvtph_ps(all, load<__m256i>(from));
}
QARITH_INLINE f32v load_bfloat16(const void* from) {
  return as<f32v>(_mm512_maskz_permutexvar_epi16(0xAAAAAAAA, raw(iota<u32v>() << 16),
                                                 _mm512_castsi256_si512(load<__m256i>(from))));
}

QARITH_INLINE i16v load_as_words(const std::int8_t* from) {
  return as<i16v>(_mm512_cvtepi8_epi16(load<__m256i>(from)));
}
QARITH_INLINE u16v load_as_words(const std::uint8_t* from) {
  return as<u16v>(_mm512_cvtepu8_epi16(load<__m256i>(from)));
}

QARITH_INLINE u8v load_first(const void* from, std::size_t count) {
  return as<u8v>(_mm512_maskz_loadu_epi8(~std::uint64_t{0} >> (64 - count), from));
}

template <class V>
QARITH_INLINE void store_masked(backend /*tag*/, void* to, V v, std::size_t bytes) {
  _mm512_mask_storeu_epi8(to, (std::uint64_t{1} << bytes) - 1, raw(v));
}

QARITH_INLINE u8v load_segments(const std::uint8_t* from, std::size_t stride) {
  __m512i v = _mm512_maskz_broadcast_i32x4(all, load<__m128i>(from));
  v = _mm512_mask_broadcast_i32x4(v, 0x00F0, load<__m128i>(from + stride));
  v = _mm512_mask_broadcast_i32x4(v, 0x0F00, load<__m128i>(from + 2 * stride));
  return as<u8v>(_mm512_mask_broadcast_i32x4(v, 0xF000, load<__m128i>(from + 3 * stride)));
}

template <class T>
QARITH_INLINE f32v gather_near(const T* from, u32v index) {
  return _mm512_maskz_permutexvar_ps(all, raw(index), load<f32v>(from));
}

QARITH_INLINE void store_uncached(void* to, u8v v) {
  _mm512_stream_ps(static_cast<float*>(to), as<f32v>(v));
}
QARITH_INLINE void finish_uncached_stores() { _mm_sfence(); }

QARITH_INLINE u32v dot(u32v sums, u8v unsigned_quads, u8v signed_quads) {
  return as<u32v>(_mm512_dpbusd_epi32(raw(sums), raw(unsigned_quads), raw(signed_quads)));
}

QARITH_INLINE u32v add_pair_products(u32v sums, i16v a, i16v b) {
  return as<u32v>(_mm512_dpwssd_epi32(raw(sums), raw(a), raw(b)));
}

QARITH_INLINE u32v add_quads(u32v sums, u8v bytes) { return dot(sums, bytes, splat<u8v>(1)); }

QARITH_INLINE u32v multiply_add_pairs(i16v a, i16v b) {
  return as<u32v>(_mm512_madd_epi16(raw(a), raw(b)));
}

QARITH_INLINE i16v multiply_add_byte_pairs(u8v u, u8v s) {
  return as<i16v>(_mm512_maddubs_epi16(raw(u), raw(s)));
}

QARITH_INLINE u8v narrow_words(i16v a, i16v b) {
  return as<u8v>(_mm512_packus_epi16(raw(a), raw(b)));
}

// Permutes read 64 words of two entries each. The low bit of an index then picks one of the two.
QARITH_INLINE u16v choose_entry(u16v index, u16v low, u16v high) {
  const u16v both = (index & 128) == 0 ? low : high;
  return (index & 1) == 0 ? both : both >> 8;
}
QARITH_IF_USED
struct byte_table {
  QARITH_INLINE explicit byte_table(const std::uint8_t* entries) {
    QARITH_UNROLL for (std::size_t r = 0; r < 4; ++r) rows[r] = load<u16v>(entries + 64 * r);
  }
  QARITH_INLINE u8v operator()(u8v x) const {
    u16v found[2];
    QARITH_UNROLL for (std::size_t h = 0; h < 2; ++h) {
      const u16v index = h == 0 ? as<u16v>(x) : as<u16v>(x) >> 8;
      const __m512i word = raw(index >> 1);
      const u16v low = as<u16v>(_mm512_permutex2var_epi16(raw(rows[0]), word, raw(rows[1])));
      const u16v high = as<u16v>(_mm512_permutex2var_epi16(raw(rows[2]), word, raw(rows[3])));
      found[h] = choose_entry(index, low, high);
    }
    return as<u8v>((found[0] & 255) | found[1] << 8);
  }
  u16v rows[4];
};

#include "../kernels/all.inl"
#include "../kernels/few_rows.inl"
#include "../kernels/quad_unit.inl"
#include "../kernels/tiles.inl"

struct vnni_unit : quad_unit {
  static constexpr std::size_t tile_rows = 8;
  static constexpr std::size_t vectors(std::size_t count) { return count <= 6 ? 4 : 3; }
  QARITH_INLINE static u32v accumulate(u32v s, u8v a, u8v b) { return dot(s, b, a); }
};

QARITH_IF_USED
const gemm_kernels& matmul_kernels(backend /*tag*/) {
  static constexpr gemm_kernels kernels = gemm_kernels_for<vnni_unit>();
  return kernels;
}

template <unsigned Kinds>
block_kernels blocked_kernels(backend /*tag*/, const block_panels& b) {
  return block_kernels_for<Kinds, vnni_unit, vnni_unit, 6>(b);
}

QARITH_IF_USED
winograd_kernels transform_kernels(backend /*tag*/) { return winograd_kernels_at(2); }

QARITH_IF_USED
code_product_kernels code_kernels(backend /*tag*/) {
  return code_product_kernels_for<unsigned_row_unit<vnni_unit>>();
}

template <bool ToCodes>
depthwise_kernel channel_kernel(backend /*tag*/) {
  return &convolve_depthwise<tap_quads<vnni_unit>, ToCodes>;
}

}  // namespace qarith::detail::inline QARITH_BUILD::avx512_vnni
QARITH_X86_END
#endif
