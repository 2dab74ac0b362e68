// AVX-VNNI: the AVX2 back end, with a dot-product instruction.
#pragma once

#include "avx2.hpp"

#if defined(QARITH_X86)
QARITH_X86_BEGIN("avx2,fma,f16c,popcnt,avxvnni")
namespace qarith::detail::inline QARITH_BUILD::avx_vnni {

using namespace avx2;
struct backend : avx2::backend {};

QARITH_INLINE u32v add_pair_products(u32v sums, i16v a, i16v b) {
  return as<u32v>(_mm256_dpwssd_avx_epi32(raw(sums), raw(a), raw(b)));
}

#include "../kernels/tiles.inl"

struct vnni_unit : quad_unit {
  static constexpr std::size_t tile_rows = 6;
  static constexpr std::size_t vectors(std::size_t count) { return count <= 2 ? 8 / count : 2; }
  QARITH_INLINE static u32v accumulate(u32v s, u8v a, u8v b) {
    return as<u32v>(_mm256_dpbusd_avx_epi32(raw(s), raw(b), raw(a)));
  }
};

QARITH_IF_USED
const gemm_kernels& matmul_kernels(backend /*tag*/) {
  static constexpr gemm_kernels kernels = gemm_kernels_for<vnni_unit>();
  return kernels;
}

template <unsigned Kinds>
block_kernels blocked_kernels(backend /*tag*/, const block_panels& b) {
  return block_kernels_for<Kinds, vnni_unit>(b);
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

}  // namespace qarith::detail::inline QARITH_BUILD::avx_vnni
QARITH_X86_END
#endif
