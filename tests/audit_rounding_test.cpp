// The audit of roundings. Each is done here, by plain code, and must be named.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "support/audits.hpp"

namespace test {
namespace {

// Requantizes each of many accumulators with `code`, and audits the result.
audit_report audit_requantized(float multiplier, float y_scale,
                               const std::function<std::int64_t(std::int32_t)>& code) {
  std::vector<std::uint8_t> a(256);
  std::vector<std::int8_t> b(256);
  std::iota(a.begin(), a.end(), std::uint8_t{0});
  std::ranges::transform(a, b.begin(), [](int n) { return static_cast<std::int8_t>(n - 128); });
  std::vector<std::int8_t> y(a.size() * b.size());
  for (std::size_t i = 0; i < y.size(); ++i)
    y[i] = static_cast<std::int8_t>(code(a[i / 256] * b[i % 256]));
  return audit(quantized(view(a, {256, 1}), qarith::encoding<std::uint8_t>{multiplier}),
               quantized(view(b, {1, 256}), qarith::encoding<std::int8_t>{}),
               quantized(y, qarith::encoding<std::int8_t>{y_scale, 5}));
}

std::int64_t saturate(double code) {
  return static_cast<std::int64_t>(std::clamp(code, -128.0, 127.0));
}

TEST_CASE("audit: names each wrong rounding of output codes") {
  const auto with = [](auto code) {
    return audit_requantized(0x1p-6f, 1, [=](int sum) { return code(sum / 64.0); });
  };
  CHECK(with([](double x) { return saturate(std::rint(x) + 5); }).ok());
  require_cause(with([](double x) { return saturate(std::round(x) + 5); }),
                cause::ties_away_from_zero);
  require_cause(with([](double x) { return saturate(std::trunc(x) + 5); }), cause::truncation);
  require_cause(with([](double x) { return saturate(std::rint(x + 5)); }),
                cause::zero_point_before_rounding);
  require_cause(with([](double x) { return std::llrint(x) + 5; }), cause::wrap_for_saturation);
  require_cause(with([](double x) { return saturate(std::rint(x)); }), cause::zero_point_left_out);
  require_cause(with([](double x) { return saturate(std::rint(x) + 6); }), cause::other_zero_point,
                "6 for the result");
  // 3/256 is 3/4 shifted right by 6: the first rounding is half up, the second half away.
  require_cause(
      audit_requantized(
          3.0f / 256, 1,
          [](int sum) { return saturate(std::round(std::floor(sum * 0.75 + 0.5) / 64) + 5); }),
      cause::fixed_point_double_rounding);
}

TEST_CASE("audit: names the mistakes of a quantize") {
  std::vector<float> x(4000);
  for (std::size_t i = 0; i < x.size(); ++i)
    x[i] = static_cast<float>(static_cast<double>(i) / 100 - 20);
  const auto with = [&](auto code) {
    std::vector<std::int8_t> q(x.size());
    std::ranges::transform(x, q.begin(),
                           [&](float value) { return static_cast<std::int8_t>(code(value)); });
    return audit(x, quantized(q, qarith::encoding<std::int8_t>{0.1f, 5}));
  };
  CHECK(with([](float v) { return saturate(std::rint(v / 0.1f) + 5); }).ok());
  require_cause(with([](float v) { return saturate(std::rint(v * 10) + 5); }), cause::reciprocal);
  require_cause(with([](float v) { return saturate(std::round(v / 0.1f) + 5); }),
                cause::ties_away_from_zero);
  require_cause(with([](float v) { return saturate(std::trunc(v / 0.1f) + 5); }),
                cause::truncation);
  require_cause(with([](float v) { return saturate(std::rint(v / 0.1f + 5)); }),
                cause::zero_point_before_rounding);
  require_cause(with([](float v) { return saturate(std::rint(fused(v, 10.0f, 5.0f))); }),
                cause::fused_multiply_add);
  require_cause(with([](float v) { return std::lrint(v / 0.1f) + 5; }), cause::wrap_for_saturation);
}

// floor(x / 2^shift + 1/2), without shifting a negative number.
std::int64_t ties_up(std::int64_t x, int shift) {
  const std::int64_t divisor = std::int64_t{1} << shift;
  const std::int64_t raised = x + divisor / 2;
  return raised / divisor - (raised % divisor < 0 ? 1 : 0);
}

// TFLite's kernels for a multiplier in (0, 1), which is q * 2^(e - 31).
struct tflite {
  explicit tflite(double m) { q = std::llround(std::ldexp(std::frexp(m, &e), 31)); }

  std::int64_t gemmlowp(std::int64_t x) const {
    return std::llround(std::ldexp(static_cast<double>(ties_up(x * q, 31)), e));
  }
  std::int64_t built_in(std::int64_t x) const { return ties_up(ties_up(x * q, 31), -e); }
  std::int64_t single(std::int64_t x) const { return ties_up(x * q, 31 - e); }
  std::int64_t from_int64(std::int64_t x) const { return ties_up(x * ties_up(q, 16), 15 - e); }

  int e = 0;
  std::int64_t q;
};

audit_report audit_kernel(float a_scale, float y_scale,
                          const std::function<std::int64_t(std::int32_t)>& product) {
  return audit_requantized(a_scale, y_scale, [&](std::int32_t sum) {
    return saturate(static_cast<double>(product(sum) + 5));
  });
}

TEST_CASE("audit: tells the fixed-point kernels of TFLite and LiteRT apart") {
  for (const float y_scale : {3.0f, 37.0f}) {
    const tflite kernel(double{0.31f} / y_scale);
    require_cause(audit_kernel(0.31f, y_scale, [&](int x) { return kernel.gemmlowp(x); }),
                  cause::fixed_point_double_rounding, "gemmlowp", 1);
    require_cause(audit_kernel(0.31f, y_scale, [&](int x) { return kernel.built_in(x); }),
                  cause::double_rounding_ties_up, "LiteRT", 1);
  }
  const tflite kernel(double{0.31f} / 37);
  require_cause(audit_kernel(0.31f, 37, [&](int x) { return kernel.from_int64(x); }),
                cause::fixed_point_single_rounding, "int64 accumulators", 1);
}

TEST_CASE("audit: names the kernels that round once") {
  // A multiplier that is a power of two makes ties, which show each kernel's rule for them.
  const audit_report single =
      audit_kernel(0x1p-9f, 1, [](int x) { return tflite(0x1p-9).single(x); });
  require_cause(single, cause::fixed_point_single_rounding, "TFLITE_SINGLE_ROUNDING");
  require_cause(single, cause::ties_up);
  const audit_report reference =
      audit_kernel(0x1p-9f, 1, [](int x) { return std::llround(x / 512.0); });
  require_cause(reference, cause::binary64_ties_away, "reference kernel");
  require_cause(reference, cause::ties_away_from_zero);

  // The float nearest 0.01 is a little less, so rndnu rounds 50 times it down, and -50 times it up.
  const auto fraction = static_cast<std::int64_t>(std::ldexp(double{0.01f}, 30));
  const audit_report rndnu = audit_kernel(1, 100, [&](int x) { return ties_up(x * fraction, 30); });
  require_cause(rndnu, cause::fixed_point_single_rounding, "rndnu", 1);
  CHECK_FALSE(says(rndnu, "TFLITE_SINGLE_ROUNDING"));
}

TEST_CASE("audit: six values show that ties were rounded up, through every kind of call") {
  const std::vector<std::int8_t> sums{5, 13, 10, -10, -6, 6};
  const std::vector<std::int8_t> one{1};
  const std::vector<std::int8_t> codes{1, 3, 3, -2, -1, 2};
  const qarith::encoding<std::int8_t> unit;
  const qarith::encoding<std::int8_t> four{4};
  for (const audit_report& report :
       {audit(quantized(view(sums, {6, 1}), qarith::encoding<std::int8_t>{0.25f}),
              quantized(view(one, {1, 1}), unit), quantized(codes, unit)),
        audit(quantized(view(one, {1, 1}), unit), quantized(view(sums, {1, 6}), unit),
              quantized(codes, four)),
        audit(std::vector<std::int32_t>(sums.begin(), sums.end()), quantized(codes, four))}) {
    require_cause(report, cause::fixed_point_single_rounding, "TFLITE_SINGLE_ROUNDING");
    require_cause(report, cause::ties_up);
    CHECK(report.candidates.empty());
  }
  require_cause(audit(std::vector<float>(sums.begin(), sums.end()), quantized(codes, four)),
                cause::ties_up, "", 1);
}

TEST_CASE("audit: names a fixed-point kernel whose multiplier is above 1") {
  // 2.5 is 0.625 * 4: the sum is shifted left first, and only the multiply rounds.
  const audit_report report =
      audit_kernel(2.5f, 1, [](std::int64_t x) { return ties_up(x * 5, 1); });
  require_cause(report, cause::fixed_point_double_rounding, "describe the same mistake", 4);
}

}  // namespace
}  // namespace test
