// Replays the known ways to get an add or a multiply of codes wrong. All of it needs a
// default_float_state.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "diagnosis.hpp"
#include "exact_output.hpp"
#include "fixed_point.hpp"
#include "rounding.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// One operand of one output.
struct encoded_value {
  std::int32_t code, zero_point;
  float scale;

  [[nodiscard]] float real() const { return dequantize_value(code, scale, zero_point); }
};

struct value_pair {
  encoded_value a, b;
};

template <class Real>
Real combined(binary_op op, Real a, Real b) {
  return op == binary_op::add ? ieee::add(a, b) : ieee::multiply(a, b);
}

QARITH_IF_USED
class binary_mistakes {
 public:
  // at(i) gives the operands of output i, or of probe i.
  binary_mistakes(diagnosis& d, const exact_output& output, binary_op op, by_element<value_pair> at)
      : d_(d), y_(output), op_(op), at_(at) {}

  void consider_all() {
    consider_rounding_mistakes(d_, y_.codes, true,
                               [&](std::size_t i) { return y_.over_y_scale(real(at_(i))); });
    consider(cause::a_zero_point_left_out, {"sa * a"}, [&](value_pair v) {
      v.a.zero_point = 0;
      return y_.finished(real(v));
    });
    consider(cause::b_zero_point_left_out, {"sb * b"}, [&](value_pair v) {
      v.b.zero_point = 0;
      return y_.finished(real(v));
    });
    consider(cause::reciprocal, {"the real result times 1 / sy"}, [&](value_pair v) {
      return rounded(ieee::multiply(real(v), ieee::divide(1.0F, y_.y_scale)), y_.y_zero_point);
    });
    consider(cause::other_order, {"every step in binary64"}, [&](value_pair v) {
      const auto wide = [](encoded_value x) {
        return ieee::multiply(ieee::widen(centred(x)), ieee::widen(x.scale));
      };
      return y_.codes.exact(
          {ieee::divide(combined(op_, wide(v.a), wide(v.b)), ieee::widen(y_.y_scale)),
           y_.y_zero_point});
    });
    if (op_ == binary_op::mul) return one_multiplier();
    ratios_of_scales();
    fixed_point();
  }

 private:
  bool consider(cause what, text_parts detail, function_reference<double, value_pair> replay) {
    return d_.consider(what, detail, [&](std::size_t i) { return replay(at_(i)); });
  }

  [[nodiscard]] float real(value_pair v) const { return combined(op_, v.a.real(), v.b.real()); }
  [[nodiscard]] float ratio(encoded_value x) const { return ieee::divide(x.scale, y_.y_scale); }
  [[nodiscard]] float zy() const { return static_cast<float>(y_.y_zero_point); }
  static float centred(encoded_value x) { return static_cast<float>(x.code - x.zero_point); }
  [[nodiscard]] double rounded(float code_steps, std::int32_t zero_point) const {
    return y_.codes.exact({ieee::widen(code_steps), zero_point});
  }
  static float multiply_add(bool fused, std::int32_t code, float factor, float term) {
    const auto x = static_cast<float>(code);
    return fused ? ieee::fused(x, factor, term) : ieee::add(ieee::multiply(x, factor), term);
  }

  // (a - za)(b - zb) * m, where m = sa * sb / sy.
  void one_multiplier() {
    const auto m = [&](value_pair v) {
      return ieee::divide(ieee::multiply(v.a.scale, v.b.scale), y_.y_scale);
    };
    const auto product = [](value_pair v) { return ieee::multiply(centred(v.a), centred(v.b)); };
    consider(cause::other_order, {"(a - za)(b - zb) * m"}, [&](value_pair v) {
      return rounded(ieee::multiply(product(v), m(v)), y_.y_zero_point);
    });
    if (y_.y_zero_point == 0) return;  // which makes the others the same
    consider(cause::zero_point_before_rounding,
             {"(a - za)(b - zb) * m + zy, as in ONNX Runtime's QLinearMul"}, [&](value_pair v) {
               return rounded(ieee::add(ieee::multiply(product(v), m(v)), zy()), 0);
             });
    consider(cause::fused_multiply_add, {"fma((a - za)(b - zb), m, zy), then rounded"},
             [&](value_pair v) { return rounded(ieee::fused(product(v), m(v), zy()), 0); });
  }

  // a * ra + b * rb + k on the raw codes, where ra = sa / sy, rb = sb / sy, and k holds all three
  // zero points. Which of the plain multiplies are fused is up to the runtime's compiler. ONNX
  // Runtime adds the term of a one-value operand to k first, and swaps a and b if that is a.
  void ratios_of_scales() {
    enum class in_k : std::uint8_t { a_fused, b_fused, none_fused };
    const auto constant = [&](value_pair v, in_k how) {
      if (how == in_k::b_fused) std::swap(v.a, v.b);
      const float of_b = ieee::multiply(static_cast<float>(v.b.zero_point), ratio(v.b));
      return ieee::add(zy(),
                       -multiply_add(how != in_k::none_fused, v.a.zero_point, ratio(v.a), of_b));
    };
    consider(cause::other_order,
             {"(a - za) * ra + (b - zb) * rb, with ra = sa / sy and rb = sb / sy"},
             [&](value_pair v) {
               const float of_b = ieee::multiply(centred(v.b), ratio(v.b));
               return rounded(multiply_add(false, v.a.code - v.a.zero_point, ratio(v.a), of_b),
                              y_.y_zero_point);
             });
    constexpr const char* formulas[2][2] = {
        {"fma(a, ra, fma(b, rb, k))", "fma(a, ra, b * rb + k)"},
        {"fma(b, rb, fma(a, ra, k))", "fma(b, rb, a * ra + k)"}};
    constexpr const char* constants[] = {"fma(ra, za, rb * zb)", "fma(rb, zb, ra * za)",
                                         "(ra * za + rb * zb)"};
    for (const in_k how : {in_k::a_fused, in_k::b_fused, in_k::none_fused}) {
      for (const bool swapped : {false, true}) {
        for (const bool one_value : {false, true}) {
          const bool fits = consider(
              cause::fused_multiply_add,
              {formulas[swapped][one_value], " with k = zy - ", constants[static_cast<int>(how)],
               ", so zy comes before the rounding, as in ONNX Runtime's QLinearAdd on x86"},
              [&](value_pair v) {
                const float k = constant(v, how);
                if (swapped) std::swap(v.a, v.b);
                return rounded(multiply_add(true, v.a.code, ratio(v.a),
                                            multiply_add(!one_value, v.b.code, ratio(v.b), k)),
                               0);
              });
          if (fits) return;
        }
      }
    }
  }

  // The larger ratio becomes an integer of 22 bits. For ratios that this cannot serve the runtime
  // takes floats, so the replay gives the exact code there.
  void fixed_point() {
    consider(
        cause::fixed_point_sum,
        {"22-bit multipliers and ties away from zero, as in ONNX Runtime's QLinearAdd on NEON"},
        [&](value_pair v) {
          const double ra = bounded(ieee::widen(ratio(v.a)));
          const double rb = bounded(ieee::widen(ratio(v.b)));
          const int shift =
              21 + 127 - static_cast<int>(magnitude_bits(ieee::narrow(most(ra, rb))) >> 23);
          if (least(ra, rb) < 0x1p-14 || most(ra, rb) >= 256 || shift > 31)
            return y_.finished(real(v));
          const auto term = [&](encoded_value x, double r) {
            return (x.code - x.zero_point) *
                   ieee::round(r * static_cast<double>(std::int64_t{1} << shift));
          };
          return y_.codes.clamp(shift_ties_away(term(v.a, ra) + term(v.b, rb), shift) +
                                y_.y_zero_point);
        });
  }

  diagnosis& d_;
  const exact_output& y_;
  binary_op op_;
  by_element<value_pair> at_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
