// linear with 4-bit or blocked weights.
#include <cmath>
#include <qarith/qarith.hpp>

#include "support/encodings.hpp"
#include "support/errors.hpp"
#include "support/random_layers.hpp"

namespace test {
namespace {

using qarith::int4;
using qarith::quantized;
using qarith::view;

void check_random(generator& random, const dimensions& x_shape, std::size_t n,
                  std::size_t block_size, code_type type) {
  const coded b = random_blocked_weights(random, type, x_shape.back(), n, block_size);
  const floats x = random.activations(x_shape);
  checked_blocked_layer(x, layout::dense, b, random_output(random, n));
}

TEST_CASE("blocked linear: products 1 and 1 with scales 1/8 and 1/4 sum to 3/8") {
  // The 127s, whose weights are 0, give each block of x the scale 1.
  floats x{{1, 32}, std::vector<float>(32)};
  coded b{s4, filled({32, 1}, 0), {{0.125f, 0.25f}, {}, 0, 16}};
  x.values[0] = x.values[16] = 127;
  x.values[1] = x.values[17] = 1;
  b.codes.values[1] = b.codes.values[17] = 1;
  require_identical(checked_blocked_layer(x, layout::dense, b), floats{{1, 1}, {0.375f}});
}

TEST_CASE("blocked linear: each block's accumulator is exact at the extreme codes") {
  // Column j has scale 1 in one block and 0 in the others, so it shows that block's accumulator.
  generator random(90);
  for (const code_type type : weight_types) {
    for (const std::size_t size : dimensions{16, 32, 128, 512}) {
      constexpr std::size_t blocks = 3, n = 21, m = 7;
      const std::size_t k = blocks * size;
      coded b{type,
              random.codes(type, {k, n}),
              {std::vector<float>(blocks * n), random.codes(type, {blocks * n}).values, 0, size}};
      for (std::size_t j = 0; j < n; ++j) b.encoding.scales[j % blocks * n + j] = 1;
      for (std::size_t i = 0; i < k * n; i += n) std::fill_n(&b.codes.values[i], blocks, type.max);
      integers a = random.codes({-127, 127}, {m, k});
      for (std::size_t i = 0; i < m * k; ++i) {
        if (i < 2 * k || i % size == 0) a.values[i] = i < k ? -127 : 127;
      }
      floats x{a.shape, {}};
      for (const std::int64_t code : a.values) x.values.push_back(static_cast<float>(code));
      const floats y = checked_blocked_layer(x, layout::dense, b);
      for (std::size_t i = 0; i < m * n; ++i) {
        const std::size_t j = i % n;
        std::int64_t sum = 0;
        for (std::size_t p = j % blocks * size; p < (j % blocks + 1) * size; ++p) {
          sum += a.values[i / n * k + p] *
                 (b.codes.values[p * n + j] - b.encoding.zero_points[j % blocks * n + j]);
        }
        REQUIRE(double{y.values[i]} == static_cast<double>(sum));
      }
    }
  }
}

TEST_CASE("blocked linear: blocks are added in order") {
  // 2^24 + 1 - 2^24 is 0 in this order, and 1 if the last two are added first.
  floats x{{1, 48}, std::vector<float>(48)};
  coded b{s4, filled({48, 1}, 0), {{0x1p24f, 1, -0x1p24f}, {}, 0, 16}};
  for (std::size_t k = 0; k < 48; k += 16) {
    x.values[k] = 127;
    x.values[k + 1] = 1;
    b.codes.values[k + 1] = 1;
  }
  require_identical(checked_blocked_layer(x, layout::dense, b), floats{{1, 1}, {0}});
}

TEST_CASE("blocked linear: equals the oracle for any K and at every edge of a tile") {
  generator random(91);
  for (int round = 0; round < 70; ++round) {
    const dimensions x_shape{random.size(1, 14), random.size(1, 200)};
    const std::size_t n = random.size(1, 140);
    const std::size_t block_size = random.pick(dimensions{16, 32, 48, 64, 128});
    check_random(random, x_shape, n, block_size, random.pick(weight_types));
  }
  check_random(random, {3, 1100}, 33, 512, s4);
  check_random(random, {2, 1100}, 33, 512, u8);
  check_random(random, {7, 20}, 800, 16, u4);
  check_random(random, {270, 17}, 16, 16, s4);
  check_random(random, {2, 1, 3, 25}, 5, 25, s4);
  check_random(random, {0, 25}, 5, 16, s4);
  check_random(random, {2, 0}, 5, 16, s4);
}

TEST_CASE("blocked linear: 4-bit weights may have a scale for each column or just one") {
  generator random(92);
  for (const std::size_t entries : dimensions{1, 45}) {
    for (const code_type type : {u4, s4}) {
      const coded b = random_operand(random, type, {301, 45}, entries, 1);
      checked_blocked_layer(random.activations({8, 301}), layout::dense, b);
    }
  }
}

TEST_CASE("blocked linear: input and weights and output may be strided or transposed") {
  generator random(93);
  for (const layout memory : all_layouts) {
    for (const code_type type : {s4, u8}) {
      coded b = random_blocked_weights(random, type, 71, 135, 32);
      b.memory = memory;
      checked_blocked_layer(random.activations({2, 7, 71}), memory, b, {.memory = memory});
    }
  }
}

TEST_CASE("blocked linear: takes blocks of zeros and of subnormals") {
  generator random(94);
  floats x = random.activations({3, 64});
  for (std::size_t k = 0; k < 64; ++k) {
    x.values[k] = k < 32 ? 0 : 1e-45f;
    x.values[64 + k] = k % 2 == 0 ? 2.6e-43f : -2.6e-43f;  // the scale rounds far down
  }
  coded b = random_blocked_weights(random, u4, 64, 16, 32);
  for (float& scale : b.encoding.scales) scale *= 1e20f;
  checked_blocked_layer(x, layout::dense, b);
}

TEST_CASE("blocked linear: weights quantized as [N by K] transpose with their encoding") {
  generator random(95);
  const std::vector<float> w = random.activations({5, 70}).values;
  const auto by_output =
      qarith::quantize_weights<int4>(view(w, {5, 70}), {qarith::by_block(1, 32)});
  const auto expected =
      qarith::quantize_weights<int4>(transposed(view(w, {5, 70})), {qarith::by_block(0, 32)});
  const auto actual = qarith::linear(qarith::transposed(by_output)).weights<int4>();
  require_identical(contents(actual.codes), contents(expected.codes));
  CHECK(std::ranges::equal(actual.encoding.scales(), expected.encoding.scales()));
}

TEST_CASE("import_matmul_nbits: reads padded blocks and padded zero points") {
  // K = 33 in blocks of 16 is three blocks: 24 bytes of codes and 2 of zero points for each column.
  std::vector<std::uint8_t> codes(48, 0xFF);
  codes[0] = 0x21;
  codes[24 + 16] = 0xA7;
  const std::vector<float> scales{1, 2, 3, 4, 5, 6};
  const std::vector<std::uint8_t> zero_points{0x21, 0xF3, 0x54, 0xF6};
  const auto w = qarith::import_matmul_nbits({33, 2, 16}, codes, scales, zero_points);
  require_identical(w.encoding, {{1, 4, 2, 5, 3, 6}, {1, 4, 2, 5, 3, 6}});
  integers expected = filled({33, 2}, 15);
  expected.values[0] = 1;
  expected.values[2] = 2;
  expected.values[65] = 7;
  require_identical(contents(qarith::linear(w).weights<qarith::uint4>().codes), expected);
  CHECK(qarith::import_matmul_nbits({33, 2, 16}, codes, scales).encoding[5].zero_point() == 8);
  require_error({"codes", "[2, 2, 8]"},
                [&] { return qarith::import_matmul_nbits({32, 2, 16}, codes, scales); });
}

TEST_CASE("memory: packed 4-bit weights take at most 1.15 times their codes and scales") {
  constexpr std::size_t k = 768, n = 1000;
  generator random(96);
  const std::vector<float> w = random.activations({k, n}).values;
  for (const std::size_t size : dimensions{16, 32, 128}) {
    const qarith::linear layer(qarith::quantize_weights<int4>(
        view(w, {k, n}), {qarith::by_block(0, size), qarith::scheme::asymmetric}));
    const std::size_t given = k * n / 2 + k / size * n * sizeof(float);
    CHECK(layer.size_bytes() >= given);
    CHECK(100 * layer.size_bytes() <= 115 * given);
  }
}

TEST_CASE("errors: a blocked layer names what it cannot do") {
  std::vector<float> w(96, 1);
  const auto make = [&](qarith::grouping groups) {
    return qarith::linear(qarith::quantize_weights<int4>(view(w, {48, 2}), {groups}));
  };
  require_error({"block size 24", "multiple of 16"}, [&] { return make(qarith::by_block(0, 24)); });
  require_error({"along K"}, [&] { return make(qarith::by_axis(0)); });
  require_error({"along K"}, [&] { return make(qarith::by_block(1, 16)); });
  const qarith::linear layer = make(qarith::by_block(0, 16));
  std::vector<float> y(4, 7);
  const std::vector<std::uint8_t> a(96);
  require_error({"not codes"},
                [&] { layer(quantized(view(a, {2, 48}), qarith::encoding<std::uint8_t>{}), y); });
  require_error({"per_tensor"},
                [&] { layer(view(w, {2, 48}), y, {qarith::granularity::per_tensor}); });
  std::vector<std::uint8_t> codes(4, 7);
  const auto to_codes = quantized(codes, qarith::encoding<std::uint8_t>{});
  w[90] = std::nanf("");
  require_error({"row 1", "NaN"}, [&] { layer(view(w, {2, 48}), to_codes); });
  w[5] = -HUGE_VALF;
  require_error({"row 0", "infinity"}, [&] { layer(view(w, {2, 48}), to_codes); });
  CHECK(y == std::vector<float>(4, 7));
  CHECK(codes == std::vector<std::uint8_t>(4, 7));
}

}  // namespace
}  // namespace test
