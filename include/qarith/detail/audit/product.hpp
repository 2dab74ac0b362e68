// Audits what another implementation made of a product or a convolution.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "comparison.hpp"
#include "error_tally.hpp"
#include "exact_product.hpp"
#include "product_diagnosis.hpp"
#include "quantization.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// An operand's original floats as lines. Without originals, its dequantized codes take their place.
QARITH_IF_USED
lines<float> real_lines(const exact_product& x, along side,
                        const std::optional<value_list>& originals) {
  if (originals) return x.form.lines_of<float>(side, *originals, nullptr);
  return (side == along::rows ? x.a : x.b).dequantized();
}

// The real value that `value` stands for, as the output with this number in row-major order.
QARITH_IF_USED
double real_value(const exact_product& x, std::size_t element, double value) {
  if (x.audited != stage::accumulators) return x.real_value(value);
  return value * double{x.scale(x.place(x.form.output(element)))};
}

// The exact outputs against the float product of a and b, with the same bias and activation.
QARITH_IF_USED
error_summary output_error(const exact_product& x, const audit_report& report,
                           const value_list& expected, const lines<float>& a,
                           const lines<float>& b) {
  error_tally<> tally(report.observed, x.form.geometry != nullptr);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const output_place at = x.place(i);
    double wanted = dot(a, at.row, b, at.column) +
                    static_cast<double>(x.integer_bias(at)) * double{x.scale(at)};
    if (report.stage != stage::accumulators)
      wanted = x.clip(static_cast<float>(wanted) + x.float_bias(at));
    const std::size_t element = x.form.element(i);
    tally.add(element, wanted, real_value(x, element, expected[element]),
              x.is_beyond_codes(wanted));
  }
  return tally.finish();
}

// Tries mistakes that only the caller knows of, given the exact and the observed values.
using further_mistakes = function_reference<void, diagnosis&, const value_list&, const value_list&>;

// `a` and `b` are what x was made from. `further` may be null.
QARITH_IF_USED
audit_report product_report(const exact_product& x, const audited_codes& a, const audited_codes& b,
                            const encoded_tensor& y, const std::optional<value_list>& original_a,
                            const std::optional<value_list>& original_b,
                            const further_mistakes* further) {
  audit_report report = x.blank_report(a.summary, b.summary, y, x.form.dims);
  report.summed_dimension = x.a.codes.depth();
  report.bias = x.summary_of_bias();
  const value_list observed = values_of(y);
  const std::vector<std::int64_t> sums = x.accumulators();
  value_list expected(observed.size());
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const output_place at = x.place(i);
    expected[x.form.element(i)] = x.value(report.stage, sums[i], at, x.scale(at));
  }
  error_tally<> arithmetic(report.observed, x.form.geometry != nullptr);
  for (std::size_t e = 0; e < observed.size(); ++e)
    arithmetic.add(e, real_value(x, e, expected[e]), real_value(x, e, observed[e]));
  report.arithmetic_error = arithmetic.finish();

  comparison compared = compare(report, expected, observed, x.limits());
  if (!report.ok()) report.first_stages = x.stages(compared.first_differing);
  if (compared.worth_diagnosing) {
    // Replays go by the outputs' own numbers.
    value_list by_output(observed.size());
    for (std::size_t i = 0; i < observed.size(); ++i) by_output[i] = observed[x.form.element(i)];
    compared.first_differing = x.form.output(compared.first_differing);
    diagnosis d(compared, by_output);
    if (further != nullptr) (*further)(d, expected, observed);
    diagnose_product(report, d, x, a, b, sums);
  }
  report_operand_errors(report, a, b, original_a, original_b);
  if (original_a || original_b) {
    report.representation_error =
        output_error(x, report, expected, real_lines(x, along::rows, original_a),
                     real_lines(x, along::columns, original_b));
  }
  return report;
}

}  // namespace qarith::detail::inline QARITH_BUILD
