// The bodies of entry.hpp's functions for quantizing, dequantizing and calibrating.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../core/outputs.hpp"
#include "../entry.hpp"
#include "../simd/dispatch.hpp"
#include "calibrator.hpp"
#include "driver.hpp"
#include "histogram.hpp"
#include "packed_codes.hpp"
#include "ranges.hpp"
#include "weights.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

[[gnu::noinline]] inline void convert(const char* operation, const elementwise_kernels& kernels,
                                      const tensor& x, const parameters& values, const tensor& y,
                                      const code_format& format, const context& ctx) {
  const checked_output out(operation, y, x);
  const std::size_t axis = check_parameters(operation, values, x.dims());
  check_apart(operation, out, x, "the input");
  run_elementwise({kernels, x, out, values, axis, format}, ctx);
}

// For a precision that is not the scales' own: each must stay finite and nonzero in it.
QARITH_SETUP inline void validate_precision(const char* operation, dtype precision,
                                            const parameters& values) {
  if (!is_real(precision))
    reject_type(operation, "the precision is float, float16 or bfloat16", precision);
  for (std::size_t i = 0; is_half(precision) && i < values.count; ++i) {
    const std::uint32_t rounded = round_bits_to(precision, magnitude_bits(values.scales[i]));
    if (rounded != 0 && rounded != infinity_bits) continue;
    fail(operation, {"scale ", values.scales[i], rounded == 0 ? " is 0" : " is infinite",
                     " at the precision of ", name(precision)});
  }
}

// From values of type x, which is one of X, to codes of format.type, which is one of Y.
template <dtype_set X, dtype_set Y>
elementwise_kernels select_quantizer(dtype x, const code_format& format, const context& ctx) {
  const dtype y = format.type;
  return with_packed_staging<0, Y>(is_half(format.precision)
                                       ? select_quantize_kernels<X, Y, true>(x, y, ctx)
                                       : select_quantize_kernels<X, Y>(x, y, ctx),
                                   x, y, ctx);
}

// From codes of type x, which is one of X, to values of type y, which is one of Y.
template <dtype_set X, dtype_set Y>
elementwise_kernels select_dequantizer(dtype x, dtype y, const context& ctx) {
  return with_packed_staging<X, 0>(select_dequantize_kernels<X, Y>(x, y, ctx), x, y, ctx);
}

// Writes each element's zero point.
template <class Code>
void copy_zero_point_run(const elementwise_run& run) {
  auto* const out = static_cast<Code*>(run.out);
  std::size_t entry = run.position / run.repeat % run.table.period;
  const std::size_t cycle =
      least(run.count, run.table.period == 1 ? run.count : run.table.period * run.repeat);
  for (std::size_t i = 0, end = run.repeat - run.position % run.repeat; i < cycle;
       end += run.repeat) {
    const auto zero = static_cast<Code>(run.table.zero_points[entry]);
    for (const std::size_t last = least(end, cycle); i < last; ++i) out[i] = zero;
    if (++entry == run.table.period) entry = 0;
  }
  repeat_bytes(out, cycle * sizeof(Code), run.count * sizeof(Code));
}

// DynamicQuantizeLinear of each group. Returns what `keep` makes of the parameters.
template <dtype_set X, class Keep>
auto dynamic_quantize(const char* operation, const tensor& x, const tensor& codes,
                      const value_groups& groups, const context& ctx, Keep keep) {
  const checked_output y(operation, codes, x);
  check_apart(operation, y, x, "the input");
  in_scratch<dynamic_parameters> found(ctx, scratch_use::operands, groups);
  const parameters values =
      found->find(operation, select_range_kernels<X>(x.type, ctx), x, false, ctx);
  auto result = keep(values);
  run_elementwise({select_quantize_kernels<(X & real_types), byte_types>(x.type, y.type, ctx), x, y,
                   values, groups.axis, format_of(dtype::uint8)},
                  ctx);
  return result;
}

}  // namespace qarith::detail::inline QARITH_BUILD

namespace qarith::detail::entry::inline QARITH_ENTRIES {

template <dtype_set X, dtype_set Y>
void quantize(const tensor& x, const encoded_tensor& y, const quantize_options& options,
              const context& ctx) {
  constexpr const char* operation = "quantize_linear";
  code_format format = format_of(y.type);
  format.saturate = options.saturate;
  format.precision = options.precision == dtype::other ? y.encoding.precision : options.precision;
  if (y.encoding.has_zero_scale) check_divisor(operation, 0);
  if (format.precision != y.encoding.precision)
    validate_precision(operation, format.precision, y.encoding);
  convert(operation, select_quantizer<X, Y>(x.type, format, ctx), x, y.encoding, y, format, ctx);
}
QARITH_EMIT(quantize);

template <dtype_set X, dtype_set Y>
void dequantize(const encoded_tensor& x, const tensor& y, const context& ctx) {
  convert("dequantize_linear", select_dequantizer<X, Y>(x.type, y.type, ctx), x, x.encoding, y,
          format_of(x.type), ctx);
}
QARITH_EMIT(dequantize);

template <dtype_set Y>
void fill_with_zero(const encoded_tensor& y, const context& ctx) {
  constexpr const char* operation = "fill_zero";
  const checked_output out(operation, y, y.dims());
  const std::size_t axis = check_parameters(operation, y.encoding, out.dims());
  const auto kernel = y.bits() <= 8    ? &copy_zero_point_run<std::uint8_t>
                      : y.bits() == 16 ? &copy_zero_point_run<std::uint16_t>
                                       : &copy_zero_point_run<std::uint32_t>;
  run_elementwise({with_packed_staging<Y, Y>({kernel, nullptr}, y.type, y.type, ctx),
                   out,
                   out,
                   y.encoding,
                   axis,
                   {}},
                  ctx);
}
QARITH_EMIT(fill_with_zero);

template <dtype_set X>
scale_and_zero quantize_dynamically(const tensor& x, const tensor& y, const context& ctx) {
  return dynamic_quantize<X>("dynamic_quantize_linear", x, y, {}, ctx, [](const parameters& found) {
    return scale_and_zero{*found.scales, *found.zero_points};
  });
}
QARITH_EMIT(quantize_dynamically);

template <dtype_set X>
shared_parameters quantize_each_row(const tensor& x, const tensor& y, const context& ctx) {
  constexpr const char* operation = "dynamic_quantize_rows";
  const value_groups rows = row_groups(x.dims());
  return dynamic_quantize<X>(operation, x, y, rows, ctx, [&](const parameters& found) {
    const bool in_blocks = x.rank() > 2;
    return make_parameters(
        operation, in_blocks ? -1 : 0, in_blocks ? rows.block_size : 0,
        in_blocks ? blocked_shape(x.dims(), rows.axis, rows.block_size) : shape{rows.count},
        [&](float* scales, std::int32_t* zero_points, std::size_t count) {
          std::memcpy(scales, found.scales, count * sizeof(float));
          std::memcpy(zero_points, found.zero_points, count * sizeof(std::int32_t));
        });
  });
}
QARITH_EMIT(quantize_each_row);

template <dtype_set X>
real_range find_range(const char* operation, const tensor& x, const context& ctx) {
  if (x.size() == 0) reject_empty_data(operation, x);
  return range_of(select_range_kernels<X>(x.type, ctx), x, ctx);
}
QARITH_EMIT(find_range);

template <class>
scale_and_zero calibrate_range(const calibration_request& how, real_range range) {
  const default_float_state state;
  return calibrator(how.operation, how.type, how.scheme, how.codes)(range);
}
QARITH_EMIT(calibrate_range);

template <class>
shared_parameters calibrate_ranges(const calibration_request& how, const tensor& ranges,
                                   grouping groups) {
  const calibrator choose(how.operation, how.type, how.scheme, how.codes);
  if (groups.whole() && ranges.size() != 1) {
    fail(how.operation, {"whole_tensor needs one range, not ", ranges.size()});
  }
  const std::size_t step = even_step(how.operation, "ranges", *ranges.layout);
  return calibrate_each(how.operation, choose, groups, ranges.dims(), [&](std::size_t i) {
    return reinterpret_cast<const real_range*>(ranges.data)[i * step];
  });
}
QARITH_EMIT(calibrate_ranges);

template <dtype_set X>
shared_parameters calibrate_values(const calibration_request& how, const tensor& x, grouping groups,
                                   const context& ctx) {
  return calibrate_groups(how.operation, calibrator(how.operation, how.type, how.scheme, how.codes),
                          select_range_kernels<X>(x.type, ctx), x, groups, ctx);
}
QARITH_EMIT(calibrate_values);

template <dtype_set X, dtype_set Y, bool Defaults>
owned_codes make_weights(dtype type, const tensor& w, const weight_options& options,
                         const context& ctx) {
  elementwise_kernels kernels{};
  if constexpr (Defaults && X == float_type && (Y & ~byte_types) == 0) {
    kernels = on_setup_backend(ctx, [](auto tag) { return column_quantize_kernels<float>(tag); });
  } else {
    kernels = with_packed_staging<0, Y>(
        select_quantize_kernels<(X & real_types), Y>(w.type, type, ctx), w.type, type, ctx);
  }
  return quantize_to_weights<X, can_be<Y, nibble_types>>(type, w, options, kernels, ctx);
}
QARITH_EMIT(make_weights);

template <dtype_set X>
void observe(histogram& seen, const tensor& x, const context& ctx) {
  add_to_histogram<X>(seen, x, ctx);
}
QARITH_EMIT(observe);

template <class>
real_range find_percentile(const histogram& seen, double percent) {
  return percentile_range(seen, percent);
}
QARITH_EMIT(find_percentile);

template <class>
real_range find_least_error(const histogram& seen, const calibration_request& how) {
  return least_error_range(seen, how.type, how.scheme, how.codes);
}
QARITH_EMIT(find_least_error);

}  // namespace qarith::detail::entry::inline QARITH_ENTRIES
QARITH_SIMPLE_END
