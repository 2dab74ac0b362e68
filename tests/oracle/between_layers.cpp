#include "oracle/between_layers.hpp"

#include <algorithm>

#include "oracle/rounding.hpp"

namespace oracle {
namespace {

dimensions index_of(std::size_t flat, const dimensions& shape) {
  dimensions index(shape.size());
  for (std::size_t i = shape.size(); i-- > 0; flat /= shape[i]) index[i] = flat % shape[i];
  return index;
}

float broadcast_value(const floats& x, const dimensions& index) {
  std::size_t flat = 0;
  for (std::size_t i = 0; i < x.shape.size(); ++i) {
    flat = flat * x.shape[i] + index[index.size() - x.shape.size() + i] % x.shape[i];
  }
  return x.values[flat];
}

dimensions pooled_shape(dimensions shape, const pooling& g) {
  const std::size_t rank = g.kernel.size();
  for (std::size_t i = 0; i < rank; ++i) {
    const std::size_t end = g.pads[i] + shape[2 + i];
    const std::size_t room = end + g.pads[rank + i] - (g.kernel[i] - 1) * g.dilations[i] - 1;
    std::size_t count = room / g.strides[i] + (g.ceil_mode && room % g.strides[i] != 0 ? 2 : 1);
    while (g.ceil_mode && count != 0 && (count - 1) * g.strides[i] >= end) --count;
    shape[2 + i] = count;
  }
  return shape;
}

}  // namespace

floats combine(const floats& a, const floats& b, bool multiplies, const output_rule& rule) {
  dimensions shape(std::max(a.shape.size(), b.shape.size()), 1);
  for (const dimensions& own : {a.shape, b.shape}) {
    for (std::size_t i = 0; i < own.size(); ++i) {
      if (own[i] != 1) shape[shape.size() - own.size() + i] = own[i];
    }
  }
  floats y{shape, {}};
  for (std::size_t i = 0; i < element_count(shape); ++i) {
    const dimensions index = index_of(i, shape);
    const float left = broadcast_value(a, index);
    const float right = broadcast_value(b, index);
    y.values.push_back(multiplies ? multiply(left, right) : add(left, right));
  }
  return biased_and_clipped(y, rule);
}

integers pool(const integers& x, const parameters& x_encoding, const pooling& g, bool averages,
              const parameters& y_encoding, code_range range) {
  const std::size_t rank = g.kernel.size();
  const floats reals = dequantize(x, x_encoding);
  integers y{pooled_shape(x.shape, g), {}};
  floats maxima{y.shape, {}};
  for (std::size_t o = 0; o < element_count(y.shape); ++o) {
    const dimensions at = index_of(o, y.shape);
    std::int64_t sum = 0;
    std::int64_t n = 0;
    float best = output_rule{}.low;
    for (std::size_t t = 0; t < element_count(g.kernel); ++t) {
      const dimensions tap = index_of(t, g.kernel);
      std::size_t flat = at[0] * x.shape[1] + at[1];
      bool inside = true;
      bool padded = true;
      for (std::size_t i = 0; i < rank; ++i) {
        const std::size_t place = at[2 + i] * g.strides[i] + tap[i] * g.dilations[i];
        inside = inside && place >= g.pads[i] && place < g.pads[i] + x.shape[2 + i];
        padded = padded && place < g.pads[i] + x.shape[2 + i] + g.pads[rank + i];
        flat = flat * x.shape[2 + i] + place - g.pads[i];
      }
      if (g.count_include_pad ? padded : inside) ++n;
      if (!inside) continue;
      sum += x.values[flat] - x_encoding.zero_points[0];
      best = std::max(best, reals.values[flat]);
    }
    maxima.values.push_back(best);
    const float m = divide(x_encoding.scales[0], multiply(y_encoding.scales[0], to_float(n)));
    const std::int64_t zero = y_encoding.zero_points[0];
    y.values.push_back(
        round_half_even(multiply(to_float(sum), m), range.min - zero, range.max - zero) + zero);
  }
  return averages ? y : quantize(maxima, y_encoding, range);
}

}  // namespace oracle
