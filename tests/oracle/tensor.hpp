// The plain data that the oracle and the tests exchange.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <numeric>
#include <vector>

namespace oracle {

using dimensions = std::vector<std::size_t>;

inline std::size_t element_count(const dimensions& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies<>());
}

// Dense and row-major.
template <class Value>
struct tensor {
  dimensions shape;
  std::vector<Value> values;

  bool operator==(const tensor&) const = default;
};

// Codes of every type, and accumulators before they are narrowed.
using integers = tensor<std::int64_t>;
using floats = tensor<float>;

inline integers scalar(std::int64_t value) { return {{}, {value}}; }

struct code_range {
  std::int64_t min;
  std::int64_t max;

  bool contains(std::int64_t value) const { return min <= value && value <= max; }
  bool operator==(const code_range&) const = default;
};

// One scale serves the whole tensor; more lie along `axis`. Absent zero points are 0.
struct parameters {
  std::vector<float> scales;
  std::vector<std::int64_t> zero_points = {};
  int axis = 0;
  std::size_t block_size = 0;  // if set, the scales are shaped as for ONNX's blocked encodings
};

}  // namespace oracle
