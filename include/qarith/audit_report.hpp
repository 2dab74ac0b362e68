/// \file
/// What an audit finds. In the formulas, a and b are a product's operands, sa and sb their scales,
/// za and zb their zero points, K the summed dimension and A the accumulator. sy and zy are the
/// scale and the zero point of the output. In a convolution or a layer, a is x and b the weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "types.hpp"

namespace qarith::inline QARITH_RELEASE {

/// The kind of values that were audited.
enum class stage : std::uint8_t {
  quantized_codes,  ///< The codes that values were quantized to.
  accumulators,     ///< A product's int32 sums of (a - za)(b - zb), with any int32 bias.
  real_results,     ///< A product's floats, after the bias and the activation.
  output_codes,     ///< An operator's results as codes in the output's encoding.
};

/// An operator on two tensors that broadcast.
enum class binary_op : std::int32_t {
  add,  ///< As qlinear_add().
  mul,  ///< As qlinear_mul().
};

/// A mistake that the audit knows how to replay.
enum class cause : std::uint8_t {
  raw_sum,                      ///< Both za and zb were taken as 0.
  a_zero_point_left_out,        ///< za was taken as 0.
  b_zero_point_left_out,        ///< zb was taken as 0.
  term_left_out,                ///< One of -za*sum(b), -zb*sum(a) and K*za*zb was dropped.
  zero_point_left_out,          ///< The zero point of the observed codes was taken as 0.
  other_zero_point,             ///< A zero point had another value, or za and zb were swapped.
  saturated_pairs,              ///< Adjacent products were added in 16 bits, as by vpmaddubsw.
  wrapped_subtraction,          ///< A code minus its zero point was kept in 8 bits.
  int32_wrap,                   ///< A, with any int32 bias, was cut to its low 32 bits.
  wrong_sign,                   ///< Unsigned codes were taken for signed ones, or the reverse.
  wrong_axis,                   ///< Parameters ran along another axis, or only the first was used.
  ties_away_from_zero,          ///< Halves were rounded away from zero, not to even.
  truncation,                   ///< The fraction was dropped, not rounded.
  zero_point_before_rounding,   ///< round(x / s + z) in place of round(x / s) + z.
  reciprocal,                   ///< x * (1 / s) in place of x / s.
  fixed_point_double_rounding,  ///< gemmlowp's multiply (ties up), then shift (ties away from 0).
  fused_multiply_add,           ///< A float multiply and the add after it were rounded only once.
  other_order,                  ///< The float steps were reordered, or done in binary64.
  wrap_for_saturation,          ///< A code out of range was cut to its low bits, not clamped.
  ties_up,                      ///< Halves were rounded towards +infinity, not to even.
  double_rounding_ties_up,      ///< LiteRT's built-in multiply, then shift, each with ties up.
  fixed_point_single_rounding,  ///< An integer multiply, rounded once with ties up: TFLite, rndnu.
  binary64_ties_away,           ///< TFLite's reference kernel: binary64, then ties away from 0.
  bias_rounded_to_int32,        ///< A float bias was rounded to steps of sa * sb and added to A.
  other_granularity,            ///< Floats had one encoding, not one for each row, or the reverse.
  input_not_quantized,          ///< The floats themselves were multiplied by dequantized weights.
  fixed_point_sum,              ///< An add scaled both operands by integers, then shifted the sum.
  bias_left_out,                ///< The bias was not added.
  activation_left_out,          ///< The activation was not applied.
  padding_with_code_zero,       ///< An image was padded with the code 0, not with its zero point.
};

/// A mistake that fits: replayed with every other step right, it gives every observed value. That
/// does not prove that it was made, since a mistake unknown to the audit may fit too.
struct finding {
  qarith::cause cause;  ///< The kind of mistake.
  std::string detail;   ///< The forms of it that fit, in words for a person to read.
  /// Whether its bits depend on an order of summing that cannot be replayed. Every observed value
  /// then lies within a bound on the rounding errors of any order, which `detail` gives.
  bool within_bound = false;
};

/// One value that is not exact. Its units are the stage's: codes, accumulator steps or real values.
struct difference {
  shape index;      ///< Its position, with one entry for each axis of the observed tensor.
  double expected;  ///< The exact value.
  double observed;  ///< The value that the audit was given.
};

/// A tensor's type and shape, and the span of its encoding.
struct tensor_summary {
  dtype type = dtype::other;             ///< The type of its elements.
  shape dims = {};                       ///< Its shape.
  std::size_t scales = 0;                ///< How many scales it has; 0 without an encoding.
  int axis = 0;                          ///< The axis that the scales run along, if several.
  std::size_t block_size = 0;            ///< Elements to a block along that axis; 0 without blocks.
  float least_scale = 0;                 ///< The lowest scale, in real units for each code step.
  float greatest_scale = 0;              ///< The highest scale.
  std::int32_t least_zero_point = 0;     ///< The lowest zero point, as a code.
  std::int32_t greatest_zero_point = 0;  ///< The highest zero point.
};

/// The type and the span of a product's bias.
struct bias_summary {
  dtype type = dtype::other;  ///< float32, in real units, or int32, in steps of sa * sb.
  double least = 0;           ///< The lowest value, in those units.
  double greatest = 0;        ///< The highest value.
};

/// The error of one channel.
struct channel_error {
  /// Its index along the encoding's axis if there is one, else the last. For the output of a
  /// convolution that is axis 1.
  std::size_t channel;
  double rms;  ///< The root mean square of its errors, in real units.
};

/// How far a tensor's values are from those that they should have.
struct error_summary {
  double maximum = 0;  ///< The largest absolute error, in real units.
  double rms = 0;      ///< The root mean square of the errors, in real units.
  double snr_db = 0;   ///< The signal-to-noise ratio in decibels; infinite if there is no error.
  double clipped = 0;  ///< The share of values beyond the range of the codes, from 0 to 1.
  std::vector<channel_error> worst_channels = {};  ///< Up to three with an error, the worst first.
};

/// One block along K of one output of a blocked layer.
struct block_stages {
  std::int64_t accumulator;  ///< sum a * (b - zb) over the block, where a is x's int8 codes.
  float a_scale;             ///< The scale that the block of x was quantized with.
  float b_scale;             ///< The scale of the block of weights.
};

/// One exact output, stage by stage. The integer sums count steps of sa * sb.
struct output_stages {
  shape index = {};                ///< The output's position in the result.
  std::int64_t raw_sum = 0;        ///< sum a*b, of the codes as they are stored.
  std::int64_t a_zero_term = 0;    ///< -za * sum b.
  std::int64_t b_zero_term = 0;    ///< -zb * sum a.
  std::int64_t constant_term = 0;  ///< K * za * zb.
  std::int64_t accumulator = 0;    ///< A, the sum of those four, without any bias.
  float real_result = 0;           ///< In real units, after the bias and the activation.
  std::optional<std::int32_t> output_code = {};   ///< Its code, if the output has an encoding.
  std::optional<std::int32_t> integer_bias = {};  ///< Its int32 bias, which is added to A.
  float scaled_sum = 0;  ///< (A + integer_bias) * sa * sb: real, before float_bias and activation.
  std::optional<float> float_bias = {};  ///< Its float bias, which is added to scaled_sum.
  /// False for an add, a multiply and a blocked layer, whose integer sums above are all 0.
  bool has_accumulator = true;
  /// The blocks whose terms add up to a blocked layer's scaled_sum. They are not listed for
  /// imported weights, for 16 input bits, or for a row that is not finite.
  std::vector<block_stages> blocks = {};
  std::optional<float> a_real = {};  ///< In an add or a multiply, what a's code stands for.
  std::optional<float> b_real = {};  ///< The same for b.
};

/// The result of an audit. Print it with `<<` or `to_string`.
struct audit_report {
  qarith::stage stage = stage::accumulators;  ///< The kind of values that were audited.
  tensor_summary a = {};                      ///< The left operand, or the input of a quantize.
  tensor_summary b = {};                      ///< The right operand; unused for a quantize.
  tensor_summary observed = {};               ///< The values that were audited.
  std::size_t summed_dimension = 0;           ///< K; 0 for a quantize, an add or a multiply.
  std::optional<bias_summary> bias = {};      ///< The product's bias, if it has one.

  std::size_t compared = 0;   ///< How many values were observed.
  std::size_t differing = 0;  ///< How many of them are not exact.
  /// How many observed values lie at a limit of their type or of the activation. Such values hide
  /// how they were computed.
  std::size_t saturated = 0;
  /// The observed value, if there are several and all are the same. `causes` is then empty.
  std::optional<double> constant = {};
  std::optional<difference> first = {};            ///< The first difference, in row-major order.
  std::optional<difference> worst = {};            ///< The largest difference.
  std::optional<output_stages> first_stages = {};  ///< The stages of `first`; none for a quantize.

  /// The mistakes that fit, and that the data tells from every other known one. If there are
  /// several, they all describe one mistake: with these encodings, they give the same values for
  /// other data too.
  std::vector<finding> causes = {};
  /// The mistakes that fit, but that the data cannot tell from a different one or from chance.
  std::vector<finding> candidates = {};

  /// The observed values against the exact ones. There should be no error.
  error_summary arithmetic_error = {};
  /// What a's codes stand for against a's original floats, if those were given.
  std::optional<error_summary> a_error = {};
  /// What b's codes stand for against b's original floats, if those were given.
  std::optional<error_summary> b_error = {};
  /// What quantization itself loses: the exact values against the result of the original floats.
  /// An operator on codes has it if either operand's originals were given.
  std::optional<error_summary> representation_error = {};
  std::optional<binary_op> op = {};  ///< The operator, if it was an add or a multiply.

  /// Whether every observed value is exact.
  [[nodiscard]] QARITH_INLINE bool ok() const { return differing == 0; }

  /// Whether `what` is among `causes`. Candidates do not count.
  [[nodiscard]] QARITH_INLINE bool names(qarith::cause what) const {
    for (const finding& f : causes) {
      if (f.cause == what) return true;
    }
    return false;
  }
};

/// A stage in words, such as "output codes".
QARITH_INLINE constexpr const char* name(stage s) {
  constexpr const char* names[] = {"quantized codes", "accumulators", "real results",
                                   "output codes"};
  return names[static_cast<std::size_t>(s)];
}

/// A cause in words, such as "the raw sum".
QARITH_INLINE constexpr const char* name(cause c) {
  constexpr const char* names[] = {"the raw sum",
                                   "a's zero point left out",
                                   "b's zero point left out",
                                   "a term left out",
                                   "the zero point left out",
                                   "another zero point",
                                   "pairs of products saturated at 16 bits",
                                   "a subtraction that wrapped in 8 bits",
                                   "int32 wrap",
                                   "codes read with the wrong sign",
                                   "parameters along the wrong axis",
                                   "ties rounded away from zero",
                                   "truncation",
                                   "the zero point added before rounding",
                                   "a reciprocal for the division",
                                   "fixed-point double rounding",
                                   "a fused multiply-add",
                                   "another order of float operations",
                                   "wrap in place of saturation",
                                   "ties rounded up",
                                   "fixed-point double rounding with ties up",
                                   "fixed-point single rounding",
                                   "a binary64 product with ties away from zero",
                                   "the float bias rounded to int32",
                                   "another granularity",
                                   "the input not quantized",
                                   "a sum in fixed point",
                                   "the bias left out",
                                   "the activation left out",
                                   "padding with the code 0"};
  return names[static_cast<std::size_t>(c)];
}

}  // namespace qarith::inline QARITH_RELEASE
