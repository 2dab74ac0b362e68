// The audit of accumulators and parameters, and its report. Each mistake is made here, by plain
// code, and must be named.
#include <cmath>
#include <functional>
#include <qarith/qarith.hpp>
#include <sstream>

#include "oracle/layers.hpp"
#include "support/audits.hpp"
#include "support/buffer.hpp"
#include "support/encodings.hpp"
#include "support/errors.hpp"
#include "support/random.hpp"

namespace test {
namespace {

// A square layer, so that parameters can be applied along the wrong axis.
struct square_layer {
  static constexpr std::size_t size = 24;
  generator random{100};
  integers a_codes = random.codes(u8, {size, size});
  integers b_codes = random.codes(s8, {size, size});
  buffer<std::uint8_t> a_memory{a_codes, layout::padded_rows};
  buffer<std::int8_t> b_memory{b_codes, layout::transposed};
  parameters a_encoding{{0.013f}, {121}};
  parameters b_encoding = random.moderate_encoding(s8, 0.01f, size, 1);

  auto a() const { return quantized(a_memory.view(), axis_encoding_of<std::uint8_t>(a_encoding)); }
  auto b() const { return quantized(b_memory.view(), axis_encoding_of<std::int8_t>(b_encoding)); }
  oracle::product exact() const {
    return oracle::scaled_matmul(a_codes, a_encoding, b_codes, b_encoding);
  }

  struct term {
    std::int64_t a, za, b, zb;
    std::size_t i, j, k;
  };

  // Each accumulator as the sum of product(term).
  std::vector<std::int32_t> sums(const std::function<std::int64_t(term)>& product) const {
    std::vector<std::int32_t> y(size * size);
    for (std::size_t n = 0; n < size * size * size; ++n) {
      const std::size_t i = n / size / size, j = n / size % size, k = n % size;
      y[n / size] += static_cast<std::int32_t>(
          product({a_codes.values[i * size + k], a_encoding.zero_points[0],
                   b_codes.values[k * size + j], b_encoding.zero_points[j], i, j, k}));
    }
    return y;
  }

  // A mistake in the accumulators must be named from each later stage too.
  void require_named(cause what, const std::vector<std::int32_t>& wrong,
                     const std::string& detail = "") const {
    require_cause(audit(a(), b(), wrong), what, detail);
    const oracle::product p{{{size, size}, {wrong.begin(), wrong.end()}}, exact().scales};
    require_cause(audit(a(), b(), oracle::real_results(p, {}).values), what, detail);
    const buffer<std::int8_t> codes(oracle::requantize(p, {}, {{0.4f}, {3}}, s8));
    require_cause(audit(a(), b(), quantized(codes.view(), qarith::encoding<std::int8_t>{0.4f, 3})),
                  what, detail);
  }
};

TEST_CASE_METHOD(square_layer, "audit: halves are compared with the exact result, rounded") {
  const auto check = [&]<class Half>(Half) {
    const auto halves = [](const floats& reals) {
      std::vector<Half> y;
      // NOLINTNEXTLINE(performance-inefficient-vector-operation): there are only a few
      for (const float real : reals.values) y.push_back(qarith::round_to<Half>(real));
      return y;
    };
    const oracle::output_rule rule{random.activations({size}).values, {}, -1.1f, 9.1f};
    const qarith::audit_options options{rule.bias, qarith::clip(-1.1f, 9.1f)};
    const floats reals = oracle::real_results(exact(), rule);
    std::vector<Half> y = halves(reals);
    const audit_report right = audit(a(), b(), y, options);
    CHECK(right.ok());
    CHECK(right.stage == qarith::stage::real_results);
    CHECK(right.saturated >= audit(a(), b(), reals.values, options).saturated);
    y[5].bits ^= 1;
    CHECK(audit(a(), b(), y, options).differing == 1);

    const auto wrong = sums([](term t) { return t.a * (t.b - t.zb); });
    const oracle::product p{{{size, size}, {wrong.begin(), wrong.end()}}, exact().scales};
    require_cause(audit(a(), b(), halves(oracle::real_results(p, {}))),
                  audit(a(), b(), wrong).causes.at(0).cause);
  };
  check(qarith::float16{});
  check(qarith::bfloat16{});
}

TEST_CASE_METHOD(square_layer,
                 "audit: right output at every stage has no difference and no cause") {
  const oracle::output_rule rule{random.activations({size}).values, {}, -1, 9};
  const qarith::audit_options options{rule.bias, qarith::clip(-1, 9)};
  for (const std::size_t a_scales : dimensions{1, size}) {
    a_encoding = random.moderate_encoding(u8, 0.01f, a_scales, 0);
    const parameters y{{0.1f}, {77}};
    const floats reals = oracle::real_results(exact(), rule);
    const buffer<std::int32_t> accumulators(exact().sums, layout::transposed);
    const buffer<std::uint8_t> codes(a_scales == 1 ? oracle::requantize(exact(), rule, y, u8)
                                                   : oracle::quantize(reals, y, u8));
    for (const audit_report& report :
         {audit(a(), b(), accumulators.view()), audit(a(), b(), reals.values, options),
          audit(a(), b(), quantized(codes.view(), axis_encoding_of<std::uint8_t>(y)), options)}) {
      INFO(to_string(report));
      CHECK(report.ok());
      CHECK(report.compared == size * size);
      CHECK(report.causes.empty());
      CHECK(report.arithmetic_error.maximum == 0);
    }
  }
}

TEST_CASE_METHOD(square_layer, "audit: random damage is located and gets no cause") {
  const auto right = sums([](term t) { return (t.a - t.za) * (t.b - t.zb); });
  for (int round = 0; round < 20; ++round) {
    std::vector<std::int32_t> y = right;
    const std::size_t first = random.size(0, 200);
    const std::size_t worst = random.size(201, y.size() - 1);
    y[first] += static_cast<std::int32_t>(random.integer(1, 99));
    y[worst] -= static_cast<std::int32_t>(random.integer(100, 70'000));
    const audit_report report = audit(a(), b(), y);
    CHECK(report.differing == 2);
    CHECK(report.first.value().index == qarith::shape{first / size, first % size});
    CHECK(report.worst.value().index == qarith::shape{worst / size, worst % size});
    CHECK(report.worst.value().expected == right[worst]);
    CHECK(report.causes.empty());
    CHECK(to_string(report).find("no known mistake") != std::string::npos);
  }
}

TEST_CASE_METHOD(square_layer, "audit: a cause must reproduce every value and not just most") {
  auto y = sums([](term t) { return t.a * t.b; });
  y.back() += 1;
  CHECK(audit(a(), b(), y).causes.empty());
}

TEST_CASE_METHOD(square_layer, "audit: names a zero point or a term that is left out or replaced") {
  require_named(cause::raw_sum, sums([](term t) { return t.a * t.b; }));
  require_named(cause::a_zero_point_left_out, sums([](term t) { return t.a * (t.b - t.zb); }));
  require_named(cause::b_zero_point_left_out, sums([](term t) { return (t.a - t.za) * t.b; }));
  require_named(cause::term_left_out,
                sums([](term t) { return t.a * t.b - t.za * t.b - t.zb * t.a; }), "(K*za*zb)");
  require_named(cause::term_left_out,
                sums([](term t) { return t.a * t.b - t.zb * t.a + t.za * t.zb; }), "(-za*sum(b))");
  require_named(cause::other_zero_point, sums([](term t) { return (t.a - 128) * (t.b - t.zb); }),
                "128 for a");
}

TEST_CASE_METHOD(square_layer, "audit: names pairs of products that saturate at 16 bits") {
  require_named(cause::saturated_pairs, sums([&](term t) {
                  const std::int64_t corrections = (t.a - t.za) * (t.b - t.zb) - t.a * t.b;
                  if (t.k % 2 == 1) return corrections;
                  const std::int64_t next =
                      a_codes.values[t.i * size + t.k + 1] * b_codes.values[(t.k + 1) * size + t.j];
                  return corrections +
                         std::clamp<std::int64_t>(t.a * t.b + next, INT16_MIN, INT16_MAX);
                }),
                "uint8 a times int8 b");
}

TEST_CASE_METHOD(square_layer,
                 "audit: names a subtraction in 8 bits and codes with the wrong sign") {
  using oracle::wrap;
  require_named(cause::wrapped_subtraction,
                sums([](term t) { return wrap(t.a - t.za, u8) * (t.b - t.zb); }),
                "a wrapped to uint8, b was right");
  require_named(cause::wrapped_subtraction,
                sums([](term t) { return wrap(t.a - t.za, s8) * wrap(t.b - t.zb, s8); }));
  require_named(cause::wrong_sign,
                sums([](term t) { return (wrap(t.a, s8) - t.za) * (t.b - t.zb); }));
  require_named(cause::wrong_sign,
                sums([](term t) { return (t.a - t.za) * (wrap(t.b, u8) - wrap(t.zb, u8)); }));
}

TEST_CASE_METHOD(square_layer, "audit: names parameters along the wrong axis") {
  const auto& zb = b_encoding.zero_points;
  require_named(cause::wrong_axis, sums([&](term t) { return (t.a - t.za) * (t.b - zb[t.k]); }),
                "along K");
  require_named(cause::wrong_axis, sums([&](term t) { return (t.a - t.za) * (t.b - zb[t.i]); }),
                "other axis");
  oracle::product p = exact();
  for (std::size_t i = 0; i < p.scales.size(); ++i)
    p.scales[i] = a_encoding.scales[0] * b_encoding.scales[i / size];
  require_cause(audit(a(), b(), oracle::real_results(p, {}).values), cause::wrong_axis,
                "b's scales");
}

TEST_CASE("audit: names an accumulator that wrapped in int32") {
  const std::vector<std::uint8_t> codes(40'000, 255);
  const auto operand = quantized(codes, qarith::encoding<std::uint8_t>{});
  const std::vector observed{static_cast<std::int32_t>(oracle::wrap(2'601'000'000, s32))};
  const audit_report report = audit(operand, operand, observed);
  require_cause(report, cause::int32_wrap, "exact 2601000000");
}

TEST_CASE_METHOD(square_layer, "audit: names a fused multiply-add in the float output") {
  const std::vector<float> bias = random.activations({size}).values;
  const oracle::product p = exact();
  std::vector<float> y(size * size);
  for (std::size_t i = 0; i < y.size(); ++i)
    y[i] = fused(static_cast<float>(p.sums.values[i]), p.scales[i], bias[i % size]);
  require_cause(audit(a(), b(), y, {bias}), cause::fused_multiply_add);
}

TEST_CASE("audit: names the wrong axis of a quantize to 4-bit codes") {
  generator random(101);
  const floats x = random.activations({8, 8});
  for (const std::size_t block_size : dimensions{0, 4}) {
    parameters e = random.moderate_encoding(s4, 0.5f, block_size == 0 ? 8 : 16, 1);
    e.block_size = block_size;
    const buffer<qarith::int4> codes(oracle::quantize(x, e, s4));
    const auto with_axis = [&] {
      return audit(x.values, quantized(codes.view(), axis_encoding_of<qarith::int4>(e)));
    };
    CHECK(with_axis().ok());
    e.axis = 0;
    require_cause(with_axis(), cause::wrong_axis, "axis 1)");
  }
}

TEST_CASE("audit: keeps representation error apart from arithmetic error") {
  // With scale 1, 0.25 is lost and 200 is clipped to 127.
  const std::vector<float> x{3, 0.25f, 4, 200};
  const std::vector<std::int8_t> q{3, 0, 4, 127};
  const std::vector<std::int8_t> identity{1, 0, 0, 1};
  const qarith::encoding<std::int8_t> e;
  const audit_report report =
      audit(quantized(view(q, {2, 2}), e), quantized(view(identity, {2, 2}), e),
            std::vector<float>{3, 0, 4, 127}, {.original_a = x});
  CHECK(report.ok());
  CHECK(report.arithmetic_error.rms == 0);
  CHECK_FALSE(report.b_error.has_value());
  CHECK(report.a_error.value().clipped == 0.25);
  const double noise = 73 * 73 + 0.0625;
  for (const qarith::error_summary& error :
       {report.a_error.value(), report.representation_error.value()}) {
    CHECK(error.maximum == 73);
    CHECK(error.rms == std::sqrt(noise / 4));
    CHECK(std::lround(100 * error.snr_db) == 876);
    REQUIRE(error.worst_channels.size() == 1);
    CHECK(error.worst_channels[0].channel == 1);
  }
}

TEST_CASE("audit: shows the worked dot product stage by stage and prints its report") {
  const std::vector<std::uint8_t> x{126, 128, 130};
  const std::vector<std::int8_t> w{1, -5, -1};
  const auto a = quantized(x, qarith::encoding<std::uint8_t>{0.5f, 128});
  const auto b = quantized(w, qarith::encoding<std::int8_t>{0.25f, -3});
  std::ostringstream text;
  text << trace(a, b, qarith::encoding<std::uint8_t>{0.25f, 10}, {}) << "\n"
       << audit(a, b, std::vector{508});
  for (const char* line :
       {"raw sum -644, -za*sum(b) 640, -zb*sum(a) 1152, K*za*zb -1152 -> accumulator -4",
        "-4 -> real result -0.5 -> code 8\n", "accumulators: 1 of 1 differ\n",
        "a: uint8 [3], scale 0.5, zero point 128\n", "K = 3\n",
        "first at []: observed 508, exact -4\n",
        "cause: a's zero point left out (sum a*(b - zb)) fits"}) {
    INFO(text.str());
    CHECK(text.str().find(line) != std::string::npos);
  }
  require_error({"trace: ", "[1]"}, [&] { return trace(a, b, {1}); });
  require_error({"audit: ", "[2]"}, [&] { return audit(a, b, std::vector{1, 2}); });
}

TEST_CASE("audit: batches broadcast as in the product") {
  generator random(102);
  const integers a = random.codes(u8, {2, 1, 3, 9});
  const integers b = random.codes(s8, {4, 9, 5});
  const parameters a_encoding = random.encoding(u8, 3, 2);
  const parameters b_encoding = random.encoding(s8, 5, -1);
  integers sums = oracle::scaled_matmul(a, a_encoding, b, b_encoding).sums;
  sums.values.back() += 1;
  const audit_report report =
      audit(quantized(buffer<std::uint8_t>(a).view(), axis_encoding_of<std::uint8_t>(a_encoding)),
            quantized(buffer<std::int8_t>(b).view(), axis_encoding_of<std::int8_t>(b_encoding)),
            buffer<std::int32_t>(sums).view());
  CHECK(report.differing == 1);
  CHECK(report.first.value().index == qarith::shape{1, 3, 2, 4});
}

}  // namespace
}  // namespace test
