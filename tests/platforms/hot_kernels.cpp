// Instantiates the accumulating kernels of every backend, for check_spills.py to disassemble.
#include <qarith/detail/simd/dispatch.hpp>

namespace detail = qarith::detail;

struct kernel_tables {
  const detail::gemm_kernels* gemm;
  const detail::gemm_kernels* gemv;
  detail::block_kernels blocked;
  detail::conv_kernels convolution;
  detail::pool_kernel max_pool;
  detail::pool_kernel average_pool;
  detail::binary_kernel add;
};

kernel_tables select_kernels(const detail::block_panels& weights, const qarith::context& ctx) {
  return {
      .gemm = &detail::select_gemm_kernels(ctx),
      .gemv = detail::select_few_row_kernels(ctx),
      .blocked = detail::select_block_kernels<detail::all_blocks>(weights, ctx),
      .convolution = detail::select_conv_kernels<true>(ctx),
      .max_pool = detail::on_backend(ctx, [](auto tag) { return pooling_kernel<false>(tag); }),
      .average_pool = detail::on_backend(ctx, [](auto tag) { return pooling_kernel<true>(tag); }),
      .add = detail::on_backend(ctx, [](auto tag) { return arithmetic_kernel<false, false>(tag); }),
  };
}
