// What the kernels for ranges, for rows of floats and for epilogues agree on with their callers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "elementwise_contract.hpp"
#include "gemm_contract.hpp"

namespace qarith::detail {

// Ranges as the bits of floats, one entry for each group of values. As signed integers the bits of
// positive floats are in order, and as unsigned ones those of negative floats are, so two integer
// maxima give both ends, and an infinity or a NaN wins one of them. An empty range is [-0, +0].
struct range_arrays {
  std::uint32_t* lows;
  std::int32_t* highs;

  QARITH_INLINE range_arrays operator+(std::size_t n) const { return {lows + n, highs + n}; }
};

// Arrays of ranges, and of encodings made from them, are padded to a multiple of this.
inline constexpr std::size_t range_padding = 16;

// x is floats or halves, as the kernels were chosen.
struct range_kernels {
  // Widens entry r by x[r * length] to x[(r + 1) * length - 1], for each r below `runs`.
  void (*widen_by_runs)(const void* x, std::size_t length, std::size_t runs, range_arrays);
  // Widens entry i by x[r * length + i], for each r below `rows`.
  void (*widen_by_rows)(const void* x, std::size_t length, std::size_t rows, range_arrays);
  // DynamicQuantizeLinear's encodings. False if a range or its width is not finite.
  bool (*dynamic_encodings)(range_arrays, std::size_t count, float* scales, std::int32_t* zeros);
};

// Rows of floats or halves, each with its own uint8 encoding or all with the first.
struct float_matrix {
  const void* data;
  std::size_t stride;
  const float* scales;
  const std::int32_t* zero_points;
  std::size_t parameter_step;
};

struct row_quantizer {
  // Writes the codes, sums and zero points of a strip.
  void (*quantize)(const float_matrix&, const packed_rows&);
  dtype type;  // of those codes, which have the sign that the back end multiplies
};

// How many of the stages a tile has been through already.
enum class tile_contents : std::uint8_t {
  accumulators,  // as int32
  biased_sums,   // floats: f32(accumulator + integer bias)
  scaled_sums,   // floats: those times the scales
};

// Sums on their way to an output, which for floats may be their own memory. They and the arrays for
// the columns are read to a whole panel for floats, and to a multiple of kernel_step for codes.
struct finished_tile {
  const void* sums;
  std::size_t stride;
  tile_contents holds;
  std::size_t rows, columns;
  const float* row_scales;
  std::size_t row_scale_step;  // 0 where the rows share one
  const float* column_scales;
  const std::int32_t* integer_bias;  // this and the next are null where there is none
  const float* bias;
  void* out;
  std::size_t out_stride;
};

struct code_output {
  float scale;
  std::int32_t zero_point;
  code_format format;
};

// What is the same for every tile of a call.
struct output_rule {
  bool clips;  // real results, to these floats
  std::uint32_t low_bits, high_bits;
  code_output codes;
  // No sum is larger in magnitude. It is 0 if they may wrap when their integer bias is added.
  std::uint32_t largest_sum;
};

using output_kernel = void (*)(const finished_tile&, const output_rule&);

// Those that a call cannot need are null.
struct output_kernels {
  output_kernel to_floats;
  output_kernel to_halves;             // of the type that the call writes
  output_kernel to_quantized_floats;   // the float result, then QuantizeLinear
  output_kernel to_requantized_codes;  // one multiplier for all three scales, as QLinearMatMul
};

}  // namespace qarith::detail
