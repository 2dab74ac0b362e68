// Quantizes bfloat16 weights to int8, 4-bit and float8 codes, and prints the size and error of
// each.
#include <cmath>
#include <cstdio>
#include <qarith/qarith.hpp>
#include <random>
#include <vector>

using namespace qarith;

constexpr std::size_t inputs = 512, outputs = 256;

// Returns the error's root mean square, relative to that of the weights.
template <class Code>
double report(const std::vector<bfloat16>& weights, grouping groups, std::size_t bits) {
  const auto w = quantize_weights<Code>(view(weights, {inputs, outputs}), {.groups = groups});
  std::vector<float> restored(inputs * outputs);
  dequantize_linear(w, restored);
  double noise = 0;
  double signal = 0;
  for (std::size_t i = 0; i < inputs * outputs; ++i) {
    const float original = weights[i];
    noise += std::pow(restored[i] - original, 2);
    signal += std::pow(original, 2);
  }
  const double error = std::sqrt(noise / signal);
  std::printf("%-14s %6zu bytes, error %.2f%%\n", name(dtype_of<Code>),
              inputs * outputs * bits / 8 + w.encoding.size() * sizeof(float), 100 * error);
  return error;
}

int main() {
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 0.02F);
  std::vector<bfloat16> weights(inputs * outputs);
  for (bfloat16& weight : weights) weight = round_to<bfloat16>(normal(random));

  std::printf("%-14s %6zu bytes\n", "bfloat16", inputs * outputs * sizeof(bfloat16));
  const double bytes = report<std::int8_t>(weights, by_axis(1), 8);
  const double floats = report<float8_e4m3fn>(weights, by_axis(1), 8);
  const double nibbles = report<int4>(weights, by_block(0, 32), 4);
  return bytes < floats && floats < nibbles && nibbles < 0.1 ? 0 : 1;
}
