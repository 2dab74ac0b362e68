// Convolution on plain data, checked as the operators in checked.hpp are.
#pragma once

#include "oracle/convolution.hpp"
#include "support/checked.hpp"

namespace test {

using oracle::geometry;

// Stride 1 and no dilation, with the same padding on every side.
inline geometry padded_by(std::size_t pad, std::size_t rank = 2, std::size_t group = 1) {
  return {dimensions(rank, 1), dimensions(2 * rank, pad), dimensions(rank, 1), group};
}

// Runs conv_integer, on encodings and, where x has one zero point, on plain codes.
integers checked_conv_integer(const coded& x, const coded& w, const geometry& g,
                              layout output = layout::channels_last);

// Runs qlinear_conv, and a layer to codes and to floats. Returns the codes.
integers checked_conv(const coded& x, const coded& w, const geometry& g, code_type type,
                      const parameters& y,
                      const layer_options& options = {{}, layout::channels_last});

// Runs a layer from floats, to floats and to codes.
void check_dynamic_conv(const floats& x, layout memory, bool per_image, const coded& w,
                        const geometry& g, const layer_options& options);

}  // namespace test
