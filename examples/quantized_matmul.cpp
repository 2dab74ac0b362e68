// A small matrix product from floats to codes to accumulators and back, each stage printed. Then
// a product of a transformer layer's size, with the back end that ran it and its speed.
#include <algorithm>
#include <chrono>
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

template <class T>
void print(const char* title, const std::vector<T>& matrix, std::size_t columns) {
  std::printf("%s\n", title);
  for (std::size_t i = 0; i < matrix.size(); ++i) {
    std::printf("%9g%s", static_cast<double>(matrix[i]), (i + 1) % columns == 0 ? "\n" : "");
  }
}

bool small_product() {
  const std::vector x{-1.0f, 0.0f, 1.0f, 2.5f, -3.0f, 0.5f};
  const std::vector w{1.0f, 0.25f, -0.5f, 2.0f, 0.5f, -1.75f};
  print("x", x, 3);
  print("w", w, 2);

  // A code q stands for scale * (q - zero point).
  constexpr qarith::encoding<std::uint8_t> ex{0.5f, 128};
  constexpr qarith::encoding<std::int8_t> ew{0.25f, 0};
  std::vector<std::uint8_t> qx(x.size());
  std::vector<std::int8_t> qw(w.size());
  qarith::quantize_linear(x, ex, qx);
  qarith::quantize_linear(w, ew, qw);
  print("codes of x: uint8, scale 0.5, zero point 128", qx, 3);
  print("codes of w: int8, scale 0.25, zero point 0", qw, 2);

  std::vector<std::int32_t> sums(4);
  qarith::matmul_integer(quantized(view(qx, {2, 3}), ex), quantized(view(qw, {3, 2}), ew),
                         view(sums, {2, 2}));
  print("accumulators: the sums of (qx - 128) * (qw - 0)", sums, 2);

  std::vector<float> y(sums.size());
  qarith::dequantize_linear(sums, qarith::encoding<std::int32_t>{ex.scale() * ew.scale(), 0}, y);
  print("real result: 0.5 * 0.25 * accumulators", y, 2);

  // These inputs lie on their grids, so nothing was lost.
  return y == std::vector{-0.5f, -2.0f, 4.25f, -6.25f};
}

// Bell-shaped values, as a trained layer's weights and activations have.
std::vector<float> bell(std::size_t count, std::mt19937& random) {
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

bool layer_sized_product() {
  constexpr std::size_t m = 128;
  constexpr std::size_t k = 768;
  constexpr std::size_t n = 768;
  std::mt19937 random(1);

  // In a transformer a few input channels are far larger than the rest, and they set the scale.
  std::vector<float> x = bell(m * k, random);
  for (std::size_t i = 0; i < x.size(); i += k / 2) x[i] *= 8;
  std::vector<std::uint8_t> a(m * k);
  const int zero_point = qarith::dynamic_quantize_linear(x, a).zero_point();
  const auto w = qarith::quantize_weights(view(bell(k * n, random), {k, n}));
  const std::int8_t* const b = w.codes.data();
  std::vector<std::int32_t> sums(m * n);

  // Weights are packed once, then serve every call.
  const qarith::packed_weights weights(w);

  using clock = std::chrono::steady_clock;
  const auto deadline = clock::now() + std::chrono::milliseconds(200);
  std::chrono::duration<double> best = clock::duration::max();
  do {
    const auto start = clock::now();
    qarith::matmul_integer(view(a, {m, k}), weights, view(sums, {m, n}),
                           {.a_zero_point = zero_point});
    best = std::min<decltype(best)>(best, clock::now() - start);
  } while (clock::now() < deadline);
  std::printf(
      "\n[%zu, %zu] x [%zu, %zu] on back end %s: %.3f ms, %.0f billion operations a second\n", m, k,
      k, n, qarith::name(qarith::selected_isa()), best.count() * 1e3,
      2e-9 * m * k * n / best.count());

  std::vector<std::int32_t> expected(m * n);
  for (std::size_t i = 0; i < m; ++i) {
    for (std::size_t p = 0; p < k; ++p) {
      const int centred = a[i * k + p] - zero_point;
      for (std::size_t j = 0; j < n; ++j) expected[i * n + j] += centred * b[p * n + j];
    }
  }
  return sums == expected;
}

}  // namespace

int main() {
  const bool exact = small_product() && layer_sized_product();
  std::puts(exact ? "Every result is exact." : "A result is wrong.");
  return exact ? EXIT_SUCCESS : EXIT_FAILURE;
}
