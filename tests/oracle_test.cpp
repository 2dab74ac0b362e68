// The oracle is only worth trusting if something independent agrees with it: here, the CPU.
#include <bit>
#include <cmath>
#include <limits>

#include "oracle/operators.hpp"
#include "oracle/rounding.hpp"
#include "support/catch.hpp"
#include "support/comparison.hpp"
#include "support/random.hpp"

namespace test {
namespace {

using limits = std::numeric_limits<float>;

// The sign and payload of a NaN vary between CPUs.
bool same(double a, double b) {
  return std::bit_cast<std::uint64_t>(a) == std::bit_cast<std::uint64_t>(b) ||
         (std::isnan(a) && std::isnan(b));
}

void require_agreement_with_cpu(float a, float b) {
  CAPTURE(a, b);
  const double quotient = double{a} / double{b};
  REQUIRE(same(oracle::multiply(a, b), a * b));
  REQUIRE(same(oracle::add(a, b), a + b));
  REQUIRE(same(oracle::divide(a, b), a / b));
  REQUIRE(same(oracle::divide(oracle::to_double(a), oracle::to_double(b)), quotient));
  REQUIRE(same(oracle::to_float(quotient), static_cast<float>(quotient)));
}

TEST_CASE("oracle: float arithmetic follows IEEE 754 on zeros and subnormals and infinities") {
  const std::array edges{0.0f,
                         limits::denorm_min(),
                         3 * limits::denorm_min(),
                         limits::min(),
                         0.5f,
                         1.0f,
                         0x1p-24f,
                         0x1p103f,
                         limits::max(),
                         limits::infinity(),
                         limits::quiet_NaN()};
  for (const float a : edges) {
    for (const float b : edges) {
      require_agreement_with_cpu(a, b);
      require_agreement_with_cpu(-a, b);
      require_agreement_with_cpu(-a, -b);
    }
  }
}

TEST_CASE("oracle: float arithmetic and conversions agree with the CPU on random values") {
  generator random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const std::array x{random.any_float(), random.any_float(), random.scale(), random.scale()};
    require_agreement_with_cpu(x[0], x[1]);
    require_agreement_with_cpu(x[2], x[3]);
    const std::int64_t n = random.integer(-(1LL << 60), 1LL << 60) >> random.integer(0, 60);
    REQUIRE(same(oracle::to_float(n), static_cast<float>(n)));
    REQUIRE(same(oracle::to_double(n), static_cast<double>(n)));
  }
}

TEST_CASE("oracle: rounding to an integer sends ties to even and clamps") {
  const floats x{{9}, {-2.5f, -1.5f, -0.5f, 0.5f, 0.50000006f, 2.5f, 3.5f, 1e30f, -1e30f}};
  require_identical(oracle::quantize(x, {{1.0f}}, s8), {{9}, {-2, -2, 0, 0, 1, 2, 4, 127, -128}});
}

TEST_CASE("oracle: batches broadcast in both operands") {
  const integers rows{{2, 1, 1, 2}, {1, 2, 3, 4}};
  const integers columns{{3, 2, 1}, {1, 0, 0, 1, 10, 100}};
  require_identical(oracle::matmul(rows, scalar(0), columns, scalar(0)),
                    {{2, 3, 1, 1}, {1, 2, 210, 3, 4, 430}});
}

}  // namespace
}  // namespace test
