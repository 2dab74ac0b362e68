// Replays the known ways to go wrong between a right accumulator and a float or a code.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "diagnosis.hpp"
#include "exact_product.hpp"
#include "fixed_point.hpp"
#include "rounding.hpp"

namespace qarith::detail::inline QARITH_BUILD {

QARITH_IF_USED
class output_mistakes {
 public:
  // `sums` are accumulators without their bias: the product's own, or probes. Sum i takes the
  // scales and the bias of output i, modulo the number of outputs.
  output_mistakes(diagnosis& d, const exact_product& exact, stage s,
                  const std::vector<std::int64_t>& sums)
      : d_(d), x_(exact), stage_(s), sums_(sums) {}

  void consider_all() {
    steps_left_out();
    if (stage_ == stage::real_results) {
      float_steps();
      rounded_bias();
    }
    if (stage_ == stage::output_codes) output_codes();
  }

 private:
  [[nodiscard]] output_place place(std::size_t i) const { return x_.place(i % x_.size()); }

  // Sum i with its bias as an integer. A float bias is rounded as by quantize_bias, and clamped.
  [[nodiscard]] requantization in_integers(std::size_t i) const {
    const output_place at = place(i);
    std::int64_t bias = x_.integer_bias(at);
    if (!is_zero(x_.float_bias(at))) {
      const double code_steps =
          ieee::divide(ieee::widen(x_.float_bias(at)), ieee::widen(x_.scale(at)));
      bias = clamped_to_int32(ieee::round(bounded(code_steps)));
    }
    return {sums_[i] + bias, x_.a.scales[at.row], x_.b.scales[at.column], x_.y_scale,
            x_.y_zero_point};
  }

  void steps_left_out() {
    d_.consider(cause::bias_left_out, {"as if it were 0"}, [&](std::size_t i) {
      const output_place at = place(i);
      const std::int64_t cancelled = sums_[i] - x_.integer_bias(at);
      return x_.has_float_bias() && stage_ != stage::accumulators
                 ? x_.finished(x_.scaled(sums_[i], at, x_.scale(at)))
                 : x_.value(stage_, cancelled, at, x_.scale(at));
    });
    if (stage_ == stage::accumulators) return;
    const code_limits all_codes{x_.codes.type, facts(x_.codes.type).min, facts(x_.codes.type).max};
    d_.consider(cause::activation_left_out, {"nothing was clipped"}, [&](std::size_t i) {
      const output_place at = place(i);
      const float real = ieee::add(x_.scaled(sums_[i], at, x_.scale(at)), x_.float_bias(at));
      if (stage_ == stage::real_results) return x_.as_output(real);
      return all_codes.exact(x_.through_floats ? x_.over_y_scale(real)
                                               : x_.before_rounding(sums_[i], at, x_.scale(at)));
    });
  }

  // Other ways to the real result. Where codes are audited, that result is then quantized.
  void float_steps() {
    using ieee::add, ieee::multiply, ieee::widen;
    using formula = float (*)(float sum, float sa, float sb, float bias);
    const auto consider = [&](cause what, const char* detail, formula real_result) {
      d_.consider(what, {detail}, [&](std::size_t i) {
        const output_place at = place(i);
        return x_.finished(real_result(static_cast<float>(sums_[i] + x_.integer_bias(at)),
                                       x_.a.scales[at.row], x_.b.scales[at.column],
                                       x_.float_bias(at)));
      });
    };
    consider(cause::fused_multiply_add, "fma(A, sa * sb, bias)",
             [](float sum, float sa, float sb, float bias) {
               return ieee::fused(sum, multiply(sa, sb), bias);
             });
    consider(cause::other_order, "A * sa * sb, from the left",
             [](float sum, float sa, float sb, float bias) {
               return add(multiply(multiply(sum, sa), sb), bias);
             });
    consider(cause::other_order, "A * sb * sa, from the left",
             [](float sum, float sa, float sb, float bias) {
               return add(multiply(multiply(sum, sb), sa), bias);
             });
    consider(cause::other_order, "the real result in binary64",
             [](float sum, float sa, float sb, float bias) {
               return ieee::narrow(
                   add(multiply(widen(sum), multiply(widen(sa), widen(sb))), widen(bias)));
             });
  }

  // Returns whether it fits.
  bool rounded_bias() {
    return x_.has_float_bias() &&
           in_one_step(cause::bias_rounded_to_int32, "as quantize_bias does");
  }

  // The sum and its bias as one integer, times one multiplier. Returns whether it fits.
  bool in_one_step(cause what, const char* detail) {
    return d_.consider(what, {detail}, [&](std::size_t i) {
      const std::int64_t sum = in_integers(i).sum;
      const float unit = x_.scale(place(i));
      return stage_ == stage::real_results
                 ? x_.as_output(x_.clip(ieee::multiply(static_cast<float>(sum), unit)))
                 : x_.codes.exact(x_.times(sum, ieee::divide(unit, x_.y_scale)));
    });
  }

  void output_codes() {
    consider_rounding_mistakes(d_, x_.codes, true, [&](std::size_t i) {
      return x_.before_rounding(sums_[i], place(i), x_.scale(place(i)));
    });
    const auto real_result = [&](std::size_t i) {
      return x_.real_result(sums_[i], place(i), x_.scale(place(i)));
    };
    d_.consider(cause::reciprocal, {"the real result times 1 / sy"}, [&](std::size_t i) {
      const float code_steps = ieee::multiply(real_result(i), ieee::divide(1.0F, x_.y_scale));
      return x_.codes.exact({ieee::widen(code_steps), x_.y_zero_point});
    });
    if (!x_.through_floats) {
      d_.consider(cause::other_order, {"the real result was made first, then quantized"},
                  [&](std::size_t i) { return x_.codes.exact(x_.over_y_scale(real_result(i))); });
      multipliers("");
      return;
    }
    float_steps();
    if (!x_.has_float_bias()) {
      if (!in_one_step(cause::other_order, "A * m, with no real result between")) multipliers("");
      return;
    }
    // A kernel with one multiplier has to round a float bias first. If that alone explains the
    // values, the data gives no reason to suspect the kernel of a second mistake.
    if (!rounded_bias()) multipliers(", with the bias rounded to int32");
  }

  // Other ways to multiply a sum, with its bias, by m = sa * sb / sy. `note` ends each detail.
  void multipliers(const char* note) {
    consider_integer_kernels(d_, x_.codes, note, [&](std::size_t i) { return in_integers(i); });
    d_.consider(cause::reciprocal, {"m = sa * sb * (1 / sy)", note}, [&](std::size_t i) {
      const float m = ieee::multiply(x_.scale(place(i)), ieee::divide(1.0F, x_.y_scale));
      return x_.codes.exact(x_.times(in_integers(i).sum, m));
    });
    d_.consider(cause::fused_multiply_add, {"fma(A, m, zy), then rounded", note},
                [&](std::size_t i) {
                  const float code = ieee::fused(static_cast<float>(in_integers(i).sum),
                                                 ieee::divide(x_.scale(place(i)), x_.y_scale),
                                                 static_cast<float>(x_.y_zero_point));
                  return x_.codes.exact({ieee::widen(code), 0});
                });
    d_.consider(cause::other_order, {"A * m in binary64", note}, [&](std::size_t i) {
      const requantization r = in_integers(i);
      const double m = multiplier_of(r, in_floats::nothing);
      return x_.codes.exact({ieee::multiply(static_cast<double>(r.sum), m), r.zero_point});
    });
  }

  diagnosis& d_;
  const exact_product& x_;
  stage stage_;
  const std::vector<std::int64_t>& sums_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
