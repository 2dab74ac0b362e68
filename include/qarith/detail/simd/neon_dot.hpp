// The NEON back end, with Armv8.2's dot product.
#pragma once

#include "neon.hpp"

#if defined(QARITH_ARM)

// No one target attribute suits every compiler under every -march, so these instructions are
// written as their encodings. The symbols turn a register's name into its number.
#define QARITH_ARM_INSTRUCTION(encoding, sums, n, m)                                              \
  asm volatile(                                                                                   \
      ".ifndef .Lqarith_v0\n"                                                                     \
      ".irp "                                                                                     \
      "i,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" \
      ".equ .Lqarith_v\\i, \\i\n"                                                                 \
      ".endr\n"                                                                                   \
      ".endif\n"                                                                                  \
      ".inst " #encoding " | .Lqarith_%0 | (.Lqarith_%1 << 5) | (.Lqarith_%2 << 16)"              \
      : "+w"(sums)                                                                                \
      : "w"(n), "w"(m))

namespace qarith::detail::inline QARITH_BUILD::neon_dot {

using namespace neon;
struct backend : neon::backend {};

struct dot_unit : quad_unit {
  static constexpr std::size_t tile_rows = 6;
  static constexpr std::size_t vectors(std::size_t count) { return count <= 2 ? 8 : 4; }

  // Only the first lane is read. As a float, a quad gets there with a plain load.
  QARITH_INLINE static float left(const std::uint8_t* a) { return load<float>(a); }
  QARITH_INLINE static u32v accumulate(u32v s, float a, u8v b) {
    QARITH_ARM_INSTRUCTION(0x6F80E000, s, b, a);  // udot s.4s, b.16b, a.4b[0]
    return s;
  }
};

QARITH_IF_USED
const gemm_kernels& matmul_kernels(backend /*tag*/) {
  static constexpr gemm_kernels kernels = gemm_kernels_for<dot_unit>();
  return kernels;
}

struct signed_dot_unit : dot_unit {
  static constexpr std::int32_t weight_offset = 128;

  QARITH_INLINE static u32v accumulate(u32v s, float a, u8v b) {
    QARITH_ARM_INSTRUCTION(0x4F80E000, s, b, a);  // sdot s.4s, b.16b, a.4b[0]
    return s;
  }
};

template <unsigned Kinds>
block_kernels blocked_kernels(backend /*tag*/, const block_panels& b) {
  return block_kernels_for<Kinds, signed_dot_unit, signed_dot_unit, 6, 5>(b);
}

// No instruction here multiplies 16-bit values as fast, so the transform never pays.
QARITH_IF_USED
winograd_kernels transform_kernels(backend /*tag*/) { return winograd_kernels_at(8); }

}  // namespace qarith::detail::inline QARITH_BUILD::neon_dot
#endif
