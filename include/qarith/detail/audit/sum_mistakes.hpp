// Replays the known ways to get an accumulator or its scale wrong, one mistake at a time with every
// later step right.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "diagnosis.hpp"
#include "exact_product.hpp"
#include "rounding.hpp"

namespace qarith::detail::inline QARITH_BUILD {

QARITH_IF_USED
class sum_mistakes {
 public:
  // `sums` are the exact accumulators, without their bias.
  sum_mistakes(diagnosis& d, const exact_product& exact, stage s,
               const std::vector<std::int64_t>& sums)
      : d_(d), x_(exact), a_(exact.a), b_(exact.b), stage_(s), sums_(sums) {}

  void consider_all() {
    zero_points();
    saturation(false);
    misread_codes();
    if (x_.form.geometry != nullptr) padding();
    wrong_axes(false);
    wrong_axes(true);
    consider_sum(cause::int32_wrap, {"the low 32 bits of the accumulator"},
                 [&](std::size_t i) { return in_int32(sums_[i], i); });
    // A filter with a tiny scale has a bias near the end of int32, so a kernel that saturates makes
    // both mistakes in one layer. If either explains the values alone, the other is not suspected.
    if (x_.form.geometry != nullptr && (d_.probing() || d_.fit_count() == 0)) saturation(true);
  }

 private:
  // A sum for output i, once it and its bias have been cut to 32 bits.
  [[nodiscard]] std::int64_t in_int32(std::int64_t sum, std::size_t i) const {
    const std::int64_t bias = x_.integer_bias(x_.place(i));
    return wrapped(sum + bias, dtype::int32) - bias;
  }

  // What a mistaken accumulator and unit give at the audited stage. Probes stop short of clamping:
  // their random codes would saturate the output, and make different mistakes look the same.
  [[nodiscard]] double outcome(std::int64_t sum, output_place at, float unit) const {
    if (!d_.probing() || stage_ == stage::accumulators) return x_.value(stage_, sum, at, unit);
    return ieee::multiply(static_cast<double>(sum), ieee::widen(unit));
  }

  // sum(i) is the mistaken accumulator of output i.
  void consider_sum(cause what, text_parts detail, by_element<std::int64_t> sum) {
    d_.consider(what, detail, [&](std::size_t i) {
      const output_place at = x_.place(i);
      return outcome(sum(i), at, x_.scale(at));
    });
  }

  // The right zero points of output i.
  [[nodiscard]] std::int64_t za(std::size_t i) const { return a_.zero_points[x_.place(i).row]; }
  [[nodiscard]] std::int64_t zb(std::size_t i) const { return b_.zero_points[x_.place(i).column]; }

  // The accumulator of output i with other zero points. It is derived from the exact accumulator,
  // so it needs no pass along K.
  [[nodiscard]] std::int64_t with_zero_points(std::size_t i, std::int64_t of_a,
                                              std::int64_t of_b) const {
    const output_place at = x_.place(i);
    const std::int64_t raw_sum = sums_[i] - x_.centre(0, at, za(i), zb(i));
    return x_.centre(raw_sum, at, of_a, of_b);
  }

  void zero_points() {
    const auto with_a = [this](std::int64_t z) {
      return [this, z](std::size_t i) { return with_zero_points(i, z, zb(i)); };
    };
    const auto with_b = [this](std::int64_t z) {
      return [this, z](std::size_t i) { return with_zero_points(i, za(i), z); };
    };
    consider_sum(cause::raw_sum, {"sum a*b, with no zero point"},
                 [&](std::size_t i) { return with_zero_points(i, 0, 0); });
    consider_sum(cause::a_zero_point_left_out, {"sum a*(b - zb)"}, with_a(0));
    consider_sum(cause::b_zero_point_left_out, {"sum (a - za)*b"}, with_b(0));
    consider_sum(cause::term_left_out, {"-za*sum(b)"},
                 [&](std::size_t i) { return sums_[i] + za(i) * b_.sums[x_.place(i).column]; });
    consider_sum(cause::term_left_out, {"-zb*sum(a)"},
                 [&](std::size_t i) { return sums_[i] + zb(i) * a_.sums[x_.place(i).row]; });
    consider_sum(cause::term_left_out, {"K*za*zb"},
                 [&](std::size_t i) { return sums_[i] - x_.depth() * za(i) * zb(i); });
    consider_sum(cause::other_zero_point, {"a's and b's were swapped"},
                 [&](std::size_t i) { return with_zero_points(i, zb(i), za(i)); });
    // The search goes beyond the codes' range, to find a zero point that was negated or misread.
    for (std::int64_t z = -255; z <= 255; ++z) {
      if (z == 0) continue;
      consider_sum(cause::other_zero_point, {z, " for a"}, with_a(z));
      consider_sum(cause::other_zero_point, {z, " for b"}, with_b(z));
    }
  }

  // Each tap in the padding then adds (0 - za)(w - zw), where it should add nothing.
  void padding() {
    const code_lines inside = x_.form.inside_image();
    const code_lines filters = b_.centred();
    consider_sum(cause::padding_with_code_zero, {"in place of x's zero point"}, [&](std::size_t i) {
      const output_place at = x_.place(i);
      const std::int64_t all = b_.sums[at.column] - x_.depth() * zb(i);
      return sums_[i] - za(i) * (all - dot(inside, at.row, filters, at.column));
    });
  }

  // vpmaddubsw multiplies unsigned bytes by signed ones, so a kernel whose codes have the other
  // sign first shifts them by 128. Which operand it makes signed varies, so each choice is tried.
  void saturation(bool wraps) {
    for (const pairing& pairs : x_.form.pairings()) {
      saturation(pairs, false, true, wraps);
      saturation(pairs, true, true, wraps);
      saturation(pairs, true, false, wraps);
    }
  }

  void saturation(const pairing& pairs, bool signed_a, bool signed_b, bool wraps) {
    const auto shifted = [&pairs](const audited_operand& side, bool to_signed) {
      const std::int32_t shift = sign_shift(side.type, to_signed);
      return side.codes.remade(pairs.order.size(), [&pairs, shift](const std::int16_t* codes,
                                                                   std::size_t, std::size_t k) {
        return pairs.order[k] == pairing::padding ? 0 : codes[pairs.order[k]] + shift;
      });
    };
    const code_lines a = shifted(a_, signed_a);
    const code_lines b = shifted(b_, signed_b);
    consider_sum(cause::saturated_pairs,
                 {signed_a ? "int8" : "uint8", " a times ", signed_b ? "int8" : "uint8", " b",
                  pairs.words, wraps ? ", with int32 wrap too" : ""},
                 [&](std::size_t i) {
                   // Only the raw sum of the shifted codes saturates. The zero-point terms that
                   // correct it stay exact.
                   const std::int64_t unsaturated = with_zero_points(
                       i, -sign_shift(a_.type, signed_a), -sign_shift(b_.type, signed_b));
                   const output_place at = x_.place(i);
                   const std::int64_t sum =
                       sums_[i] - unsaturated + dot<true>(a, at.row, b, at.column);
                   return wraps ? in_int32(sum, i) : sum;
                 });
  }

  // One way, right or wrong, to take an operand's codes minus their zero points.
  struct reading {
    const char* how;
    code_lines centred;
  };

  // What code k of a line, minus its zero point, becomes in the mistaken way numbered `way`.
  using misreading = std::int64_t (*)(const audited_operand& side, std::size_t way, int code,
                                      std::size_t line, std::size_t k);

  // Tries each reading of a with each reading of b: the right one, and one for each of `ways`.
  void consider_readings(cause what, std::initializer_list<const char*> ways, misreading read) {
    const auto readings_of = [&](const audited_operand& side) {
      std::vector<reading> all{{"was right", side.centred()}};
      std::size_t way = 0;
      for (const char* how : ways) {
        code_lines misread =
            side.codes.changed([&side, way, read](int code, std::size_t line, std::size_t k) {
              return read(side, way, code, line, k);
            });
        // A way that changes no code is not worth reporting. Probes keep it, since it may be one
        // that changed the audited codes.
        if (d_.probing() || misread != all.front().centred)
          all.push_back({how, std::move(misread)});
        ++way;
      }
      return all;
    };
    const std::vector<reading> of_b = readings_of(b_);
    for (const reading& a : readings_of(a_)) {
      for (const reading& b : of_b) {
        consider_sum(what, {"a ", a.how, ", b ", b.how}, [&](std::size_t i) {
          const output_place at = x_.place(i);
          return dot(a.centred, at.row, b.centred, at.column);
        });
      }
    }
  }

  void misread_codes() {
    consider_readings(
        cause::wrapped_subtraction, {"wrapped to int8", "wrapped to uint8"},
        [](const audited_operand& side, std::size_t way, int code, std::size_t line, std::size_t) {
          return wrapped(code - side.zero_points[line], way == 0 ? dtype::int8 : dtype::uint8);
        });
    consider_readings(
        cause::wrong_sign, {"was misread", "and its zero point were misread"},
        [](const audited_operand& side, std::size_t way, int code, std::size_t line, std::size_t) {
          const dtype other = other_sign(side.type);
          const std::int32_t zero = side.zero_points[line];
          return wrapped(code, other) - (way == 0 ? zero : wrapped(zero, other));
        });
    consider_readings(cause::wrong_axis, {"had its zero points along K"},
                      [](const audited_operand& side, std::size_t, int code, std::size_t line,
                         std::size_t k) -> std::int64_t {
                        return code - side.zero_points[side.sibling(line, k)];
                      });
  }

  // Parameters of rows applied by column or the reverse, or with `first_only` the first applied to
  // all. It stops at the first form that fits, since later ones only move more parameters.
  void wrong_axes(bool first_only) {
    // `sides` and `kinds` are sets of two bits, which these tables spell out.
    constexpr const char* whose[] = {"", "a's ", "b's ", "a's and b's "};
    constexpr const char* which[] = {"", "zero points", "scales", "scales and zero points"};
    const char* const how =
        first_only ? ": only the first was used" : " ran along the output's other axis";
    for (std::size_t sides = 1; sides < 4; ++sides) {
      for (std::size_t kinds = 1; kinds < 4; ++kinds) {
        const auto replay = [&](std::size_t i) {
          const output_place at = x_.place(i);
          output_place moved = at;
          if ((sides & 1) != 0) moved.row = a_.sibling(at.row, first_only ? 0 : at.j);
          if ((sides & 2) != 0)
            moved.column = b_.sibling(at.column, first_only ? 0 : at.row % a_.per_batch);
          const output_place zeros = (kinds & 1) != 0 ? moved : at;
          return outcome(
              with_zero_points(i, a_.zero_points[zeros.row], b_.zero_points[zeros.column]), at,
              x_.scale((kinds & 2) != 0 ? moved : at));
        };
        if (d_.consider(cause::wrong_axis, {whose[sides], which[kinds], how}, replay)) return;
      }
    }
  }

  diagnosis& d_;
  const exact_product& x_;
  const audited_operand& a_;
  const audited_operand& b_;
  stage stage_;
  const std::vector<std::int64_t>& sums_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
