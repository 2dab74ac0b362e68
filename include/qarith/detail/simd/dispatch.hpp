// Picks kernels from the back end that a call runs on. A program holds only those that it picks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../context.hpp"
#include "../core/tensor.hpp"
#include "avx2.hpp"
#include "avx512_vnni.hpp"
#include "avx_vnni.hpp"
#include "neon.hpp"
#include "neon_dot.hpp"
#include "neon_i8mm.hpp"
#include "portable.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// An invalid cap selects the portable back end, so only that path needs this check.
[[gnu::noinline]] inline void validate_max_isa(const context& ctx) {
  validate_enumerator("context", "max_isa", ctx.max_isa, isa::best);
}

// Calls `pick` with the tag of the selected back end. Argument-dependent lookup then finds that
// back end's kernels, or those of the one that its tag derives from.
template <class Pick>
decltype(auto) on_backend(const context& ctx, Pick pick) {
  [[maybe_unused]] const isa set = selected_isa(ctx);
#define QARITH_TRY(name) \
  if (set == isa::name) return pick(name::backend{});
  QARITH_BACKENDS(QARITH_TRY)
#undef QARITH_TRY
  validate_max_isa(ctx);
  return pick(portable::backend{});
}

// The same for work that is done once for a set of weights. Memory limits its speed, so AVX-512
// leaves it to AVX2's kernels, and a header-only program has fewer to compile.
template <class Pick>
decltype(auto) on_setup_backend(const context& ctx, Pick pick) {
#if defined(QARITH_X86)
  validate_max_isa(ctx);
  return selected_isa(ctx) == isa::portable ? pick(portable::backend{}) : pick(avx2::backend{});
#else
  return on_backend(ctx, pick);
#endif
}

template <dtype_set Possible, dtype_set Wanted>
inline constexpr bool can_be = (Possible & Wanted) != 0;

// Calls `pick` with the first of the types whose dtype is `type`, or returns an empty Result. It
// compiles the calls only for types in Possible.
template <class Result, dtype_set Possible, class T, class... Others, class Pick>
Result on_type(dtype type, Pick pick) {
  if constexpr (can_be<Possible, set_of<T>>) {
    if (type == dtype_of<T>) return pick(T{});
  }
  if constexpr (sizeof...(Others) != 0) return on_type<Result, Possible, Others...>(type, pick);
  return {};
}

// The same for the tag of the back end, and a float or a half.
template <class Result, dtype_set Possible, class Pick>
Result on_real_type(dtype type, const context& ctx, Pick pick) {
  return on_type<Result, Possible, float, float16, bfloat16>(type, [&](auto real) {
    return on_backend(ctx, [&](auto tag) -> Result { return pick(tag, real); });
  });
}

template <class In, dtype_set Y, bool HalfPrecision>
elementwise_kernels quantize_kernels_for(dtype y, const context& ctx) {
  const auto to = [&]<class Code>(Code) {
    return on_backend(ctx, [](auto tag) {
      if constexpr (HalfPrecision) {
        return half_precision_kernels<In, Code>(tag);
      } else {
        return quantize_kernels<In, Code>(tag);
      }
    });
  };
  // One type stands for all the codes that share a kernel.
  if constexpr (can_be<Y, float_code_types>) {
    if (is_float_code(y)) return to(float8_e5m2{});
  }
  if constexpr (can_be<Y, word_types>) {
    if (facts(y).bits == 16) return to(std::uint16_t{});
  }
  if constexpr ((Y & (two_bit_types | nibble_types | byte_types)) != 0) return to(std::uint8_t{});
  return {};
}

// From values of type x, which is one of X, to codes of type y, which is one of Y.
template <dtype_set X, dtype_set Y, bool HalfPrecision = false>
elementwise_kernels select_quantize_kernels(dtype x, dtype y, const context& ctx) {
  return on_type<elementwise_kernels, X, float, float16, bfloat16, std::int32_t>(
      x, [&]<class In>(In) { return quantize_kernels_for<In, Y, HalfPrecision>(y, ctx); });
}

// From codes of type x, which is one of X, to reals of type y, which is one of Y.
template <dtype_set X, dtype_set Y>
elementwise_kernels select_dequantize_kernels(dtype x, dtype y, const context& ctx) {
  const auto from = [&]<class Code>(Code) {
    return on_real_type<elementwise_kernels, Y>(
        y, ctx, []<class Out>(auto tag, Out) { return dequantize_kernels<Code, Out>(tag); });
  };
  if constexpr (can_be<X, float_code_types>) {
    if (is_float_code(x)) return from(float8_e5m2{});  // which stands for them all
  }
  return on_type<elementwise_kernels, X, int2, uint2, int4, uint4, std::int8_t, std::uint8_t,
                 std::int16_t, std::uint16_t, std::int32_t>(
      x, [&]<class Code>(Code) { return from(code_value<Code>{}); });
}

// For a product whose left operand is one of X, and whose output is of type y, one of Y. A half
// output needs the kernel for floats too, since a residual is added before it is rounded.
template <dtype_set X, dtype_set Y>
output_kernels select_output_kernels(const context& ctx, [[maybe_unused]] dtype y = dtype::other) {
  output_kernels kernels = on_backend(ctx, [](auto tag) {
    return epilogue_kernels<can_be<Y, real_types>, can_be<Y, byte_types>, can_be<X, ~real_types>>(
        tag);
  });
  if constexpr (can_be<Y, half_types>) {
    kernels.to_halves = on_real_type<output_kernel, (Y & half_types)>(
        y, ctx, []<class Half>(auto tag, Half) { return half_output_kernel<Half>(tag); });
  }
  return kernels;
}

template <class Unused = void>
transposer select_transposer(std::size_t size, const context& ctx) {
  return on_backend(ctx, [&](auto tag) { return transpose_kernel<Unused>(tag, size); });
}

template <dtype_set X>
range_kernels select_range_kernels(dtype x, const context& ctx) {
  return on_real_type<range_kernels, X>(
      x, ctx, []<class Real>(auto tag, Real) { return calibration_kernels<Real>(tag); });
}

template <dtype_set X>
row_quantizer select_row_quantizer(dtype x, const context& ctx) {
  return on_real_type<row_quantizer, X>(
      x, ctx, []<class Real>(auto tag, Real) { return float_row_kernel<Real>(tag); });
}

// Without `Packs`, the two packers are left null: a layer on floats needs neither in its calls.
template <bool Packs = true>
const gemm_kernels& select_gemm_kernels(const context& ctx) {
  return *on_backend(ctx, [](auto tag) {
    if constexpr (Packs) {
      static const gemm_kernels with_packers = [&] {
        gemm_kernels kernels = matmul_kernels(tag);
        kernels.pack_rows = row_packer(tag);
        kernels.pack_columns = column_kernel(tag);
        return kernels;
      }();
      return &with_packers;
    } else {
      return &matmul_kernels(tag);
    }
  });
}

// Kernels for a few rows times a b that is not packed, or null if the back end has none.
QARITH_IF_USED
const gemm_kernels* select_few_row_kernels(const context& ctx) {
  return on_backend(ctx, [](auto tag) -> const gemm_kernels* {
    if constexpr (requires { unpacked_row_kernels(tag); }) return &unpacked_row_kernels(tag);
    return nullptr;
  });
}

QARITH_IF_USED
column_packer select_column_packer(const context& ctx) {
  return on_setup_backend(ctx, [](auto tag) { return column_kernel(tag); });
}

template <unsigned Kinds>
block_kernels select_block_kernels(const block_panels& b, const context& ctx) {
  return on_backend(ctx, [&](auto tag) { return blocked_kernels<Kinds>(tag, b); });
}

QARITH_IF_USED
block_row_kernels select_block_row_kernels(const context& ctx) {
  return on_backend(ctx, [](auto tag) { return block_row_kernel(tag); });
}

// For a convolution that may, or may not, be from codes to codes.
template <bool Requantizes>
conv_kernels select_conv_kernels(const context& ctx) {
  return on_backend(ctx, [](auto tag) {
    conv_kernels kernels{
        window_kernel(tag), transform_kernels(tag), channel_kernel<false>(tag), nullptr, {}};
    if constexpr (Requantizes) kernels.depthwise_to_codes = channel_kernel<true>(tag);
    if constexpr (Requantizes && requires { code_kernels(tag); })
      kernels.to_codes = code_kernels(tag);
    return kernels;
  });
}

}  // namespace qarith::detail::inline QARITH_BUILD
