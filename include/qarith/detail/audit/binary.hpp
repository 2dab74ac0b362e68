// Audits the codes of an add or a multiply.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "../between/broadcast.hpp"
#include "../entry.hpp"
#include "binary_mistakes.hpp"
#include "exact_output.hpp"
#include "probes.hpp"
#include "quantization.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// An operand that broadcasts to a result of shape `dims`.
QARITH_IF_USED
class broadcast_codes : public audited_codes {
 public:
  broadcast_codes(const encoded_tensor& x, const shape& dims)
      : audited_codes(audited(x)),
        entries_(entries_of(x.dims(), x.encoding)),
        dims_(dims),
        strides_(dims),
        repeats_(x.size() != row_major(dims).size) {
    const layout dense = row_major(x.dims());
    for (std::size_t axis = 0; axis < dims.rank(); ++axis)
      strides_[axis] = broadcast_stride({nullptr, x.type, &dense}, dims.rank(), axis);
  }

  // Its own element that output i reads.
  [[nodiscard]] std::size_t element(std::size_t i) const {
    if (!repeats_) return i;
    std::size_t e = 0;
    for (std::size_t axis = dims_.rank(); axis-- > 0; i /= dims_[axis])
      e += i % dims_[axis] * strides_[axis];
    return e;
  }

  [[nodiscard]] encoded_value at(std::size_t i) const {
    const std::size_t e = element(i);
    return {static_cast<std::int32_t>(elements[e]), encoding.zero_points[entries_[e]],
            encoding.scales[entries_[e]]};
  }

  // The original float that output i reads. Without originals, the code's real value serves.
  [[nodiscard]] double original(const std::optional<value_list>& originals, std::size_t i) const {
    return originals ? (*originals)[element(i)] : ieee::widen(at(i).real());
  }

 private:
  std::vector<std::size_t> entries_;
  shape dims_, strides_;
  bool repeats_;
};

QARITH_IF_USED
struct exact_binary : exact_output {
  exact_binary(const audited_binary& given, const exact_output& output)
      : exact_output(output),
        op(given.op),
        dims(broadcast_dims("audit", given.a.dims(), given.b.dims())),
        a(given.a, dims),
        b(given.b, dims) {
    if (op != binary_op::add && op != binary_op::mul)
      fail("audit",
           {"the operator is binary_op::add or binary_op::mul, not ", static_cast<int>(op)});
    if (has_float_bias() || has_integer_bias())
      fail("audit", {"an add or a multiply takes no bias"});
  }

  // Of output i, before the activation.
  [[nodiscard]] float real(std::size_t i) const {
    return combined(op, a.at(i).real(), b.at(i).real());
  }

  [[nodiscard]] output_stages stages(std::size_t i) const {
    output_stages s = last_stages(index_of(i, dims), real(i));
    s.a_real = a.at(i).real();
    s.b_real = b.at(i).real();
    return s;
  }

  binary_op op;
  shape dims;  // of the result
  broadcast_codes<> a, b;
};

// Replays the mistakes on every pair of 8-bit codes, or on as many random pairs of wider ones.
// Probe i has the encodings of output i, modulo the number of outputs.
QARITH_IF_USED
void probe_pairs(diagnosis& d, const exact_binary<>& x, std::size_t outputs) {
  const auto probe = [&](std::size_t i) {
    const auto code = [&](dtype type, std::size_t byte) {
      const std::uint64_t bits =
          facts(type).bits <= 8 ? i >> (8 * byte) : scrambled(2 * i + byte) >> 1;
      return static_cast<std::int32_t>(wrapped(static_cast<std::int64_t>(bits & 0xFFFF), type));
    };
    value_pair v{x.a.at(i % outputs), x.b.at(i % outputs)};
    v.a.code = code(x.a.summary.type, 0);
    v.b.code = code(x.b.summary.type, 1);
    return v;
  };
  d.start_probes(std::size_t{1} << 16);
  binary_mistakes<>(d, x, x.op, probe).consider_all();
}

QARITH_IF_USED
audit_report binary_report(const exact_binary<>& x, const encoded_tensor& y,
                           const std::optional<value_list>& original_a,
                           const std::optional<value_list>& original_b) {
  audit_report report = x.blank_report(x.a.summary, x.b.summary, y, x.dims);
  report.op = x.op;
  const value_list observed = values_of(y);
  value_list expected(observed.size());
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = x.finished(x.real(i));
  const comparison compared = x.compare_results(report, expected, observed);
  if (!report.ok()) report.first_stages = x.stages(compared.first_differing);
  if (compared.worth_diagnosing) {
    diagnosis d(compared, observed);
    binary_mistakes<>(d, x, x.op, [&](std::size_t i) {
      return value_pair{x.a.at(i), x.b.at(i)};
    }).consider_all();
    if (d.needs_probes()) probe_pairs(d, x, observed.size());
    d.conclude(report);
  }
  report_operand_errors(report, x.a, x.b, original_a, original_b);
  if (original_a || original_b) {
    const auto wanted = [&](std::size_t i) {
      return ieee::widen(x.clip(
          ieee::narrow(combined(x.op, x.a.original(original_a, i), x.b.original(original_b, i)))));
    };
    report.representation_error = x.error_of(expected, report.observed, wanted, true);
  }
  return report;
}

}  // namespace qarith::detail::inline QARITH_BUILD
