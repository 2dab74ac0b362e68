// Audits the codes of a QuantizeLinear.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "../convert/segments.hpp"
#include "../platform/float_state.hpp"
#include "comparison.hpp"
#include "diagnosis.hpp"
#include "error_tally.hpp"
#include "fixed_point.hpp"
#include "probes.hpp"
#include "rounding.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// For each element in row-major order, the index of the scale and zero point that it uses.
QARITH_IF_USED
std::vector<std::size_t> entries_of(const shape& dims, const parameters& p) {
  const std::size_t axis = check_parameters("audit", p, dims);
  std::vector<std::size_t> entries(row_major(dims).size);
  if (entries.empty()) return entries;
  const segmenter segments(dims, axis, p.block_size, p.count);
  for (std::size_t e = 0; e < entries.size();) {
    for (const segment s = segments.at(e); e < s.end; ++e) {
      entries[e] = s.first + (e - s.begin) / s.repeat % s.period;
    }
  }
  return entries;
}

// What `codes`, in the encoding `p`, stand for against the values that they were made from.
QARITH_IF_USED
error_summary representation_error(const value_list& originals, const value_list& codes,
                                   const tensor_summary& t, const parameters& p) {
  const std::vector<std::size_t> entries = entries_of(t.dims, p);
  error_tally<> tally(t);
  for (std::size_t i = 0; i < codes.size(); ++i) {
    const float scale = p.scales[entries[i]];
    const std::int32_t zero = p.zero_points[entries[i]];
    tally.add(i, originals[i], (codes[i] - zero) * double{scale},
              is_clipped(originals[i], scale, zero, t.type));
  }
  return tally.finish();
}

// That error, for each of two operands whose originals were given.
QARITH_IF_USED
void report_operand_errors(audit_report& report, const audited_codes& a, const audited_codes& b,
                           const std::optional<value_list>& original_a,
                           const std::optional<value_list>& original_b) {
  if (original_a)
    report.a_error = representation_error(*original_a, a.elements, a.summary, a.encoding);
  if (original_b)
    report.b_error = representation_error(*original_b, b.elements, b.summary, b.encoding);
}

// A quantize of a tensor, done right and done wrong. Its input `x` may be longer than the tensor,
// as probes are: value i takes the place of element i, modulo the number of elements.
QARITH_IF_USED
class quantize_replay {
 public:
  // `report` gives the types and the shape.
  quantize_replay(const audit_report& report, const parameters& p)
      : dims_(report.observed.dims),
        p_(p),
        entries_(entries_of(dims_, p)),
        limits_{report.observed.type, facts(report.observed.type).min,
                facts(report.observed.type).max},
        from_int32_(report.a.type == dtype::int32) {}

  [[nodiscard]] float scale(std::size_t i) const { return p_.scales[entry(i)]; }
  [[nodiscard]] std::int32_t zero_point(std::size_t i) const { return p_.zero_points[entry(i)]; }
  [[nodiscard]] double exact(const value_list& x, std::size_t i) const {
    return limits_.exact(quotient(x[i], entry(i)));
  }

  void consider_mistakes(diagnosis& d, const value_list& x) const {
    consider_rounding_mistakes(d, limits_, p_.same_zero_points,
                               [&](std::size_t i) { return quotient(x[i], entry(i)); });
    const auto reciprocal = [&](std::size_t i) { return ieee::divide(1.0F, scale(i)); };
    d.consider(cause::reciprocal, {"x * (1 / scale)"}, [&](std::size_t i) {
      return limits_.exact(
          {ieee::widen(ieee::multiply(ieee::narrow(x[i]), reciprocal(i))), zero_point(i)});
    });
    d.consider(cause::fused_multiply_add, {"fma(x, 1 / scale, zero_point), then rounded"},
               [&](std::size_t i) {
                 const auto zero = static_cast<float>(zero_point(i));
                 return limits_.exact(
                     {ieee::widen(ieee::fused(ieee::narrow(x[i]), reciprocal(i), zero)), 0});
               });
    if (is_half(p_.precision)) {
      d.consider(cause::other_order, {"x / scale in binary32, not in the scale's type"},
                 [&](std::size_t i) {
                   return limits_.exact(
                       {ieee::widen(ieee::divide(ieee::narrow(x[i]), scale(i))), zero_point(i)});
                 });
    }
    d.consider(cause::other_order, {"x / scale in binary64"}, [&](std::size_t i) {
      return limits_.exact({ieee::divide(x[i], ieee::widen(scale(i))), zero_point(i)});
    });
    if (from_int32_) {
      consider_integer_kernels(d, limits_, "", [&](std::size_t i) {
        return requantization{static_cast<std::int64_t>(x[i]), 1, 1, scale(i), zero_point(i)};
      });
    }
    if (p_.count != 1) consider_wrong_axes(d, x);
  }

  // Inputs of which most lie next to a boundary between two codes.
  [[nodiscard]] value_list probes() const {
    probe_source random(0);
    value_list x(most(rounding_probes, entries_.size()));
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double real = random.code_steps(limits_.type, zero_point(i)) * ieee::widen(scale(i));
      x[i] = from_int32_ ? static_cast<double>(clamped_to_int32(random.integer_near(bounded(real))))
                         : ieee::widen(random.float_near(ieee::narrow(real)));
    }
    return x;
  }

 private:
  [[nodiscard]] std::size_t entry(std::size_t i) const { return entries_[i % entries_.size()]; }

  // The contract divides in the type of half scales. By any other scale, it divides int32 values in
  // binary64 and floats in binary32.
  [[nodiscard]] unrounded quotient(const double& value, std::size_t entry_used) const {
    const float divisor = p_.scales[entry_used];
    return {from_int32_ && !is_half(p_.precision)
                ? ieee::divide(value, ieee::widen(divisor))
                : divide_at_precision(ieee::narrow(value), divisor, p_.precision),
            p_.zero_points[entry_used]};
  }

  void consider_wrong_axes(diagnosis& d, const value_list& x) const {
    const auto consider = [&](text_parts detail, by_element<std::size_t> entry_used) {
      d.consider(cause::wrong_axis, detail, [&](std::size_t i) {
        return limits_.exact(quotient(x[i], entry_used(i % entries_.size())));
      });
    };
    consider({"the first entry was used for the whole tensor"},
             [](std::size_t) { return std::size_t{0}; });
    const shape strides = row_major(dims_).strides;
    for (std::size_t axis = 0; axis < dims_.rank(); ++axis) {
      if (p_.block_size == 0) {
        consider({"axis ", axis},
                 [&](std::size_t i) { return i / strides[axis] % dims_[axis] % p_.count; });
      } else if (row_major(blocked_shape(dims_, axis, p_.block_size)).size == p_.count) {
        const auto moved = entries_of(dims_, {.count = p_.count,
                                              .axis = static_cast<int>(axis),
                                              .block_size = p_.block_size,
                                              .whole_tensor = false});
        consider({"blocks on axis ", axis}, [&](std::size_t i) { return moved[i]; });
      }
    }
  }

  shape dims_;
  const parameters& p_;
  std::vector<std::size_t> entries_;
  code_limits limits_;
  bool from_int32_;
};

// Completes a report whose stage and tensor summaries are already filled in.
QARITH_IF_USED
void audit_quantization(audit_report& report, const value_list& x, const value_list& observed,
                        const parameters& p) {
  if (p.has_zero_scale) check_divisor("audit", 0);
  const quantize_replay<> replay(report, p);
  value_list expected(x.size());
  error_tally<> arithmetic(report.observed);
  for (std::size_t i = 0; i < x.size(); ++i) {
    expected[i] = replay.exact(x, i);
    const double scale = ieee::widen(replay.scale(i));
    const std::int32_t zero = replay.zero_point(i);
    arithmetic.add(i, (expected[i] - zero) * scale, (observed[i] - zero) * scale);
  }
  report.arithmetic_error = arithmetic.finish();
  report.representation_error = representation_error(x, expected, report.observed, p);

  const dtype_facts& type = facts(report.observed.type);
  const comparison compared = compare(
      report, expected, observed, {static_cast<double>(type.min), static_cast<double>(type.max)});
  if (!compared.worth_diagnosing) return;
  diagnosis d(compared, observed);
  replay.consider_mistakes(d, x);
  if (d.needs_probes()) {
    const value_list probes = replay.probes();
    d.start_probes(probes.size());
    replay.consider_mistakes(d, probes);
  }
  d.conclude(report);
}

}  // namespace qarith::detail::inline QARITH_BUILD
