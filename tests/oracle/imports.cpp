#include "oracle/imports.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "oracle/rounding.hpp"

namespace oracle {
namespace {

std::size_t ceiling(std::size_t a, std::size_t b) { return (a + b - 1) / b; }

float negated(float x) { return std::bit_cast<float>(std::bit_cast<std::uint32_t>(x) ^ 1U << 31); }

// `count` bits of a little-endian stream, from bit `bit` of byte `byte` on.
std::int64_t field(const bytes& data, std::size_t byte, std::size_t bit, std::size_t count) {
  std::int64_t value = 0;
  for (std::size_t i = 0; i < count; ++i)
    value |= std::int64_t{data.at(byte + (bit + i) / 8) >> (bit + i) % 8 & 1} << i;
  return value;
}

std::int64_t signed_byte(const bytes& data, std::size_t at) { return (data.at(at) ^ 128) - 128; }

// A finite one.
float half_at(const bytes& data, std::size_t at) {
  const std::int64_t fraction = field(data, at, 0, 10), exponent = field(data, at, 10, 5);
  const std::int64_t units = exponent == 0 ? fraction : (1024 + fraction) << (exponent - 1);
  const float size = multiply(to_float(units), 0x1p-24f);
  return field(data, at, 15, 1) != 0 ? negated(size) : size;
}

float real_at(const bytes& data, std::size_t index, real_type type) {
  if (type == real_type::half) return half_at(data, 2 * index);
  return std::bit_cast<float>(
      static_cast<std::uint32_t>(type == real_type::single ? field(data, 4 * index, 0, 32)
                                                           : field(data, 2 * index, 0, 16) << 16));
}

// Value i of the file's block number `block`.
block_weight gguf_weight(const bytes& data, int type, std::size_t block, std::size_t i) {
  const std::size_t sizes[] = {0, 0, 18, 20, 0, 0, 22, 24, 34, 0, 0, 0, 144, 176, 210};
  const std::size_t at = block * sizes[type], j = i / 32, l = i % 32;
  const auto h = [&](std::size_t byte) { return half_at(data, at + byte); };
  const auto bits = [&](std::size_t byte, std::size_t bit, std::size_t count) {
    return field(data, at + byte, bit, count);
  };
  const auto nibble = [&](std::size_t first) { return bits(first + i % 16, i / 16 * 4, 4); };
  switch (type) {
    case q8_0:
      return {h(0), signed_byte(data, at + 2 + i)};
    case q4_0:
      return {h(0), nibble(2) - 8};
    case q4_1:
      return {h(0), nibble(4), 1, h(2)};
    case q5_0:
      return {h(0), nibble(6) + 16 * bits(2, i, 1) - 16};
    case q5_1:
      return {h(0), nibble(8) + 16 * bits(4, i, 1), 1, h(2)};
    case q4_k:
    case q5_k: {
      const std::int64_t low = bits((type == q4_k ? 16 : 48) + 32 * (j / 2) + l, 4 * (j % 2), 4);
      return {h(0), low + (type == q5_k ? 16 * bits(16 + l, j, 1) : 0),
              j < 4 ? bits(4 + j, 0, 6) : bits(8 + j, 0, 4) + 16 * bits(j, 6, 2), negated(h(2)),
              j < 4 ? bits(8 + j, 0, 6) : bits(8 + j, 4, 4) + 16 * bits(4 + j, 6, 2)};
    }
    case q6_k: {
      const std::size_t u = i / 128, t = j % 4;
      const std::int64_t low = bits(64 * u + 32 * (t % 2) + l, 4 * (t / 2), 4);
      return {h(208), low + 16 * bits(128 + 32 * u + l, 2 * t, 2) - 32,
              signed_byte(data, at + 192 + i / 16)};
    }
    default:
      throw std::logic_error("not a GGUF type");
  }
}

// Weight [k, n], which is in group g of `groups`.
block_weight grouped_weight(const weight_file& f, std::size_t k, std::size_t n, std::size_t g,
                            std::size_t groups) {
  const std::size_t b = f.bits, p = 32 / b;
  if (f.format == file_format::nbits) {
    const std::size_t row_bytes = groups * static_cast<std::size_t>(f.group_size) * b / 8;
    block_weight w{real_at(f.scales, n * groups + g, f.scale_type),
                   field(f.codes, n * row_bytes, k * b, b)};
    if (f.real_zero_points) {
      w.real_zero_point = real_at(f.zero_points, n * groups + g, f.scale_type);
      w.offset = multiply(w.scale, negated(w.real_zero_point));
    } else {
      w.code -= f.zero_points.empty() ? 1 << (b - 1)
                                      : field(f.zero_points, n * ceiling(groups * b, 8), g * b, b);
    }
    return w;
  }
  const float scale = real_at(f.scales, g * f.n + n, f.scale_type);
  if (f.format == file_format::awq) {
    constexpr std::size_t nibble_of_column[] = {0, 4, 1, 5, 2, 6, 3, 7};
    const auto entry = [&](const bytes& data, std::size_t row) {
      return field(data, 4 * (row * f.n / 8 + n / 8), 4 * nibble_of_column[n % 8], 4);
    };
    return {scale, entry(f.codes, k) - entry(f.zero_points, g)};
  }
  std::int64_t zero = field(f.zero_points, 4 * (g * ceiling(f.n, p) + n / p), b * (n % p), b);
  if (f.format == file_format::gptq_v1) zero = (zero + 1) % (std::int64_t{1} << b);
  return {scale, field(f.codes, 4 * (k / p * f.n + n), b * (k % p), b) - zero};
}

}  // namespace

block_matrix read(const weight_file& f) {
  const bool gguf = f.format == file_format::gguf;
  const int type = f.ggml_type;
  block_matrix w{f.k, f.n, {}, {}, f.real_zero_points, f.real_zero_points};
  if (gguf) w.has_offsets = type == q4_1 || type == q5_1 || type == q4_k || type == q5_k;
  if (f.k == 0) return w;
  const std::size_t size = f.group_size < 0 ? f.k : static_cast<std::size_t>(f.group_size);
  std::vector<std::vector<std::size_t>> groups(ceiling(f.k, size));
  for (std::size_t k = 0; k < f.k; ++k) {
    const std::size_t g = f.g_idx.empty() ? k / size : static_cast<std::size_t>(f.g_idx[k]);
    groups.at(g).push_back(k);
    for (std::size_t n = 0; n < f.n; ++n) {
      w.weights.push_back(gguf ? gguf_weight(f.codes, type, n * groups.size() + g, k % size)
                               : grouped_weight(f, k, n, g, groups.size()));
    }
  }
  // A group is one block, unless it is longer than the contract lets a block be.
  const std::size_t longest = std::min<std::size_t>(ceiling(size, 16) * 16, 32768);
  for (const auto& group : groups) {
    for (std::size_t i = 0; i < group.size(); ++i) {
      if (i % longest == 0) w.blocks.emplace_back();
      w.blocks.back().push_back(group[i]);
    }
  }
  return w;
}

floats dequantize(const block_matrix& w) {
  floats y{{w.k, w.n}, {}};
  for (const block_weight& v : w.weights) {
    float code = to_float(v.code);
    if (w.real_zero_points) code = add(code, negated(v.real_zero_point));
    float value = multiply(multiply(v.scale, to_float(v.sub_scale)), code);
    if (w.has_offsets && !w.real_zero_points)
      value = add(value, multiply(v.offset, to_float(v.minimum)));
    y.values.push_back(value);
  }
  return y;
}

floats blocked_matmul(const integers& a, const std::vector<float>& scales, const block_matrix& w) {
  floats y{{a.shape.at(0), w.n}, std::vector<float>(a.shape[0] * w.n)};
  for (std::size_t i = 0; i < y.values.size(); ++i) {
    const std::size_t row = i / w.n, n = i % w.n;
    float& result = y.values[i];
    for (std::size_t g = 0; g < w.blocks.size(); ++g) {
      std::int64_t sum = 0, minima = 0;
      for (const std::size_t k : w.blocks[g]) {
        const block_weight& v = w.weights[k * w.n + n];
        sum += a.values[row * w.k + k] * v.code * v.sub_scale;
        minima += a.values[row * w.k + k] * v.minimum;
      }
      const block_weight& any = w.weights[w.blocks[g][0] * w.n + n];
      const float scale = scales.at(row * w.blocks.size() + g);
      result = add(result, multiply(to_float(sum), multiply(scale, any.scale)));
      if (w.has_offsets)
        result = add(result, multiply(to_float(minima), multiply(scale, any.offset)));
    }
  }
  return y;
}

floats blocked_matmul(const floats& x, const block_matrix& w, std::size_t input_bits) {
  const std::int64_t top = input_bits == 8 ? 127 : 127 * 256;
  integers a{x.shape, std::vector<std::int64_t>(x.values.size())};
  std::vector<float> scales;
  for (std::size_t row = 0; row < x.shape.at(0); ++row) {
    for (const auto& block : w.blocks) {
      float largest = 0;
      for (const std::size_t k : block)
        largest = std::max({largest, x.values[row * w.k + k], -x.values[row * w.k + k]});
      const float step = divide(largest, to_float(top));
      scales.push_back(step == 0 ? 1 : step);
      for (const std::size_t k : block) {
        a.values[row * w.k + k] = round_half_even(divide(x.values[row * w.k + k], scales.back()),
                                                  input_bits == 8 ? -128 : -top, top);
      }
    }
  }
  if (input_bits == 8) return blocked_matmul(a, scales, w);
  // A code is 256 * high + low, with both in [-128, 127].
  integers high = a;
  for (std::size_t i = 0; i < a.values.size(); ++i) {
    high.values[i] = (a.values[i] + 128) >> 8;
    a.values[i] -= 256 * high.values[i];
  }
  const floats low = blocked_matmul(a, scales, w);
  for (float& scale : scales) scale = multiply(scale, 256.0f);
  floats y = blocked_matmul(high, scales, w);
  for (std::size_t i = 0; i < y.values.size(); ++i) y.values[i] = add(y.values[i], low.values[i]);
  return y;
}

}  // namespace oracle
