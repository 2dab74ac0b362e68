// The NEON dot-product back end, with Armv8.6's 2 x 8 by 8 x 2 matrix multiply.
#pragma once

#include "neon_dot.hpp"

#if defined(QARITH_ARM)
namespace qarith::detail::inline QARITH_BUILD::neon_i8mm {

using namespace neon;
struct backend : neon_dot::backend {};

// The instruction wants eight codes of a column together, so two quads are zipped. Each zip takes
// an issue slot from a multiply, so the tile is tall, to share the zip among many rows.
struct matrix_unit {
  static constexpr std::size_t rows = 2, quads = 2, passes = 1, left_bytes = 16, tile_rows = 24;
  static constexpr std::size_t vectors(std::size_t count) {
    return count <= 4 ? 4 : count <= 12 ? 2 : 1;
  }
  // Columns 0 and 1, then 2 and 3: their codes, or their sums for one row and then for the other.
  struct sums {
    u32v low, high;
  };

  QARITH_INLINE static u8v left(const std::uint8_t* a) { return load<u8v>(a); }
  QARITH_INLINE static sums right(const std::uint8_t* b, std::size_t /*pass*/) {
    const u32v first = load<u32v>(b);
    const u32v second = load<u32v>(b + quad_bytes);
    return {zip<0>(first, second), zip<1>(first, second)};
  }
  QARITH_INLINE static sums accumulate(sums s, u8v a, sums b) {
    QARITH_ARM_INSTRUCTION(0x6E80A400, s.low, a, b.low);  // ummla s.4s, a.16b, b.16b
    QARITH_ARM_INSTRUCTION(0x6E80A400, s.high, a, b.high);
    return s;
  }
  QARITH_INLINE static u32v row(sums s, std::size_t r) {
    return r == 0 ? zip<0, 2>(s.low, s.high) : zip<1, 2>(s.low, s.high);
  }

  static void arrange(const std::uint8_t* from, std::size_t stride, std::uint8_t* to,
                      std::size_t depth) {
    for (std::size_t k = 0; k < depth; k += vector_bytes) {
      const u32v upper = load<u32v>(from + k);
      const u32v lower = load<u32v>(from + stride + k);
      store(to + 2 * k, zip<0, 2>(upper, lower));
      store(to + 2 * k + vector_bytes, zip<1, 2>(upper, lower));
    }
  }
};

QARITH_IF_USED
const gemm_kernels& matmul_kernels(backend /*tag*/) {
  static constexpr gemm_kernels kernels = [] {
    gemm_kernels k = gemm_kernels_for<matrix_unit>();
    // One row would leave half of each multiply idle.
    k.multiply = [](const packed_rows& a, const panels& b, const tile_target& t) {
      t.rows == 1 ? multiply_band<neon_dot::dot_unit>(a, b, t)
                  : multiply_band<matrix_unit>(a, b, t);
    };
    return k;
  }();
  return kernels;
}

}  // namespace qarith::detail::inline QARITH_BUILD::neon_i8mm
#endif
