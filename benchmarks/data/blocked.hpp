// 4-bit codes and blocked scales as every contender is given them, and their plain references.
#pragma once

#include "data/tensor.hpp"

namespace bench {

// Floats times weights in MatMulNBits's layout, with the default zero point of 8. The block size
// divides K.
struct blocked_layer {
  tensor x;       // [M, K]
  tensor codes;   // [N, blocks, block_size / 2] bytes
  tensor scales;  // [N, blocks]

  std::size_t block_size() const { return 2 * codes.columns(); }
  std::size_t outputs() const { return scales.rows(); }
  tensor make_output() const { return {dtype::f32, {x.rows(), outputs()}}; }
};

// `weights` is [K, N] floats. The result has no x yet.
blocked_layer quantize_in_blocks(const tensor& weights, std::size_t block_size);

// The references are slow, so they cover only these rows of a result.
tensor sampled_rows(const tensor& y);
tensor reference_blocked_layer(const blocked_layer& p);
tensor float_product(const blocked_layer& p);  // with the weights that the codes stand for

double rms_difference(const tensor& a, const tensor& b);

// A matrix of floats and its unsigned codes, in blocks along an axis or, if the block size is 0,
// with one scale. Every zero point is the middle code.
struct blocked_conversion {
  tensor reals, codes, restored, scales;
  std::size_t axis, block_size;

  tensor zero_points() const;
};

blocked_conversion make_blocked_conversion(const tensor& reals, dtype code_type, std::size_t axis,
                                           std::size_t block_size);

}  // namespace bench
