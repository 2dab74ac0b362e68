// How the audit and the trace treat a bias.
#include <cmath>

#include "oracle/layers.hpp"
#include "oracle/rounding.hpp"
#include "support/audits.hpp"
#include "support/buffer.hpp"
#include "support/random.hpp"

namespace test {
namespace {

using u8_encoding = qarith::encoding<std::uint8_t>;
using s8_encoding = qarith::encoding<std::int8_t>;

// Both accumulators are -4, in steps of 0.125.
struct two_columns {
  std::vector<std::uint8_t> x{126, 128, 130};
  std::vector<std::int8_t> w{4, 4, -2, -2, 2, 2};

  auto a() const { return quantized(x, u8_encoding{0.5f, 128}); }
  auto b() const { return quantized(view(w, {3, 2}), s8_encoding{0.25f}); }
};

TEST_CASE_METHOD(two_columns, "audit: the trace and the report show an int32 bias") {
  const std::vector<std::int32_t> bias{-7, 100};
  const qarith::output_stages s = trace(a(), b(), u8_encoding{0.25f, 10}, {1}, {.bias = bias});
  CHECK(s.accumulator == -4);
  CHECK(s.integer_bias == 100);
  CHECK_FALSE(s.float_bias.has_value());
  CHECK(s.scaled_sum == 12);
  CHECK(says(s, "accumulator -4 + bias 100 = 96 -> real result 12 -> code 58"));
  CHECK(trace(a(), b(), {0}, {.bias = bias}).integer_bias == -7);

  const audit_report right = audit(a(), b(), std::vector{-11, 96}, {.bias = bias});
  CHECK(right.ok());
  CHECK(says(right, "bias: int32, from -7 to 100\n"));
  CHECK(says(audit(a(), b(), std::vector{-11, 95}, {.bias = bias}), "-4 + bias 100 = 96"));
}

TEST_CASE_METHOD(two_columns, "audit: the trace and the report show a float bias") {
  const std::vector<float> bias{-0.25f, 7};
  const qarith::audit_options options{.bias = bias, .activation = qarith::clip(0, 6)};
  const qarith::output_stages s = trace(a(), b(), {1}, options);
  CHECK(s.float_bias == 7);
  CHECK_FALSE(s.integer_bias.has_value());
  CHECK(says(s, "accumulator -4 -> scaled -0.5 + bias 7 -> real result 6"));
  const audit_report report = audit(a(), b(), std::vector<float>{0, 5}, options);
  CHECK(says(report, "bias: float, from -0.25 to 7\n"));
  CHECK(says(report, "-0.5 + bias 7"));
}

TEST_CASE_METHOD(two_columns, "audit: without a bias none is shown") {
  const audit_report report = audit(a(), b(), std::vector{-4, 5});
  CHECK_FALSE(report.bias.has_value());
  CHECK_FALSE(says(report, "bias"));
}

TEST_CASE_METHOD(two_columns, "audit: a float bias that is under one step still counts") {
  const std::vector<float> bias{0.05f, 0.05f};
  CHECK(trace(a(), b(), u8_encoding{0.01f, 100}, {0}, {.bias = bias}).output_code == 55);
}

TEST_CASE("audit: codes with a float bias are the float output, quantized") {
  generator random(103);
  const integers a_codes = random.codes(u8, {64, 4});
  const integers b_codes = random.codes(s8, {4, 64});
  const buffer<std::uint8_t> a_memory(a_codes);
  const buffer<std::int8_t> b_memory(b_codes);
  const auto a = quantized(a_memory.view(), u8_encoding{0.013f, 121});
  const auto b = quantized(b_memory.view(), s8_encoding{0.01f});
  const oracle::product p =
      oracle::scaled_matmul(a_codes, {{0.013f}, {121}}, b_codes, {{0.01f}, {0}});
  const std::vector<float> bias = random.activations({64}).values;
  const parameters y{{0.02f}, {128}};
  const auto with = [&](const integers& codes) {
    const buffer<std::uint8_t> memory(codes);
    return audit(a, b, quantized(memory.view(), u8_encoding{0.02f, 128}), {.bias = bias});
  };
  CHECK(with(oracle::quantize(oracle::real_results(p, {bias}), y, u8)).ok());

  oracle::output_rule rounded;
  for (const float value : bias) {
    const double steps = oracle::divide(oracle::to_double(value), oracle::to_double(p.scales[0]));
    rounded.integer_bias.push_back(oracle::round_half_even(steps, INT32_MIN, INT32_MAX));
  }
  require_cause(with(oracle::requantize(p, rounded, y, u8)), cause::bias_rounded_to_int32, "", 1);
  require_cause(audit(a, b, oracle::real_results(p, rounded).values, {.bias = bias}),
                cause::bias_rounded_to_int32, "", 1);

  // 0.013 * 0.01 / 0.02 is 0.832 / 128, which LiteRT applies with two roundings.
  integers litert = p.sums;
  const double fraction = double{0.013f} * double{0.01f} / double{0.02f} * 128;
  for (std::size_t i = 0; i < litert.values.size(); ++i) {
    const auto sum = static_cast<double>(p.sums.values[i] + rounded.integer_bias[i % 64]);
    litert.values[i] = oracle::round_half_even(
        std::floor(std::floor(sum * fraction + 0.5) / 128 + 0.5) + 128, 0, 255);
  }
  require_cause(with(litert), cause::double_rounding_ties_up, "with the bias rounded to int32", 1);
}

TEST_CASE("audit: a sum and its int32 bias are added beyond int32, and wrapping them is named") {
  const std::vector<std::uint8_t> x{255};
  const std::vector<std::int8_t> w{-127, -100, 1};
  const std::vector<std::int32_t> bias{-2'147'483'000, -2'147'483'000, 1'000'000'000};
  const auto a = quantized(x, u8_encoding{});
  const auto b = quantized(view(w, {1, 3}), s8_encoding{});
  std::vector<std::int32_t> wrapped_sums;
  std::vector<float> right, wrapped;
  for (std::size_t j = 0; j < w.size(); ++j) {
    const std::int64_t sum = std::int64_t{255} * w[j] + bias[j];
    right.push_back(oracle::to_float(sum));
    wrapped_sums.push_back(static_cast<std::int32_t>(oracle::wrap(sum, s32)));
    wrapped.push_back(oracle::to_float(oracle::wrap(sum, s32)));
  }
  const auto with_codes = [&](const std::vector<std::int8_t>& codes) {
    return audit(a, b, quantized(codes, s8_encoding{0x1p25f}), {.bias = bias});
  };
  CHECK(audit(a, b, right, {.bias = bias}).ok());
  CHECK(with_codes({-64, -64, 30}).ok());
  CHECK(trace(a, b, {0}, {.bias = bias}).real_result == right[0]);
  require_cause(audit(a, b, wrapped_sums, {.bias = bias}), cause::int32_wrap, "= -2147515385", 1);
  require_cause(audit(a, b, wrapped, {.bias = bias}), cause::int32_wrap, "", 1);
  // So coarse a code shows only that the sums changed sign, which other mistakes could do too.
  const audit_report coarse = with_codes({64, 64, 30});
  CHECK((coarse.names(cause::int32_wrap) || is_candidate(coarse, cause::int32_wrap)));
}

}  // namespace
}  // namespace test
