#include "oracle/operators.hpp"

#include <algorithm>
#include <boost/multiprecision/cpp_int.hpp>

#include "oracle/rounding.hpp"

namespace oracle {
namespace {

using boost::multiprecision::cpp_int;
using boost::multiprecision::cpp_rational;

// Which entry of the encoding element i of a tensor uses.
std::size_t entry_of(std::size_t i, const dimensions& shape, const parameters& encoding) {
  if (encoding.scales.size() == 1) return 0;
  const auto axis = (encoding.axis < 0 ? shape.end() : shape.begin()) + encoding.axis;
  const std::size_t inner = element_count({axis + 1, shape.end()});
  const std::size_t index = i / inner % *axis;
  if (encoding.block_size == 0) return index;
  const std::size_t blocks = (*axis + encoding.block_size - 1) / encoding.block_size;
  return (i / inner / *axis * blocks + index / encoding.block_size) * inner + i % inner;
}

// Applies formula(value, scale, zero_point) to each element.
template <class Out, class In, class Formula>
tensor<Out> elementwise(const tensor<In>& x, const parameters& encoding, Formula formula) {
  tensor<Out> y{x.shape, {}};
  for (std::size_t i = 0; i < x.values.size(); ++i) {
    const std::size_t entry = entry_of(i, x.shape, encoding);
    const std::int64_t zero = encoding.zero_points.empty() ? 0 : encoding.zero_points.at(entry);
    y.values.push_back(formula(x.values[i], encoding.scales.at(entry), zero));
  }
  return y;
}

template <class Float>
std::int64_t code_for(Float quotient, std::int64_t zero, code_range range) {
  return round_half_even(quotient, range.min - zero, range.max - zero) + zero;
}

dimensions with_rank(dimensions shape, std::size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

// The element of a tensor of shape `from` that broadcasting puts at `index` of shape `to`.
std::size_t broadcast_source(std::size_t index, const dimensions& from, const dimensions& to) {
  std::size_t source = 0;
  std::size_t stride = 1;
  for (auto f = from.rbegin(), t = to.rbegin(); f != from.rend() && t != to.rend(); ++f, ++t) {
    source += index % *t % *f * stride;
    stride *= *f;
    index /= *t;
  }
  return source;
}

integers centred(integers codes, const integers& zero_points) {
  for (std::size_t i = 0; i < codes.values.size(); ++i) {
    codes.values[i] -= zero_points.values.at(broadcast_source(i, zero_points.shape, codes.shape));
  }
  return codes;
}

// Both operands have rank 2 or more.
integers batched_product(const integers& a, const integers& b) {
  const std::size_t m = a.shape.end()[-2];
  const std::size_t k = a.shape.back();
  const std::size_t n = b.shape.back();
  const std::size_t rank = std::max(a.shape.size(), b.shape.size()) - 2;
  const dimensions a_batch = with_rank({a.shape.begin(), a.shape.end() - 2}, rank);
  const dimensions b_batch = with_rank({b.shape.begin(), b.shape.end() - 2}, rank);
  dimensions batch(rank);
  for (std::size_t d = 0; d < rank; ++d) batch[d] = a_batch[d] == 1 ? b_batch[d] : a_batch[d];

  integers y{batch, {}};
  y.shape.insert(y.shape.end(), {m, n});
  for (std::size_t matrix = 0; matrix < element_count(batch); ++matrix) {
    const std::size_t a_start = broadcast_source(matrix, a_batch, batch) * m * k;
    const std::size_t b_start = broadcast_source(matrix, b_batch, batch) * k * n;
    for (std::size_t i = 0; i < m * n; ++i) {
      cpp_int sum = 0;
      const std::size_t row = a_start + i / n * k;
      const std::size_t column = b_start + i % n;
      for (std::size_t p = 0; p < k; ++p) sum += a.values[row + p] * b.values[column + p * n];
      y.values.push_back(sum.convert_to<std::int64_t>());
    }
  }
  return y;
}

}  // namespace

integers quantize(const floats& x, const parameters& encoding, code_range range) {
  return elementwise<std::int64_t>(x, encoding, [&](float value, float scale, std::int64_t zero) {
    return code_for(divide(value, scale), zero, range);
  });
}

integers quantize(const integers& x, const parameters& encoding, code_range range) {
  return elementwise<std::int64_t>(
      x, encoding, [&](std::int64_t value, float scale, std::int64_t zero) {
        return code_for(divide(to_double(value), to_double(scale)), zero, range);
      });
}

floats dequantize(const integers& codes, const parameters& encoding) {
  return elementwise<float>(codes, encoding, [](std::int64_t code, float scale, std::int64_t zero) {
    return multiply(to_float(code - zero), scale);
  });
}

integers matmul(const integers& a, const integers& a_zero_points, const integers& b,
                const integers& b_zero_points) {
  integers row_zero_points = a_zero_points;
  if (row_zero_points.shape.size() == 1) row_zero_points.shape.push_back(1);
  integers left = centred(a, row_zero_points);
  integers right = centred(b, b_zero_points);

  // A vector is a row on the left and a column on the right, and the result loses that axis.
  const bool row = a.shape.size() == 1;
  const bool column = b.shape.size() == 1;
  if (row) left.shape.insert(left.shape.begin(), 1);
  if (column) right.shape.push_back(1);
  integers y = batched_product(left, right);
  if (row) y.shape.erase(y.shape.end() - 2);
  if (column) y.shape.pop_back();
  return y;
}

product scaled_matmul(const integers& a, const parameters& a_encoding, const integers& b,
                      const parameters& b_encoding) {
  const auto centre = [](std::int64_t code, float, std::int64_t zero) { return code - zero; };
  product y{batched_product(elementwise<std::int64_t>(a, a_encoding, centre),
                            elementwise<std::int64_t>(b, b_encoding, centre)),
            {}};
  // The scale of a row or a column is that of its first code.
  const auto scale = [&](std::size_t i, dimensions shape, std::size_t k_axis, const parameters& e) {
    const std::size_t k = std::max<std::size_t>(shape[k_axis], 1);
    const std::size_t inner =
        element_count({shape.begin() + std::ptrdiff_t(k_axis) + 1, shape.end()});
    shape[k_axis] = 1;
    const std::size_t line = broadcast_source(i, shape, y.sums.shape);
    shape[k_axis] = k;
    return e.scales.at(entry_of(line / inner * k * inner + line % inner, shape, e));
  };
  for (std::size_t i = 0; i < y.sums.values.size(); ++i) {
    y.scales.push_back(multiply(scale(i, a.shape, a.shape.size() - 1, a_encoding),
                                scale(i, b.shape, b.shape.size() - 2, b_encoding)));
  }
  return y;
}

std::vector<std::vector<float>> groups_of(const floats& x, const parameters& encoding) {
  std::vector<std::vector<float>> groups(encoding.scales.size());
  for (std::size_t i = 0; i < x.values.size(); ++i) {
    groups.at(entry_of(i, x.shape, encoding)).push_back(x.values[i]);
  }
  return groups;
}

std::int64_t wrap(std::int64_t value, code_range range) {
  const std::int64_t size = range.max - range.min + 1;
  return ((value - range.min) % size + size) % size + range.min;
}

fraction real_result(std::int64_t accumulator, float a_scale, float b_scale) {
  cpp_rational real(accumulator);
  real *= cpp_rational(a_scale);
  real *= cpp_rational(b_scale);
  return {numerator(real).convert_to<std::int64_t>(), denominator(real).convert_to<std::int64_t>()};
}

}  // namespace oracle
