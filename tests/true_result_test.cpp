// With floats or codes as the output, no bias, no length of K and no NaN in another row stands in
// the way of the true result.
#include <bit>
#include <cmath>
#include <qarith/qarith.hpp>
#include <vector>

#include "support/backends.hpp"
#include "support/comparison.hpp"
#include "support/random_layers.hpp"

namespace test {
namespace {

using qarith::quantized;
using qarith::view;

TEST_CASE("true result: a pruned or tiny column keeps its float bias") {
  const std::vector<std::uint8_t> x{4, 2};
  const auto first_codes = [&](float tiny, float bias) {
    const std::vector<float> w{tiny, 0.5f, -tiny, 0.25f};
    const qarith::linear layer(qarith::quantize_weights(view(w, {2, 2})),
                               {.bias = std::vector{bias, 0.2f}});
    std::vector<std::uint8_t> y(2);
    layer(quantized(x, qarith::encoding<std::uint8_t>{0.5f}),
          quantized(y, qarith::encoding<std::uint8_t>{0.01f}));
    return y;
  };
  CHECK(first_codes(0, 0.2f) == std::vector<std::uint8_t>{20, 145});
  CHECK(first_codes(1e-7f, 1.2f) == std::vector<std::uint8_t>{120, 145});
}

TEST_CASE("true result: a sum that its int32 bias takes beyond int32 is rounded once") {
  const floats y = checked_layer({u8, filled({1, 1}, 255), {{1}}},
                                 {s8, filled({1, 1}, -127), {{1}}}, {{{}, {-2'147'483'000}}});
  require_identical(y, floats{{1, 1}, {-2'147'515'392.0f}});

  generator random(100);
  // Each length takes another way to the sum. Biases near the ends of int32 come among small ones.
  for (const std::size_t k : dimensions{3, 257, 258, 20'000}) {
    constexpr std::size_t n = 70;
    coded a{u8, random.codes({250, 255}, {2, k}), {{0.5f}}};
    const coded b{u8, random.codes({0, 1}, {k, n}), {{1e-7f}, {k % 2 == 0 ? 255 : 0}}};
    layer_options options{{{}, random.codes({-5000, 5000}, {n}).values}};
    for (std::size_t j = 0; j < 40; ++j) {
      const std::int64_t inside = random.integer(0, j % 3 == 0 ? 1 : 1 << j % 31);
      options.output.integer_bias[j] = j % 2 == 0 ? INT32_MIN + inside : INT32_MAX - inside;
    }
    checked_layer(a, b, options);
    checked_layer(a, b, s8, {{2}, {3}}, options);
  }
}

TEST_CASE("true result: any accumulator may meet any bias and on request their sum wraps") {
  generator random(101);
  const integers sums = random.codes(s32, {3, 200});
  const oracle::output_rule rule{{}, random.codes(s32, {200}).values};
  const std::vector<std::int32_t> stored(sums.values.begin(), sums.values.end());
  const std::vector<std::int32_t> bias(rule.integer_bias.begin(), rule.integer_bias.end());
  floats wrapped{sums.shape, {}};
  for (std::size_t i = 0; i < stored.size(); ++i) {
    wrapped.values.push_back(
        static_cast<float>(oracle::wrap(sums.values[i] + rule.integer_bias[i % 200], s32)));
  }
  const qarith::encoding<std::int8_t> one;
  on_every_backend([&](const qarith::context& context) {
    floats y{sums.shape, std::vector<float>(stored.size())};
    qarith::dequantize_accumulators(view(stored, {3, 200}), one, one, y.values, {bias}, context);
    require_identical(y, oracle::real_results({sums, std::vector(stored.size(), 1.0f)}, rule));
    qarith::dequantize_accumulators(view(stored, {3, 200}), one, one, y.values,
                                    {bias, {}, qarith::overflow::wrap}, context);
    require_identical(y, wrapped);
  });
}

TEST_CASE("true result: a K whose sums leave int32 gives floats and codes or wraps on request") {
  constexpr std::size_t k = 40'001;
  generator random(102);
  const coded b{u8, random.codes({240, 255}, {k, 19}), random.moderate_encoding(u8, 1e-4f, 19, 1)};
  coded high = b;
  high.encoding.zero_points.assign(19, 1);
  floats x = random.activations({2, k});
  for (float& value : x.values) value = value < 0 ? 1 : 0.99f;
  checked_dynamic_layer(x, layout::spaced, true, high, random_output(random, 19));

  const std::vector<std::uint8_t> codes(k, 255);
  const auto a = quantized(codes, qarith::encoding<std::uint8_t>{});
  const auto column = quantized(view(codes, {k, 1}), a.encoding);
  on_every_backend([&](const qarith::context& context) {
    std::vector<float> y(1);
    qarith::linear(column, context)(a, y, context);
    CHECK(y[0] == static_cast<float>(std::int64_t{k} * 255 * 255));
    qarith::linear(column, {.on_overflow = qarith::overflow::wrap}, context)(a, y, context);
    CHECK(y[0] == static_cast<float>(oracle::wrap(std::int64_t{k} * 255 * 255, s32)));
    std::vector<std::uint8_t> code(1);
    qarith::qlinear_matmul(a, column, quantized(code, qarith::encoding<std::uint8_t>{2e7f}),
                           context);
    CHECK(code[0] == 130);
  });
}

TEST_CASE("true result: a block may be too long for an int32 accumulator") {
  generator random(103);
  constexpr std::size_t block = 70'000;
  floats x = random.activations({4, block + 50});
  for (float& value : x.values) value = value < 0 ? 1 : 0.99f;
  coded b = random_blocked_weights(random, u8, block + 50, 2, block);
  b.codes = random.codes({250, 255}, b.codes.shape);
  b.encoding.zero_points = {0, 3, 1, 200};
  checked_blocked_layer(x, layout::dense, b);

  constexpr std::size_t k = 1'200'000;
  const std::vector<std::uint8_t> fifteens(k / 2, 0xFF);
  const std::vector<float> ones(k, 127);
  on_every_backend([&](const qarith::context& context) {
    const qarith::linear layer(quantized(qarith::view_as<qarith::uint4>(fifteens, {k, 1}),
                                         qarith::encoding<qarith::uint4>{}),
                               context);
    std::vector<float> y(1);
    layer(ones, y, context);
    CHECK(y[0] == static_cast<float>(std::int64_t{k} * 127 * 15));
  });
}

TEST_CASE("true result: NaN or infinity stays in its own row") {
  constexpr std::size_t m = 11, k = 100, n = 37;
  generator random(104);
  const std::vector<float> w = random.activations({k, n}).values;
  const std::vector<float> x = random.activations({m, k}).values;
  const qarith::output_options clipped{.activation = qarith::clip(0, 6)};
  const qarith::weight_options in_blocks{qarith::by_block(0, 32)};
  on_every_backend([&](const qarith::context& context) {
    for (const qarith::linear& layer :
         {qarith::linear(qarith::quantize_weights(view(w, {k, n})), clipped, context),
          qarith::linear(qarith::quantize_weights(view(w, {k, n}), in_blocks), context),
          qarith::linear(qarith::quantize_weights<qarith::int4>(view(w, {k, n}), in_blocks),
                         clipped, context)}) {
      std::vector<float> clean(m * n);
      layer(view(x, {m, k}), clean, context);
      for (const float bad : {std::nanf(""), -std::nanf(""), HUGE_VALF, -HUGE_VALF}) {
        std::vector<float> spoilt = x;
        spoilt[2 * k + 70] = spoilt[10 * k] = bad;
        std::vector<float> y(m * n);
        layer(view(spoilt, {m, k}), y, context);
        std::size_t wrong = 0;
        for (std::size_t i = 0; i < y.size(); ++i) {
          if (i / n == 2 || i / n == 10 ? !std::isnan(y[i]) : y[i] != clean[i]) ++wrong;
        }
        CHECK(wrong == 0);
        layer(view(&spoilt[2 * k], {k}), view(y.data(), {n}), context);
        CHECK(std::isnan(y[0]));
      }
    }
  });
}

TEST_CASE("true result: a range wider than the largest float stays in its own row or image") {
  using namespace qarith;
  const std::vector<float> x{1, 2, 2e38F, -2e38F, 3, -1};
  const std::vector<float> w{0.5F, 0.25F};
  const auto weights = quantize_weights(view(w, {2, 1}));
  const linear layer(weights);
  const conv convolution(quantize_weights(view(w, {1, 2, 1}), {.groups = by_axis(0)}));
  std::vector<float> first(1), last(1), y(3), images(3);
  layer(view(x.data(), {2}), first);
  layer(view(&x[4], {2}), last);
  layer(view(x, {3, 2}), y);
  convolution(view(x, {3, 2, 1}), images);
  for (const std::vector<float>& actual : {y, images})
    CHECK((actual[0] == first[0] && std::isnan(actual[1]) && actual[2] == last[0]));
  CHECK(audit(view(x, {3, 2}), weights, y).ok());
  CHECK_THROWS_AS(layer(view(x, {3, 2}), y, {.dynamic = granularity::per_tensor}), error);
}

}  // namespace
}  // namespace test
