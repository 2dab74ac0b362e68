// The audit must name no cause that the data cannot tell from another, or from chance.
#include <bit>
#include <cmath>

#include "oracle/layers.hpp"
#include "support/audits.hpp"
#include "support/buffer.hpp"
#include "support/random.hpp"

namespace test {
namespace {

using u8_encoding = qarith::encoding<std::uint8_t>;
using s8_encoding = qarith::encoding<std::int8_t>;

struct random_layer {
  explicit random_layer(std::uint64_t seed, std::size_t m = 32, std::size_t k = 256,
                        std::size_t n = 64)
      : random(seed), a_codes(random.codes(u8, {m, k})), b_codes(random.codes(s8, {k, n})) {}

  auto a() const { return quantized(a_memory.view(), u8_encoding{0.02f, 121}); }
  auto b() const { return quantized(b_memory.view(), s8_encoding{0.01f, 3}); }

  // The codes that a runtime gives if it takes these for the zero points and the output's scale.
  std::vector<std::uint8_t> codes(std::int32_t za, std::int32_t zb, float y_scale) const {
    const integers y = oracle::requantize(
        oracle::scaled_matmul(a_codes, {{0.02f}, {za}}, b_codes, {{0.01f}, {zb}}), {},
        {{y_scale}, {128}}, u8);
    return {y.values.begin(), y.values.end()};
  }

  generator random;
  integers a_codes, b_codes;
  buffer<std::uint8_t> a_memory{a_codes};
  buffer<std::int8_t> b_memory{b_codes};
};

void require_constant(const audit_report& report) {
  INFO(to_string(report));
  CHECK_FALSE(report.ok());
  CHECK(report.constant.has_value());
  CHECK(report.causes.empty());
  CHECK(report.candidates.empty());
  CHECK(says(report, "output is constant"));
}

void require_undecided(const audit_report& report, std::initializer_list<cause> candidates) {
  INFO(to_string(report));
  CHECK(report.causes.empty());
  for (const cause what : candidates) CHECK(is_candidate(report, what));
  CHECK(says(report, "the data cannot tell"));
}

TEST_CASE("audit: a constant output is called that, and blames nothing") {
  const random_layer layer(1);
  const std::size_t size = std::size_t{32} * 64;
  const std::vector<float> x = generator(2).activations({size}).values;
  for (const int value : {0, 255, 128, 7}) {
    const std::vector<std::uint8_t> codes(size, static_cast<std::uint8_t>(value));
    const auto observed = quantized(codes, u8_encoding{0.05f, 128});
    for (const audit_report& report :
         {audit(layer.a(), layer.b(), observed), audit(x, observed),
          audit(layer.a(), layer.b(), std::vector<std::int32_t>(size, value)),
          audit(layer.a(), layer.b(), std::vector<float>(size, static_cast<float>(value)))}) {
      require_constant(report);
      CHECK(report.constant == value);
    }
  }
  require_constant(
      audit(layer.a(), layer.b(), std::vector(size, std::bit_cast<float>(0x7FC00000))));
}

TEST_CASE("audit: an output that should be constant has candidates but no cause") {
  const std::vector<std::uint8_t> a(4, 255);
  const std::vector<std::int8_t> b(4, 127);
  const auto with = [&](std::int32_t sum) {
    return audit(quantized(view(a, {2, 2}), u8_encoding{}),
                 quantized(view(b, {2, 2}), s8_encoding{}), std::vector(4, sum));
  };
  CHECK(with(2 * 255 * 127).ok());
  CHECK(with(INT16_MAX).constant == INT16_MAX);
  require_undecided(with(INT16_MAX), {cause::saturated_pairs});
}

TEST_CASE("audit: an output that is nearly all saturated blames nothing") {
  const random_layer layer(3);
  const auto with = [&](const std::vector<std::uint8_t>& codes, float y_scale) {
    return audit(layer.a(), layer.b(), quantized(codes, u8_encoding{y_scale, 128}));
  };
  for (const int limit : {0, 255}) {
    for (const int odd_one : {255 - limit, 100}) {
      std::vector<std::uint8_t> codes(std::size_t{32} * 64, static_cast<std::uint8_t>(limit));
      codes[77] = static_cast<std::uint8_t>(odd_one);
      const audit_report report = with(codes, 0.05f);
      CHECK(report.causes.empty());
      CHECK(report.saturated == (odd_one == 100 ? 2047 : 2048));
      CHECK(says(report, "of 2048 observed values are saturated"));
    }
  }
  // At this scale only the signs are left.
  require_undecided(with(layer.codes(0, 0, 1e-9f), 1e-9f), {cause::raw_sum});
}

TEST_CASE("audit: different mistakes that give the same few values are only candidates") {
  const auto with = [](const std::vector<float>& x, const std::vector<std::int8_t>& codes) {
    return audit(x, quantized(codes, s8_encoding{1, 0}));
  };
  require_undecided(with({0.5f, 2.5f, 7}, {1, 3, 7}), {cause::ties_away_from_zero, cause::ties_up});
  require_cause(with({0.5f, -2.5f, 7}, {1, -3, 7}), cause::ties_away_from_zero, "", 1);
  require_undecided(with({1.75f, 5.75f, 8.75f}, {1, 5, 8}),
                    {cause::truncation, cause::other_zero_point});
  require_cause(with({1.75f, 5.75f, 8.25f}, {1, 5, 8}), cause::truncation, "", 1);

  // b's bytes read as unsigned happen to give what a's zero point left out gives.
  const std::vector<std::uint8_t> a{126, 128, 130};
  const std::vector<std::int8_t> b{1, -5, -1};
  require_undecided(audit(quantized(a, u8_encoding{0.5f, 128}),
                          quantized(b, s8_encoding{0.25f, -3}), std::vector{508}),
                    {cause::a_zero_point_left_out, cause::wrong_sign});
}

TEST_CASE("audit: a zero point that was found by search needs three different values") {
  const auto with = [](const std::vector<float>& x, const std::vector<std::int16_t>& codes) {
    return audit(x, quantized(codes, qarith::encoding<std::int16_t>{1, 0}));
  };
  require_undecided(with({1}, {41}), {cause::other_zero_point});
  require_undecided(with({1, 1, 2, 1e6f}, {41, 41, 42, INT16_MAX}), {cause::other_zero_point});
  require_cause(with({1, 2, 3}, {41, 42, 43}), cause::other_zero_point, "40 for the result", 1);
}

TEST_CASE("audit: one mistake under several descriptions is named under each") {
  const std::vector<std::uint8_t> a{126, 128, 130};
  const std::vector<std::int8_t> b{4, -2, 2};
  const audit_report report = audit(quantized(a, u8_encoding{0.5f, 128}),
                                    quantized(b, s8_encoding{0.25f}), std::vector{508});
  for (const cause what : {cause::raw_sum, cause::a_zero_point_left_out, cause::term_left_out})
    require_cause(report, what, "describe the same mistake", 3);
  CHECK(report.candidates.empty());
  CHECK_FALSE(report.constant.has_value());
  CHECK(says(report, "possible cause: the raw sum (sum a*b, with no zero point) fits every value"));

  // Under a ReLU's encoding no negative tie is seen, so ties away from zero are ties up.
  const std::vector<std::uint8_t> codes{1, 3, 7};
  const audit_report relu = audit(std::vector{0.5f, 2.5f, 7.0f}, quantized(codes, u8_encoding{}));
  require_cause(relu, cause::ties_away_from_zero);
  require_cause(relu, cause::ties_up);
}

TEST_CASE("audit: on tiny layers the true mistake is named alone, or nothing is") {
  int named = 0;
  int undecided = 0;
  for (std::uint64_t seed = 0; seed < 90; ++seed) {
    const random_layer layer(seed, 1 + seed % 2, 4, 1 + seed % 5);
    const bool of_a = seed % 3 != 0;
    const cause truth = of_a ? cause::a_zero_point_left_out : cause::b_zero_point_left_out;
    const std::vector<std::uint8_t> codes = layer.codes(of_a ? 0 : 121, of_a ? 3 : 0, 0.05f);
    const audit_report report =
        audit(layer.a(), layer.b(), quantized(codes, u8_encoding{0.05f, 128}));
    if (report.ok() || report.constant) continue;
    INFO(to_string(report));
    if (report.causes.empty()) {
      require_undecided(report, {truth});
      ++undecided;
    } else {
      require_cause(report, truth, "", 1);
      ++named;
    }
  }
  CHECK(named > 10);
  CHECK(undecided > 10);
}

TEST_CASE("audit: an observed NaN is an arithmetic error") {
  const std::vector<std::uint8_t> a{1, 2};
  const std::vector<float> y{std::bit_cast<float>(0x7FC00000), 2};
  const auto report = qarith::audit(quantized(qarith::view(a, {2, 1}), u8_encoding{1}),
                                    quantized(qarith::view(a.data(), {1, 1}), u8_encoding{1}), y);
  CHECK(std::isnan(report.arithmetic_error.maximum));
  CHECK(to_string(report).find("arithmetic error: none") == std::string::npos);
}

TEST_CASE("audit: observed halves are compared with the exact result in their type") {
  const std::vector<std::uint8_t> a{255, 3};
  const auto left = quantized(qarith::view(a, {2, 1}), u8_encoding{1});
  const auto right = quantized(qarith::view(a.data(), {1, 1}), u8_encoding{1});
  std::vector y{qarith::round_to<qarith::bfloat16>(255.0f * 255),
                qarith::round_to<qarith::bfloat16>(765.0f)};
  CHECK(qarith::audit(left, right, y).differing == 0);
  ++y[1].bits;
  CHECK(qarith::audit(left, right, y).differing == 1);
}

}  // namespace
}  // namespace test
