// A decoder layer with 4-bit weights in blocks of 32, run a token at a time beside its float form.
// Only the four projections are quantized; attention and normalisation stay in floats.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <qarith/qarith.hpp>
#include <random>
#include <vector>

namespace {

using floats = std::vector<float>;
constexpr std::size_t width = 128;

floats random_floats(std::size_t count, float deviation) {
  static std::mt19937 random(1);
  floats values(count);
  for (float& value : values) value = std::normal_distribution<float>(0, deviation)(random);
  return values;
}

struct float_projection {
  std::size_t k, n;
  floats weights = random_floats(k * n, 0.5f / std::sqrt(static_cast<float>(k)));

  floats operator()(const floats& x) const {
    floats y(n);
    for (std::size_t i = 0; i < k * n; ++i) y[i % n] += x[i / n] * weights[i];
    return y;
  }
};

struct int4_projection {
  explicit int4_projection(const float_projection& from)
      : layer(qarith::quantize_weights<qarith::uint4>(
            qarith::view(from.weights, {from.k, from.n}),
            {.groups = qarith::by_block(0, 32), .scheme = qarith::scheme::asymmetric})) {}

  floats operator()(const floats& x) const {
    floats y(layer.outputs());
    layer(x, y);
    return y;
  }

  qarith::linear layer;
};

float dot(const float* a, const float* b) { return std::inner_product(a, a + width, b, 0.0f); }

floats normalised(floats x) {
  const float rms = std::sqrt(dot(x.data(), x.data()) / width);
  for (float& value : x) value /= rms;
  return x;
}

// One head. Each token has its query, key and value side by side.
floats attend(const std::vector<floats>& tokens) {
  floats mixed(width);
  float total = 0;
  for (const floats& token : tokens) {
    const float weight =
        std::exp(dot(tokens.back().data(), &token[width]) / std::sqrt(float{width}));
    for (std::size_t d = 0; d < width; ++d) mixed[d] += weight * token[2 * width + d];
    total += weight;
  }
  for (float& value : mixed) value /= total;
  return mixed;
}

template <class Projection>
struct decoder {
  Projection qkv, out, up, down;
  std::vector<floats> cache = {};

  floats step(floats x) {
    cache.push_back(qkv(normalised(x)));
    std::ranges::transform(x, out(attend(cache)), x.begin(), std::plus{});
    floats hidden = up(normalised(x));
    for (float& value : hidden) value /= 1 + std::exp(-value);  // SiLU
    std::ranges::transform(x, down(hidden), x.begin(), std::plus{});
    return x;
  }
};

}  // namespace

int main() {
  decoder<float_projection> original{
      {width, 3 * width}, {width, width}, {width, 4 * width}, {4 * width, width}};
  decoder<int4_projection> small{int4_projection(original.qkv), int4_projection(original.out),
                                 int4_projection(original.up), int4_projection(original.down)};
  float worst = 1;
  for (int token = 0; token < 8; ++token) {
    const floats x = random_floats(width, 1);
    const floats wanted = normalised(original.step(x));
    const floats got = normalised(small.step(x));
    worst = std::min(worst, dot(wanted.data(), got.data()) / width);
  }
  std::printf("the largest projection went from %zu bytes to %zu; least cosine similarity %.5f\n",
              original.up.weights.size() * sizeof(float), small.up.layer.size_bytes(),
              double{worst});
  return worst > 0.999f ? EXIT_SUCCESS : EXIT_FAILURE;
}
