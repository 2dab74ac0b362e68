// The formulas of calibration and of a layer's output.
#pragma once

#include <bit>

#include "oracle/operators.hpp"
#include "oracle/tensor.hpp"

namespace oracle {

// Each fills in the entries of `groups`, whose axis, block size and number of scales are given.
parameters dynamic_encoding(const floats& x, parameters groups);
parameters symmetric_encoding(const floats& x, code_range codes, parameters groups);
parameters asymmetric_encoding(const floats& x, code_range codes, parameters groups);

// At most one bias is given.
struct output_rule {
  std::vector<float> bias = {};
  std::vector<std::int64_t> integer_bias = {};
  float low =
      std::bit_cast<float>(0xFF800000);  // the infinities, spelt so that -ffast-math allows it
  float high = std::bit_cast<float>(0x7F800000);
};

// The float bias, then the clip.
floats biased_and_clipped(floats y, const output_rule& rule);

floats real_results(const product& p, const output_rule& rule);

// Floats times [K, N] codes with an exact sum for each block along K, or for all of K if the
// encoding has no blocks. x is quantized in the same blocks, to symmetric int8.
floats blocked_matmul(const floats& x, const integers& b, const parameters& b_encoding);

// With a float bias these are the real results, quantized.
integers requantize(const product& p, const output_rule& rule, const parameters& y,
                    code_range range);

}  // namespace oracle
