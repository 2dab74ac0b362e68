// What the kernels between layers agree on with their callers: add, multiply, tables and pools.
#pragma once

#include <cstddef>
#include <cstdint>

#include "layer_contract.hpp"

namespace qarith::detail {

// Rows of adjacent elements, with strides in bytes. y may be exactly a or b.
struct operand_rows {
  const std::byte *a, *b;
  std::byte* y;
  std::size_t rows, columns;
  std::size_t a_stride = 0, b_stride = 0, y_stride = 0;
};

// The encoding of 8-bit codes, for their distances from the least code.
struct byte_encoding {
  float scale;
  std::int32_t zero, flip;  // XOR with `flip` turns a code's bits into its distance, and back
};

// The estimate that arithmetic.inl describes. There is none if `window` is 0.
struct sum_estimate {
  std::int32_t window, places;
  std::int32_t whole_offset, low_offset;  // c's constant term is whole_offset * U + low_offset
  std::uint16_t digits[3];  // the least first; a's in the low byte and b's in the high
};

// What is the same for every element of an add or a multiply. Floats use only the limits.
struct binary_rule {
  std::uint32_t low_bits, high_bits;  // the activation's limits
  byte_encoding a, b, y;
  code_format format;  // y's, narrowed to the codes of the limits
  // Whether the division is in binary32, no float step can overflow, and every quotient fits int32.
  bool bounded;
  sum_estimate sum;
};

using binary_kernel = void (*)(const operand_rows&, const binary_rule&);

// y[i] = table[x[i]], for a table of 256 bytes. y may be exactly x.
using table_kernel = void (*)(const std::byte* x, std::byte* y, std::size_t count,
                              const std::uint8_t* table);

// Neighbouring output pixels whose windows have the same taps inside the image.
struct pool_run {
  const std::byte* x;  // the first such tap of the first window
  std::byte* y;
  std::size_t pixels, channels, x_step, y_step;
  std::size_t taps[3], tap_steps[3];
  std::int32_t flip;  // XOR gives unsigned bytes: distances for a sum, in real order for a maximum
  // For an average: what the zero points of those taps add up to, and m.
  std::int32_t zeros;
  float multiplier;
  code_output codes;
};

using pool_kernel = void (*)(const pool_run&);

}  // namespace qarith::detail
