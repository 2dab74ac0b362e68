// This calls no inline function from a header, whose AVX-512 copy the linker could pick for all.
#include "model/floats.hpp"

#include <cstdint>
#include <cstring>

#include "model/engine.hpp"

namespace bench::model {
namespace {

#if defined(__AVX512F__)
constexpr std::size_t lanes = 16;
#elif defined(__AVX2__)
constexpr std::size_t lanes = 8;
#else
constexpr std::size_t lanes = 4;
#endif

using floats [[gnu::vector_size(4 * lanes)]] = float;
using words [[gnu::vector_size(4 * lanes)]] = std::uint32_t;

floats load(const float* from) {
  floats v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

void store(float* to, floats v) { std::memcpy(to, &v, sizeof v); }

floats larger(floats a, floats b) { return a > b ? a : b; }

float sum_of(floats v) {
  float sum = 0;
  for (std::size_t i = 0; i < lanes; ++i) sum += v[i];
  return sum;
}

// e^x = 2^n e^r, to a few units in the last place. The limits on x keep clear of infinity, and
// keep products with the result clear of subnormals.
floats exponential(floats x) {
  constexpr float limit = 60, rounder = 0x1.8p23f;
  x = -larger(-larger(x, floats{} - limit), floats{} - limit);
  const floats shifted = x * 1.44269504f + rounder, n = shifted - rounder;
  const floats r = x - n * 0.693359375f + n * 2.12194440e-4f;
  const floats series =
      1 + r * (1 + r * (0.5f + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720))))));
  return __builtin_bit_cast(
      floats, __builtin_bit_cast(words, series) + (__builtin_bit_cast(words, shifted) << 23));
}

void rms_norm(const float* x, const float* gains, float epsilon, float* y, std::size_t n) {
  floats squares{};
  for (std::size_t i = 0; i < n; i += lanes) squares += load(x + i) * load(x + i);
  const float scale = 1 / __builtin_sqrtf(sum_of(squares) / static_cast<float>(n) + epsilon);
  for (std::size_t i = 0; i < n; i += lanes) store(y + i, load(x + i) * scale * load(gains + i));
}

void rotate(float* __restrict x, const float* __restrict turns, std::size_t n) {
  for (float* head = x; head < x + n; head += head_size) {
    for (std::size_t i = 0; i < head_size; i += 2) {
      const float a = head[i], b = head[i + 1];
      head[i] = a * turns[i] - b * turns[i + 1];
      head[i + 1] = a * turns[i + 1] + b * turns[i];
    }
  }
}

void gate(float* x, const float* up, std::size_t n) {
  for (std::size_t i = 0; i < n; i += lanes) {
    store(x + i, load(x + i) * load(up + i) / (1 + exponential(-load(x + i))));
  }
}

// [Rows, depth] times [depth, 64], with each row of the result scaled.
template <std::size_t Rows>
void multiply(const float* a, std::size_t a_stride, const float* b, std::size_t depth,
              const float* scales, float* y, std::size_t y_stride) {
  static_assert(page_size == head_size);
  constexpr std::size_t vectors = 4;
  for (std::size_t column = 0; column < head_size; column += vectors * lanes) {
    floats sums[Rows][vectors] = {};
    for (std::size_t k = 0; k < depth; ++k) {
      for (std::size_t v = 0; v < vectors; ++v) {
        const floats factor = load(b + k * head_size + column + v * lanes);
        for (std::size_t row = 0; row < Rows; ++row) sums[row][v] += a[row * a_stride + k] * factor;
      }
    }
    for (std::size_t row = 0; row < Rows; ++row) {
      for (std::size_t v = 0; v < vectors; ++v) {
        store(y + row * y_stride + column + v * lanes, sums[row][v] * scales[row]);
      }
    }
  }
}

// Softmax, apart from the factor that it returns. It overwrites the rest of the last vector.
float exponentiate(float* scores, std::size_t length) {
  constexpr float lowest = -__builtin_inff();
  for (std::size_t i = length; i % lanes != 0; ++i) scores[i] = lowest;
  floats peaks = load(scores), sums{};
  for (std::size_t i = lanes; i < length; i += lanes) peaks = larger(peaks, load(scores + i));
  float peak = lowest;
  for (std::size_t i = 0; i < lanes; ++i) peak = peaks[i] > peak ? peaks[i] : peak;
  for (std::size_t i = 0; i < length; i += lanes) {
    const floats weights = exponential(load(scores + i) - peak);
    store(scores + i, weights);
    sums += weights;
  }
  return 1 / sum_of(sums);
}

template <std::size_t Heads>
void attend_with(const float* queries, const float* keys, const float* values, std::size_t length,
                 float* y) {
  alignas(floats) float scores[Heads * max_tokens];
  float scales[Heads];
  for (float& scale : scales) scale = 1 / __builtin_sqrtf(head_size);
  for (std::size_t at = 0; at < length; at += page_size) {
    multiply<Heads>(queries, head_size, keys + at * head_size, head_size, scales, scores + at,
                    max_tokens);
  }
  for (std::size_t h = 0; h < Heads; ++h) scales[h] = exponentiate(scores + h * max_tokens, length);
  multiply<Heads>(scores, max_tokens, values, length, scales, y, head_size);
}

void attend(const float* queries, std::size_t heads, const float* keys, const float* values,
            std::size_t length, float* y) {
  std::size_t h = 0;
  for (; h + 3 <= heads; h += 3) {
    attend_with<3>(queries + h * head_size, keys, values, length, y + h * head_size);
  }
  for (; h < heads; ++h) {
    attend_with<1>(queries + h * head_size, keys, values, length, y + h * head_size);
  }
}

}  // namespace

const float_kernels KERNELS{rms_norm, rotate, gate, attend};

}  // namespace bench::model
