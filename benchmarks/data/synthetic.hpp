// Seeded random operands.
#pragma once

#include "data/conversion.hpp"
#include "data/product.hpp"

namespace bench {

enum class distribution {
  gaussian,  // the codes' range spans four standard deviations each way, as after calibration
  uniform,   // noise over the full range
};

const char* name(distribution codes);

// uint8 times int8. The sizes are {batch..., M, K, N}.
product random_product(const shape& sizes, distribution codes, b_form form = b_form::packed);

// Gaussian floats on their way to uint8.
conversion random_quantization(const shape& dims, std::optional<std::size_t> axis);

}  // namespace bench
