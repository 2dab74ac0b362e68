// The operators, on plain data. Each function works out the oracle's result once, requires it of
// every back end with all buffers against guard pages, and returns it for further assertions.
#pragma once

#include "oracle/layers.hpp"
#include "support/layout.hpp"
#include "support/types.hpp"

namespace test {

struct layouts {
  layout input = layout::dense;
  layout output = layout::dense;
};

integers checked_quantize(const floats& x, const parameters& encoding, code_type type,
                          layouts memory = {});
integers checked_quantize(const integers& x, const parameters& encoding, code_type type,
                          layouts memory = {});
floats checked_dequantize(const integers& codes, const parameters& encoding, code_type type,
                          layouts memory = {});

struct factor {
  code_type type;
  integers codes;
  integers zero_points = scalar(0);  // above rank 0: per row on the left, per column on the right
  layout memory = layout::dense;
};

struct product_options {
  layout output = layout::dense;
  bool wrap = false;
};

// Also runs with `b` packed, when it is a matrix.
integers checked_matmul(const factor& a, const factor& b, product_options options = {});

// Requires that the oracle finds an accumulator outside int32, and that every back end refuses it.
void require_overflow(const factor& a, const factor& b);

// Codes with their encoding.
struct coded {
  code_type type;
  integers codes;
  parameters encoding;
  layout memory = layout::dense;
};

// DynamicQuantizeLinear, of the whole tensor or of each row.
coded checked_dynamic_quantize(const floats& x, bool per_row, layouts memory = {});

// `groups` gives the axis, the block size and, by its scales, the number of entries. Runs
// calibration, whose result it returns, and quantize_weights.
coded checked_calibration(const floats& x, bool symmetric, code_type type, code_type codes,
                          const parameters& groups = {{0}}, layout memory = layout::dense);

struct layer_options {
  oracle::output_rule output = {};
  layout memory = layout::dense;
};

// Each runs the separate steps, the fused `linear` where b is a matrix, and qlinear_matmul where it
// applies. The output is codes of `type` if it has an encoding.
floats checked_layer(const coded& a, const coded& b, const layer_options& options = {});
integers checked_layer(const coded& a, const coded& b, code_type type, const parameters& y,
                       const layer_options& options = {});

// From floats: to floats, and to codes.
floats checked_dynamic_layer(const floats& x, layout memory, bool per_row, const coded& b,
                             const layer_options& options = {});

// 4-bit or blocked weights, on floats: to floats, and to codes.
floats checked_blocked_layer(const floats& x, layout memory, const coded& b,
                             const layer_options& options = {});

}  // namespace test
