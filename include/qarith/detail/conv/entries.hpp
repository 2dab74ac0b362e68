// The bodies of entry.hpp's functions for convolutions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "../convert/ranges.hpp"
#include "../entry.hpp"
#include "../product/binding.hpp"
#include "../product/epilogues/checked_epilogue.hpp"
#include "../product/epilogues/int32_epilogue.hpp"
#include "../product/epilogues/residual_site.hpp"
#include "../product/epilogues/scaled_epilogue.hpp"
#include "../simd/dispatch.hpp"
#include "convolve.hpp"
#include "layer.hpp"

namespace qarith::detail {

inline namespace QARITH_BUILD {

template <class Unused = void>
const conv_layer<Unused>& checked_conv(const shared_conv& layer) {
  if (layer == nullptr) fail(conv_name, {"the layer is empty: it was moved from, or never made"});
  return static_cast<const conv_layer<Unused>&>(*layer);
}

// Runs a convolution to floats or codes.
QARITH_IF_USED
[[gnu::noinline]] void convolve_scaled(const conv_call<>& call, const filter_bank& filters,
                                       const conv_kernels& kernels, const output_options& options,
                                       const parameters& y_encoding, const output_kernels& output,
                                       const context& ctx) {
  // The kernels that requantize give the true sum, which a wrapping one is unless a bias is large.
  const bool in_kernel = options.on_overflow != overflow::wrap ||
                         (filters.bias.values != nullptr && !filters.bias.large);
  for_each_conv_tile(call, staged_images::get_cost(call.x, call.y), ctx,
                     [&](convolution<>& part, const image_tile& /*tile*/) {
                       part.choose_path(filters, kernels);
                       const scaled_epilogue out(part.whole, options, y_encoding, output);
                       part.run(filters, kernels, out,
                                in_kernel ? out.requantized_codes() : nullptr);
                     });
}

// The zero points of plain codes, as an encoding whose scales are 1. `room` has one for each
// filter.
inline filter_encoding plain_filter_encoding(const conv_plan& plan, dtype type,
                                             const given_zero_points& given, std::int32_t* room) {
  if (!given.is_array) {
    *room = checked_zero_point(plan.operation, type, given.single);
    return {type, &unit_scale, 0, room, 0};
  }
  const auto& [values, bits, l] = given.array;
  if (l.size != 1 && l.size != plan.filters()) {
    fail(plan.operation, {"w_zero_point has ", l.size, " values but needs one, or one for each of ",
                          plan.filters(), " output channels"});
  }
  values.copy(plan.operation, type, values.data, 0, even_step(plan.operation, "w_zero_point", l),
              l.size, room);
  return {type, &unit_scale, 0, room, l.size == 1 ? 0U : 1U};
}

}  // namespace QARITH_BUILD

namespace entry::inline QARITH_ENTRIES {

template <class>
shape convolved_shape(const shape& x, const shape& w, const conv_geometry& geometry) {
  const conv_plan plan("conv_output_shape", w, geometry);
  return output_shape(plan.operation, x, plan.filters(), plan.window_on(x));
}
QARITH_EMIT(convolved_shape);

template <class Unused>
shape layer_output_shape(const shared_conv& layer, const shape& x) {
  const conv_plan& plan = checked_conv<Unused>(layer).plan;
  return output_shape(conv_name, x, plan.filters(), plan.window_on(x));
}
QARITH_EMIT(layer_output_shape);

template <class>
void convolve_to_int32(const encoded_tensor& x, const encoded_tensor& w,
                       const given_zero_points* w_zeros, const tensor& y,
                       const conv_geometry& geometry, overflow on_overflow, const context& ctx) {
  const conv_plan plan("conv_integer", w.dims(), geometry);
  validate_overflow(plan.operation, on_overflow);
  const conv_call call(plan, x, y);
  check_apart(plan.operation, call.y, w, "w");
  const scratch zero_points(ctx, scratch_use::operands, 4 * (plan.filters() + 1));
  const filter_encoding e =
      w_zeros == nullptr
          ? checked_filter_encoding(plan.operation, w)
          : plain_filter_encoding(plan, w.type, *w_zeros,
                                  reinterpret_cast<std::int32_t*>(zero_points.data()));
  const conv_kernels kernels = select_conv_kernels<false>(ctx);
  const given_filters<> filters(plan, w, e, {}, call.window, x.dims()[0],
                                kernels.winograd.pair_cost, ctx);
  // An overflow must leave all of y untouched, so a call that can have one is a single tile.
  const bool can_overflow = plan.depth() > always_safe_depth && on_overflow != overflow::wrap;
  const staging_cost cost = can_overflow ? staging_cost{} : staged_images::get_cost(x, call.y);
  for_each_conv_tile(call, cost, ctx, [&](convolution<>& part, const image_tile& /*tile*/) {
    part.choose_path(filters, kernels);
    if (!can_overflow) return part.run(filters, kernels, int32_epilogue(part.whole), nullptr);
    const checked_epilogue sums(part.whole, ctx);
    part.run(filters, kernels, sums, nullptr);
    sums.check_and_store();
  });
}
QARITH_EMIT(convolve_to_int32);

template <class>
void convolve_to_codes(const encoded_tensor& x, const encoded_tensor& w, const encoded_tensor& y,
                       const conv_geometry& geometry, const output_options& options,
                       const context& ctx) {
  const conv_plan plan("qlinear_conv", w.dims(), geometry);
  const bias_values& bias = access::state(options.bias);
  const conv_call call(plan, x, y);
  check_apart(plan.operation, call.y, w, "w");
  check_conv_bias(plan, bias);
  check_bias_apart(plan.operation, call.y, bias);
  const conv_kernels kernels = select_conv_kernels<true>(ctx);
  const given_filters<> filters(plan, w, checked_filter_encoding(plan.operation, w), bias,
                                call.window, x.dims()[0], kernels.winograd.pair_cost, ctx);
  convolve_scaled(call, filters, kernels, options, y.encoding,
                  select_output_kernels<byte_types, byte_types>(ctx), ctx);
}
QARITH_EMIT(convolve_to_codes);

template <class Unused>
shared_conv make_conv(const encoded_tensor& w, const conv_geometry& geometry,
                      const output_options& options, const context& ctx) {
  return std::make_shared<conv_layer<Unused>>(w, geometry, options, ctx);
}
QARITH_EMIT(make_conv);

template <dtype_set X, dtype_set Y>
void run_conv(const shared_conv& layer, const encoded_tensor& x, const encoded_tensor& y,
              granularity dynamic, const residual_state* residual, const context& ctx) {
  const auto& held = checked_conv(layer);
  validate_granularity(conv_name, dynamic);
  conv_call call(held.plan, x, y);
  // Every range is found before any tile starts, so that an error leaves y untouched.
  const bool per_image = dynamic == granularity::per_row;
  in_scratch<dynamic_parameters> found(ctx, scratch_use::operands,
                                       value_groups{0, 0,
                                                    !is_real(x.type) ? 0
                                                    : per_image      ? x.dims()[0]
                                                                     : 1});
  if constexpr (can_be<X, real_types>) {
    if (is_real(x.type)) {
      call.x.encoding = found->find(conv_name, select_range_kernels<X>(x.type, ctx), x,
                                    per_image && is_real(y.type), ctx);
      call.quantizer =
          select_quantize_kernels<(X & real_types), byte_types>(x.type, dtype::uint8, ctx);
    }
  }
  constexpr bool requantizes = can_be<X, byte_types> && can_be<Y, byte_types>;
  const conv_kernels kernels = select_conv_kernels<requantizes>(ctx);
  const output_kernels output = select_output_kernels<X, Y>(ctx, y.type);
  if (residual == nullptr)
    return convolve_scaled(call, held, kernels, held.options, y.encoding, output, ctx);
  staging_cost cost = staged_images::get_cost(x, call.y);
  // A residual is copied too, unless it has the strides of a channels-last y.
  if (cost.output_bytes != 0 || residual->layout.strides != call.y.layout->strides)
    cost.output_bytes += plain_size(y.type);
  for_each_conv_tile(call, cost, ctx, [&](convolution<>& part, const image_tile& tile) {
    part.choose_path(held, kernels);
    const written_images images{part.written(), tile.y_origin, call.x_is_channels_last};
    with_residual(*residual, {part.whole, held.options, output, y, call.y.dims(), &images, ctx},
                  [&](const epilogue& out) { part.run(held, kernels, out, nullptr); });
  });
}
QARITH_EMIT(run_conv);

template <class Unused>
owned_codes unpack_conv(const shared_conv& layer, dtype wanted) {
  const auto& held = checked_conv<Unused>(layer);
  if (wanted != dtype::other) check_weight_type(conv_name, held.type, wanted);
  return held.unpack();
}
QARITH_EMIT(unpack_conv);

}  // namespace entry::inline QARITH_ENTRIES
}  // namespace qarith::detail
