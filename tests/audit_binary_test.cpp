// Audits and traces of add and multiply.
#include <algorithm>
#include <cmath>

#include "support/audits.hpp"
#include "support/errors.hpp"

namespace test {
namespace {

using qarith::binary_op;
using bytes = std::vector<std::uint8_t>;
using u8_encoding = qarith::encoding<std::uint8_t>;

// A product that the compiler cannot fuse with the add after it.
float times(float a, float b) {
  const volatile float product = a * b;
  return product;
}

// A column of codes and a row of them, which broadcast to every pair. The ratios of the scales are
// near simple fractions, so that many results lie beside a tie.
struct code_pairs {
  static constexpr std::size_t side = 40;

  bytes column = random_bytes<std::uint8_t>(side, 1), row = random_bytes<std::uint8_t>(side, 2);
  u8_encoding ea{0.01f, 120}, eb{0.02f, 131}, ey{0.04f, 125};

  auto a() const { return quantized(view(column, {side, 1}), ea); }
  auto b() const { return quantized(row, eb); }

  // formula(a's code, b's code) is the output's code before it is rounded and clamped.
  template <class Formula>
  audit_report audit_of(binary_op op, Formula formula) const {
    bytes y;
    for (const std::uint8_t p : column) {
      for (const std::uint8_t q : row)
        y.push_back(
            static_cast<std::uint8_t>(std::clamp(std::nearbyint(formula(p, q)), 0.0f, 255.0f)));
    }
    return audit(a(), b(), op, quantized(y, ey));
  }
};

TEST_CASE_METHOD(code_pairs, "audit: add and multiply are exact, with any integer codes") {
  const auto wide =
      quantized(qarith::transposed(view(random_bytes<std::int16_t>(6, 3), {2, 3})),
                qarith::per_axis<std::int16_t>(1, std::vector{1e-4f, 2e-4f}, std::vector{7, -300}));
  const auto left = quantized(view(column.data(), {4, 1, 2}), ea);
  const qarith::encoding<std::uint16_t> e{0.001f, 30000};
  std::vector<std::uint16_t> y(24);
  for (const binary_op op : {binary_op::add, binary_op::mul}) {
    const qarith::activation limits = qarith::clip(-1, 9);
    op == binary_op::add ? qlinear_add(left, wide, quantized(y, e), {limits})
                         : qlinear_mul(left, wide, quantized(y, e), {limits});
    CHECK(audit(left, wide, op, quantized(y, e), {.activation = limits}).ok());
    CHECK(trace(left, wide, op, e, {2, 1, 1}, {.activation = limits}).output_code == y[15]);
    y[15] ^= 1;
    const audit_report report = audit(left, wide, op, quantized(y, e), {.activation = limits});
    CHECK(report.op == op);
    CHECK(report.differing == 1);
    CHECK(says(report, "first at [2, 1, 1]"));
  }
}

TEST_CASE("audit: the trace and the errors of an add") {
  const u8_encoding half{0.5f}, ey{1, 7};
  const auto a = quantized(bytes{1, 3, 5}, half);
  const auto b = quantized(bytes{4}, half);
  CHECK(to_string(trace(a, b, binary_op::add, ey, {2})) ==
        "output [2]: a 2.5, b 2 -> real result 4.5 -> code 11");
  CHECK(trace(a, b, binary_op::mul, {2}).real_result == 5);
  const audit_report report = audit(a, b, binary_op::add, quantized(bytes{9, 11, 11}, ey),
                                    {.original_b = std::vector{2.125f}});
  CHECK(says(report, "all 3 are exact"));
  CHECK(says(report, "operator: a + b"));
  CHECK(report.b_error.value().maximum == 0.125);
  CHECK(report.representation_error.value().maximum == 0.625);
}

TEST_CASE_METHOD(code_pairs, "audit: ONNX Runtime's QLinearAdd on x86 fits") {
  const auto audit_x86 = [&](bool one_value) {
    const float ra = ea.scale() / ey.scale();
    const float rb = eb.scale() / ey.scale();
    const float k = 125 - fused(ra, 120, times(rb, 131));
    return audit_of(binary_op::add, [&](float p, float q) {
      return fused(p, ra, one_value ? times(q, rb) + k : fused(q, rb, k));
    });
  };
  ey = u8_encoding{0.06f, 125};
  require_cause(audit_x86(true), cause::fused_multiply_add, "fma(a, ra, b * rb + k)", 1);
  ea = u8_encoding{0.03f, 120};
  eb = u8_encoding{0.05f, 131};
  require_cause(audit_x86(false), cause::fused_multiply_add, "fma(a, ra, fma(b, rb, k))", 1);
}

TEST_CASE_METHOD(code_pairs, "audit: ONNX Runtime's QLinearAdd on NEON fits") {
  // The larger ratio lies in [0.5, 1), so the shift is 22.
  const double ma = std::nearbyint(0x1p22 * double{ea.scale() / ey.scale()});
  const double mb = std::nearbyint(0x1p22 * double{eb.scale() / ey.scale()});
  require_cause(audit_of(binary_op::add,
                         [&](int p, int q) {
                           return static_cast<float>(
                               std::round(((p - 120) * ma + (q - 131) * mb) / 0x1p22) + 125);
                         }),
                cause::fixed_point_sum, "NEON", 1);
}

TEST_CASE_METHOD(code_pairs, "audit: ONNX Runtime's QLinearMul fits") {
  const float m = ea.scale() * eb.scale() / ey.scale();
  require_cause(audit_of(binary_op::mul,
                         [&](float p, float q) { return times((p - 120) * (q - 131), m) + 125; }),
                cause::zero_point_before_rounding, "QLinearMul");
}

TEST_CASE("audit: one tie in an add names no cause") {
  const u8_encoding half{0.5f};
  const audit_report report = audit(quantized(bytes{1, 4}, half), quantized(bytes{0}, half),
                                    binary_op::add, quantized(bytes{8, 9}, u8_encoding{1, 7}));
  CHECK(report.causes.empty());
  CHECK(is_candidate(report, cause::ties_away_from_zero));
  CHECK(is_candidate(report, cause::fused_multiply_add));
}

TEST_CASE_METHOD(code_pairs, "audit: an add may be empty, and refuses what does not fit") {
  const auto y = quantized(bytes(side * side), ey);
  const auto none = quantized(bytes(), ey);
  CHECK(audit(none, quantized(bytes{1}, eb), binary_op::add, none).ok());
  require_error({"do not broadcast"}, [&] { audit(none, b(), binary_op::add, y); });
  require_error({"need shape [40]"}, [&] { audit(b(), b(), binary_op::add, y); });
  require_error({"no bias"}, [&] { audit(a(), b(), binary_op::add, y, {.bias = std::vector{1}}); });
  require_error({"binary_op::add"}, [&] { audit(a(), b(), static_cast<binary_op>(2), y); });
  require_error({"outside"}, [&] { trace(a(), b(), binary_op::mul, {0}); });
}

}  // namespace
}  // namespace test
