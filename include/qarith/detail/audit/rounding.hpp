// The last step towards a code, done right and done wrong. All of it needs a default_float_state.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../audit_report.hpp"
#include "../../types.hpp"
#include "../core/memory.hpp"
#include "../platform/ieee.hpp"
#include "diagnosis.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// A real value over its scale, before rounding, and the zero point that goes with it.
struct unrounded {
  double code_steps;
  std::int32_t zero_point;
};

// Limits a value to +-2^40, which is safe to make an integer of and still beyond every code. NaN
// takes the lower limit, because it quantizes to the lowest code.
inline double bounded(const double& code_steps) {
  constexpr double bound = 0x1p40;
  const auto rough = static_cast<float>(code_steps);
  if (!is_finite(rough)) return is_nan(rough) || is_negative(rough) ? -bound : bound;
  return least(most(code_steps, -bound), bound);
}

// x / scale as quantizing a float computes it. The scale must be exact in `precision`.
inline double divide_at_precision(float x, float scale, dtype precision) {
  const float dividend = float_of(round_bits_to(precision, bits_of(x)));
  return ieee::widen(float_of(round_bits_to(precision, bits_of(ieee::divide(dividend, scale)))));
}

// For a bounded x.
inline std::int64_t round_ties_away(double x) {
  return static_cast<std::int64_t>(__builtin_round(x));
}

// The codes that an output may have: those of its type, or fewer under an activation.
struct code_limits {
  dtype type;
  std::int64_t low, high;

  [[nodiscard]] double clamp(std::int64_t code) const {
    return static_cast<double>(least(most(code, low), high));
  }
  // The code by the contract's rounding: to nearest, ties to even.
  [[nodiscard]] double exact(unrounded u) const {
    return clamp(ieee::round(bounded(u.code_steps)) + u.zero_point);
  }
};

// Whether a real value is more than half a step outside the codes.
inline bool is_clipped(double real, float scale, std::int32_t zero_point, dtype type) {
  const double code = is_zero(scale) ? zero_point : real / double{scale} + zero_point;
  return code < facts(type).min - 0.5 || code > facts(type).max + 0.5;
}

// What a cast to the integer type gives: the value's low bits.
inline std::int64_t wrapped(std::int64_t value, dtype type) {
  const std::int64_t low = facts(type).min;
  return ((value - low) & (facts(type).max - low)) + low;
}

inline std::int64_t clamped_to_int32(std::int64_t value) {
  return least(most(value, INT32_MIN), INT32_MAX);
}

// uint8 for int8, and so on, for the audited types of 4, 8 and 16 bits.
inline dtype other_sign(dtype type) {
  const bool is_signed = facts(type).min < 0;
  if (facts(type).bits == 4) return is_signed ? dtype::uint4 : dtype::int4;
  if (facts(type).bits == 8) return is_signed ? dtype::uint8 : dtype::int8;
  return is_signed ? dtype::uint16 : dtype::int16;
}

// Tries the mistakes that quantizing and requantizing have in common. Another zero point is sought
// only with `one_zero_point`, which says that every element has the same.
QARITH_IF_USED
void consider_rounding_mistakes(diagnosis& d, const code_limits& limits, bool one_zero_point,
                                by_element<unrounded> at) {
  using code = std::int64_t;
  // round(code_steps, zero point, type) is the mistaken code, before it is clamped.
  const auto consider = [&](cause what, text_parts detail, code (*round)(double, code, dtype)) {
    d.consider(what, detail, [&](std::size_t i) {
      const unrounded u = at(i);
      return limits.clamp(round(bounded(u.code_steps), u.zero_point, limits.type));
    });
  };
  static constexpr auto float_sum = [](double x, code z) {
    return ieee::widen(ieee::narrow(ieee::add(x, static_cast<double>(z))));
  };
  consider(cause::ties_away_from_zero, {"as std::round does, where ONNX rounds them to even"},
           [](double x, code z, dtype) { return round_ties_away(x) + z; });
  consider(cause::ties_away_from_zero, {"after the zero point was added"},
           [](double x, code z, dtype) { return round_ties_away(float_sum(x, z)); });
  consider(cause::ties_up, {"floor(x + 0.5)"}, [](double x, code z, dtype) {
    return static_cast<code>(__builtin_floor(ieee::add(x, 0.5))) + z;
  });
  consider(cause::truncation, {"towards zero, as a cast does"},
           [](double x, code z, dtype) { return static_cast<code>(x) + z; });
  consider(cause::truncation, {"towards zero, after the zero point was added"},
           [](double x, code z, dtype) { return static_cast<code>(float_sum(x, z)); });
  consider(cause::truncation, {"downwards, as a shift does"},
           [](double x, code z, dtype) { return static_cast<code>(__builtin_floor(x)) + z; });
  consider(cause::zero_point_before_rounding, {"which moves ties if it is odd"},
           [](double x, code z, dtype) { return ieee::round(float_sum(x, z)); });
  consider(cause::wrap_for_saturation, {"the low bits of a code out of range"},
           [](double x, code z, dtype type) { return wrapped(ieee::round(x) + z, type); });
  consider(cause::wrong_sign, {"the result was saturated as ", name(other_sign(limits.type))},
           [](double x, code z, dtype type) {
             const dtype_facts& other = facts(other_sign(type));
             return wrapped(least(most(ieee::round(x) + z, other.min), other.max), type);
           });
  consider(cause::zero_point_left_out, {"0 was added to the result"},
           [](double x, code, dtype) { return ieee::round(x); });
  const dtype_facts& t = facts(limits.type);
  for (std::int32_t other = t.min; one_zero_point && other <= t.max; ++other) {
    if (other == 0) continue;
    d.consider(cause::other_zero_point, {other, " for the result"},
               [&](std::size_t i) { return limits.exact({at(i).code_steps, other}); });
  }
}

}  // namespace qarith::detail::inline QARITH_BUILD
