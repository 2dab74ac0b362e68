// AVX2 with FMA. portable.hpp describes the primitives.
#pragma once

#include "x86.hpp"

#if defined(QARITH_X86)
QARITH_X86_BEGIN("avx2,fma,f16c,popcnt")
namespace qarith::detail::inline QARITH_BUILD::avx2 {

struct backend {};
inline constexpr std::size_t vector_bytes = 32;
inline constexpr bool signed_rows = true;

#include "vectors.inl"

#include "exact_floats.inl"

using raw = __m256i;  // raw(v) is a cast

QARITH_INLINE f32v estimate_multiply_add(f32v a, f32v b, f32v c) {
  return _mm256_fmadd_ps(a, b, c);
}
QARITH_INLINE i32v round_to_int(f32v x) { return as<i32v>(_mm256_cvtps_epi32(x)); }
QARITH_INLINE bool any_lacks(i32v v, std::int32_t bits) {
  return _mm256_movemask_epi8(raw((v & bits) == 0)) != 0;
}
QARITH_INLINE bool any_less(i16v a, i16v b) { return _mm256_movemask_epi8(raw(a < b)) != 0; }

QARITH_INLINE u8v narrow_to_bytes(const i32v (&v)[4]) {
  const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(raw(v[0]), raw(v[1])),
                                            _mm256_packs_epi32(raw(v[2]), raw(v[3])));
  return as<u8v>(_mm256_permutevar8x32_epi32(bytes, raw(i32v{0, 4, 1, 5, 2, 6, 3, 7})));
}

QARITH_INLINE u8v narrow_by_segments(const i32v (&v)[4], i16v offset) {
  return as<u8v>(_mm256_packus_epi16(
      _mm256_adds_epi16(_mm256_packs_epi32(raw(v[0]), raw(v[1])), raw(offset)),
      _mm256_adds_epi16(_mm256_packs_epi32(raw(v[2]), raw(v[3])), raw(offset))));
}

QARITH_INLINE u8v high_halves_to_bytes(const i32v (&v)[4]) {
  const __m256i bytes = _mm256_packus_epi16(raw(alternate_high_halves(v[0], v[1])),
                                            raw(alternate_high_halves(v[2], v[3])));
  // Each 8 bytes now hold two vectors' lanes in turn. The shuffle puts each vector's four together.
  const u32v apart = u32v{0, 1, 8, 9, 0, 1, 8, 9} * 0x01010101 + 0x06040200;
  return as<u8v>(_mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(bytes, raw(apart)),
                                             raw(i32v{0, 4, 1, 5, 2, 6, 3, 7})));
}

QARITH_INLINE i32v load_widened(const std::int8_t* from) {
  return as<i32v>(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(load<long long>(from))));
}
QARITH_INLINE i32v load_widened(const std::uint8_t* from) {
  return as<i32v>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<long long>(from))));
}
QARITH_INLINE i32v load_widened(const std::int16_t* from) {
  return as<i32v>(_mm256_cvtepi16_epi32(load<__m128i>(from)));
}
QARITH_INLINE i32v load_widened(const std::uint16_t* from) {
  return as<i32v>(_mm256_cvtepu16_epi32(load<__m128i>(from)));
}
QARITH_INLINE i32v load_widened(const std::int32_t* from) { return load<i32v>(from); }

QARITH_INLINE u16v to_float16(backend /*tag*/, f32v a, f32v b) {
  return as<u16v>(_mm256_inserti128_si256(_mm256_castsi128_si256(_mm256_cvtps_ph(a, 0)),
                                          _mm256_cvtps_ph(b, 0), 1));
}
QARITH_INLINE u16v high_halves(backend /*tag*/, f32v a, f32v b) {
  const __m256i by_segments = _mm256_packus_epi32(raw(as<u32v>(a) >> 16), raw(as<u32v>(b) >> 16));
  return as<u16v>(_mm256_permute4x64_epi64(by_segments, 0xD8));
}
QARITH_INLINE f32v load_float16(const void* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }

QARITH_INLINE i16v load_as_words(const std::int8_t* from) {
  return as<i16v>(_mm256_cvtepi8_epi16(load<__m128i>(from)));
}
QARITH_INLINE u16v load_as_words(const std::uint8_t* from) {
  return as<u16v>(_mm256_cvtepu8_epi16(load<__m128i>(from)));
}

QARITH_INLINE u8v load_first(const void* from, std::size_t count) {
  const auto* const bytes = static_cast<const std::uint8_t*>(from);
  const __m128i low = __m128i(load_short(bytes, count));
  const __m128i high = count > 16 ? __m128i(load_short(bytes + 16, count - 16)) : __m128i{};
  return as<u8v>(_mm256_inserti128_si256(_mm256_castsi128_si256(low), high, 1));
}

QARITH_INLINE void store_lanes(void* to, u32v v, std::size_t count) {
  _mm256_maskstore_epi32(static_cast<int*>(to), raw(iota<i32v>() < splat<i32v>(count)), raw(v));
}

QARITH_INLINE u8v load_segments(const std::uint8_t* from, std::size_t stride) {
  return as<u8v>(_mm256_inserti128_si256(_mm256_castsi128_si256(load<__m128i>(from)),
                                         load<__m128i>(from + stride), 1));
}

template <class T>
QARITH_INLINE f32v gather_near(const T* from, u32v index) {
  return _mm256_permutevar8x32_ps(load<f32v>(from), raw(index));
}

QARITH_INLINE void store_uncached(void* to, u8v v) {
  _mm256_stream_ps(static_cast<float*>(to), as<f32v>(v));
}
QARITH_INLINE void finish_uncached_stores() { _mm_sfence(); }

QARITH_INLINE u32v multiply_add_pairs(i16v a, i16v b) {
  return as<u32v>(_mm256_madd_epi16(raw(a), raw(b)));
}

// The same for bytes, u unsigned and s signed. A pair's sum saturates at 16 bits.
QARITH_INLINE i16v multiply_add_byte_pairs(u8v u, u8v s) {
  return as<i16v>(_mm256_maddubs_epi16(raw(u), raw(s)));
}

// Those two, added to sums. The inner loops need all 16 registers, and compilers spill some unless
// they are told that the sums stay in place.
#if defined(QARITH_EMULATE_X86)
QARITH_INLINE u32v add_pair_products(u32v sums, i16v a, i16v b) {
  return sums + multiply_add_pairs(a, b);
}
QARITH_INLINE u16v add_byte_products(u16v sums, u8v u, u8v s) {
  return sums + as<u16v>(multiply_add_byte_pairs(u, s));
}
#else
#define QARITH_ACCUMULATE(function, Sums, Factor, multiply, add)                        \
  QARITH_INLINE Sums function(Sums sums, Factor a, Factor b) {                          \
    [[maybe_unused]] Sums products;                                                     \
    asm volatile(multiply " {%3, %2, %1|%1, %2, %3}\n\t" add " {%1, %0, %0|%0, %0, %1}" \
                 : "+x"(sums), "=&x"(products)                                          \
                 : "x"(a), "x"(b));                                                     \
    return sums;                                                                        \
  }
QARITH_ACCUMULATE(add_pair_products, u32v, i16v, "vpmaddwd", "vpaddd")
QARITH_ACCUMULATE(add_byte_products, u16v, u8v, "vpmaddubsw", "vpaddw")
#undef QARITH_ACCUMULATE
#endif

// These serve the choice between 16-bit sums and widening. Their bytes are signed.
QARITH_INLINE u8v magnitudes(u8v v) { return as<u8v>(_mm256_abs_epi8(raw(v))); }
QARITH_INLINE u16v magnitudes(i16v v) { return as<u16v>(_mm256_abs_epi16(raw(v))); }
QARITH_INLINE u8v clipped_difference(u8v a, u8v b) {
  return as<u8v>(_mm256_subs_epi8(raw(a), raw(b)));
}
QARITH_INLINE u16v clipped_difference(u16v a, u16v b) {
  return as<u16v>(_mm256_subs_epu16(raw(a), raw(b)));
}
QARITH_INLINE u16v clipped_sum(u16v a, u16v b) {
  return as<u16v>(_mm256_adds_epu16(raw(a), raw(b)));
}
// Sixteen bytes, in both halves.
QARITH_INLINE u8v load_twice(const void* from) {
  return as<u8v>(_mm256_broadcastsi128_si256(load<__m128i>(from)));
}

// The reverse of load_segments.
QARITH_INLINE void store_segments(std::uint8_t* to, std::size_t stride, i16v v) {
  store(to, _mm256_castsi256_si128(raw(v)));
  store(to + stride, _mm256_extracti128_si256(raw(v), 1));
}

// A bit for each lane of two masks: the first halves of a and of b, then their second halves.
QARITH_INLINE std::uint32_t top_bits(u16v a, u16v b) {
  return static_cast<std::uint32_t>(_mm256_movemask_epi8(_mm256_packs_epi16(raw(a), raw(b))));
}

// Moves bytes within each 16, to make 16-bit numbers of them. An index of 128 gives a zero.
QARITH_INLINE i16v pick_bytes(u8v v, u32v indices) {
  return as<i16v>(_mm256_shuffle_epi8(raw(v), raw(indices)));
}

QARITH_INLINE f32v load_bfloat16(const void* from) {
  return as<f32v>(pick_bytes(load_twice(from), iota<u32v>() * 0x02020000 + 0x01008080));
}

QARITH_INLINE u32v add_quads(u32v sums, u8v bytes) {
  return sums + multiply_add_pairs(multiply_add_byte_pairs(bytes, splat<u8v>(1)), splat<i16v>(1));
}

QARITH_INLINE u8v narrow_words(i16v a, i16v b) {
  return as<u8v>(_mm256_packus_epi16(raw(a), raw(b)));
}

// A shuffle reads 16 entries, and gives 0 for a negative index. So each half of the table is held
// as the XORs of neighbouring rows of 16, and those up to an index's own row add up to its entry.
QARITH_IF_USED
struct byte_table {
  QARITH_INLINE explicit byte_table(const std::uint8_t* entries) {
    QARITH_UNROLL for (std::size_t r = 0; r < 16; ++r) {
      rows[r] = load_twice(entries + 16 * r);
      if (r % 8 != 0) rows[r] ^= load_twice(entries + 16 * (r - 1));
    }
  }
  QARITH_INLINE u8v operator()(u8v x) const {
    u8v index = x & 127;
    u8v low = {};
    u8v high = {};
    QARITH_UNROLL for (std::size_t r = 0; r < 8; ++r) {
      low = opaque(low ^ as<u8v>(pick_bytes(rows[r], as<u32v>(index))));
      high = opaque(high ^ as<u8v>(pick_bytes(rows[r + 8], as<u32v>(index))));
      index = opaque(index - 16);
    }
    return as<u8v>(_mm256_blendv_epi8(raw(low), raw(high), raw(x)));
  }
  u8v rows[16];
};

#include "../kernels/all.inl"
#include "../kernels/few_rows.inl"
#include "../kernels/quad_unit.inl"
#include "../kernels/tiles.inl"
#include "../kernels/widening_unit.inl"

// clang-format off
#include "../kernels/avx2/all.inl"
// clang-format on

QARITH_IF_USED
const gemm_kernels& matmul_kernels(backend /*tag*/) { return planned_kernels; }

// With weights of under 8 bits, 16-bit sums need no proof. Each quad adds two products to a lane,
// and n products reach n * 128 * (2^bits - 1) at most.
struct short_sum_unit : quad_unit {
  static constexpr std::size_t run_quads(std::size_t bits) { return 128 >> bits; }
  static constexpr std::size_t vectors(std::size_t count) { return count <= 2 ? 4 : 2; }
  using sums = u16v;

  QARITH_INLINE static u16v first(u8v a, u8v b) {
    return as<u16v>(pin_to_register(multiply_add_byte_pairs(b, a)));
  }
  QARITH_INLINE static u16v accumulate(u16v s, u8v a, u8v b) { return add_byte_products(s, b, a); }
  QARITH_INLINE static u32v row(u16v s, std::size_t /*r*/) {
    return multiply_add_pairs(as<i16v>(s), splat<i16v>(1));
  }
  QARITH_INLINE static u32v weighed(u16v s, i16v words) {
    const u32v high_twice = u32v{0, 1, 2, 3, 0, 1, 2, 3} * 0x04040404 + 0x03020302;
    return multiply_add_pairs(as<i16v>(s), pick_bytes(as<u8v>(words), high_twice));
  }
};

template <unsigned Kinds>
block_kernels blocked_kernels(backend /*tag*/, const block_panels& b) {
  return block_kernels_for<Kinds, short_sum_unit, widening_unit>(b);
}

QARITH_IF_USED
winograd_kernels transform_kernels(backend /*tag*/) { return winograd_kernels_at(1.7); }

QARITH_IF_USED
code_product_kernels code_kernels(backend /*tag*/) { return code_product_kernels_for<pair_unit>(); }

template <bool ToCodes>
depthwise_kernel channel_kernel(backend /*tag*/) {
  return &convolve_depthwise<tap_digits, ToCodes>;
}

}  // namespace qarith::detail::inline QARITH_BUILD::avx2
QARITH_X86_END
#endif
