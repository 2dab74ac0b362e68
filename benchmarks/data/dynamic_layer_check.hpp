// Verifies a per-row dynamically quantized layer that has its own rounding of the input.
#pragma once

#include "data/layer_problem.hpp"

namespace bench {

// `dequantized_x` is p.x after the layer's quantization and a dequantization, and `y` is its
// output. Returns true if each row of `dequantized_x` is a nearest 8-bit quantization of that row
// of p.x, and `y` is the exact int32 accumulators of those codes, scaled and biased to within float
// rounding.
bool has_exact_accumulators(const layer_problem& p, const tensor& dequantized_x, const tensor& y);

}  // namespace bench
