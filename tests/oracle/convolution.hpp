// The definition of convolution, for any number of spatial axes.
#pragma once

#include "oracle/operators.hpp"

namespace oracle {

// ONNX's attributes, with every list filled in.
struct geometry {
  dimensions strides, pads, dilations;
  std::size_t group = 1;
};

// x is [N, C, ...] with an entry for each image or one for all, and w is [M, C / group, ...] with
// an entry for each output channel or one for all. The result is [N, ..., M], so that the rules for
// a product's output apply to it.
product scaled_conv(const integers& x, const parameters& x_encoding, const integers& w,
                    const parameters& w_encoding, const geometry& g);

// [N, ..., M] as [N, M, ...].
template <class Value>
tensor<Value> channels_first(const tensor<Value>& y) {
  tensor<Value> turned = y;
  const std::size_t channels = y.shape.back();
  turned.shape.pop_back();
  const std::size_t pixels = element_count({turned.shape.begin() + 1, turned.shape.end()});
  turned.shape.insert(turned.shape.begin() + 1, channels);
  for (std::size_t i = 0; i < y.values.size(); ++i) {
    const std::size_t pixel = i / channels;
    turned.values[(pixel / pixels * channels + i % channels) * pixels + pixel % pixels] =
        y.values[i];
  }
  return turned;
}

}  // namespace oracle
