// How gemmlowp, TFLite and XNNPACK scale an accumulator in integers. Every function in this file
// needs a default_float_state.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../audit_report.hpp"
#include "../core/memory.hpp"
#include "../platform/ieee.hpp"
#include "diagnosis.hpp"
#include "rounding.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// fraction * 2^(exponent - 31), as TFLite's QuantizeMultiplier makes it.
struct fixed_multiplier {
  explicit fixed_multiplier(double multiplier) {
    fraction = round_ties_away(__builtin_frexp(bounded(multiplier), &exponent) * 0x1p31);
    if (fraction == std::int64_t{1} << 31) {
      fraction /= 2;
      ++exponent;
    }
    if (exponent < -31) fraction = exponent = 0;
  }

  std::int64_t fraction = 0;
  int exponent = 0;
};

// x / 2^shift, to the nearest integer.
inline std::int64_t shift_ties_up(std::int64_t x, int shift) {
  return (x + (std::int64_t{1} << shift) / 2) >> shift;
}
inline std::int64_t shift_ties_away(std::int64_t x, int shift) {
  return x < 0 ? -shift_ties_up(-x, shift) : shift_ties_up(x, shift);
}

// The first of two roundings: gemmlowp's SaturatingRoundingDoublingHighMul. A positive exponent is
// applied before it, by a shift that can wrap. A negative one is left for the second rounding.
inline std::int64_t high_product(std::int64_t sum, fixed_multiplier m) {
  const std::int64_t raised =
      clamped_to_int32(sum) * (std::int64_t{1} << least(most(m.exponent, 0), 31));
  return clamped_to_int32(shift_ties_up(wrapped(raised, dtype::int32) * m.fraction, 31));
}

inline std::int64_t gemmlowp_product(std::int64_t sum, double multiplier) {
  const fixed_multiplier m(multiplier);
  return shift_ties_away(high_product(sum, m), most(-m.exponent, 0));
}

inline std::int64_t litert_product(std::int64_t sum, double multiplier) {
  const fixed_multiplier m(multiplier);
  return shift_ties_up(high_product(sum, m), most(-m.exponent, 0));
}

// With a multiplier that was a float, this is XNNPACK's rndnu too: the fraction holds all 24 bits.
inline std::int64_t single_rounding_product(std::int64_t sum, double multiplier) {
  const fixed_multiplier m(multiplier);
  return shift_ties_up(clamped_to_int32(sum) * m.fraction, most(31 - m.exponent, 1));
}

// TFLite cuts the fraction to 15 bits, so that its product with a 48-bit sum fits in 64.
inline std::int64_t int64_accumulator_product(std::int64_t sum, double multiplier) {
  const fixed_multiplier m(multiplier);
  return shift_ties_up(sum * least(shift_ties_up(m.fraction, 16), 0x7FFF),
                       most(15 - m.exponent, 1));
}

inline std::int64_t reference_kernel_product(std::int64_t sum, double multiplier) {
  return round_ties_away(bounded(ieee::multiply(static_cast<double>(sum), multiplier)));
}

// An integer on its way to the code nearest sum * a_scale * b_scale / y_scale + zero_point.
struct requantization {
  std::int64_t sum;
  float a_scale, b_scale, y_scale;
  std::int32_t zero_point;
};

// How much of the multiplier sa * sb / sy a runtime works out in floats. The rest is in binary64.
enum class in_floats : std::uint8_t { nothing, product, everything };

inline double multiplier_of(const requantization& r, in_floats how) {
  using ieee::divide, ieee::multiply, ieee::widen;
  const float unit = multiply(r.a_scale, r.b_scale);
  if (how == in_floats::everything) return widen(divide(unit, r.y_scale));
  return divide(
      how == in_floats::product ? widen(unit) : multiply(widen(r.a_scale), widen(r.b_scale)),
      widen(r.y_scale));
}

// `note` ends each mistake's detail.
QARITH_IF_USED
void consider_integer_kernels(diagnosis& d, const code_limits& limits, const char* note,
                              by_element<requantization> at) {
  struct kernel {
    cause what;
    const char* whose;
    std::int64_t (*product)(std::int64_t sum, double multiplier);
    in_floats first, last;  // the multipliers to try it with
  };
  constexpr kernel kernels[] = {
      {cause::fixed_point_double_rounding, "as in gemmlowp and TFLite", gemmlowp_product,
       in_floats::nothing, in_floats::everything},
      {cause::double_rounding_ties_up, "as in LiteRT's built-in kernels", litert_product,
       in_floats::nothing, in_floats::everything},
      {cause::fixed_point_single_rounding, "as with TFLITE_SINGLE_ROUNDING",
       single_rounding_product, in_floats::nothing, in_floats::product},
      {cause::fixed_point_single_rounding, "as in TFLite with int64 accumulators",
       int64_accumulator_product, in_floats::nothing, in_floats::everything},
      {cause::fixed_point_single_rounding, "as in XNNPACK's rndnu", single_rounding_product,
       in_floats::everything, in_floats::everything},
      {cause::binary64_ties_away, "as in TFLite's reference kernel", reference_kernel_product,
       in_floats::nothing, in_floats::product}};
  constexpr const char* sources[] = {"", ", from a float sa * sb", ", from a float multiplier"};
  for (const kernel& k : kernels) {
    for (auto how = static_cast<int>(k.first); how <= static_cast<int>(k.last); ++how) {
      const bool fits = d.consider(k.what, {k.whose, sources[how], note}, [&](std::size_t i) {
        const requantization r = at(i);
        return limits.clamp(k.product(r.sum, multiplier_of(r, static_cast<in_floats>(how))) +
                            r.zero_point);
      });
      if (fits) break;
    }
  }
}

}  // namespace qarith::detail::inline QARITH_BUILD
