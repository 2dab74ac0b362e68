// Two faulty runtimes, and the mistakes that fit their output.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <qarith/qarith.hpp>
#include <random>
#include <vector>

namespace {

using qarith::quantized;
using qarith::view;

// This runtime multiplies the codes as they are, and gets 508 where the accumulator is -4.
bool forgotten_zero_point() {
  const std::vector<std::uint8_t> x{126, 128, 130};
  const std::vector<std::int8_t> w{4, -2, 2};
  const std::vector<std::int32_t> observed{x[0] * w[0] + x[1] * w[1] + x[2] * w[2]};

  const qarith::audit_report report =
      audit(quantized(x, qarith::encoding<std::uint8_t>{0.5f, 128}),
            quantized(w, qarith::encoding<std::int8_t>{0.25f}), observed);
  std::cout << report << '\n';
  // The weights' zero point is 0, so the report has three descriptions of this one mistake.
  return report.names(qarith::cause::raw_sum);
}

// This one adds pairs of products in 16 bits, as kernels built on AVX2's vpmaddubsw do.
bool saturating_kernel() {
  constexpr std::size_t m = 16;
  constexpr std::size_t k = 256;
  constexpr std::size_t n = 32;
  std::mt19937 random(1);
  std::vector<float> x(m * k);
  std::vector<float> w(k * n);
  for (float& value : x) value = std::uniform_real_distribution<float>()(random);
  for (float& value : w) value = std::normal_distribution<float>()(random);
  std::vector<std::uint8_t> a(m * k);
  const auto ea = qarith::dynamic_quantize_linear(x, a);  // x >= 0, so the zero point is 0
  const auto b = qarith::quantize_weights(view(w, {k, n}));

  std::vector<std::int32_t> observed(m * n);
  for (std::size_t i = 0; i < m * n; ++i) {
    const auto product = [&](std::size_t p) {
      return a[i / n * k + p] * b.codes.data()[p * n + i % n];
    };
    for (std::size_t p = 0; p < k; p += 2)
      observed[i] += std::clamp(product(p) + product(p + 1), -32768, 32767);
  }

  // The original floats let the report set the kernel's error beside that of quantization itself.
  const qarith::audit_report report =
      audit(quantized(view(a, {m, k}), ea), b, observed, {.original_a = x, .original_b = w});
  std::cout << report;
  return report.names(qarith::cause::saturated_pairs);
}

}  // namespace

int main() { return forgotten_zero_point() && saturating_kernel() ? EXIT_SUCCESS : EXIT_FAILURE; }
