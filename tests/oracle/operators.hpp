// Each operator's definition, one element at a time. Arguments are taken to be valid.
#pragma once

#include "oracle/tensor.hpp"

namespace oracle {

integers quantize(const floats& x, const parameters& encoding, code_range range);
integers quantize(const integers& x, const parameters& encoding, code_range range);
floats dequantize(const integers& codes, const parameters& encoding);

// The sums of (a - za)(b - zb), shaped as by numpy.matmul. Zero points broadcast against their
// operand, except that those of `a` go down its rows when they have rank 1.
integers matmul(const integers& a, const integers& a_zero_points, const integers& b,
                const integers& b_zero_points);

struct product {
  integers sums;
  std::vector<float> scales;  // f32(a_scale * b_scale) for each sum
};

// The same from encodings that are constant along K. Both operands have rank 2 or more.
product scaled_matmul(const integers& a, const parameters& a_encoding, const integers& b,
                      const parameters& b_encoding);

// The values that use each entry of an encoding.
std::vector<std::vector<float>> groups_of(const floats& x, const parameters& encoding);

// The value in `range` that equals `value` modulo the size of the range.
std::int64_t wrap(std::int64_t value, code_range range);

struct fraction {
  std::int64_t numerator;
  std::int64_t denominator;

  bool operator==(const fraction&) const = default;
};

// The unrounded real result of an accumulator, in lowest terms, which must fit in 64 bits.
fraction real_result(std::int64_t accumulator, float a_scale, float b_scale);

}  // namespace oracle
