// Two layers that pass codes between them. Observers watch sample data to choose the encodings;
// from then on the hidden values never exist as floats.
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

constexpr std::size_t rows = 32;
constexpr std::size_t inputs = 64;
constexpr std::size_t hidden = 128;
constexpr std::size_t outputs = 10;

std::vector<float> random_floats(std::size_t count) {
  static std::mt19937 random(1);
  std::vector<float> values(count);
  for (float& value : values) value = std::normal_distribution<float>()(random);
  return values;
}

// The model as it was trained.
struct float_layer {
  std::size_t k, n;
  bool relu;
  std::vector<float> weights = random_floats(k * n);
  std::vector<float> bias = random_floats(n);

  std::vector<float> operator()(const std::vector<float>& x) const {
    std::vector<float> y(rows * n);
    for (std::size_t i = 0; i < y.size(); ++i) {
      y[i] = bias[i % n];
      for (std::size_t p = 0; p < k; ++p) y[i] += x[i / n * k + p] * weights[p * n + i % n];
      if (relu && y[i] < 0) y[i] = 0;
    }
    return y;
  }

  qarith::linear to_int8() const {
    return qarith::linear(qarith::quantize_weights(view(weights, {k, n})),
                          {.bias = bias, .activation = relu ? qarith::relu : qarith::activation{}});
  }
};

}  // namespace

int main() {
  const float_layer first{inputs, hidden, true};
  const float_layer second{hidden, outputs, false};

  qarith::range_observer seen_input;
  qarith::range_observer seen_hidden;
  for (int batch = 0; batch < 16; ++batch) {
    const std::vector<float> sample = random_floats(rows * inputs);
    seen_input.observe(sample);
    seen_hidden.observe(first(sample));
  }
  // Besides these two rules there is min_max().
  const auto ex = qarith::calibrate_asymmetric<std::uint8_t>(seen_input.percentile(99.99));
  const auto eh = qarith::calibrate_asymmetric<std::uint8_t>(
      seen_hidden.least_squared_error<std::uint8_t>(qarith::scheme::asymmetric));
  const qarith::linear first_int8 = first.to_int8();
  const qarith::linear second_int8 = second.to_int8();

  const std::vector<float> x = random_floats(rows * inputs);
  std::vector<std::uint8_t> x_codes(rows * inputs);
  std::vector<std::uint8_t> hidden_codes(rows * hidden);
  std::vector<float> y(rows * outputs);
  const auto qx = quantized(view(x_codes, {rows, inputs}), ex);
  const auto qh = quantized(view(hidden_codes, {rows, hidden}), eh);
  qarith::quantize_linear(view(x, {rows, inputs}), qx);
  first_int8(qx, qh);
  second_int8(qh, view(y, {rows, outputs}));

  const std::vector<float> wanted = second(first(x));
  double signal = 0;
  double noise = 0;
  for (std::size_t i = 0; i < y.size(); ++i) {
    signal += std::pow(wanted[i], 2);
    noise += std::pow(y[i] - wanted[i], 2);
  }
  const double error = std::sqrt(noise / signal);
  std::printf("hidden scale %g, zero point %d; the output differs by %.2f%%\n", double{eh.scale()},
              eh.zero_point(), 100 * error);
  return error < 0.04 ? EXIT_SUCCESS : EXIT_FAILURE;
}
