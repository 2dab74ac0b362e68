// The last stages that every audited operator shares: the bias, the activation and the output's
// type, by the formulas of docs/contract.md. All of it needs a default_float_state.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "../../audit_report.hpp"
#include "../product/epilogues/output_rules.hpp"
#include "comparison.hpp"
#include "error_tally.hpp"
#include "rounding.hpp"
#include "values.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// Where an output comes from.
struct output_place {
  std::size_t row, column;  // the lines of a and of b that meet there, counted through all batches
  std::size_t j;            // the column within its batch, or the filter, which picks the bias
};

class exact_output {
 public:
  // `y` is the encoding of output codes, or null.
  QARITH_IF_USED
  exact_output(const bias_values& bias, const clip_limits& activation, const parameters* y,
               dtype y_type)
      : audited(y != nullptr             ? stage::output_codes
                : y_type == dtype::int32 ? stage::accumulators
                                         : stage::real_results),
        codes{y_type, facts(y_type).min, facts(y_type).max},
        bias_(bias),
        low_(float_of(activation.low_bits)),
        high_(float_of(activation.high_bits)) {
    check_activation("audit", activation);
    if (y == nullptr) return;
    const code_output e = checked_code_output("audit", *y, y_type, activation);
    y_scale = e.scale;
    y_zero_point = e.zero_point;
    y_precision = e.format.precision;
    codes = {y_type, e.format.origin + e.format.low, e.format.origin + e.format.high};
  }

  void check_bias(std::size_t count, const char* of) const {
    check_bias_size("audit", bias_, count, of);
  }
  [[nodiscard]] bool has_float_bias() const { return bias_.type == dtype::float32; }
  [[nodiscard]] bool has_integer_bias() const { return bias_.type == dtype::int32; }
  // Without a float bias this is -0, the one value whose addition changes no float.
  [[nodiscard]] float float_bias(output_place at) const {
    return has_float_bias() ? static_cast<const float*>(bias_.data)[at.j * bias_.step]
                            : float_of(hidden(sign_bit));
  }
  [[nodiscard]] std::int64_t integer_bias(output_place at) const {
    return has_integer_bias() ? static_cast<const std::int32_t*>(bias_.data)[at.j * bias_.step] : 0;
  }
  // Applies the activation.
  [[nodiscard]] float clip(float y) const {
    return is_nan(y) ? y : y < low_ ? low_ : y > high_ ? high_ : y;
  }

  // A real result as the output holds it, which rounds it if that is halves.
  [[nodiscard]] double as_output(float y) const {
    return ieee::widen(float_of(round_bits_to(codes.type, bits_of(y))));
  }
  // The way towards an output code from a float.
  [[nodiscard]] unrounded over_y_scale(float real) const {
    return {divide_at_precision(real, y_scale, y_precision), y_zero_point};
  }
  // The float or the code that a real value, with its bias, ends as.
  [[nodiscard]] double finished(float y) const {
    return audited == stage::output_codes ? codes.exact(over_y_scale(clip(y))) : as_output(clip(y));
  }
  // What such a float or code stands for.
  [[nodiscard]] double real_value(double value) const {
    return audited == stage::output_codes ? (value - y_zero_point) * double{y_scale} : value;
  }
  [[nodiscard]] bool is_beyond_codes(double real) const {
    return audited == stage::output_codes && is_clipped(real, y_scale, y_zero_point, codes.type);
  }

  [[nodiscard]] value_limits limits() const {
    if (audited == stage::accumulators) return {INT32_MIN, INT32_MAX};
    if (audited == stage::real_results) return {as_output(low_), as_output(high_)};
    return {static_cast<double>(codes.low), static_cast<double>(codes.high)};
  }

  QARITH_IF_USED
  [[nodiscard]] std::optional<bias_summary> summary_of_bias() const {
    if (bias_.type == dtype::other) return {};
    bias_summary summary{bias_.type};
    for (std::size_t j = 0; j < bias_.size; ++j) {
      const output_place at{0, 0, j};
      const double bias = ieee::widen(float_bias(at)) + static_cast<double>(integer_bias(at));
      summary.least = j == 0 ? bias : least(summary.least, bias);
      summary.greatest = j == 0 ? bias : most(summary.greatest, bias);
    }
    return summary;
  }

  // A report that has only its stage and its tensors. `dims` is the shape that y must have.
  QARITH_IF_USED
  [[nodiscard]] audit_report blank_report(const tensor_summary& a, const tensor_summary& b,
                                          const encoded_tensor& y, const shape& dims) const {
    check_observed_shape(*y.layout, dims, "the observed values");
    return {audited, a, b,
            summary_of(y.type, dims, audited == stage::output_codes ? &y.encoding : nullptr)};
  }

  // The stages of an output that has no single accumulator. `y` is real, with its bias.
  QARITH_IF_USED
  [[nodiscard]] output_stages last_stages(const shape& index, float y) const {
    output_stages s{.index = index, .real_result = clip(y), .has_accumulator = false};
    if (audited == stage::output_codes) s.output_code = static_cast<std::int32_t>(finished(y));
    return s;
  }

  // The error of the floats or codes `got` against the real values wanted(i).
  QARITH_IF_USED
  [[nodiscard]] error_summary error_of(const value_list& got, const tensor_summary& y,
                                       by_element<double> wanted, bool counts_clipped) const {
    error_tally<> tally(y);
    for (std::size_t i = 0; i < got.size(); ++i) {
      const double real = wanted(i);
      tally.add(i, real, real_value(got[i]), counts_clipped && is_beyond_codes(real));
    }
    return tally.finish();
  }

  // compare(), and the arithmetic error, for floats or codes.
  QARITH_IF_USED
  comparison compare_results(audit_report& report, const value_list& expected,
                             const value_list& observed) const {
    report.arithmetic_error = error_of(
        observed, report.observed, [&](std::size_t i) { return real_value(expected[i]); }, false);
    return compare(report, expected, observed, limits());
  }

  stage audited;
  code_limits codes;
  float y_scale = 1;
  std::int32_t y_zero_point = 0;
  dtype y_precision = dtype::float32;

 private:
  bias_values bias_;
  float low_, high_;  // the activation's limits
};

}  // namespace qarith::detail::inline QARITH_BUILD
