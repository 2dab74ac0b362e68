// Seeded test data, the same with every standard library, and biased towards what breaks kernels.
#pragma once

#include <random>

#include "support/types.hpp"

namespace test {

class generator {
 public:
  explicit generator(std::uint64_t seed) : engine_(seed) {}

  // Both bounds are included.
  std::int64_t integer(std::int64_t low, std::int64_t high);
  std::size_t size(std::size_t low, std::size_t high);

  template <class Range>
  auto pick(const Range& choices) {
    return choices[size(0, choices.size() - 1)];
  }

  // Any bit pattern: subnormals, infinities and NaNs too.
  float any_float();

  // Of either sign and never zero: mostly moderate, at times a power of two or any finite value.
  float scale();

  // A quarter of them lie at the ends of the range.
  integers codes(code_type type, const dimensions& shape);

  // Zero points are left out for int32, where they must be 0.
  parameters encoding(code_type type, std::size_t entries = 1, int axis = 0);

  // Inputs to quantize by `scales`: rounding ties, their neighbours, and special values.
  floats reals(const dimensions& shape, const parameters& scales);

  // Bell-shaped values around a random centre, as activations and weights are.
  floats activations(const dimensions& shape);

  // Scales near `typical`, so that outputs do not all saturate.
  parameters moderate_encoding(code_type type, float typical, std::size_t entries = 1,
                               int axis = 0);

 private:
  std::mt19937_64 engine_;
};

}  // namespace test
