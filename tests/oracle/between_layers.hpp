// The definitions of add, multiply and pooling.
#pragma once

#include "oracle/convolution.hpp"
#include "oracle/layers.hpp"

namespace oracle {

// a + b or a * b, broadcast as by NumPy, and then clipped by the rule's limits.
floats combine(const floats& a, const floats& b, bool multiplies, const output_rule& rule = {});

// ONNX's attributes, with every list filled in.
struct pooling {
  dimensions kernel, strides, pads, dilations;
  bool ceil_mode = false, count_include_pad = false;
};

// x is [N, C, ...]. Each encoding has one scale and one zero point.
integers pool(const integers& x, const parameters& x_encoding, const pooling& g, bool averages,
              const parameters& y_encoding, code_range range);

}  // namespace oracle
