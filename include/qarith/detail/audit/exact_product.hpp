// Each stage of a product or a convolution, one output at a time, by the formulas of
// docs/contract.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "../../audit_report.hpp"
#include "arrangement.hpp"
#include "exact_output.hpp"
#include "operands.hpp"
#include "values.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// Its functions take an accumulator, `sum`, without its bias, and the real value of one step of
// it, `unit`, so that a replay can pass in wrong ones. All of them need a default_float_state.
QARITH_IF_USED
class basic_exact_product : public exact_output {
 public:
  // `geometry` is null for a matrix product. `dynamic` says that a layer made a's codes from
  // floats.
  basic_exact_product(const audited_codes& a_codes, const audited_codes& b_codes,
                      const conv_geometry* geometry, const exact_output& output,
                      bool dynamic = false)
      : exact_output(output),
        form(a_codes, b_codes, geometry),
        a(form.operand(along::rows, a_codes)),
        b(form.operand(along::columns, b_codes)),
        through_floats(dynamic || has_float_bias()) {
    check_bias(form.channels(), geometry != nullptr ? " output channels" : " columns");
  }

  // Outputs are numbered as in `form`.
  [[nodiscard]] std::size_t size() const { return form.size(); }
  [[nodiscard]] output_place place(std::size_t i) const { return form.place(i); }

  // The accumulator that a raw sum gives with these zero points.
  [[nodiscard]] std::int64_t centre(std::int64_t raw, output_place at, std::int64_t za,
                                    std::int64_t zb) const {
    return raw - za * b.sums[at.column] - zb * a.sums[at.row] + depth() * za * zb;
  }
  [[nodiscard]] std::int64_t depth() const { return static_cast<std::int64_t>(a.codes.depth()); }
  // The right unit: f32(sa * sb).
  [[nodiscard]] float scale(output_place at) const {
    return ieee::multiply(a.scales[at.row], b.scales[at.column]);
  }

  // The sum and an int32 bias are added in 64 bits, so their true total is rounded once.
  [[nodiscard]] float scaled(std::int64_t sum, output_place at, float unit) const {
    return ieee::multiply(static_cast<float>(sum + integer_bias(at)), unit);
  }
  [[nodiscard]] float real_result(std::int64_t sum, output_place at, float unit) const {
    return clip(ieee::add(scaled(sum, at, unit), float_bias(at)));
  }

  // The way towards an output code from an integer that includes its bias.
  [[nodiscard]] unrounded times(std::int64_t biased_sum, float multiplier) const {
    return {ieee::widen(ieee::multiply(static_cast<float>(biased_sum), multiplier)), y_zero_point};
  }
  [[nodiscard]] unrounded before_rounding(std::int64_t sum, output_place at, float unit) const {
    return through_floats ? over_y_scale(real_result(sum, at, unit))
                          : times(sum + integer_bias(at), ieee::divide(unit, y_scale));
  }

  // What an accumulator becomes at a stage.
  [[nodiscard]] double value(stage s, std::int64_t sum, output_place at, float unit) const {
    if (s == stage::accumulators) return static_cast<double>(sum + integer_bias(at));
    return s == stage::real_results ? as_output(real_result(sum, at, unit))
                                    : codes.exact(before_rounding(sum, at, unit));
  }

  // Every exact accumulator, without its bias.
  [[nodiscard]] std::vector<std::int64_t> accumulators() const {
    const code_lines rows = a.centred();
    const code_lines columns = b.centred();
    std::vector<std::int64_t> sums(size());
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const output_place at = place(i);
      sums[i] = dot(rows, at.row, columns, at.column);
    }
    return sums;
  }

  // Of the output with this number in row-major order.
  [[nodiscard]] output_stages stages(std::size_t element) const {
    const output_place at = place(form.output(element));
    const std::int64_t za = a.zero_points[at.row];
    const std::int64_t zb = b.zero_points[at.column];
    output_stages s{index_of(element, form.dims), dot(a.codes, at.row, b.codes, at.column),
                    -za * b.sums[at.column], -zb * a.sums[at.row], depth() * za * zb};
    s.accumulator = centre(s.raw_sum, at, za, zb);
    if (has_integer_bias()) s.integer_bias = static_cast<std::int32_t>(integer_bias(at));
    s.scaled_sum = scaled(s.accumulator, at, scale(at));
    if (has_float_bias()) s.float_bias = float_bias(at);
    s.real_result = real_result(s.accumulator, at, scale(at));
    if (audited == stage::output_codes) {
      s.output_code =
          static_cast<std::int32_t>(value(stage::output_codes, s.accumulator, at, scale(at)));
    }
    return s;
  }

  const arrangement<> form;
  const audited_operand a, b;
  // Whether the contract makes output codes by quantizing the real result.
  const bool through_floats;
};

using exact_product = basic_exact_product<>;

}  // namespace qarith::detail::inline QARITH_BUILD
