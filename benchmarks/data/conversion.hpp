// A conversion between floats and 8-bit codes as every contender is given it, and its reference.
#pragma once

#include <optional>

#include "data/tensor.hpp"

namespace bench {

struct conversion {
  tensor input;   // floats to quantize, or codes to dequantize
  tensor scales;  // a scalar, or one for each index of the axis
  // Shared by all indices, since oneDNN's fast reorders take only one.
  int zero_point = 0;
  std::optional<std::size_t> axis = std::nullopt;
  dtype code_type = dtype::u8;

  bool quantizes() const { return input.type() == dtype::f32; }
  tensor make_output() const { return {quantizes() ? code_type : dtype::f32, input.dims()}; }
  tensor zero_points() const { return filled(code_type, scales.dims(), zero_point); }
  // The scale that applies to each element of the input.
  tensor element_scales() const;
};

tensor reference_conversion(const conversion& c);

}  // namespace bench
