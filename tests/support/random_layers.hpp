// Seeded operands for layers, with scales that keep most outputs inside their range.
#pragma once

#include "support/checked.hpp"
#include "support/random.hpp"

namespace test {

// `entries` scales along `axis`.
inline coded random_operand(generator& random, code_type type, const dimensions& shape,
                            std::size_t entries = 1, int axis = 0) {
  return {type, random.codes(type, shape), random.moderate_encoding(type, 0.01f, entries, axis)};
}

// [k, n] weights of either type, per tensor or per column.
inline coded random_weights(generator& random, std::size_t k, std::size_t n) {
  const code_type type = random.pick(byte_types);
  return random_operand(random, type, {k, n}, random.size(0, 3) == 0 ? 1 : n, -1);
}

// [k, n] weights in blocks along K.
inline coded random_blocked_weights(generator& random, code_type type, std::size_t k, std::size_t n,
                                    std::size_t block_size) {
  coded b = random_operand(random, type, {k, n}, (k + block_size - 1) / block_size * n, 0);
  b.encoding.block_size = block_size;
  if (random.size(0, 1) == 0)
    b.encoding.zero_points.assign(b.encoding.scales.size(), type.min < 0 ? 0 : 8);
  return b;
}

// With or without a float bias, and with no activation, a ReLU or a clip.
inline layer_options random_output(generator& random, std::size_t n) {
  layer_options options;
  if (random.size(0, 2) != 0) options.output.bias = random.activations({n}).values;
  const std::size_t activation = random.size(0, 2);
  if (activation == 1) options.output.low = 0;
  if (activation == 2) options.output = {options.output.bias, {}, -1.5f, 6};
  return options;
}

}  // namespace test
