// The back end for every CPU: 16-byte vectors in plain C++. On x86-64, where SSE2 is a given, it
// names the few instructions that compilers do not find. Each primitive is described here or in
// plain_primitives.inl.
#pragma once

#include "../kernels/prelude.hpp"
#include "x86.hpp"

namespace qarith::detail::inline QARITH_BUILD::portable {

struct backend {};
inline constexpr std::size_t vector_bytes = 16;
inline constexpr bool signed_rows = true;

#include "vectors.inl"

#include "exact_floats.inl"
#include "plain_primitives.inl"

// To nearest. NaN gives 0 or INT32_MIN; a value out of range saturates or gives INT32_MIN.
QARITH_INLINE i32v round_to_int(f32v x) {
#if defined(QARITH_X86)
  return as<i32v>(_mm_cvtps_epi32(x));
#else
  i32v rounded = {};
  for (std::size_t i = 0; i < lanes; ++i) {
    rounded[i] = magnitude_bits(x[i]) < bits_of(0x1p31F)
                     ? static_cast<std::int32_t>(ieee::round(double{x[i]}))
                     : INT32_MIN;
  }
  return rounded;
#endif
}

// Four vectors in order, each value clamped to [0, 255].
QARITH_INLINE u8v narrow_to_bytes(const i32v (&v)[4]) {
#if defined(QARITH_X86)
  return as<u8v>(_mm_packus_epi16(_mm_packs_epi32(__m128i(v[0]), __m128i(v[1])),
                                  _mm_packs_epi32(__m128i(v[2]), __m128i(v[3]))));
#else
  u8v bytes = {};
  for (std::size_t i = 0; i < vector_bytes; ++i) {
    bytes[i] = static_cast<std::uint8_t>(least(most(v[i / lanes][i % lanes], 0), 255));
  }
  return bytes;
#endif
}

// Four vectors plus an offset, each value clamped to [0, 255]. Each 16 bytes of the result take
// four values from the same 16 bytes of each vector. No value is above 2^20.
QARITH_INLINE u8v narrow_by_segments(const i32v (&v)[4], i16v offset) {
#if defined(QARITH_X86)
  const auto words = [&](std::size_t i) {
    return _mm_adds_epi16(_mm_packs_epi32(__m128i(v[i]), __m128i(v[i + 1])), __m128i(offset));
  };
  return as<u8v>(_mm_packus_epi16(words(0), words(2)));
#else
  const i32v wide = splat<i32v>(offset[0]);
  return narrow_to_bytes({v[0] + wide, v[1] + wide, v[2] + wide, v[3] + wide});
#endif
}

// narrow_to_bytes for the lanes' top 16 bits.
QARITH_INLINE u8v high_halves_to_bytes(const i32v (&v)[4]) {
  return narrow_to_bytes({v[0] >> 16, v[1] >> 16, v[2] >> 16, v[3] >> 16});
}

// Whether some lane has none of the bits.
QARITH_INLINE bool any_lacks(i32v v, std::int32_t bits) {
  v &= bits;
#if defined(QARITH_X86)
  return _mm_movemask_epi8(__m128i(v == 0)) != 0;
#else
  return reduce<fold::sum>(v == 0) != 0;
#endif
}

// a[2i] * b[2i] + a[2i + 1] * b[2i + 1] in lane i.
QARITH_INLINE u32v multiply_add_pairs(i16v a, i16v b) {
#if defined(QARITH_X86)
  return as<u32v>(_mm_madd_epi16(__m128i(a), __m128i(b)));
#else
  const i32v low = (as<i32v>(as<u32v>(a) << 16) >> 16) * (as<i32v>(as<u32v>(b) << 16) >> 16);
  return as<u32v>(low) + as<u32v>((as<i32v>(a) >> 16) * (as<i32v>(b) >> 16));
#endif
}

QARITH_INLINE u32v add_pair_products(u32v sums, i16v a, i16v b) {
  return pin_to_register(sums + multiply_add_pairs(a, b));
}

// Adds each lane's four bytes to it.
QARITH_INLINE u32v add_quads(u32v sums, u8v bytes) {
  const u16v pairs = (as<u16v>(bytes) & 0xFF) + (as<u16v>(bytes) >> 8);
  return sums + multiply_add_pairs(as<i16v>(pairs), splat<i16v>(1));
}

// `lanes` binary16 values, widened exactly.
QARITH_INLINE f32v load_float16(const void* from) {
  const i32v bits = load_widened(static_cast<const std::uint16_t*>(from));
  const i32v magnitude = bits & 0x7FFF;
  // The exponent's bias grows by 112. Infinity and NaN take that twice, to reach the top exponent.
  const i32v normal = (magnitude << 13) + (112 << 23) + ((magnitude >= 0x7C00) & 112 << 23);
  const i32v subnormal = as<i32v>(to_float(magnitude)) - (24 << 23);
  const i32v wide = (magnitude >= 0x400 ? normal : subnormal) & (magnitude != 0);
  return as<f32v>(as<u32v>(wide) | as<u32v>(bits & 0x8000) << 16);
}

// from[index[i] % lanes] in lane i, for 4-byte entries.
template <class T>
QARITH_INLINE f32v gather_near(const T* from, u32v index) {
  index &= splat<u32v>(lanes - 1);
  return f32v{load<float>(from + index[0]), load<float>(from + index[1]),
              load<float>(from + index[2]), load<float>(from + index[3])};
}

// Each value clamped to [0, 255]. Each 16 bytes of the result take eight from a, then eight from b.
QARITH_INLINE u8v narrow_words(i16v a, i16v b) {
#if defined(QARITH_X86)
  return as<u8v>(_mm_packus_epi16(__m128i(a), __m128i(b)));
#else
  const i16v top = splat<i16v>(255);
  return shuffle<even_lanes_pattern>(as<u8v>(lane_min(lane_max(a, i16v{}), top)),
                                     as<u8v>(lane_min(lane_max(b, i16v{}), top)));
#endif
}

// Looks up each byte of a vector among 256 entries.
QARITH_IF_USED
struct byte_table {
  QARITH_INLINE explicit byte_table(const std::uint8_t* entries) : bytes(entries) {}
  QARITH_INLINE u8v operator()(u8v x) const {
    std::uint8_t found[vector_bytes];
    store(found, x);
    QARITH_UNROLL for (std::uint8_t& byte : found) byte = bytes[byte];
    return load<u8v>(found);
  }
  const std::uint8_t* bytes;
};

QARITH_SELDOM_BEGIN
#include "../kernels/all.inl"
QARITH_SIMPLE_END
#include "../kernels/quad_unit.inl"
#include "../kernels/tiles.inl"
#include "../kernels/widening_unit.inl"

QARITH_IF_USED
const gemm_kernels& matmul_kernels(backend /*tag*/) {
  static constexpr gemm_kernels kernels = gemm_kernels_for<widening_unit, 4>();
  return kernels;
}

// Weights under 8 bits need registers to unpack in, which SSE2 lacks beside a 2 x 4 tile.
struct sub_byte_unit : widening_unit {
  static constexpr std::size_t vectors(std::size_t count) { return 4 / count; }
};

template <unsigned Kinds>
block_kernels blocked_kernels(backend /*tag*/, const block_panels& b) {
  return block_kernels_for<Kinds, sub_byte_unit, widening_unit, 2>(b);
}

QARITH_IF_USED
winograd_kernels transform_kernels(backend /*tag*/) { return winograd_kernels_at(1); }

template <bool ToCodes>
depthwise_kernel channel_kernel(backend /*tag*/) {
  return &convolve_depthwise<tap_pairs, ToCodes>;
}

}  // namespace qarith::detail::inline QARITH_BUILD::portable
