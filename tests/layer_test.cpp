// Requantization, QLinearMatMul and linear: the fused forms and the separate steps.
#include <cmath>

#include "support/catch.hpp"
#include "support/comparison.hpp"
#include "support/random_layers.hpp"

namespace test {
namespace {

// Known accumulators times a multiplier, alone and repeated into the vector loop.
void require_requantized(const std::vector<std::int64_t>& sums, float multiplier,
                         const std::vector<std::int64_t>& codes) {
  for (const std::size_t copies : dimensions{1, 50}) {
    const std::size_t n = sums.size() * copies;
    coded b{s8, filled({1, n}, 0), {{multiplier}}};
    integers expected = filled({1, n}, 0);
    for (std::size_t j = 0; j < n; ++j) {
      b.codes.values[j] = sums[j % sums.size()];
      expected.values[j] = codes[j % codes.size()];
    }
    require_identical(checked_layer({u8, filled({1, 1}, 1), {{1}}}, b, s8, {{1}, {0}}), expected);
  }
}

// To floats and to codes from codes, then from floats.
void check_every_form(generator& random, const dimensions& x_shape, std::size_t n,
                      layout x_memory = layout::dense, layout b_memory = layout::dense,
                      layout y_memory = layout::dense) {
  coded b = random_weights(random, x_shape.back(), n);
  b.memory = b_memory;
  layer_options options = random_output(random, n);
  options.memory = y_memory;
  const bool per_row = random.size(0, 1) == 0;
  const code_type a_type = random.pick(byte_types);
  coded a = random_operand(random, a_type, x_shape, per_row ? x_shape.end()[-2] : 1, -2);
  a.memory = x_memory;
  const code_type y_type = random.pick(byte_types);
  checked_layer(a, b, options);
  checked_layer(a, b, y_type, random.moderate_encoding(y_type, 0.2f), options);
  checked_dynamic_layer(random.activations(x_shape), x_memory, per_row, b, options);
}

TEST_CASE("requantize: rounds ties to even") {
  require_requantized({5, 13, 10, -10}, 0.25f, {1, 3, 2, -2});
}

TEST_CASE("requantize: takes a multiplier of any size") {
  require_requantized({0, 1, -1}, 300, {0, 127, -128});
  require_requantized({0, 1, -1}, 3e38f, {0, 127, -128});
  require_requantized({0, 127, -128}, 1e-42f, {0, 0, 0});
}

TEST_CASE("qlinear_matmul: the worked dot product gives the code 8") {
  const coded x{u8, {{1, 3}, {126, 128, 130}}, {{0.5f}, {128}}};
  const coded w{s8, {{3, 1}, {4, -2, 2}}, {{0.25f}}};
  require_identical(checked_layer(x, w), floats{{1, 1}, {-0.5f}});
  require_identical(checked_layer(x, w, u8, {{0.25f}, {10}}), filled({1, 1}, 8));
}

TEST_CASE("qlinear_matmul: all eight type triples with per-row and per-column parameters") {
  generator random(40);
  for (std::size_t types = 0; types < 8; ++types) {
    for (std::size_t form = 0; form < 4; ++form) {
      const coded a = random_operand(random, byte_types[types % 2], {11, 37}, form % 2 ? 11 : 1, 0);
      const coded b =
          random_operand(random, byte_types[types / 2 % 2], {37, 83}, form / 2 ? 83 : 1, 1);
      const code_type y = byte_types[types / 4];
      checked_layer(a, b, y, random.moderate_encoding(y, 0.2f));
    }
  }
}

TEST_CASE("qlinear_matmul: batches broadcast and each may have parameters of its own") {
  generator random(41);
  coded a = random_operand(random, u8, {2, 3, 5, 20}, 30, -1);
  coded b = random_operand(random, s8, {2, 3, 20, 18}, 108, -2);
  a.encoding.block_size = b.encoding.block_size = 20;
  const parameters y = random.moderate_encoding(s8, 0.2f);
  checked_layer(a, b, s8, y);
  checked_layer(a, b, s8, y, {{random.activations({18}).values}});
  checked_layer(a, random_operand(random, s8, {3, 20, 18}, 18, -1), s8, y);
  checked_layer(random_operand(random, u8, {2, 3, 5, 20}, 5, 2), random_weights(random, 20, 18), s8,
                y);
  checked_layer(random_operand(random, u8, {2, 3, 5, 20}, 2, 0), random_weights(random, 20, 18), s8,
                y);
}

TEST_CASE("linear: an int32 bias is added to the accumulator first") {
  generator random(42);
  const coded a = random_operand(random, u8, {9, 30});
  const coded b = random_weights(random, 30, 70);
  const layer_options options{{{}, random.codes({-50'000, 50'000}, {70}).values}};
  checked_layer(a, b, options);
  checked_layer(a, b, u8, random.moderate_encoding(u8, 0.2f), options);
}

TEST_CASE("linear: the float output rounds the product before adding the bias") {
  // 3 * (1 + 2^-23) rounds up by 2^-23; fused, the result would be 3 * 2^-23.
  const coded b{s8, filled({1, 40}, 3), {{1 + 0x1p-23f}}};
  require_identical(checked_layer({u8, filled({1, 1}, 1), {{1}}}, b, {{std::vector(40, -3.0f)}}),
                    floats{{1, 40}, std::vector(40, 0x1p-21f)});
}

TEST_CASE("linear: with no bias a zero sum keeps the sign of its scale") {
  const floats y = checked_layer({u8, filled({1, 2}, 0), {{1}}}, {s8, filled({2, 1}, 5), {{-1}}});
  CHECK(std::signbit(y.values[0]));
}

TEST_CASE("linear: equals the separate steps at every edge of a tile") {
  generator random(43);
  for (int round = 0; round < 60; ++round) {
    const std::size_t m = random.size(1, 19);
    const std::size_t k = random.size(1, 140);
    check_every_form(random, {m, k}, random.size(1, 130));
  }
  check_every_form(random, {9, 64}, 128);
  check_every_form(random, {10, 21}, 800);
}

TEST_CASE("linear: takes any leading dimensions and empty ones") {
  generator random(44);
  check_every_form(random, {2, 3, 17}, 20);
  check_every_form(random, {2, 1, 2, 1, 17}, 32);
  const coded b = random_weights(random, 17, 20);
  checked_dynamic_layer({{0, 17}, {}}, layout::dense, true, b);
  checked_dynamic_layer({{3, 0, 17}, {}}, layout::dense, false, b);
  const floats y = checked_dynamic_layer({{2, 0}, {}}, layout::dense, false,
                                         {s8, {{0, 2}, {}}, {{1}}}, {{{1.5f, -2}}});
  require_identical(y, floats{{2, 2}, {1.5f, -2, 1.5f, -2}});
}

TEST_CASE("linear: input and weights and output may be strided or transposed") {
  generator random(45);
  for (const layout memory : all_layouts) {
    check_every_form(random, {2, 9, 70}, 48, memory, layout::dense, layout::dense);
    check_every_form(random, {9, 70}, 35, layout::dense, memory, layout::dense);
    check_every_form(random, {2, 9, 70}, 80, layout::dense, layout::dense, memory);
  }
}

TEST_CASE("linear: by default a row's result does not depend on the rest of the batch") {
  generator random(46);
  const coded b = random_weights(random, 50, 20);
  floats x = random.activations({3, 50});
  const floats alone = checked_dynamic_layer({{1, 50}, {x.values.begin(), x.values.begin() + 50}},
                                             layout::dense, true, b);
  x.values[70] = 1e6f;
  const floats together = checked_dynamic_layer(x, layout::dense, true, b);
  require_identical(floats{{1, 20}, {together.values.begin(), together.values.begin() + 20}},
                    alone);
}

TEST_CASE("linear: float rows too long to rule overflow out are exact when their sums fit") {
  generator random(47);
  const coded b = random_operand(random, s8, {70'000, 2}, 2, 1);
  checked_dynamic_layer(random.activations({2, 70'000}), layout::dense, true, b);
}

}  // namespace
}  // namespace test
