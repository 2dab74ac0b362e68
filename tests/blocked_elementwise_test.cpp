// 4-bit and 16-bit codes, and blocked encodings, through quantize, dequantize and calibration.
#include <bit>
#include <cfloat>
#include <cmath>
#include <qarith/qarith.hpp>

#include "oracle/operators.hpp"
#include "support/backends.hpp"
#include "support/checked.hpp"
#include "support/encodings.hpp"
#include "support/errors.hpp"
#include "support/random.hpp"

namespace test {
namespace {

using qarith::int4;
using qarith::view_as;
using bytes = std::vector<std::uint8_t>;

parameters random_blocks(generator& random, code_type type, dimensions shape, std::size_t axis,
                         std::size_t block_size) {
  shape[axis] = (shape[axis] + block_size - 1) / block_size;
  parameters e = random.encoding(type, element_count(shape), static_cast<int>(axis));
  e.block_size = block_size;
  return e;
}

void check_both_ways(generator& random, code_type type, const dimensions& shape,
                     const parameters& e, layouts memory = {}) {
  checked_quantize(random.reals(shape, e), e, type, memory);
  checked_dequantize(random.codes(type, shape), e, type, {memory.output, memory.input});
}

TEST_CASE("int4: codes are packed low nibble first and a spare nibble is written as 0") {
  on_every_backend([](const qarith::context& context) {
    bytes q(3, 0xFF);
    qarith::quantize_linear(std::vector<float>{1, -2, 9, -9, 3}, qarith::encoding<int4>{1},
                            view_as<int4>(q, {5}), context);
    CHECK(q == bytes{0xE1, 0x87, 0x03});
    qarith::fill_zero(qarith::quantized(view_as<int4>(q, {5}), qarith::encoding<int4>{1, -3}),
                      context);
    CHECK(q == bytes{0xDD, 0xDD, 0x0D});
  });
  static_assert(qarith::encoding<int4>{0.5f, -1}.quantize(9) == 7);
}

TEST_CASE("int4: zero points may be packed as ONNX stores them") {
  const bytes packed{0x8F, 0x07};
  require_identical(
      qarith::per_axis<int4>(0, std::vector<float>{1, 2, 3}, view_as<int4>(packed, {3})),
      {{1, 2, 3}, {-1, -8, 7}});
}

TEST_CASE("4-bit and 16-bit codes: every length and layout stays inside its buffers") {
  generator random(80);
  for (const code_type type : {u4, s4, u16, s16}) {
    for (std::size_t length = 0; length < 140; length += length < 70 ? 1 : 13) {
      check_both_ways(random, type, {length}, random.encoding(type));
    }
    for (const layout memory : all_layouts) {
      check_both_ways(random, type, {3, 7, 67}, random.encoding(type, 7, 1),
                      {layout::dense, memory});
    }
    check_both_ways(random, type, {3, 3001}, random.encoding(type, 3001, -1));
    checked_quantize(random.codes({-300'000, 300'000}, {99}), {{6}, {3}}, type);
  }
}

TEST_CASE("16-bit codes: round ties to even over their whole range") {
  floats x{{2000}, {}};
  for (int i = -1000; i < 1000; ++i) x.values.push_back(static_cast<float>(i * 67 + 1));
  const integers codes = checked_quantize(x, {{2}, {0}}, s16);
  CHECK(codes.values.front() == INT16_MIN);
  CHECK(codes.values[1000] == 0);
  CHECK(codes.values[1002] == 68);
  CHECK(codes.values.back() == INT16_MAX);
}

TEST_CASE("blocked: the last block may be short") {
  require_identical(checked_dequantize({{5}, {1, 2, 3, 4, 5}}, {{1, 10, 100}, {}, 0, 2}, s8),
                    floats{{5}, {1, 2, 30, 40, 500}});
}

TEST_CASE("blocked: any axis and block size and code type") {
  generator random(81);
  for (const dimensions& shape : {dimensions{130}, {6, 64}, {33, 45}, {3, 17, 5}, {2, 1, 4200}}) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      for (const std::size_t block_size : dimensions{1, 2, 3, 7, 32, 100, 5000}) {
        const code_type type = random.pick(quantized_types);
        parameters e = random_blocks(random, type, shape, axis, block_size);
        if (random.size(0, 3) == 0) e.zero_points.clear();
        check_both_ways(random, type, shape, e);
      }
    }
  }
}

TEST_CASE("blocked: calibration on any axis and for every code type") {
  generator random(82);
  for (const code_type type : quantized_types) {
    for (const bool symmetric : {false, true}) {
      for (std::size_t axis = 0; axis < 3; ++axis) {
        const dimensions shape{5, 21, 37};
        const parameters groups =
            random_blocks(random, type, shape, axis, random.pick(dimensions{2, 16, 32}));
        checked_calibration(random.activations(shape), symmetric, type, type, groups,
                            random.pick(all_layouts));
      }
    }
  }
}

TEST_CASE("int4: the seven weights calibrate as worked by hand") {
  const floats w{{7}, {-0.8f, -0.4f, -0.1f, 0, 0.2f, 0.5f, 0.9f}};
  // The worst and the mean error in ten-thousandths, and where the worst is.
  const auto errors = [&](const coded& q) {
    std::vector<double> sizes(7);
    const floats back = checked_dequantize(q.codes, q.encoding, s4);
    for (std::size_t i = 0; i < 7; ++i) sizes[i] = 1e4 * std::abs(back.values[i] - w.values[i]);
    const auto worst = std::ranges::max_element(sizes);
    return std::vector<long>{std::lround(*worst),
                             std::lround(std::accumulate(sizes.begin(), sizes.end(), 0.0) / 7),
                             static_cast<long>(worst - sizes.begin())};
  };
  const coded symmetric = checked_calibration(w, true, s4, s4);
  require_identical(qarith::encoding<int4>{0.9f / 7, 0}, symmetric.encoding);
  require_identical(symmetric.codes, integers{{7}, {-6, -3, -1, 0, 2, 4, 7}});
  CHECK(errors(symmetric) == std::vector<long>{571, 204, 4});
  const coded asymmetric = checked_calibration(w, false, s4, s4);
  require_identical(qarith::encoding<int4>{static_cast<float>((double{0.9f} + 0.8f) / 15), -1},
                    asymmetric.encoding);
  require_identical(asymmetric.codes, integers{{7}, {-8, -5, -2, -1, 1, 3, 7}});
  CHECK(errors(asymmetric) == std::vector<long>{533, 219, 1});
}

TEST_CASE("4-bit weights: the 16 values from -8 to 7 lose nothing and nor do their negatives") {
  for (const float sign : {1.0f, -1.0f}) {
    std::vector<float> w;
    for (int i = -8; i < 8; ++i) w.push_back(sign * static_cast<float>(i));
    const auto check = [&]<class Code>(Code, std::int64_t zero_point) {
      const auto q = qarith::quantize_weights<Code>(w, {qarith::by_block(0, 16)});
      require_identical(q.encoding, {{sign}, {zero_point}});
      std::vector<float> restored(16);
      qarith::dequantize_linear(q, restored);
      CHECK(restored == w);
    };
    check(int4{}, 0);
    check(qarith::uint4{}, 8);
  }
}

float scale_of_weights(const std::vector<float>& w, qarith::code_range codes = {}) {
  return qarith::quantize_weights<int4>(w, {.groups = qarith::whole_tensor, .codes = codes})
      .encoding.scales()[0];
}

TEST_CASE("4-bit weights: only the full range of codes takes the signed scale") {
  const floats w{{2}, {14, -3}};
  CHECK(scale_of_weights(w.values, {-8, 7}) == -1.75f);
  CHECK(scale_of_weights(w.values, {-7, 7}) == 2);
  checked_calibration(w, true, u4, {1, 15});
  checked_calibration(w, true, s4, {-8, 6});
  checked_calibration(w, true, s8, s4);
}

TEST_CASE("4-bit weights: where both signs reach the largest magnitude the lesser error decides") {
  // The squares of these errors underflow a float at one end, and overflow it at the other.
  for (const float step : {0x1p-140f, 0x1p-100f, 1.0f, FLT_MAX / 8}) {
    const auto scale = [&](std::vector<float> w) {
      for (float& value : w) value *= step;
      checked_calibration({{w.size()}, w}, true, s4, s4);
      return scale_of_weights(w);
    };
    CHECK(scale({8, -8, 7.75f}) == -step);
    CHECK(scale({8, -8, -7.75f}) == step);
    CHECK(scale({8, -8, 8, -7.625f, -7.625f, -7.625f}) == -step);
    CHECK(scale({8, -8, 7.25f}) == step);
    CHECK(scale({-8, 8}) == step);
  }
  // The two sides differ by one value in thousands, which lie in several pieces.
  std::vector<float> many(9001, 1.999f);
  std::fill_n(many.begin(), 4500, -1.999f);
  CHECK(scale_of_weights(many) == -1.999f / 8);
  const auto two_columns = qarith::view(many.data(), {many.size(), 2}, {1, 0});
  require_identical(qarith::quantize_weights<int4>(two_columns).encoding,
                    {{-1.999f / 8, -1.999f / 8}});
}

TEST_CASE("4-bit weights: the sign is right for values next to 7.5 steps") {
  generator random(83);
  floats w{{600, 4}, {}};
  const auto nudged = [&](float x) {
    return std::bit_cast<float>(
        static_cast<std::uint32_t>(std::bit_cast<std::uint32_t>(x) + random.integer(-2, 2)));
  };
  for (std::size_t row = 0; row < 600; ++row) {
    // Half of them lie just above a power of two, where the floats' spacing changes.
    const std::int64_t fraction = random.integer(0, row % 2 == 0 ? 1 << 20 : (1 << 23) - 1);
    const auto v = static_cast<float>(std::ldexp(
        (1 << 23) + fraction, random.pick(std::array{-167, -160, -149, -146, -23, 104})));
    w.values.insert(w.values.end(), {v, -v, nudged(v * 0.9375f), -nudged(v * 0.9375f)});
  }
  checked_calibration(w, true, s4, s4, {std::vector<float>(600), {}, 0});
}

// Bell-shaped values cut to a few bits and clipped, so that many groups hold both +v and -v.
floats coarse_weights(generator& random, const dimensions& shape) {
  floats w = random.activations(shape);
  const float size = random.pick(std::array{1e-44f, 1e-39f, 0.02f, 1.0f, 1e38f});
  for (float& value : w.values) value = std::clamp(std::round(value * 16) / 16, -1.5f, 1.5f) * size;
  return w;
}

double squared_error(const std::vector<float>& values, float scale) {
  const qarith::encoding<int4> e{scale};
  double total = 0;
  for (const float value : values) {
    const float restored = scale == 0 ? 0 : e.dequantize(e.quantize(value));
    total += std::pow(double{restored} - double{value}, 2);
  }
  return total;
}

TEST_CASE("4-bit weights: no group has more squared error than with its largest value over -8") {
  generator random(84);
  std::size_t ties = 0;
  for (const dimensions& shape : {dimensions{70}, {33, 18}, {3, 21, 5}, {4, 9, 1}, {3, 4103}}) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      for (const std::size_t block_size : dimensions{0, random.pick(dimensions{2, 16, 32})}) {
        const floats w = coarse_weights(random, shape);
        const int on = static_cast<int>(axis);
        const parameters groups = block_size == 0
                                      ? parameters{std::vector<float>(shape[axis]), {}, on}
                                      : random_blocks(random, s4, shape, axis, block_size);
        const code_type type = random.pick(std::array{s4, u4});
        checked_calibration(w, true, type, type, groups, random.pick(all_layouts));

        const buffer<float> input(w, layout::dense);
        const auto q = qarith::quantize_weights<int4>(
            input.view(),
            {block_size == 0 ? qarith::by_axis(on) : qarith::by_block(on, block_size)});
        const auto values = oracle::groups_of(w, groups);
        std::size_t worse = 0;
        for (std::size_t g = 0; g < values.size(); ++g) {
          const double error = squared_error(values[g], q.encoding.scales()[g]);
          const auto [low, high] = std::ranges::minmax(values[g]);
          if (low == -high && high != 0) ++ties;
          for (const float v : {low, high}) {
            if (std::abs(v) < std::max(-low, high)) continue;
            if (error > squared_error(values[g], v / -8) * (1 + 1e-12)) ++worse;
          }
        }
        CAPTURE(shape, axis, block_size);
        CHECK(worse == 0);
      }
    }
  }
  CHECK(ties > 100);
}

TEST_CASE("errors: blocks and packed bytes must fit the tensor") {
  const std::vector<float> scales(6, 1);
  const std::vector<float> x(12);
  bytes q(6, 7);
  const auto codes = view_as<int4>(q, {4, 3});
  require_error({"block size 0"}, [&] { return qarith::blocked<int4>(0, 0, scales); });
  require_error({"view_as: ", "needs 7 bytes"}, [&] { return view_as<int4>(q, {13}); });
  require_error({"zero point 8", "int4"}, [] { return qarith::encoding<int4>(1, 8); });
  require_error({"quantize_linear: ", "[4, 2]"}, [&] {
    qarith::quantize_linear(qarith::view(x, {4, 3}), qarith::blocked<int4>(1, 2, scales), codes);
  });
  require_error({"[2, 3]", "not [3, 2]"}, [&] {
    return qarith::quantized(codes, qarith::blocked<int4>(0, 2, qarith::view(scales, {3, 2})));
  });
  CHECK(q == bytes(6, 7));
}

}  // namespace
}  // namespace test
