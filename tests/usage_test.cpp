// The public spellings: encodings, views, packed weights, and the worked dot product.
#include <array>
#include <cstdint>
#include <vector>

#include "oracle/operators.hpp"
#include "support/backends.hpp"
#include "support/buffer.hpp"
#include "support/checked.hpp"
#include "support/random.hpp"

namespace test {
namespace {

using qarith::encoding;
using qarith::per_axis;
using qarith::quantized;
using qarith::view;

TEST_CASE("dot product: floats become codes then an accumulator then a real result") {
  const integers x = checked_quantize(floats{{3}, {-1, 0, 1}}, {{0.5f}, {128}}, u8);
  const integers w = checked_quantize(floats{{3}, {1, -0.5f, 0.5f}}, {{0.25f}}, s8);
  require_identical(x, {{3}, {126, 128, 130}});
  require_identical(w, {{3}, {4, -2, 2}});

  const integers raw_sum = checked_matmul({u8, x}, {s8, w});
  const integers accumulator = checked_matmul({u8, x, scalar(128)}, {s8, w});
  require_identical(raw_sum, scalar(508));
  require_identical(accumulator, scalar(-4));
  CHECK(oracle::real_result(accumulator.values[0], 0.5f, 0.25f) == oracle::fraction{-1, 2});

  const floats real = checked_dequantize(accumulator, {{0.5f * 0.25f}}, s32);
  require_identical(real, floats{{}, {-0.5f}});
  require_identical(checked_quantize(real, {{0.25f}, {10}}, u8), scalar(8));
}

TEST_CASE("dot product: real zero is the zero point and not the code 0") {
  const integers x = checked_quantize(floats{{3}, {0, 0, 0}}, {{0.5f}, {128}}, u8);
  const factor w{s8, {{3}, {4, -2, 2}}};
  require_identical(x, filled({3}, 128));
  require_identical(checked_matmul({u8, x, scalar(128)}, w), scalar(0));
  require_identical(checked_matmul({u8, x}, w), scalar(512));
  require_identical(checked_dequantize(scalar(0), {{0.5f}, {128}}, u8), floats{{}, {-64}});
}

TEST_CASE("dot product: another zero point for the weights gives the same accumulator") {
  const integers x{{3}, {126, 128, 130}};
  const integers w = checked_quantize(floats{{3}, {1, -0.5f, 0.5f}}, {{0.25f}, {-3}}, s8);
  require_identical(w, {{3}, {1, -5, -1}});
  require_identical(checked_matmul({u8, x}, {s8, w}), scalar(-644));
  require_identical(checked_matmul({u8, x, scalar(128)}, {s8, w, scalar(-3)}),
                    scalar(-644 + 640 + 1152 - 1152));
}

TEST_CASE("encoding: quantizes and dequantizes at compile time") {
  constexpr encoding<std::uint8_t> e{0.5f, 128};
  STATIC_REQUIRE(e.scale() == 0.5f);
  STATIC_REQUIRE(e.zero_point() == 128);
  STATIC_REQUIRE(e.quantize(-1.0f) == 126);
  STATIC_REQUIRE(e.dequantize(126) == -1.0f);
  STATIC_REQUIRE(e.quantize(1e30f) == 255);
  STATIC_REQUIRE(encoding<std::int8_t>{0.1f, 0}.quantize(1.55f) == 15);
  STATIC_REQUIRE(encoding<std::int8_t>{0.1f, 0}.quantize(0.35f) == 4);
}

TEST_CASE("encoding: single values convert exactly as tensors do") {
  generator random(40);
  for (int trial = 0; trial < 100; ++trial) {
    const parameters plain = random.encoding(s8);
    const encoding<std::int8_t> e(plain.scales[0], static_cast<int>(plain.zero_points[0]));
    const floats x = random.reals({100}, plain);
    integers codes{x.shape, {}};
    floats restored{x.shape, {}};
    for (const float value : x.values) {
      codes.values.push_back(e.quantize(value));
      restored.values.push_back(e.dequantize(e.quantize(value)));
    }
    require_identical(codes, oracle::quantize(x, plain, s8));
    require_identical(restored, oracle::dequantize(codes, plain));
  }
}

TEST_CASE("encoding: one entry along an axis means per tensor") {
  const std::vector x{2.0f, 4.0f, 6.0f};
  std::vector<std::int8_t> codes(3);
  qarith::quantize_linear(x, per_axis<std::int8_t>(0, std::array{2.0f}, std::array{-1}), codes);
  CHECK(codes == std::vector<std::int8_t>{0, 1, 2});
}

TEST_CASE("fill_zero: writes the zero point that belongs to each element") {
  const std::array scales{1.0f, 2.0f};
  const std::array zero_points{5, -7};
  for (const layout memory : all_layouts) {
    CAPTURE(memory);
    buffer<std::int8_t> codes(dimensions{2, 2}, memory);
    qarith::fill_zero(quantized(codes.view(), encoding<std::int8_t>{1.0f, -3}));
    codes.consume(filled({2, 2}, -3));
    qarith::fill_zero(quantized(codes.view(), per_axis<std::int8_t>(0, scales, zero_points)));
    codes.consume(integers{{2, 2}, {5, 5, -7, -7}});
    qarith::fill_zero(quantized(codes.view(), per_axis<std::int8_t>(1, scales, zero_points)));
    codes.consume(integers{{2, 2}, {5, -7, 5, -7}});
  }
}

TEST_CASE("view: ranges and pointers and row strides and transposes describe the same matrix") {
  const std::vector<std::int8_t> dense{1, 2, 3, 4, 5, 6};
  const std::vector<std::int8_t> padded{1, 2, 3, 0, 4, 5, 6};
  const std::vector<std::int8_t> by_column{1, 4, 2, 5, 3, 6};
  const dimensions shape{2, 3};
  buffer<float> x(shape);
  for (const auto& codes :
       {view(dense, {2, 3}), view(dense.data(), {2, 3}), view(dense.data(), std::span(shape)),
        view(padded.data(), {2, 3}, {4, 1}), qarith::transposed(view(by_column, {3, 2}))}) {
    qarith::dequantize_linear(codes, encoding<std::int8_t>{1.0f, 0}, x.view());
    x.consume(floats{shape, {1, 2, 3, 4, 5, 6}});
  }
}

TEST_CASE("view: a plain range as an output takes the shape of the result") {
  const std::vector x{2.0f, 4.0f, 6.0f, 8.0f};
  std::vector<std::int8_t> codes(4);
  std::vector<std::int32_t> sums(4);
  qarith::quantize_linear(view(x, {2, 2}), per_axis<std::int8_t>(0, std::array{1.0f, 2.0f}), codes);
  qarith::matmul_integer(view(codes, {2, 2}), view(codes, {2, 2}), sums);
  require_identical(integers{{2, 2}, {codes.begin(), codes.end()}}, {{2, 2}, {2, 4, 3, 4}});
  require_identical(integers{{2, 2}, {sums.begin(), sums.end()}},
                    checked_matmul({s8, {{2, 2}, {2, 4, 3, 4}}}, {s8, {{2, 2}, {2, 4, 3, 4}}}));
}

TEST_CASE("matmul_integer: codes may travel with their encodings") {
  generator random(41);
  const integers a = random.codes(u8, {9, 21});
  const integers b = random.codes(s8, {21, 18});
  const parameters rows = random.encoding(u8, 9);
  const parameters columns = random.encoding(s8, 18);
  const buffer<std::uint8_t> left(a);
  const buffer<std::int8_t> right(b);
  buffer<std::int32_t> sums(dimensions{9, 18});

  const auto check = [&](const auto& ea, const auto& eb, const integers& expected) {
    on_every_backend([&](const qarith::context& context) {
      const auto qa = quantized(left.view(), ea);
      const auto qb = quantized(right.view(), eb);
      qarith::matmul_integer(qa, qb, sums.view(), {}, context);
      sums.consume(expected);
      qarith::matmul_integer(qa, qarith::packed_weights(qb), sums.view(), {}, context);
      sums.consume(expected);
    });
  };
  check(encoding<std::uint8_t>{0.5f, 131}, encoding<std::int8_t>{0.25f, -3},
        oracle::matmul(a, scalar(131), b, scalar(-3)));
  check(per_axis<std::uint8_t>(0, rows.scales, rows.zero_points),
        per_axis<std::int8_t>(-1, columns.scales, columns.zero_points),
        oracle::matmul(a, {{9}, rows.zero_points}, b, {{18}, columns.zero_points}));
}

TEST_CASE("packed_weights: own their data and serve any input zero point and type") {
  generator random(42);
  const integers a = random.codes({0, 127}, {3, 21});
  const integers b = random.codes(s8, {21, 18});
  const integers columns = random.codes(s8, {18});
  buffer<std::int32_t> sums(dimensions{3, 18});
  on_every_backend([&](const qarith::context& context) {
    // Both buffers are unmapped at the end of this statement.
    const qarith::packed_weights w(buffer<std::int8_t>(b).view(),
                                   qarith::per_column(buffer<std::int64_t>(columns).view()),
                                   context);
    for (const int zero_point : {0, 127, 5}) {
      const integers expected = oracle::matmul(a, scalar(zero_point), b, columns);
      for (const code_type type : byte_types) {
        with_byte_type(type, [&]<class A>(A) {
          qarith::matmul_integer(buffer<A>(a).view(), w, sums.view(), {.a_zero_point = zero_point},
                                 context);
        });
        sums.consume(expected);
      }
    }
  });
}

}  // namespace
}  // namespace test
