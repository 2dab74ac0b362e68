// A small residual network, from floats to codes and back. Its float version is run on samples to
// choose the encodings; from then on no hidden value exists as a float.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <qarith/qarith.hpp>
#include <random>
#include <vector>

namespace {

using qarith::quantized;
using qarith::view;
using floats = std::vector<float>;  // images are [height, width, channels]

constexpr std::size_t side = 16;
constexpr std::size_t half = side / 2;
constexpr std::size_t width = 32;
constexpr std::size_t classes = 10;

floats random_floats(std::size_t count, float deviation) {
  static std::mt19937 random(1);
  floats values(count);
  for (float& value : values) value = std::normal_distribution<float>(0, deviation)(random);
  return values;
}

floats rectified(floats x) {
  for (float& value : x) value = std::max(value, 0.0f);
  return x;
}

// 3 x 3, with one cell of padding.
struct float_conv {
  std::size_t inputs;
  floats weights = random_floats(width * inputs * 9, 0.1f);
  floats bias = random_floats(width, 0.1f);

  floats operator()(const floats& x, std::size_t n) const {
    floats y(n * n * width);
    for (std::size_t i = 0; i < y.size(); ++i) {
      y[i] = bias[i % width];
      for (std::size_t t = 0; t < inputs * 9; ++t) {
        const std::size_t row = i / width / n + t % 9 / 3 - 1;  // wraps around in the padding
        const std::size_t column = i / width % n + t % 3 - 1;
        if (row >= n || column >= n) continue;
        y[i] += x[(row * n + column) * inputs + t / 9] * weights[i % width * inputs * 9 + t];
      }
    }
    return y;
  }

  qarith::conv to_int8(qarith::activation activation) const {
    return qarith::conv(qarith::quantize_weights(view(weights, {width, inputs, 3, 3}),
                                                 {.groups = qarith::by_axis(0)}),
                        {.pads = {1, 1, 1, 1}}, {.bias = bias, .activation = activation});
  }
};

// The model as it was trained, with an observer on each value that will be codes.
struct float_network {
  float_conv stem{3}, first{width}, second{width};
  floats head = random_floats(width * classes, 0.3f);
  qarith::range_observer input = {}, pooled = {}, hidden = {}, branch = {}, sum = {};

  floats operator()(const floats& x) {
    const floats large = rectified(stem(x, side));
    floats small(half * half * width);
    for (std::size_t i = 0; i < large.size(); ++i) {
      float& best = small[(i / width / side / 2 * half + i / width % side / 2) * width + i % width];
      best = std::max(best, large[i]);
    }
    const floats inner = rectified(first(small, half));
    floats y = second(inner, half);
    input.observe(x);
    pooled.observe(small);
    hidden.observe(inner);
    branch.observe(y);
    for (std::size_t i = 0; i < y.size(); ++i) y[i] = std::max(y[i] + small[i], 0.0f);
    sum.observe(y);
    floats logits(classes);
    for (std::size_t i = 0; i < y.size(); ++i) {
      for (std::size_t j = 0; j < classes; ++j)
        logits[j] += y[i] * head[i % width * classes + j] / (half * half);
    }
    return logits;
  }
};

auto encoding_of(const qarith::range_observer& seen) {
  return qarith::calibrate_asymmetric<std::uint8_t>(seen.min_max());
}

// Channels-last codes that own their memory.
auto image(std::size_t n, std::size_t channels, const qarith::range_observer& seen) {
  std::vector<std::uint8_t> codes(n * n * channels);
  return quantized(qarith::channels_last(view(std::move(codes), {1, n, n, channels})),
                   encoding_of(seen));
}

}  // namespace

int main() {
  float_network model;
  for (int sample = 0; sample < 8; ++sample) model(random_floats(side * side * 3, 1));

  const qarith::conv stem = model.stem.to_int8(qarith::relu);
  const qarith::conv first = model.first.to_int8(qarith::relu);
  const qarith::conv second = model.second.to_int8({});
  const qarith::linear head(qarith::quantize_weights(view(model.head, {width, classes})));
  const auto input = image(side, 3, model.input);
  const auto large = image(side, width, model.pooled);
  const auto small = image(half, width, model.pooled);
  const auto inner = image(half, width, model.hidden);
  const auto sum = image(half, width, model.sum);
  const auto mean = image(1, width, model.sum);

  const floats x = random_floats(side * side * 3, 1);
  floats logits(classes);
  qarith::quantize_linear(qarith::channels_last(view(x, {1, side, side, 3})), input);
  stem(input, large);
  qarith::max_pool(large, small, {.kernel_shape = {2, 2}, .strides = {2, 2}});
  first(small, inner);
  second(inner, sum,
         {.residual = qarith::residual(small, encoding_of(model.branch), qarith::relu)});
  qarith::global_average_pool(sum, mean);
  head(quantized(view(mean.codes.data(), {1, width}), mean.encoding), logits);

  const floats wanted = model(x);
  double signal = 0;
  double noise = 0;
  for (std::size_t j = 0; j < classes; ++j) {
    signal += std::pow(wanted[j], 2);
    noise += std::pow(logits[j] - wanted[j], 2);
  }
  const double error = std::sqrt(noise / signal);
  std::printf("the logits differ from the float network's by %.2f%%\n", 100 * error);
  return error < 0.04 ? EXIT_SUCCESS : EXIT_FAILURE;
}
