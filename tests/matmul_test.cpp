// MatMulInteger.
#include <algorithm>
#include <utility>

#include "support/catch.hpp"
#include "support/checked.hpp"
#include "support/comparison.hpp"
#include "support/random.hpp"

namespace test {
namespace {

template <class Body>
void for_each_sign_pair(Body body) {
  for (const code_type a : byte_types) {
    for (const code_type b : byte_types) body(a, b);
  }
}

factor random_factor(generator& random, code_type type, const dimensions& shape,
                     const dimensions& zero_point_shape = {}) {
  return {type, random.codes(type, shape), random.codes(type, zero_point_shape)};
}

// Draws the types and codes, and one or many zero points for each side.
std::pair<factor, factor> random_factors(generator& random, std::size_t m, std::size_t k,
                                         std::size_t n) {
  const auto draw = [&](const dimensions& shape, std::size_t lines) {
    const code_type type = random.pick(byte_types);
    factor result = random_factor(random, type, shape);
    const std::size_t form = random.size(0, 2);
    if (form == 0) result.zero_points = scalar(0);
    if (form == 1) result.zero_points = random.codes(type, {lines});
    return result;
  };
  return {draw({m, k}, m), draw({k, n}, n)};
}

void check_random(generator& random, std::size_t m, std::size_t k, std::size_t n) {
  const auto [a, b] = random_factors(random, m, k, n);
  checked_matmul(a, b);
}

// Checks a known dot product alone, then copied to fill whole tiles and their edges.
void require_dot_product(const factor& a, const factor& b, std::int64_t expected) {
  require_identical(checked_matmul(a, b), scalar(expected));

  constexpr std::size_t copies = 35;
  constexpr std::size_t n = 67;
  const std::size_t length = a.codes.values.size();
  const std::size_t k = copies * length;
  for (const std::size_t m : dimensions{1, 9}) {
    factor rows{a.type, {{m, k}, {}}, a.zero_points};
    factor columns{b.type, {{k, n}, {}}, b.zero_points};
    for (std::size_t i = 0; i < m * k; ++i) rows.codes.values.push_back(a.codes.values[i % length]);
    for (std::size_t i = 0; i < k * n; ++i) {
      columns.codes.values.push_back(b.codes.values[i / n % length]);
    }
    require_identical(checked_matmul(rows, columns),
                      filled({m, n}, expected * std::int64_t{copies}));
  }
}

TEST_CASE("matmul_integer: pairs of products do not saturate at 16 bits") {
  require_dot_product({u8, {{2}, {250, 240}}}, {s8, {{2}, {120, 100}}}, 54000);
  require_dot_product({s8, {{2}, {-128, -128}}}, {s8, {{2}, {-128, -128}}}, 32768);
}

TEST_CASE("matmul_integer: int8 times uint8 subtracts both zero points") {
  require_dot_product({s8, {{2}, {-100, 50}}, scalar(-3)}, {u8, {{2}, {200, 255}}, scalar(128)},
                      -253);
}

TEST_CASE("matmul_integer: extreme codes and zero points are exact for all four sign pairs") {
  for_each_sign_pair([](code_type a, code_type b) {
    for (int corner = 0; corner < 16; ++corner) {
      const auto end = [&](code_type type, int bit) { return corner & bit ? type.max : type.min; };
      require_dot_product({a, filled({1}, end(a, 1)), scalar(end(a, 2))},
                          {b, filled({1}, end(b, 4)), scalar(end(b, 8))},
                          (end(a, 1) - end(a, 2)) * (end(b, 4) - end(b, 8)));
    }
  });
}

TEST_CASE("matmul_integer: per-row zero points go down the rows of a square matrix") {
  const factor a{u8, {{2, 2}, {12, 30, 7, 200}}, {{2}, {10, 100}}};
  const factor b{s8, {{2, 2}, {2, -1, 3, 5}}};
  require_identical(checked_matmul(a, b), {{2, 2}, {64, 98, 114, 593}});
}

TEST_CASE("matmul_integer: zero points may be single or per row or per column in any batch") {
  generator random(10);
  for_each_sign_pair([&](code_type a, code_type b) {
    for (const dimensions& rows : {dimensions{}, {9}, {9, 1}, {2, 1, 9, 1}}) {
      const factor left = random_factor(random, a, {2, 1, 9, 13}, rows);
      for (const dimensions& columns : {dimensions{}, {19}, {1, 19}}) {
        checked_matmul(left, random_factor(random, b, {13, 19}, columns));
        checked_matmul(left, random_factor(random, b, {3, 13, 19}, columns));
      }
      checked_matmul(left, random_factor(random, b, {3, 13, 19}, {3, 1, 19}));
    }
  });
}

TEST_CASE("matmul_integer: shapes follow numpy.matmul") {
  struct shapes {
    dimensions a, b, result;
  };
  const std::vector<shapes> cases{
      {{5}, {5}, {}},
      {{5}, {5, 3}, {3}},
      {{4, 5}, {5}, {4}},
      {{5}, {2, 5, 3}, {2, 3}},
      {{2, 4, 5}, {5}, {2, 4}},
      {{2, 4, 5}, {5, 3}, {2, 4, 3}},
      {{4, 5}, {2, 5, 3}, {2, 4, 3}},
      {{2, 4, 5}, {2, 5, 3}, {2, 4, 3}},
      {{2, 4, 5}, {1, 1, 5, 3}, {1, 2, 4, 3}},
      {{2, 1, 2, 1, 1, 3, 4, 5}, {3, 1, 2, 1, 3, 5, 2}, {2, 3, 2, 2, 1, 3, 4, 2}},
      {{0, 5}, {5, 3}, {0, 3}},
      {{4, 5}, {5, 0}, {4, 0}},
      {{0, 4, 5}, {1, 5, 3}, {0, 4, 3}},
  };
  generator random(11);
  for (const shapes& expected : cases) {
    const factor a = random_factor(random, u8, expected.a);
    const factor b = random_factor(random, s8, expected.b);
    CHECK(checked_matmul(a, b).shape == expected.result);
  }
}

TEST_CASE("matmul_integer: K = 0 overwrites the output with zeros") {
  require_identical(checked_matmul({u8, {{2, 0}, {}}, scalar(7)}, {s8, {{0, 3}, {}}, scalar(-3)}),
                    filled({2, 3}, 0));
}

TEST_CASE("matmul_integer: every edge of a tile stays inside its buffers") {
  generator random(12);
  for (std::size_t m = 1; m <= 17; ++m) {
    for (const std::size_t n : dimensions{1, 7, 8, 15, 16, 17, 32, 47, 48, 49, 64, 97, 129}) {
      check_random(random, m, random.size(1, 20), n);
      // With so long a K, no product is small enough to do without the back end's tiles.
      if (n <= 17) check_random(random, m, random.size(128, 147), n);
    }
  }
  for (std::size_t size = 1; size <= 130; ++size) {
    for (const std::size_t m : dimensions{1, 9}) {
      check_random(random, m, size, 17);
      check_random(random, m, 5, size);
    }
  }
}

TEST_CASE("matmul_integer: matrices larger than a cache block are exact") {
  generator random(13);
  check_random(random, 301, 2050, 17);
  check_random(random, 9, 1030, 701);
  check_random(random, 1, 1030, 701);
  check_random(random, 130, 259, 131);
  check_random(random, 10, 20001, 50);
}

TEST_CASE("matmul_integer: one row reads B in place in each layout and at each edge") {
  generator random(16);
  for (const layout right : all_layouts) {
    const auto check = [&](std::size_t k, std::size_t n) {
      auto [a, b] = random_factors(random, 1, k, n);
      b.memory = right;
      checked_matmul(a, b);
    };
    for (std::size_t size = 1; size <= 135; size += random.size(1, 3)) {
      check(size, random.size(1, 70));
      check(random.size(1, 70), size);
    }
    for (std::size_t k = 1; k <= 17; ++k) check(k, random.size(128, 200));
    check(11, 4099);  // two blocks of columns, and a little
  }
}

TEST_CASE("matmul_integer: products too small to pack are exact in each layout") {
  generator random(17);
  for (const layout left : all_layouts) {
    for (const layout right : all_layouts) {
      for (int i = 0; i < 12; ++i) {
        const std::size_t m = random.size(1, 4);
        const std::size_t n = random.size(1, 25);
        auto [a, b] = random_factors(random, m, random.size(1, 1280 / (m * n) - 2), n);
        a.memory = left;
        b.memory = right;
        checked_matmul(a, b);
      }
    }
  }
}

TEST_CASE("matmul_integer: tiny products are exact for each K and for extreme codes") {
  generator random(18);
  for (std::size_t k = 1; k <= 129; ++k) {
    check_random(random, random.size(1, 2), k, random.size(1, 4));
    check_random(random, 1, random.size(1, 16), k);
  }
  // The sum of a row of 127 codes, less their zero point, only just fits in 16 bits.
  for_each_sign_pair([](code_type a, code_type b) {
    for (const std::size_t k : dimensions{127, 128, 129}) {
      const factor right{b, filled({k, 3}, b.min), scalar(b.max)};
      const auto sum = static_cast<std::int64_t>(k) * 255 * 255;
      require_identical(checked_matmul({a, filled({1, k}, a.min), scalar(a.max)}, right),
                        filled({1, 3}, sum));
      require_identical(checked_matmul({a, filled({1, k}, a.max), scalar(a.min)}, right),
                        filled({1, 3}, -sum));
    }
  });
}

TEST_CASE("matmul_integer: any operand may be strided or transposed") {
  generator random(14);
  for (const layout left : all_layouts) {
    for (const layout right : all_layouts) {
      for (const layout output : all_layouts) {
        auto [a, b] = random_factors(random, random.pick(dimensions{1, 4, 19}), 37, 50);
        a.memory = left;
        b.memory = right;
        checked_matmul(a, b, {.output = output});
        a.codes = random.codes(a.type, {2, a.codes.shape[0], 37});
        checked_matmul(a, b, {.output = output});
      }
    }
  }
}

TEST_CASE("matmul_integer: shifting codes and zero point together changes nothing") {
  generator random(15);
  const auto shifted = [&](factor x) {
    x.type = random.pick(byte_types);
    const std::int64_t shift = x.type.min + random.integer(0, 128);
    for (std::int64_t& code : x.codes.values) code += shift;
    for (std::int64_t& code : x.zero_points.values) code += shift;
    return x;
  };
  constexpr code_type seven_bits{0, 127};
  for (int trial = 0; trial < 40; ++trial) {
    const dimensions size{random.size(1, 20), random.size(1, 70), random.size(1, 60)};
    const factor a = random_factor(random, seven_bits, {size[0], size[1]}, {size[0]});
    const factor b = random_factor(random, seven_bits, {size[1], size[2]}, {size[2]});
    const std::array moved{shifted(a), shifted(b), shifted(a), shifted(b)};
    require_identical(checked_matmul(moved[0], moved[1]), checked_matmul(moved[2], moved[3]));
  }
}

TEST_CASE("matmul_integer: the four-term expansion equals the centred sum") {
  generator random(16);
  for_each_sign_pair([&](code_type a_type, code_type b_type) {
    for (int trial = 0; trial < 10; ++trial) {
      const dimensions size{random.size(1, 20), random.size(1, 70), random.size(1, 60)};
      const factor a = random_factor(random, a_type, {size[0], size[1]});
      const factor b = random_factor(random, b_type, {size[1], size[2]});
      const std::int64_t za = a.zero_points.values[0];
      const std::int64_t zb = b.zero_points.values[0];

      integers expansion = checked_matmul({a_type, a.codes}, {b_type, b.codes});
      const integers sum_a = checked_matmul({a_type, a.codes}, {u8, filled(b.codes.shape, 1)});
      const integers sum_b = checked_matmul({u8, filled(a.codes.shape, 1)}, {b_type, b.codes});
      const auto k = static_cast<std::int64_t>(size[1]);
      for (std::size_t i = 0; i < expansion.values.size(); ++i) {
        expansion.values[i] += k * za * zb - za * sum_b.values[i] - zb * sum_a.values[i];
      }
      require_identical(checked_matmul(a, b), expansion);
    }
  });
}

TEST_CASE("matmul_integer: K = 33025 always fits int32 and K = 33026 may be an error") {
  for_each_sign_pair([](code_type a, code_type b) {
    const auto row = [&](std::size_t k) { return factor{a, filled({1, k}, a.max), scalar(a.min)}; };
    const auto column = [&](std::size_t k, std::int64_t code, std::int64_t zero_point) {
      return factor{b, filled({k, 1}, code), scalar(zero_point)};
    };
    require_identical(checked_matmul(row(33025), column(33025, b.max, b.min)),
                      filled({1, 1}, 2147450625));
    require_identical(checked_matmul(row(33025), column(33025, b.min, b.max)),
                      filled({1, 1}, -2147450625));
    require_overflow(row(33026), column(33026, b.max, b.min));
    require_overflow(row(33026), column(33026, b.min, b.max));
  });
}

TEST_CASE("matmul_integer: the ends of int32 are results and one step beyond is an error") {
  // 2^17 products of 128 * 128 make 2^31, and one more product adjusts the sum.
  constexpr std::size_t k = (1 << 17) + 1;
  factor a{u8, filled({1, k}, 128)};
  a.codes.values.back() = 1;
  const auto column = [](std::int64_t centred, std::int64_t last) {
    const std::int64_t zero_point = centred > 0 ? -1 : 0;
    factor b{s8, filled({k, 1}, centred + zero_point), scalar(zero_point)};
    b.codes.values.back() = last + zero_point;
    return b;
  };
  require_identical(checked_matmul(a, column(128, -1)), filled({1, 1}, s32.max));
  require_identical(checked_matmul(a, column(-128, 0)), filled({1, 1}, s32.min));
  require_overflow(a, column(128, 0));
  require_overflow(a, column(-128, -1));
}

TEST_CASE("matmul_integer: a long sum that fits is exact even if partial sums do not") {
  constexpr std::size_t k = 140000;
  factor b{s8, filled({k, 2}, 127)};
  std::fill_n(b.codes.values.begin(), k, -127);
  require_identical(checked_matmul({u8, filled({2, k}, 255)}, b), filled({2, 2}, 0));

  generator random(17);
  checked_matmul({s8, random.codes(s8, {9, 40001}), random.codes({-9, 9}, {9})},
                 {u8, random.codes(u8, {40001, 17}), random.codes({120, 136}, {17})});
}

TEST_CASE("matmul_integer: one overflowing accumulator in a batch is enough for an error") {
  constexpr std::size_t k = 33026;
  factor a{u8, filled({2, 3, k}, 255), filled({2, 3, 1}, 1)};
  factor b{u8, filled({k, 17}, 255), filled({17}, 1)};
  a.zero_points.values.back() = 0;
  checked_matmul(a, b);
  b.zero_points.values.back() = 0;
  require_overflow(a, b);
}

TEST_CASE("matmul_integer: on request an overflowing accumulator wraps modulo 2^32") {
  const factor a{u8, filled({2, 33026}, 255)};
  const factor b{u8, filled({33026, 3}, 255)};
  require_identical(checked_matmul(a, b, {.wrap = true}), filled({2, 3}, -2147451646));

  generator random(18);
  checked_matmul({u8, random.codes(u8, {2, 300000})},
                 {s8, random.codes(s8, {300000, 2}), scalar(127)}, {.wrap = true});
}

}  // namespace
}  // namespace test
