// A float layer made int8. The weights are quantized once; each row of the input is quantized as it
// arrives, so there is nothing to calibrate.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <qarith/qarith.hpp>
#include <random>
#include <vector>

int main() {
  constexpr std::size_t rows = 8;
  constexpr std::size_t inputs = 256;
  constexpr std::size_t outputs = 64;
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> x(rows * inputs);
  std::vector<float> w(outputs * inputs);  // [outputs, inputs], as PyTorch stores it
  std::vector<float> bias(outputs);
  for (auto* values : {&x, &w, &bias})
    std::ranges::generate(*values, [&] { return normal(random); });
  std::vector<float> y(rows * outputs);

  const auto weights = qarith::quantize_weights(transposed(qarith::view(w, {outputs, inputs})));
  const qarith::linear layer(weights, {.bias = bias});
  layer(qarith::view(x, {rows, inputs}), qarith::view(y, {rows, outputs}));

  double signal = 0;
  double noise = 0;
  for (std::size_t i = 0; i < y.size(); ++i) {
    float wanted = bias[i % outputs];
    for (std::size_t k = 0; k < inputs; ++k) {
      wanted += x[i / outputs * inputs + k] * w[i % outputs * inputs + k];
    }
    signal += std::pow(wanted, 2);
    noise += std::pow(y[i] - wanted, 2);
  }
  const double error = std::sqrt(noise / signal);
  std::printf("%zu bytes of floats became %zu; the output differs by %.2f%%\n",
              w.size() * sizeof(float), layer.size_bytes(), 100 * error);
  return error < 0.02 ? EXIT_SUCCESS : EXIT_FAILURE;
}
