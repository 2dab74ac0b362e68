// QuantizeLinear finds most results without dividing. This compares it with the division for every
// float there is.
#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "support/backends.hpp"

namespace test {
namespace {

// The CPU's own division, which the oracle's tests check, since the oracle would take days.
std::uint8_t by_division(float x, float scale, int zero_point) {
  const float quotient = x / scale;
  const float inside = quotient > -300 ? std::min(quotient, 300.0f) : -300;  // NaN too
  const auto rounded = static_cast<int>(inside + 0x1.8p23f - 0x1.8p23f);
  return static_cast<std::uint8_t>(std::clamp(rounded + zero_point, 0, 255));
}

void check_all_floats(float scale, int zero_point) {
  CAPTURE(scale, zero_point);
  constexpr std::uint32_t batch = 1 << 16;
  std::vector<float> x(batch);
  std::vector<std::uint8_t> expected(batch);
  std::vector<std::uint8_t> actual(batch);
  for (std::uint32_t first = 0; first < batch; ++first) {
    // A value near a tie sends its neighbours in the vector to the division too, so neighbours
    // are scattered over their binade. An odd factor permutes its 2^23 floats.
    for (std::uint32_t i = 0; i < batch; ++i) {
      const std::uint32_t n = first << 16 | i;
      x[i] = std::bit_cast<float>((n & 0xFF800000) | (n * 0x4F1BBD & 0x007FFFFF));
      expected[i] = by_division(x[i], scale, zero_point);
    }
    on_every_backend([&](const qarith::context& context) {
      qarith::quantize_linear(x, qarith::encoding<std::uint8_t>{scale, zero_point}, actual,
                              context);
      if (actual != expected)
        FAIL("x = " << x[static_cast<std::size_t>(std::ranges::mismatch(actual, expected).in1 -
                                                  actual.begin())]);
    });
  }
  SUCCEED();
}

TEST_CASE("all floats: everyday scales") {
  check_all_floats(0.1f, 0);
  check_all_floats(1.0f / 255, 255);
  check_all_floats(-0.0234567f, 128);
  check_all_floats(3, 7);
}

TEST_CASE("all floats: scales at and beside a power of two") {
  check_all_floats(2, 1);
  check_all_floats(0x1.fffffep-1f, 0);
  check_all_floats(0x1.000002p0f, 255);
  check_all_floats(0x1.6a09e6p0f, 0);
}

TEST_CASE("all floats: scales whose reciprocal is barely a float or is none") {
  check_all_floats(0x1.fffffep127f, 128);
  check_all_floats(0x1.000002p-112f, 128);
  check_all_floats(0x1.fffffep-113f, 100);
  check_all_floats(0x1.8p-148f, 3);
}

}  // namespace
}  // namespace test
