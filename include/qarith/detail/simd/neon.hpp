// NEON, which every AArch64 CPU has. portable.hpp describes the primitives.
#pragma once

#include "../kernels/prelude.hpp"

#if defined(QARITH_ARM)
#include <arm_neon.h>

namespace qarith::detail::inline QARITH_BUILD::neon {

struct backend {};
inline constexpr std::size_t vector_bytes = 16;
inline constexpr bool signed_rows = false;  // both operands need one sign, and B is unsigned

#include "vectors.inl"

#include "exact_floats.inl"
#include "plain_primitives.inl"

QARITH_INLINE i32v round_to_int(f32v x) { return as<i32v>(vcvtnq_s32_f32(as<float32x4_t>(x))); }

QARITH_INLINE bool any_lacks(i32v v, std::int32_t bits) {
  return vminvq_u32(as<uint32x4_t>(v & bits)) == 0;
}

QARITH_INLINE u8v narrow_to_bytes(const i32v (&v)[4]) {
  const int16x8_t low = vqmovn_high_s32(vqmovn_s32(as<int32x4_t>(v[0])), as<int32x4_t>(v[1]));
  const int16x8_t high = vqmovn_high_s32(vqmovn_s32(as<int32x4_t>(v[2])), as<int32x4_t>(v[3]));
  return as<u8v>(vqmovun_high_s16(vqmovun_s16(low), high));
}

QARITH_INLINE u8v narrow_by_segments(const i32v (&v)[4], i16v offset) {
  const int16x8_t low = vqmovn_high_s32(vqmovn_s32(as<int32x4_t>(v[0])), as<int32x4_t>(v[1]));
  const int16x8_t high = vqmovn_high_s32(vqmovn_s32(as<int32x4_t>(v[2])), as<int32x4_t>(v[3]));
  return as<u8v>(vqmovun_high_s16(vqmovun_s16(vqaddq_s16(low, as<int16x8_t>(offset))),
                                  vqaddq_s16(high, as<int16x8_t>(offset))));
}

QARITH_INLINE u8v high_halves_to_bytes(const i32v (&v)[4]) {
  const int16x8_t low = vuzp2q_s16(as<int16x8_t>(v[0]), as<int16x8_t>(v[1]));
  const int16x8_t high = vuzp2q_s16(as<int16x8_t>(v[2]), as<int16x8_t>(v[3]));
  return as<u8v>(vqmovun_high_s16(vqmovun_s16(low), high));
}

template <class T>
QARITH_INLINE f32v gather_near(const T* from, u32v index) {
  const u32v bytes = index % lanes * 0x04040404 + 0x03020100;
  return as<f32v>(vqtbl1q_u8(load<uint8x16_t>(from), as<uint8x16_t>(bytes)));
}

QARITH_INLINE u16v to_float16(backend /*tag*/, f32v a, f32v b) {
  return as<u16v>(vcvt_high_f16_f32(vcvt_f16_f32(as<float32x4_t>(a)), as<float32x4_t>(b)));
}
QARITH_INLINE f32v load_float16(const void* from) {
  return as<f32v>(vcvt_f32_f16(vreinterpret_f16_u16(load<uint16x4_t>(from))));
}

QARITH_INLINE u32v multiply_add_pairs(i16v a, i16v b) {
  const auto left = as<int16x8_t>(a);
  const auto right = as<int16x8_t>(b);
  return as<u32v>(
      vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)), vmull_high_s16(left, right)));
}

QARITH_INLINE u32v add_quads(u32v sums, u8v bytes) {
  return as<u32v>(vpadalq_u16(as<uint32x4_t>(sums), vpaddlq_u8(as<uint8x16_t>(bytes))));
}

QARITH_INLINE u32v add_pair_products(u32v sums, i16v a, i16v b) {
  return pin_to_register(sums + multiply_add_pairs(a, b));
}

QARITH_INLINE u8v narrow_words(i16v a, i16v b) {
  return as<u8v>(vqmovun_high_s16(vqmovun_s16(as<int16x8_t>(a)), as<int16x8_t>(b)));
}

QARITH_IF_USED
struct byte_table {
  QARITH_INLINE explicit byte_table(const std::uint8_t* entries) {
    std::memcpy(rows, entries, sizeof rows);
  }
  QARITH_INLINE u8v operator()(u8v x) const {
    uint8x16_t found = vqtbl4q_u8(rows[0], as<uint8x16_t>(x));
    QARITH_UNROLL for (std::size_t r = 1; r < 4; ++r) {
      found = vqtbx4q_u8(found, rows[r], as<uint8x16_t>(x - splat<u8v>(64 * r)));
    }
    return as<u8v>(found);
  }
  uint8x16x4_t rows[4];
};

#include "../kernels/all.inl"
#include "../kernels/quad_unit.inl"
#include "../kernels/tiles.inl"

// A product of two bytes fits in 16 bits. Each column keeps two sums of such pairs until the end.
struct long_multiply_unit : quad_unit {
  static constexpr std::size_t tile_rows = 2;  // leaves registers for the products in flight
  static constexpr std::size_t vectors(std::size_t /*count*/) { return 4; }
  struct sums {
    uint32x4_t low, high;
  };

  // The asm keeps GCC from starting a second row's products, which would spill, and Clang from
  // taking the high halves apart because they equal the low ones.
  QARITH_INLINE static u8v left(const std::uint8_t* a) {
    u8v codes = broadcast<u8v>(a);
    asm volatile("" : "+w"(codes) : : "memory");
    return codes;
  }
  QARITH_INLINE static sums accumulate(sums s, u8v left, u8v right) {
    const auto a = as<uint8x16_t>(left);
    const auto b = as<uint8x16_t>(right);
    return {vpadalq_u16(s.low, vmull_u8(vget_low_u8(a), vget_low_u8(b))),
            vpadalq_u16(s.high, vmull_high_u8(a, b))};
  }
  QARITH_INLINE static u32v row(sums s, std::size_t /*r*/) {
    return as<u32v>(vpaddq_u32(s.low, s.high));
  }
};

QARITH_IF_USED
const gemm_kernels& matmul_kernels(backend /*tag*/) {
  static constexpr gemm_kernels kernels = gemm_kernels_for<long_multiply_unit>();
  return kernels;
}

// Blocked layers keep A signed, which spares a sum of the weights for each block.
struct signed_long_multiply_unit : long_multiply_unit {
  static constexpr std::int32_t weight_offset = 128;

  QARITH_INLINE static sums accumulate(sums s, u8v left, u8v right) {
    const auto a = as<int8x16_t>(left);
    const auto b = as<int8x16_t>(right);
    return {
        as<uint32x4_t>(vpadalq_s16(as<int32x4_t>(s.low), vmull_s8(vget_low_s8(a), vget_low_s8(b)))),
        as<uint32x4_t>(vpadalq_s16(as<int32x4_t>(s.high), vmull_high_s8(a, b)))};
  }
};

template <unsigned Kinds>
block_kernels blocked_kernels(backend /*tag*/, const block_panels& b) {
  return block_kernels_for<Kinds, signed_long_multiply_unit>(b);
}

QARITH_IF_USED
winograd_kernels transform_kernels(backend /*tag*/) { return winograd_kernels_at(2); }

template <bool ToCodes>
depthwise_kernel channel_kernel(backend /*tag*/) {
  return &convolve_depthwise<tap_pairs, ToCodes>;
}

}  // namespace qarith::detail::inline QARITH_BUILD::neon
#endif
