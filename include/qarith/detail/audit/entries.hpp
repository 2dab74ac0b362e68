// The bodies of entry.hpp's functions for audits and traces.
#pragma once

#include <cstddef>
#include <string>

#include "../entry.hpp"
#include "binary.hpp"
#include "blocked_layer.hpp"
#include "dynamic_layer.hpp"
#include "printing.hpp"
#include "product.hpp"
#include "quantization.hpp"

namespace qarith::detail {

inline namespace QARITH_BUILD {

QARITH_IF_USED
exact_output output_for(const encoded_tensor& observed, const audited_options& options) {
  const bool codes = observed.type != dtype::int32 && !is_real(observed.type);
  return {options.bias, options.limits, codes ? &observed.encoding : nullptr, observed.type};
}
QARITH_IF_USED
exact_output output_for(const traced_output& y, const audited_options& options) {
  return {options.bias, options.limits, y.encoding, y.type};
}

inline void check_code_options(const char* operation, const audited_options& options) {
  if (options.dynamic != granularity::per_row || options.input_bits != 8)
    fail(operation, {"dynamic and input_bits are options of a layer from floats, not of codes"});
}

inline bool is_blocked(const audited_layer& given) {
  return given.imported != nullptr || given.w.bits() == 4 || given.w.encoding.block_size != 0;
}

}  // namespace QARITH_BUILD

namespace entry::inline QARITH_ENTRIES::inline QARITH_REPORT_ENTRIES {

template <class>
audit_report audit_codes(const tensor& x, const encoded_tensor& observed) {
  const default_float_state state;
  const shape& dims = x.layout->shapeless ? observed.dims() : x.dims();
  check_observed_shape(*x.layout, dims, "the values", is_channels_last(*observed.layout));
  check_observed_shape(*observed.layout, dims, "the observed codes", is_channels_last(*x.layout));
  audit_report report{stage::quantized_codes,
                      {x.type, dims},
                      {},
                      summary_of(observed.type, dims, &observed.encoding)};
  audit_quantization(report, values_of(x), values_of(observed), observed.encoding);
  return report;
}
QARITH_EMIT(audit_codes);

template <class>
audit_report audit_product(const audited_product& given, const encoded_tensor& observed,
                           const audited_options& options) {
  const default_float_state state;
  check_code_options("audit", options);
  const audited_codes a = audited(given.a);
  const audited_codes b = audited(given.b);
  const exact_product x(a, b, given.geometry, output_for(observed, options));
  const auto is_channels_last_operand = [&](const tensor& operand) {
    return given.geometry != nullptr && is_channels_last_image(*operand.layout);
  };
  check_observed_shape(*observed.layout, x.form.dims, "the observed values",
                       is_channels_last_operand(given.a));
  return product_report(
      x, a, b, observed,
      originals_of(options.original_a, given.a.dims(), is_channels_last_operand(given.a)),
      originals_of(options.original_b, given.b.dims(), is_channels_last_operand(given.b)), nullptr);
}
QARITH_EMIT(audit_product);

template <class>
output_stages trace_product(const audited_product& given, const traced_output& y,
                            const audited_options& options) {
  const default_float_state state;
  check_code_options("trace", options);
  const exact_product x(audited(given.a), audited(given.b), given.geometry, output_for(y, options));
  return x.stages(checked_element(y.index, x.form.dims));
}
QARITH_EMIT(trace_product);

template <class Unused>
audit_report audit_layer(const audited_layer& given, const encoded_tensor& observed,
                         const audited_options& options) {
  const default_float_state state;
  const exact_output output = output_for(observed, options);
  return is_blocked(given) ? blocked_layer<Unused>(given, output, options).report(observed)
                           : dynamic_layer<Unused>(given, output, options).report(observed);
}
QARITH_EMIT(audit_layer);

template <class Unused>
output_stages trace_layer(const audited_layer& given, const traced_output& y,
                          const audited_options& options) {
  const default_float_state state;
  const exact_output output = output_for(y, options);
  return is_blocked(given) ? blocked_layer<Unused>(given, output, options).stages(y.index)
                           : dynamic_layer<Unused>(given, output, options).stages(y.index);
}
QARITH_EMIT(trace_layer);

template <class Unused>
audit_report audit_binary(const audited_binary& given, const encoded_tensor& observed,
                          const audited_options& options) {
  const default_float_state state;
  check_code_options("audit", options);
  const exact_binary<Unused> x(given, output_for(observed, options));
  const bool a_is_channels_last = is_channels_last(*given.a.layout);
  const bool b_is_channels_last = is_channels_last(*given.b.layout);
  check_observed_shape(*observed.layout, x.dims, "the observed values",
                       a_is_channels_last || b_is_channels_last);
  return binary_report(x, observed,
                       originals_of(options.original_a, given.a.dims(), a_is_channels_last),
                       originals_of(options.original_b, given.b.dims(), b_is_channels_last));
}
QARITH_EMIT(audit_binary);

template <class Unused>
output_stages trace_binary(const audited_binary& given, const traced_output& y,
                           const audited_options& options) {
  const default_float_state state;
  check_code_options("trace", options);
  const exact_binary<Unused> x(given, output_for(y, options));
  return x.stages(checked_element(y.index, x.dims));
}
QARITH_EMIT(trace_binary);

template <class>
std::string describe_report(const audit_report& report) {
  return report_text(report);
}
QARITH_EMIT(describe_report);

template <class>
std::string describe_stages(const output_stages& stages) {
  return stages_text(stages);
}
QARITH_EMIT(describe_stages);

}  // namespace entry::inline QARITH_ENTRIES::inline QARITH_REPORT_ENTRIES
}  // namespace qarith::detail
