#include "oracle/layers.hpp"

#include <algorithm>

#include "oracle/rounding.hpp"

namespace oracle {
namespace {

struct entry {
  float scale;
  std::int64_t zero_point;
};

// Calls formula(below, above) with how far each group reaches on either side of 0.
template <class Formula>
parameters from_ranges(const floats& x, parameters groups, Formula formula) {
  const auto values = groups_of(x, groups);
  groups.zero_points.resize(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    float below = 0;
    float above = 0;
    for (const float value : values[i]) {
      below = std::max(below, -value);
      above = std::max(above, value);
    }
    const entry e = formula(below, above);
    groups.scales[i] = e.scale;
    groups.zero_points[i] = e.zero_point;
  }
  return groups;
}

std::int64_t biased_sum(const product& p, const output_rule& rule, std::size_t i) {
  const auto& bias = rule.integer_bias;
  return p.sums.values[i] + (bias.empty() ? 0 : bias[i % bias.size()]);
}

}  // namespace

parameters dynamic_encoding(const floats& x, parameters groups) {
  return from_ranges(x, std::move(groups), [](float below, float above) {
    const float scale = divide(add(above, below), 255.0f);
    return scale == 0 ? entry{1, 0} : entry{scale, round_half_even(divide(below, scale), 0, 255)};
  });
}

parameters symmetric_encoding(const floats& x, code_range codes, parameters groups) {
  const std::int64_t zero = codes.min < 0 ? 0 : (codes.min + codes.max + 1) / 2;
  const float steps = to_float(std::min(codes.max - zero, zero - codes.min));
  return from_ranges(x, std::move(groups), [&](float below, float above) {
    const float scale = divide(std::max(below, above), steps);
    return entry{scale == 0 ? 1 : scale, zero};
  });
}

parameters asymmetric_encoding(const floats& x, code_range codes, parameters groups) {
  const std::int64_t steps = codes.max - codes.min;
  return from_ranges(x, std::move(groups), [&](float below, float above) {
    const double step = divide(add(to_double(above), to_double(below)), to_double(steps));
    if (to_float(step) == 0) return entry{1, std::clamp<std::int64_t>(0, codes.min, codes.max)};
    return entry{to_float(step),
                 codes.min + round_half_even(divide(to_double(below), step), 0, steps)};
  });
}

floats biased_and_clipped(floats y, const output_rule& rule) {
  for (std::size_t i = 0; i < y.values.size(); ++i) {
    float& value = y.values[i];
    if (!rule.bias.empty()) value = add(value, rule.bias[i % rule.bias.size()]);
    value = std::clamp(value, rule.low, rule.high);
  }
  return y;
}

floats real_results(const product& p, const output_rule& rule) {
  floats y{p.sums.shape, {}};
  for (std::size_t i = 0; i < p.scales.size(); ++i) {
    y.values.push_back(multiply(to_float(biased_sum(p, rule, i)), p.scales[i]));
  }
  return biased_and_clipped(y, rule);
}

floats blocked_matmul(const floats& x, const integers& b, const parameters& b_encoding) {
  const std::size_t k = b.shape.at(0);
  const std::size_t n = b.shape.at(1);
  const std::size_t rows = element_count({x.shape.begin(), x.shape.end() - 1});
  const std::size_t size = b_encoding.block_size != 0 ? b_encoding.block_size : k;
  floats y{x.shape, std::vector<float>(rows * n)};
  y.shape.back() = n;
  for (std::size_t first = 0; first < k; first += size) {
    const std::size_t length = std::min(size, k - first);
    floats block{{rows, length}, {}};
    for (std::size_t i = 0; i < rows * length; ++i) {
      block.values.push_back(x.values[i / length * k + first + i % length]);
    }
    const auto part = [&](const auto& values, std::size_t start, std::size_t count) {
      const auto begin = values.begin() + static_cast<std::ptrdiff_t>(start);
      return values.size() <= 1 ? values
                                : std::vector(begin, begin + static_cast<std::ptrdiff_t>(count));
    };
    const std::size_t entry = first / size * n;
    const parameters columns{part(b_encoding.scales, entry, n),
                             part(b_encoding.zero_points, entry, n), 1};
    const parameters by_row = symmetric_encoding(block, {-128, 127}, {std::vector<float>(rows)});
    const floats terms =
        real_results(scaled_matmul(quantize(block, by_row, {-128, 127}), by_row,
                                   {{length, n}, part(b.values, first * n, length * n)}, columns),
                     {});
    for (std::size_t i = 0; i < y.values.size(); ++i)
      y.values[i] = add(y.values[i], terms.values[i]);
  }
  return y;
}

integers requantize(const product& p, const output_rule& rule, const parameters& y,
                    code_range range) {
  if (!rule.bias.empty()) return quantize(real_results(p, rule), y, range);
  const std::int64_t zero = y.zero_points.at(0);
  const auto [low, high] =
      std::ranges::minmax(quantize(floats{{2}, {rule.low, rule.high}}, y, range).values);
  integers codes{p.sums.shape, {}};
  for (std::size_t i = 0; i < p.scales.size(); ++i) {
    const std::int64_t sum = biased_sum(p, rule, i);
    const float scaled = multiply(to_float(sum), divide(p.scales[i], y.scales[0]));
    codes.values.push_back(round_half_even(scaled, low - zero, high - zero) + zero);
  }
  return codes;
}

}  // namespace oracle
