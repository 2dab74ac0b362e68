// What the three ways to convolve and their kernels agree on. Images are channels-last.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gemm_contract.hpp"
#include "layer_contract.hpp"

namespace qarith::detail {

// A table of the depthwise weights. Each of its rows has a 4-byte entry for each channel. A vector
// of codes, zipped twice, becomes four whose 16-byte segments have channels 0-3, 4-7, 8-11 and
// 12-15 of the codes' segments. So a row is [4][segments][4 entries], and suits every width of
// vector. Its segments go on cyclically for three more, since a vector may run on into the next
// pixel.
struct depthwise_table {
  const std::byte* data = nullptr;
  std::size_t channels = 0;  // of a pixel, padded to a multiple of 16 or to a divisor of it
  std::size_t taps = 0;
  bool fits_bytes = false;  // whether every w - zw is an int8, as quads and digits need
};

inline namespace QARITH_BUILD {

// Windows, copied into rows of A.

// The same stretch of `count` windows, each `step` bytes after the last.
struct window_run {
  const std::uint8_t* from;
  std::size_t step, bytes;
  std::uint8_t* to;
  std::size_t stride, count;
  const std::uint8_t* readable_end;  // all before it may be read, if that is quicker
};

// The copy may spoil so many bytes after each run.
inline constexpr std::size_t run_overshoot = 32;

using run_copier = void (*)(const window_run&);

// Winograd's F(4x4, 3x3): see docs/convolution.md. A patch of 6 x 6 inputs gives a square of 4 x 4
// outputs, by a product over the channels at each of the 36 points of its transform.

inline constexpr std::size_t patch_side = 6, square_side = 4;
inline constexpr std::size_t patch_points = patch_side * patch_side;

// Transformed inputs and weights are int16, so a pair of channels fills a quad, and a panel has the
// layout of any other. Channels are padded to a multiple of this, with weights of 0.
inline constexpr std::size_t winograd_channel_step = 8;

struct input_patch {
  const std::uint8_t* pixels[patch_points];  // a pixel of the padding points to zero points
  std::size_t channels;
  std::uint8_t flip;        // makes the codes unsigned
  std::int32_t zero_point;  // of those
  std::int16_t* out;        // for the first point; written up to a multiple of 32 channels
  std::size_t point_stride;
};

struct output_square {
  const std::int32_t* sums;  // at the first point
  std::size_t point_stride, channels;
  std::int32_t* out;  // written up to whole panels of channels
  std::size_t row_stride, pixel_stride;
  std::size_t rows, columns;  // of the 4 x 4 that lie inside the output
  bool adds;                  // to what is there
};

struct winograd_kernels {
  double pair_cost;  // the time of a 16-bit product, in those of this back end's 8-bit ones
  void (*transform_input)(const input_patch&);
  // It reads only the codes of the strip and of the panels, and no sums or zero points.
  void (*multiply)(const packed_rows& strip, const panels& b, const tile_target&);
  void (*transform_output)(const output_square&);
};

// The direct path, where the kernel requantizes too.

// y = clamp(round(f32(f32(start + sum a * b) + large bias) * multiplier) + zy). A and B are either
// unsigned bytes, with 128 as B's zero point, or both centred int16, with depths in bytes.
struct code_product {
  const std::uint8_t* a;
  std::size_t stride, rows;
  panels b;
  const std::int32_t* starts;  // these three have an entry for each column, in whole panels
  const float* multipliers;
  const float* large_bias;  // or null
  std::uint8_t* out;
  std::size_t out_stride;
  code_output codes;
};

struct code_product_kernels {
  bool words;  // whether the operands are int16
  void (*ready_codes)(const std::uint8_t* from, std::size_t count, std::uint8_t flip,
                      std::int32_t zero_point, std::uint8_t* to);
  void (*multiply)(const code_product&);  // null if the back end has no such kernel
};

// Depthwise convolution.

enum depthwise_row : std::uint8_t { sums_row, scales_row, bias_row, first_weight_row };

// Then come rows with two taps as int16, and then rows with four taps as int8.
constexpr std::size_t first_quad_row(std::size_t taps) {
  return first_weight_row + divide_up(taps, 2);
}
// Nine taps also have rows with two taps as signed digits in base 16. Their quarters have the low
// and then the high digits of channels 0-7 of each segment, and then those of channels 8-15.
constexpr std::size_t first_digit_row(std::size_t taps) {
  return first_quad_row(taps) + divide_up(taps, 4);
}
constexpr std::size_t depthwise_rows(std::size_t taps) {
  return first_digit_row(taps) + (taps == 9 ? divide_up(taps, 2) : 0);
}
constexpr std::size_t quarter_row_bytes(std::size_t channels) {
  return 16 * (divide_up(channels, 16) + 3);
}

// Rows of output pixels. The input has been laid out so that output byte i of a row takes byte i
// of each tap's row, as unsigned codes that can be read to a whole vector.
struct depthwise_strip {
  const std::uint8_t* const* taps;  // for the first row; padded to a multiple of four
  std::size_t pitch;
  std::size_t rows, length;  // which counts the codes of a row
  std::int32_t zero_point;
  void* out;  // accumulators are written to a whole vector of codes
  std::size_t out_stride;
  // These two are for output codes.
  float scale;
  code_output codes;
  // If this is not 0, the windows are 3 x 3 and are read where they lie. `taps` then has the
  // addresses of three pixels for each column of the input, top first. Windows are so many entries
  // apart, and rows `pitch` entries. For output codes only, with a cache line of channels or more.
  std::size_t window_step = 0;
};

using depthwise_kernel = void (*)(const depthwise_strip&, const depthwise_table&);

struct conv_kernels {
  run_copier copy_run;
  winograd_kernels winograd;
  depthwise_kernel depthwise_to_accumulators;
  // Also adds the bias and requantizes, for windows of up to 256 taps. Null if no call can need it.
  depthwise_kernel depthwise_to_codes;
  code_product_kernels to_codes;
};

}  // namespace QARITH_BUILD
}  // namespace qarith::detail
