// Operands whose axes lie in any order, at sizes that cross the edges of transposed tiles, and the
// shapes for which a product takes another path.
#include <algorithm>
#include <qarith/qarith.hpp>

#include "oracle/operators.hpp"
#include "support/buffer.hpp"
#include "support/catch.hpp"
#include "support/checked.hpp"
#include "support/errors.hpp"
#include "support/random.hpp"
#include "support/threads.hpp"

namespace test {
namespace {

constexpr std::array orders{layout::dense,   layout::padded_rows,   layout::transposed,
                            layout::spaced,  layout::channels_last, layout::some_channels,
                            layout::reversed};

parameters draw_encoding(generator& random, code_type type, const dimensions& shape) {
  const std::size_t axis = random.size(0, shape.size() - 1);
  const std::size_t kind = random.size(0, 3);
  if (kind == 0) return random.moderate_encoding(type, 0.1f);
  const std::size_t block = kind == 1 ? 0 : random.pick(dimensions{1, 3, 6, 32});
  const std::size_t entries =
      block == 0 ? shape[axis]
                 : element_count(shape) / shape[axis] * ((shape[axis] + block - 1) / block);
  parameters e = random.moderate_encoding(type, 0.1f, entries, static_cast<int>(axis));
  e.block_size = block;
  return e;
}

TEST_CASE("layouts: conversions and ranges are right with their axes in any order") {
  generator random(160);
  for (const dimensions& shape :
       {dimensions{70, 35}, {17, 80}, {3, 530}, {300, 2}, {2, 18, 5, 7}, {17, 3, 66}}) {
    for (std::size_t i = 0; i < 2 * orders.size(); ++i) {
      const layouts memory{orders[i / 2], random.pick(orders)};
      const code_type type = random.pick(std::array{u8, s8, s16, s4});
      const parameters e = draw_encoding(random, type, shape);
      CAPTURE(e.block_size);
      const floats x = random.activations(shape);
      if (i % 2 == 0) checked_quantize(x, e, type, memory);
      if (i % 2 == 1) checked_dequantize(random.codes(type, shape), e, type, memory);
      if (i % 4 == 0) checked_calibration(x, true, type, type, e, memory.input);
      if (i % 4 == 2) checked_dynamic_quantize(x, true, memory);
    }
  }
}

// The dense call is the reference here, since the oracle would take too long.
TEST_CASE("layouts: threads share the tiles of a large transposed tensor") {
  constexpr std::size_t rows = 70;
  for (const std::size_t columns : dimensions{4100, 4099}) {
    std::vector<float> x(rows * columns);
    for (std::size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i * 7919 % 15) - 7;
    const auto across = [&](auto& v) { return qarith::view(v.data(), {rows, columns}, {1, rows}); };
    std::vector<std::uint8_t> nibbles(x.size() / 2);
    std::vector<std::int8_t> bytes(x.size()), sums(x.size());
    std::vector<float> y(x.size());
    const auto packed = qarith::view_as<qarith::int4>(nibbles.data(), {rows, columns});
    const auto in_rows =
        quantized(qarith::view(bytes, {rows, columns}), qarith::encoding<std::int8_t>(1));
    CHECK(on_threads(2, [&] {
            const qarith::context ctx{.executor = current_executor()};
            qarith::quantize_linear(across(x), qarith::encoding<qarith::int4>(1), packed, ctx);
            qarith::dequantize_linear(packed, qarith::encoding<qarith::int4>(1), across(y), ctx);
            CHECK((y == x));
            qarith::quantize_linear(across(x), in_rows, ctx);
            const auto twice = quantized(across(sums), qarith::encoding<std::int8_t>(2));
            qarith::qlinear_add(in_rows, in_rows, twice, ctx);
          }) == 2);
    CHECK(std::equal(x.begin(), x.end(), sums.begin(),
                     [](float a, std::int8_t b) { return a == b; }));
  }
}

TEST_CASE("layouts: products with few rows or few columns are right in every layout") {
  generator random(161);
  for (const dimensions& s : {dimensions{70, 67, 1},
                              {40, 130, 3},
                              {1, 100, 2},
                              {4, 70, 2},
                              {2, 19, 2100},
                              {4, 131, 70},
                              {5, 70, 29},
                              {6, 33, 17},
                              {2, 3, 2}}) {
    for (const layout a : {layout::dense, layout::transposed}) {
      for (const layout b : {layout::dense, layout::transposed}) {
        checked_matmul({u8, random.codes(u8, {2, s[0], s[1]}), random.codes(u8, {2, s[0], 1}), a},
                       {s8, random.codes(s8, {2, s[1], s[2]}), random.codes(s8, {s[2]}), b},
                       {random.pick(all_layouts)});
        if (s[2] > 4) continue;
        const coded x{s8, random.codes(s8, {s[0], s[1]}),
                      random.moderate_encoding(s8, 0.1f, a == b ? 1 : s[0]), a};
        const coded w{u8, random.codes(u8, {s[1], s[2]}),
                      random.moderate_encoding(u8, 0.1f, s[2], 1), b};
        layer_options options;
        if (a == b) options.output.integer_bias = random.codes(s16, {s[2]}).values;
        checked_layer(x, w, u8, {{10}, {128}}, options);
      }
    }
  }
}

TEST_CASE("layouts: three rows are right with a b too large to be worth packing") {
  generator random(163);
  for (const layout b : {layout::dense, layout::transposed}) {
    checked_matmul({u8, random.codes(u8, {3, 501}), random.codes(u8, {3})},
                   {s8, random.codes(s8, {501, 2100}), random.codes(s8, {2100}), b}, {});
  }
}

TEST_CASE("layouts: a large transposed output and sums in any order are right") {
  generator random(162);
  checked_matmul({u8, random.codes(u8, {70, 9}), random.codes(u8, {70})},
                 {s8, random.codes(s8, {9, 65}), scalar(-3)}, {layout::transposed});
  for (const dimensions& shape : {dimensions{64, 2}, {347, 3}, {4, 24, 16}}) {
    const integers sums = random.codes(s16, shape);
    const qarith::encoding<std::int8_t> e(0.5f);
    for (const layout from : orders) {
      for (const layout to : {from, layout::dense}) {
        buffer<float> y(shape, to);
        qarith::dequantize_accumulators(buffer<std::int32_t>(sums, from).view(), e, e, y.view());
        y.consume(oracle::dequantize(sums, {{0.25f}}));
      }
    }
  }
}

TEST_CASE("layouts: an overflow in a product with one column names its own row") {
  constexpr std::size_t k = 40'000;
  std::vector<std::uint8_t> a(3 * k);
  std::fill(a.begin() + 2 * k, a.end(), 255);
  std::vector<std::int32_t> y(3);
  require_error({"row 2, column 0"}, [&] {
    qarith::matmul_integer(qarith::view(a, {3, k}), qarith::view(a.data() + 2 * k, {k, 1}), y);
  });
}

// The packed product is the reference, since the oracle would take too long.
TEST_CASE("layouts: many rows share one packing of an unpacked b") {
  for (const dimensions& s : {dimensions{200, 64, 500}, {530, 1000, 200}, {193, 2100, 2100}}) {
    CAPTURE(s);
    std::vector<std::uint8_t> codes(std::max(s[0], s[2]) * s[1]);
    for (std::size_t i = 0; i < codes.size(); ++i)
      codes[i] = static_cast<std::uint8_t>(i * i % 61 + (i % 977 == 0 ? 190 : 100));
    const auto a = qarith::view(codes.data(), {s[0], s[1]});
    const auto b = qarith::view(codes.data(), {s[1], s[2]});
    std::vector<std::int32_t> expected(s[0] * s[2]), y(expected.size());
    qarith::matmul_integer(a, qarith::packed_weights(b, 7), expected, {.a_zero_point = 120});
    for (const qarith::isa cap : {qarith::isa::avx2, qarith::isa::best}) {
      qarith::matmul_integer(a, b, y, {.a_zero_point = 120, .b_zero_point = 7}, {.max_isa = cap});
      CHECK((std::exchange(y, std::vector<std::int32_t>(y.size())) == expected));
    }
  }
}

}  // namespace
}  // namespace test
