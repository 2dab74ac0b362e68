#include "data/blocked.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace bench {
namespace {

int code_for(float x, float scale, int middle) {
  return std::clamp(static_cast<int>(std::lrint(x / scale)) + middle, 0, 2 * middle - 1);
}

void set_nibble(const tensor& bytes, std::size_t i, int code) {
  static_cast<std::uint8_t*>(bytes.data())[i / 2] |= static_cast<std::uint8_t>(code << i % 2 * 4);
}

// Calls term(x, weight, scale) for each block of each sampled output, in order, and sums the
// results.
template <class Term>
tensor sum_blocks(const blocked_layer& p, Term term) {
  const tensor x = sampled_rows(p.x);
  const std::size_t size = p.block_size();
  tensor y(dtype::f32, {x.rows(), p.outputs()});
  std::vector<int> weights(size);
  for (std::size_t block = 0; block < p.scales.size(); ++block) {
    for (std::size_t i = 0; i < size; ++i) {
      weights[i] = (p.codes.as<std::uint8_t>()[(block * size + i) / 2] >> i % 2 * 4 & 0x0F) - 8;
    }
    for (std::size_t r = 0; r < x.rows(); ++r) {
      y.as<float>()[r * p.outputs() + block / p.scales.columns()] += term(
          x.as<const float>().subspan(r * x.columns() + block % p.scales.columns() * size, size),
          weights, p.scales.as<float>()[block]);
    }
  }
  return y;
}

}  // namespace

blocked_layer quantize_in_blocks(const tensor& weights, std::size_t block_size) {
  const std::size_t k = weights.rows();
  const std::size_t n = weights.columns();
  const std::size_t blocks = k / block_size;
  blocked_layer p{
      {}, {dtype::u8, {n, blocks, block_size / 2}}, filled(dtype::f32, {n, blocks}, 1e-30)};
  const auto w = weights.as<const float>();
  const auto scale = [&](std::size_t i) -> float& {
    return p.scales.as<float>()[i % n * blocks + i / n / block_size];
  };
  for (std::size_t i = 0; i < w.size(); ++i) scale(i) = std::max(scale(i), std::abs(w[i]) / 7);
  for (std::size_t i = 0; i < w.size(); ++i)
    set_nibble(p.codes, i % n * k + i / n, code_for(w[i], scale(i), 8));
  return p;
}

tensor sampled_rows(const tensor& y) {
  tensor rows(dtype::f32, {std::min<std::size_t>(y.rows(), 2), y.columns()});
  std::ranges::copy(y.as<float>().first(y.columns()), rows.as<float>().begin());
  std::ranges::copy(y.as<float>().last(y.columns()), rows.as<float>().last(y.columns()).begin());
  return rows;
}

tensor reference_blocked_layer(const blocked_layer& p) {
  return sum_blocks(p, [](std::span<const float> x, const std::vector<int>& weights, float scale) {
    float largest = 0;
    for (const float value : x) largest = std::max(largest, std::abs(value));
    const float x_scale = largest == 0 ? 1 : largest / 127;
    int sum = 0;
    for (std::size_t i = 0; i < x.size(); ++i)
      sum += (code_for(x[i], x_scale, 128) - 128) * weights[i];
    return static_cast<float>(sum) * (x_scale * scale);
  });
}

tensor float_product(const blocked_layer& p) {
  return sum_blocks(p, [](std::span<const float> x, const std::vector<int>& weights, float scale) {
    double sum = 0;
    for (std::size_t i = 0; i < x.size(); ++i) sum += double{x[i]} * weights[i];
    return static_cast<float>(sum * scale);
  });
}

double rms_difference(const tensor& a, const tensor& b) {
  double squares = 0;
  for (std::size_t i = 0; i < a.size(); ++i)
    squares += std::pow(a.as<float>()[i] - b.as<float>()[i], 2);
  return std::sqrt(squares / static_cast<double>(a.size()));
}

tensor blocked_conversion::zero_points() const {
  tensor zeros(codes.type(), scales.dims());
  std::memset(zeros.data(), codes.type() == dtype::u4 ? 0x88 : 0x80, zeros.size_bytes());
  return zeros;
}

blocked_conversion make_blocked_conversion(const tensor& reals, dtype code_type, std::size_t axis,
                                           std::size_t block_size) {
  shape blocks = block_size != 0 ? reals.dims() : shape{};
  if (block_size != 0) blocks[axis] /= block_size;
  blocked_conversion c{reals,
                       {code_type, reals.dims()},
                       {dtype::f32, reals.dims()},
                       filled(dtype::f32, blocks, 1e-30),
                       axis,
                       block_size};
  const int middle = code_type == dtype::u4 ? 8 : 128;
  const std::size_t n = reals.columns();
  const auto x = reals.as<const float>();
  const auto scale = [&](std::size_t i) -> float& {
    if (block_size == 0) return c.scales.as<float>()[0];
    return c.scales.as<float>()[axis == 1 ? i / block_size : i / n / block_size * n + i % n];
  };
  for (std::size_t i = 0; i < x.size(); ++i) {
    scale(i) = std::max(scale(i), std::abs(x[i]) / static_cast<float>(middle - 1));
  }
  for (std::size_t i = 0; i < x.size(); ++i) {
    const int code = code_for(x[i], scale(i), middle);
    c.restored.as<float>()[i] = static_cast<float>(code - middle) * scale(i);
    if (code_type == dtype::u4) {
      set_nibble(c.codes, i, code);
    } else {
      c.codes.as<std::uint8_t>()[i] = static_cast<std::uint8_t>(code);
    }
  }
  return c;
}

}  // namespace bench
