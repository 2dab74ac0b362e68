// The AVX2 back end's 16-bit sums, on both sides of each bound that makes them exact.
#include <qarith/detail/product/packed_state.hpp>
#include <qarith/detail/simd/avx2.hpp>
#include <qarith/qarith.hpp>
#include <set>

#include "oracle/operators.hpp"
#include "support/backends.hpp"
#include "support/buffer.hpp"
#include "support/random.hpp"

#if defined(QARITH_X86)

namespace test {
namespace {

namespace detail = qarith::detail;

#define REQUIRE_AVX2() \
  if (!qarith::is_supported(qarith::isa::avx2)) SKIP_TEST("this CPU cannot run avx2")

constexpr std::size_t depth = 512;
constexpr std::size_t width = 384;     // enough columns to repay a proof
constexpr std::size_t many_rows = 48;  // enough to repay widening B ahead
constexpr std::uint32_t unproved = detail::avx2::tile_plan::unproved;

// What the back end decided for the first tile, and how many pairs it peeled. Tests read it only to
// show that their data reaches the loop or the bound that they are about.
struct decision {
  std::uint32_t level, peeled;
  bool by_channel;
};

decision decision_for(const buffer<std::int8_t>& a, const qarith::packed_weights& w) {
  const detail::panels& b =
      *static_cast<const detail::packed_state&>(*detail::access::state(w)).panels.slices;
  const auto codes = a.view();
  const std::size_t rows = codes.shape()[0];
  detail::packed_rows strip{};
  const detail::shared_storage storage = detail::allocate_shared([&](detail::arena& memory) {
    strip = detail::lay_out_rows(memory, rows, b.depth);
    strip.arranged = memory.take<std::byte>(detail::avx2::planned_bytes(rows, b.depth));
  });
  std::fill_n(strip.zero_points, detail::round_up(rows, 4), 0);
  detail::avx2::plan_tiles(
      {reinterpret_cast<const std::uint8_t*>(codes.data()), rows, b.depth, b.depth, 1, 0}, strip,
      b);
  const auto& plan = *reinterpret_cast<const detail::avx2::tile_plan*>(strip.arranged);
  return {plan.level,
          plan.level == unproved ? 0 : plan.peeled_end[std::min<std::size_t>(rows, 4) - 1],
          plan.level != unproved && plan.column_terms != nullptr};
}

// Checks the product against the oracle: packed, not, and packed by a back end that measures
// nothing.
decision checked(const integers& a, const integers& b, const integers& b_zero_points = scalar(0)) {
  const integers expected = oracle::matmul(a, scalar(3), b, b_zero_points);
  const buffer<std::int8_t> left(a);
  const buffer<std::int8_t> right(b);
  buffer<std::int32_t> output(expected.shape);
  const qarith::context avx2{.max_isa = qarith::isa::avx2};
  const auto zeros = b_zero_points.shape.empty()
                         ? qarith::column_zero_points(b_zero_points.values[0])
                         : qarith::per_column(b_zero_points.values);
  const qarith::packed_weights w(right.view(), zeros, avx2);
  qarith::matmul_integer(left.view(), w, output.view(), {.a_zero_point = 3}, avx2);
  output.consume(expected);
  qarith::matmul_integer(left.view(), right.view(), output.view(), {3, zeros}, avx2);
  output.consume(expected);
  const qarith::packed_weights unmeasured(right.view(), zeros, {.max_isa = qarith::isa::portable});
  qarith::matmul_integer(left.view(), unmeasured, output.view(), {.a_zero_point = 3}, avx2);
  output.consume(expected);
  return decision_for(left, w);
}

// The k of the i-th product that a lane takes in a run.
std::size_t place(std::size_t level, std::size_t run, std::size_t half, std::size_t i) {
  return (run * 16 << level) + i / 2 * 4 + half * 2 + i % 2;
}

void set_row(integers& b, std::size_t k, std::int64_t value) {
  std::fill_n(b.values.begin() + static_cast<std::ptrdiff_t>(k * width), width, value);
}

integers bell(generator& random, const dimensions& shape, std::int64_t reach) {
  integers codes = filled(shape, 0);
  for (std::int64_t& code : codes.values) {
    for (int i = 0; i < 4; ++i) code += random.integer(-reach, reach);
    code = std::clamp<std::int64_t>(code / 2, -128, 127);
  }
  return codes;
}

TEST_CASE("16-bit sums: a lane may reach its limit when the operands are parallel") {
  REQUIRE_AVX2();
  // These squares add up to 130, and 7 * 36 * 130 = 32760. No pair's energy is rounded.
  const std::array<std::int64_t, 15> direction{3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 2};
  integers a = filled({1, depth}, 0);
  integers b = filled({depth, width}, 0);
  for (std::size_t lane = 0; lane < depth / 16; ++lane) {
    for (std::size_t i = 0; i < direction.size(); ++i) {
      const std::size_t k = place(1, lane / 2, lane % 2, i);
      a.values[k] = (lane % 2 == 0 ? 7 : -7) * direction[i];
      set_row(b, k, 36 * direction[i]);
    }
  }
  const decision tight = checked(a, b);
  CHECK(tight.level == 1);
  CHECK(tight.peeled == 0);
  a.values[place(1, 5, 0, 12)] += 1;
  CHECK(checked(a, b).peeled == 1);
}

TEST_CASE("16-bit sums: a lane that would reach 32768 is peeled or split at every run length") {
  REQUIRE_AVX2();
  const integers b = filled({depth, width}, -128);
  for (std::uint32_t level = 0; level < unproved; ++level) {
    for (std::size_t half = 0; half < 2; ++half) {
      CAPTURE(level, half);
      // Each lane stops one step short of 32768.
      const std::size_t products = std::size_t{8} << level;
      integers a = filled({1, depth}, 0);
      for (std::size_t n = 0; n < depth; ++n) {
        const std::size_t lane = n / products;
        const std::int64_t size = (32 >> level) - (n % products == 0 ? 1 : 0);
        a.values[place(level, lane / 2, lane % 2, n % products)] = lane % 2 == half ? -size : size;
      }
      const decision inside = checked(a, b);
      CHECK(inside.level == level);
      CHECK(inside.peeled == 0);
      a.values[place(level, 2, half, 0)] -= 1;
      const decision outside = checked(a, b);
      // Its pairs are all as large, so they go together.
      CHECK((outside.level == level ? outside.peeled == products / 2 : outside.level == level - 1));
    }
  }
}

TEST_CASE("16-bit sums: one large column among small ones sets the limit") {
  REQUIRE_AVX2();
  for (const std::size_t column : dimensions{0, 7, 8, 100, width - 1}) {
    integers a = filled({1, depth}, 0);
    integers b = filled({depth, width}, 1);
    for (std::size_t i = 0; i < 8; ++i) {
      a.values[place(0, 9, 1, i)] = -32;
      a.values[place(0, 20, 0, i)] = 32;
      b.values[place(0, 9, 1, i) * width + column] = -128;
    }
    CHECK(checked(a, b).peeled == 4);
  }
}

TEST_CASE("16-bit sums: a pair may add up to 128 and is peeled at 129") {
  REQUIRE_AVX2();
  for (const std::int64_t sign : {1, -1}) {
    for (const std::int64_t first : {2, 64, 65, 126}) {
      for (const std::int64_t sum : {128, 129}) {
        CAPTURE(sign, first, sum);
        integers a = filled({1, depth}, 0);
        integers b = filled({depth, width}, 0);
        a.values[34] = sign * first;
        a.values[35] = sign * (sum - first);
        set_row(b, 34, 127);
        set_row(b, 35, 127);
        const decision d = checked(a, b);
        CHECK(d.level != unproved);
        CHECK(d.peeled == sum - 128);
      }
    }
  }
}

TEST_CASE("16-bit sums: a code may lie 126 from the centre and is peeled from 127 on") {
  REQUIRE_AVX2();
  for (const std::int64_t sign : {1, -1}) {
    for (const std::int64_t distance : {126, 127, 128, 129, 254}) {
      CAPTURE(sign, distance);
      integers a = filled({1, depth}, -127 * sign);
      a.values[77] += distance * sign;
      const decision d = checked(a, filled({depth, width}, 1));
      CHECK(d.level != unproved);
      CHECK(d.peeled == (distance > 126 ? 1 : 0));
    }
  }
}

TEST_CASE("16-bit sums: the weights' energies are rounded up") {
  REQUIRE_AVX2();
  // Each lane just passes 32767, and is so nearly parallel that a smaller energy would hide it.
  for (const std::int64_t weight : {19, 21, 27, 35}) {
    integers a = filled({1, depth}, 0);
    integers b = filled({depth, width}, 0);
    const auto total = static_cast<std::size_t>(32767 / weight + 1);
    for (std::size_t i = 0; i < 64; ++i) {
      const auto code = static_cast<std::int64_t>((total + i) / 64);
      a.values[place(3, 1, 0, i)] = code;
      a.values[place(3, 2, 0, i)] = -code;
      set_row(b, place(3, 1, 0, i), weight);
    }
    const decision d = checked(a, b);
    CHECK((d.level < 3 || d.peeled > 0));
  }
}

TEST_CASE("16-bit sums: an energy too large for 16 bits is over every limit") {
  REQUIRE_AVX2();
  // 64 * 46^2 is 65536 * 2 + 4352, which would pass if it wrapped, and 64 * 46 * 12 > 32767.
  integers a = filled({1, depth}, 0);
  for (std::size_t i = 0; i < 64; ++i) {
    a.values[place(3, 1, 0, i)] = 46;
    a.values[place(3, 2, 1, i)] = -46;
  }
  CHECK(checked(a, filled({depth, width}, 12)).level < 3);
}

TEST_CASE("16-bit sums: one outlier at each position is exact") {
  REQUIRE_AVX2();
  generator random(70);
  constexpr std::size_t k = 150;
  integers a = bell(random, {k, k}, 4);
  for (std::int64_t& code : a.values) code -= 100;
  for (std::size_t i = 0; i < k; ++i) a.values[i * k + i] = i % 3 == 0 ? 20 : 127;
  CHECK(checked(a, random.codes(s8, {k, 203})).peeled > 0);
}

TEST_CASE("16-bit sums: extreme rows among quiet ones are exact") {
  REQUIRE_AVX2();
  generator random(71);
  const integers b = random.codes(s8, {200, width});
  for (std::size_t row = 0; row < 7; ++row) {
    integers a = bell(random, {7, 200}, 3);
    for (std::size_t k = 0; k < 200; ++k) {
      const bool high = row % 3 == 0 || (row % 3 == 1 && k / 2 % 2 == 0);
      a.values[row * 200 + k] = high ? 127 : -128;
    }
    checked(a, b);
  }
}

TEST_CASE("16-bit sums: a peeled pair may end in the padding of K") {
  REQUIRE_AVX2();
  generator random(73);
  for (std::size_t k = 257; k < 290; k += 2) {
    integers a = bell(random, {5, k}, 4);
    for (std::int64_t& code : a.values) code -= 100;
    for (std::size_t row = 1; row <= 5; ++row) a.values[row * k - 1] = 127;
    CHECK(checked(a, random.codes(s8, {k, 40})).peeled == 4);
  }
}

TEST_CASE("16-bit sums: noise needs no proof and is exact at each count of rows and of columns") {
  REQUIRE_AVX2();
  generator random(74);
  for (std::size_t m = 1; m <= 21; ++m) {
    for (std::size_t n = 1 + m % 3; n <= 27; n += 3) {
      const std::size_t k = random.size(32, 70);
      integers a = random.codes(s8, {m, k});
      integers b = random.codes(s8, {k, n});
      if (n % 2 == 0) {
        for (std::int64_t& code : a.values) code = code < 0 ? -128 : 127;
        for (std::int64_t& code : b.values) code = code < 0 ? -128 : 127;
      }
      checked(a, b, random.codes(s8, m % 2 == 0 ? dimensions{} : dimensions{n}));
    }
  }
}

TEST_CASE("16-bit sums: noise in many rows is exact with each block of B widened ahead") {
  REQUIRE_AVX2();
  generator random(77);
  for (const std::size_t n : dimensions{9, 31, 40, 2 * detail::max_slab_columns + 19}) {
    const std::size_t m = many_rows + random.size(0, 200 / n * 9 + 3);
    const std::size_t k = random.size(33, 70);
    CAPTURE(m, k, n);
    integers a = random.codes(s8, {m, k});
    for (std::size_t i = 20 * k; i < 28 * k; ++i) a.values[i] /= 16;
    checked(a, random.codes(s8, {k, n}),
            random.codes(s8, n % 2 == 0 ? dimensions{} : dimensions{n}));
  }
}

TEST_CASE("16-bit sums: each batch widens its own B") {
  REQUIRE_AVX2();
  generator random(78);
  const integers a = random.codes(s8, {3, many_rows, 21});
  const integers b = random.codes(s8, {3, 21, 32});
  const integers expected = oracle::matmul(a, scalar(0), b, scalar(0));
  const buffer<std::int8_t> left(a);
  const buffer<std::int8_t> right(b);
  buffer<std::int32_t> output(expected.shape);
  qarith::matmul_integer(left.view(), right.view(), output.view(), {},
                         {.max_isa = qarith::isa::avx2});
  output.consume(expected);
}

TEST_CASE("16-bit sums: the digits of one row are exact for each code and extreme weights") {
  REQUIRE_AVX2();
  integers b = filled({48, 2}, 127);
  for (std::size_t k = 0; k < 48; ++k) b.values[2 * k] = -128;
  for (std::int64_t code = -128; code <= 127; ++code) {
    CHECK(checked(filled({1, 48}, code), b).level == unproved);
  }
}

TEST_CASE("16-bit sums: quiet and noisy tiles may alternate in any order") {
  REQUIRE_AVX2();
  generator random(75);
  constexpr std::size_t k = 70;
  constexpr std::size_t tile = 4 * k;
  const integers b = random.codes(s8, {k, 43});
  for (std::size_t noisy = 0; noisy < 32; ++noisy) {
    integers a = random.codes(s8, {20, k});
    for (std::size_t i = 0; i < a.values.size(); ++i)
      a.values[i] /= (noisy >> i / tile & 1) != 0 ? 1 : 16;
    checked(a, b);
  }
}

TEST_CASE("16-bit sums: each slab of an unpacked B has its own statistics") {
  REQUIRE_AVX2();
  generator random(76);
  constexpr std::size_t k = 128;
  constexpr std::size_t n = 2 * detail::max_slab_columns;
  // Small weights, and then large ones that are parallel to the first rows. The last rows are
  // noise.
  integers a = random.codes(s8, {32, k});
  integers b = bell(random, {k, n}, 1);
  const auto sign = [](std::size_t i) { return i % k / 2 % 2 == 0 ? 1 : -1; };
  for (std::size_t i = 0; i < 8 * k; ++i) a.values[i] = sign(i) * std::int64_t{20};
  for (std::size_t i = 0; i < k * n; ++i) {
    if (i % n >= n / 2) b.values[i] = sign(i / n) * std::int64_t{100};
  }
  CHECK(checked(a, b).level != unproved);
}

TEST_CASE("16-bit sums: the data chooses among all five loops and each is exact at any shape") {
  REQUIRE_AVX2();
  generator random(72);
  std::set<std::uint32_t> reached;
  for (int round = 0; round < 60; ++round) {
    const std::size_t m = random.size(1, round % 6 == 0 ? 20 : 7);
    const std::size_t k = random.size(60, 400);
    const std::size_t n = random.size(130, 260);
    const integers a = bell(random, {m, k}, random.pick(std::array{3, 10, 25, 45, 127}));
    const integers b = bell(random, {k, n}, random.pick(std::array{10, 40, 127}));
    reached.insert(
        checked(a, b, random.codes(s8, round % 2 == 0 ? dimensions{} : dimensions{n})).level);
  }
  CHECK(reached == std::set<std::uint32_t>{0, 1, 2, 3, unproved});
}

TEST_CASE("short sums: channels that have means of their own are centred on them") {
  REQUIRE_AVX2();
  generator random(163);
  // The last has two slabs, and the others a ragged last step and tile.
  for (const dimensions& s : {dimensions{51, 77, 120}, {49, 200, 48}, {48, 48, 400}}) {
    for (const code_type means_range : {s8, code_type{-60, 60}}) {
      const integers means = random.codes(means_range, {s[1]});
      integers a = random.codes({-6, 6}, {s[0], s[1]});
      for (std::size_t i = 0; i < a.values.size(); ++i) {
        // Rows have offsets too, and a few codes lie as far from their mean as they can.
        const std::int64_t mean = means.values[i % s[1]];
        const std::int64_t code = a.values[i] + mean + static_cast<std::int64_t>(i / s[1] % 3) * 9;
        a.values[i] =
            i % 389 == 5 ? (mean < 0 ? 127 : -128) : std::clamp<std::int64_t>(code, -128, 127);
      }
      const integers b = random.codes(s8, {s[1], s[2]});
      CHECK(checked(a, b, means_range.min == -128 ? scalar(-5) : random.codes(s8, {s[2]}))
                .by_channel);
    }
  }
}

TEST_CASE(
    "short sums: means are left out for a tile that lacks them, and where they gain nothing") {
  REQUIRE_AVX2();
  generator random(164);
  const std::size_t k = 200;
  const integers b = random.codes(s8, {k, 96});
  for (const bool large : {true, false}) {
    const integers means = random.codes(large ? code_type{-120, 120} : code_type{-4, 4}, {k});
    integers a = random.codes({-1, 1}, {128, k});
    for (std::size_t i = large ? 4 * k : 0; i < a.values.size(); ++i)
      a.values[i] += means.values[i % k];
    const decision first_tile = checked(a, b);
    CHECK(first_tile.level != unproved);
    CHECK(!first_tile.by_channel);
  }
}

}  // namespace
}  // namespace test

#endif
