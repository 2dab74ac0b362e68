// The bodies of entry.hpp's functions for matrix products. Each binds its arguments to a `product`,
// and hands the driver a source of rows, a weight format and an epilogue.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "../entry.hpp"
#include "../simd/dispatch.hpp"
#include "accumulators.hpp"
#include "binding.hpp"
#include "driver.hpp"
#include "epilogues/checked_epilogue.hpp"
#include "epilogues/int32_epilogue.hpp"
#include "epilogues/scaled_epilogue.hpp"
#include "formats/panel_format.hpp"
#include "formats/stored_sums.hpp"
#include "formats/tiny_format.hpp"
#include "formats/tiny_panel_format.hpp"
#include "formats/unpacked_format.hpp"
#include "packed_state.hpp"
#include "sources/code_rows.hpp"

namespace qarith::detail {

inline namespace QARITH_BUILD {

inline constexpr const char* matmul_name = "matmul_integer";

inline const packed_state& checked_weights(const char* operation, const shared_weights& b) {
  if (b == nullptr)
    fail(operation, {"the packed weights are empty: they were moved from, or never made"});
  return static_cast<const packed_state&>(*b);
}

QARITH_IF_USED
void multiply_to_int32(const product& p, const weight_format& weights, overflow on_overflow,
                       const context& ctx) {
  validate_overflow(p.operation, on_overflow);
  if (p.k <= always_safe_depth || on_overflow == overflow::wrap) [[likely]] {
    return run_product(p, code_rows(p), weights, int32_epilogue(p), ctx, false);
  }
  const checked_epilogue sums(p, ctx);
  run_product(p, code_rows(p), weights, sums, ctx);
  sums.check_and_store();
}

// Calls `run` with the weight format that suits a `b` which is not packed.
template <class Run>
void with_unpacked_b(product& p, bool has_bias, const context& ctx, const Run& run) {
  fold_batches_into_rows(p);
  if (tiny_format<>::suits(p)) return run(tiny_format(p));
  if (gains_by_swapping(p) && (!has_bias || p.n == 1)) swap_operands(p);
  const gemm_kernels* const few = select_few_row_kernels(ctx);
  run(unpacked_format(p,
                      few != nullptr && reads_in_place(p, *few) ? *few : select_gemm_kernels(ctx)));
}

QARITH_IF_USED
void multiply_unpacked(product& p, overflow on_overflow, const context& ctx) {
  with_unpacked_b(p, false, ctx,
                  [&](const weight_format& b) { multiply_to_int32(p, b, on_overflow, ctx); });
}

// For a call that treats all elements alike: a layout in the given order, or with rows as long as a
// slab if it and the other one are both dense in that order.
inline layout in_long_rows(const axis_order& order, const layout& l, const layout& other) {
  const layout sorted = order(l);
  if (!sorted.dense || !order(other).dense) return sorted;
  std::size_t columns = max_slab_columns;
  while (columns >= kernel_step && l.size % columns != 0) columns -= kernel_step;
  return row_major(columns != 0 ? shape{l.size / columns, columns} : shape{l.size});
}

inline void bind_encoded(product& p, const encoded_tensor& a, const encoded_tensor& b,
                         const tensor& y) {
  bind_operands(p, a, b, y);
  bind_encoding(p, along::rows, a.dims(), a.encoding);
  bind_encoding(p, along::columns, b.dims(), b.encoding);
}

}  // namespace QARITH_BUILD

namespace entry::inline QARITH_ENTRIES {

template <class>
void multiply(const tensor& a, const given_zero_points& a_zeros, const tensor& b,
              const given_zero_points& b_zeros, const tensor& y, overflow on_overflow,
              const context& ctx) {
  product p(matmul_name);
  bind_operands(p, a, b, y);
  bind_zero_points(p, along::rows, a.type, a_zeros, &y);
  bind_zero_points(p, along::columns, b.type, b_zeros, &y);
  multiply_unpacked(p, on_overflow, ctx);
}
QARITH_EMIT(multiply);

template <class>
void multiply_encoded(const encoded_tensor& a, const encoded_tensor& b, const tensor& y,
                      overflow on_overflow, const context& ctx) {
  product p(matmul_name);
  bind_encoded(p, a, b, y);
  multiply_unpacked(p, on_overflow, ctx);
}
QARITH_EMIT(multiply_encoded);

template <class>
void multiply_to_codes(const encoded_tensor& a, const encoded_tensor& b, const encoded_tensor& y,
                       const output_options& options, const context& ctx) {
  product p("qlinear_matmul");
  bind_encoded(p, a, b, y);
  check_bias_apart(p.operation, y, access::state(options.bias));
  const scaled_epilogue out(p, options, y.encoding,
                            select_output_kernels<byte_types, byte_types>(ctx));
  with_unpacked_b(p, access::state(options.bias).size != 0, ctx, [&](const weight_format& weights) {
    run_product(p, code_rows(p), weights, out, ctx);
  });
}
QARITH_EMIT(multiply_to_codes);

template <class>
shared_weights pack(const tensor& b, const given_zero_points* zeros, const parameters* encoding,
                    const context& ctx) {
  product p("packed_weights");
  bind_weights(p, b);
  encoding != nullptr ? bind_encoding(p, along::columns, b.dims(), *encoding)
                      : bind_zero_points(p, along::columns, b.type, *zeros, nullptr);
  shared_storage storage;
  const gemm_kernels& kernels = select_gemm_kernels(ctx);
  const packed_panels packed = pack_panels(p, kernels, kernels.pack_columns, storage, ctx);
  return std::make_shared<packed_state>(packed_state{
      {row_major(b.dims()), b.type, sizeof(packed_state) + storage.bytes}, packed, storage.memory});
}
QARITH_EMIT(pack);

template <class>
void multiply_packed(const tensor& a, const given_zero_points* zeros, const parameters* encoding,
                     const shared_weights& b, const tensor& y, overflow on_overflow,
                     const context& ctx) {
  const packed_state& weights = checked_weights(matmul_name, b);
  product p(matmul_name);
  bind_operands(p, a, {nullptr, weights.type, &weights.layout}, y);
  encoding != nullptr ? bind_encoding(p, along::rows, a.dims(), *encoding)
                      : bind_zero_points(p, along::rows, a.type, *zeros, &y);
  fold_batches_into_rows(p);
  const gemm_kernels& kernels = select_gemm_kernels(ctx);
  if (tiny_panel_format<>::suits(p, kernels)) {
    return multiply_to_int32(p, tiny_panel_format(p, weights.panels), on_overflow, ctx);
  }
  multiply_to_int32(p, packed_format(p, weights.panels, kernels, ctx), on_overflow, ctx);
}
QARITH_EMIT(multiply_packed);

template <class>
void unpack(const shared_weights& b, const tensor& codes) {
  const packed_state& weights = checked_weights("unpack", b);
  check_weight_type("unpack", weights.type, codes.type);
  unpack_panels(weights.panels, checked_output("unpack", codes, weights.layout.dims));
}
QARITH_EMIT(unpack);

template <dtype_set Y>
void scale_accumulators(const char* operation, const tensor& sums, const parameters& a,
                        const parameters& b, const encoded_tensor& y, const output_options& options,
                        const context& ctx) {
  const checked_output out(operation, y, sums);
  check_apart(operation, out, sums, "the accumulators");
  check_bias_apart(operation, out, access::state(options.bias));
  product p(operation);
  if (a.count == 1 && b.count == 1 && access::state(options.bias).type == dtype::other &&
      sums.size() >= 1024) {
    const axis_order order(*out.layout);
    const layout from = in_long_rows(order, *sums.layout, *out.layout);
    const layout to = in_long_rows(order, *out.layout, *sums.layout);
    bind_accumulators(p, {sums.data, sums.type, &from}, {out.data, out.type, &to}, a, b, {});
  } else {
    bind_accumulators(p, sums, out, a, b, access::state(options.bias));
  }
  fold_batches_into_rows(p);
  const scaled_epilogue scaled(p, options, y.encoding,
                               select_output_kernels<int32_type, Y>(ctx, y.type));
  // The epilogue's vectors run along rows, so those should be long, and lie in memory's order.
  const bool across =
      p.n < least(p.m, 8) || (p.m >= 16 && p.a.strides.row == 1 && p.y.strides.row == 1);
  if (across && (access::state(options.bias).size == 0 || p.n == 1)) {
    swap_operands(p);
    std::swap(p.a, p.b);  // the sums stay in a's place
  }
  run_product(p, no_rows(), stored_sums(p), scaled, ctx);
}
QARITH_EMIT(scale_accumulators);

template <class>
void round_bias(const tensor& bias, const parameters& a, const parameters& b, const tensor& y) {
  constexpr const char* operation = "quantize_bias";
  const checked_output out(operation, y, bias.dims());
  check_apart(operation, out, bias, "the bias");
  const std::size_t step = even_step(operation, "a bias", *bias.layout);
  const std::size_t n = bias.size();
  if (a.count != 1) fail(operation, {"the input has ", a.count, " scales but must have one"});
  if (b.count != 1 && b.count != n) {
    fail(operation, {"the weights have ", b.count, " scales but the bias has ", n,
                     " values: it needs one scale, or one for each"});
  }
  const default_float_state state;
  const auto rounded = [&](std::size_t j) {
    const float value = float_of(real_bits_at(bias.data, bias.type, j * step));
    const float& b_scale = b.scales[b.count == 1 ? 0 : j];
    const float unit = ieee::multiply(*a.scales, b_scale);
    // A bias of zero is 0 at any scale, even a scale of zero.
    if (is_zero(value)) return std::int32_t{0};
    if (is_finite(value) && !is_zero(unit)) {
      // The division is in binary64, since an int32 has more digits than a float.
      const double quotient = ieee::divide(ieee::widen(value), ieee::widen(unit));
      if (quotient >= INT32_MIN - 0.5 && quotient < INT32_MAX + 0.5) {
        return static_cast<std::int32_t>(ieee::round(quotient));
      }
    }
    fail(operation, {"the bias of channel ", j, ", ", value, ", does not fit in int32 at scales ",
                     *a.scales, " and ", b_scale, ": pass the floats as the bias"});
  };
  for (std::size_t j = 0; j < n; ++j) rounded(j);  // so that an error leaves y untouched
  for_each_line(*out.layout, 0, n,
                [&](std::size_t done, std::size_t at, std::size_t stride, std::size_t count) {
                  auto* const line = reinterpret_cast<std::int32_t*>(out.data) + at;
                  for (std::size_t j = 0; j < count; ++j) line[j * stride] = rounded(done + j);
                });
}
QARITH_EMIT(round_bias);

}  // namespace entry::inline QARITH_ENTRIES
}  // namespace qarith::detail
