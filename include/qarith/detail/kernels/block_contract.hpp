// The layouts that block_format, block_rows and their kernels agree on, for weights in blocks.
//
// Scales that vary along K cannot be factored out of the sum, so each block has an exact
// accumulator of its own:
//   A = sum a * (b - zb) * c,
// where a is symmetric int8, b is stored unsigned, and c is 1 or the integer sub-scale of b's
// sub-block. A result starts at 0 and adds its blocks in order:
//   y = f32(y + f32(f32(A) * f32(a_scale * b_scale))).
// A block with an offset then adds that too, with n as 1 or the sub-block's integer minimum:
//   y = f32(y + f32(f32(sum a * n) * f32(a_scale * offset))).
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../../types.hpp"
#include "../core/small_floats.hpp"
#include "../platform/ieee.hpp"
#include "gemm_contract.hpp"

namespace qarith::detail {

// How K is cut into blocks.
struct block_shape {
  std::size_t depth;
  std::size_t block_size;  // a multiple of block_step; the last block may be shorter
  std::size_t blocks;
};

enum class offset_kind : std::uint8_t {
  none,
  added,   // a weight is scale * code + offset
  scaled,  // a weight is scale * (code + stored value), so the offset is f32(scale * stored value)
};

// What tells one blocked format from another.
struct block_form {
  std::size_t bits;
  dtype scale_type = dtype::float32;  // of the offsets too
  std::int32_t zero_point = 0;
  bool own_zero_points = false;  // whether each block has a byte to add to that
  offset_kind offsets = offset_kind::none;
  std::size_t sub_size = 0;  // the codes in a sub-block, or 0 if there are no sub-scales
};

// Panels of 16 columns, as in gemm_contract.hpp, and a record for each block of each panel.
//
// Codes of under 8 bits are folded: the same byte of successive cache lines is a little-endian
// stream of bits, which holds that byte's code from each quad in turn. With 4 bits, a line so has
// one quad in its low nibbles and the next in its high ones.
//
// A record has each column's scale. Then, where the form has them, it has each column's offset, its
// zero point, and its sub-scales and minima, each as int8 [pair of sub-blocks][16 columns][2].
struct block_panels : block_shape, block_form {
  std::size_t columns;
  std::size_t step;  // the kernel takes 16 or 32 codes of K at a time, and K is padded to that
  std::size_t panel_pitch;  // in bytes of codes
  std::size_t offsets_at, zero_points_at, sub_scales_at, minima_at, record_bytes;
  std::uint8_t* codes;
  std::uint8_t* records;  // [panel][block]
};

inline namespace QARITH_BUILD {

inline constexpr std::size_t block_step = 16;

// The sum of a block's int8 codes fits in int32 for blocks of up to longest_block codes.
// The block's accumulator fits for up to longest_int32_block(bits) codes, with weights of
// that many bits.
inline constexpr std::size_t longest_block = std::size_t{1} << 24;
constexpr std::size_t longest_int32_block(std::size_t bits) {
  return INT32_MAX / 128 / ((std::size_t{1} << bits) - 1);
}

// All but the two pointers.
inline block_panels plan_block_panels(const block_shape& blocks, const block_form& form,
                                      std::size_t columns) {
  const std::size_t scale_bytes = panel_columns * facts(form.scale_type).bits / 8;
  const std::size_t sub_bytes =
      form.sub_size == 0 ? 0 : blocks.block_size / form.sub_size * panel_columns;
  const bool offsets = form.offsets != offset_kind::none;
  const std::size_t step =
      (form.bits == 4 || form.bits == 5) && blocks.block_size % 32 == 0 ? 32 : block_step;
  const std::size_t zero_points_at = (offsets ? 2 : 1) * scale_bytes;
  const std::size_t sub_scales_at = zero_points_at + (form.own_zero_points ? panel_columns : 0);
  const std::size_t minima_at = sub_scales_at + sub_bytes;
  return {blocks,
          form,
          columns,
          step,
          round_up(blocks.depth, step) * panel_columns / 8 * form.bits,
          scale_bytes,
          zero_points_at,
          sub_scales_at,
          minima_at,
          minima_at + (offsets ? sub_bytes : 0),
          nullptr,
          nullptr};
}

inline block_panels columns_of(const block_panels& b, std::size_t first_column,
                               std::size_t columns) {
  block_panels part = b;
  part.codes += first_column / panel_columns * b.panel_pitch;
  part.records += first_column / panel_columns * b.blocks * b.record_bytes;
  part.columns = columns;
  return part;
}

// One column's entries for one block.
class block_entry {
 public:
  block_entry(const block_panels& b, std::size_t block, std::size_t column)
      : b_(b),
        record_(b.records + (column / panel_columns * b.blocks + block) * b.record_bytes),
        lane_(column % panel_columns) {}

  [[nodiscard]] std::uint8_t* scale() const {
    return record_ + lane_ * (b_.offsets_at / panel_columns);
  }
  [[nodiscard]] std::uint8_t* offset() const { return scale() + b_.offsets_at; }
  [[nodiscard]] std::uint8_t& own_zero_point() const { return record_[b_.zero_points_at + lane_]; }
  [[nodiscard]] std::uint8_t& sub_scale(std::size_t sub) const {
    return paired(b_.sub_scales_at, sub);
  }
  [[nodiscard]] std::uint8_t& minimum(std::size_t sub) const { return paired(b_.minima_at, sub); }

  [[nodiscard]] std::int32_t zero_point() const {
    return b_.zero_point + (b_.own_zero_points ? own_zero_point() : 0);
  }

  // The value at scale() or offset(), as the bits of a float.
  [[nodiscard]] std::uint32_t widened(const std::uint8_t* at) const {
    std::uint32_t bits = 0;
    if (b_.scale_type == dtype::float32) {
      std::memcpy(&bits, at, 4);
      return bits;
    }
    std::memcpy(&bits, at, 2);
    return b_.scale_type == dtype::float16 ? widened_bits(bits, float16_fields) : bits << 16;
  }

 private:
  [[nodiscard]] std::uint8_t& paired(std::size_t at, std::size_t sub) const {
    return record_[at + (sub / 2 * panel_columns + lane_) * 2 + sub % 2];
  }

  const block_panels& b_;
  std::uint8_t* record_;
  std::size_t lane_;
};

// One block of one row of A.
struct block_term {
  float scale;
  std::int32_t sum;    // of its codes
  std::int32_t start;  // what the zero point that all the weights share adds to an accumulator
};

// Rows of A, with their codes in the form that the kernel reads, and where their results go.
struct blocked_rows {
  const std::uint8_t* codes;
  std::size_t stride;
  std::size_t sub_sums_at;  // where each row has the sum of each sub-block's codes, as int16
  const block_term* terms;  // [row][block]
  std::size_t count;
  float* out;
  std::size_t out_stride;
};

// Kernels may read the codes and terms of this many rows past the last, whose values do not matter.
inline constexpr std::size_t spare_block_rows = 2;

// This function and the next are the scalar parts of `multiply_long`, which all back ends share.
[[gnu::noinline]] inline void add_to_totals(std::int64_t* totals, const std::int32_t* sums,
                                            std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) totals[i] += sums[i];
}

// Scales one block's accumulators and adds them to y, for `rows` and one panel. `totals` holds
// sum a * (b - weight_offset), as [row][16 columns].
[[gnu::noinline]] inline void add_long_block(const std::int64_t* totals, const blocked_rows& a,
                                             interval rows, std::size_t column,
                                             const block_panels& b, std::size_t block,
                                             std::int32_t weight_offset) {
  for (std::size_t r = rows.begin; r < rows.end; ++r, totals += panel_columns) {
    const block_term& term = a.terms[r * b.blocks + block];
    float* const y = a.out + r * a.out_stride + column;
    for (std::size_t j = 0; j < panel_columns; ++j) {
      const block_entry entry(b, block, column + j);
      const std::int64_t zero_point = entry.zero_point() - weight_offset;
      const float sum = ieee::narrow(static_cast<double>(totals[j] - zero_point * term.sum));
      const float unit = ieee::multiply(term.scale, float_of(entry.widened(entry.scale())));
      y[j] = ieee::add(block == 0 ? 0.0F : y[j], ieee::multiply(sum, unit));
    }
  }
}

// One row of int8 codes, padded with zeros to a cache line, and its terms.
struct block_row {
  std::uint8_t* codes;
  block_term* terms;
};

struct block_row_kernels {
  // Writes the codes and the scales. With a `low` row it quantizes to 16 bits, and `row` gets the
  // high bytes. False if a value is not finite.
  bool (*quantize)(const float* x, const block_shape&, const block_row& row, const block_row* low);
  // Writes the rest of the terms, for weights that share `zero_point`, and any sums of sub-blocks.
  void (*add_up)(const block_row&, const block_panels&, std::int32_t zero_point,
                 std::int16_t* sub_sums);
};

struct block_kernels {
  std::size_t tile_rows;
  double product_cost;         // as in gemm_kernels
  std::int32_t weight_offset;  // what the kernel subtracts from the stored codes
  std::size_t arranged_bytes;  // of a row whose codes the kernel needs in another form, or 0
  void (*arrange)(const std::uint8_t* from, std::size_t stride, std::uint8_t* to,
                  std::size_t depth);
  // For up to tile_rows rows, and whole panels. Accumulators wrap modulo 2^32.
  void (*multiply)(const blocked_rows& a, const block_panels& b);
  // The same with accumulators of 64 bits. It is set only where they could need that.
  void (*multiply_long)(const blocked_rows& a, const block_panels& b);
  // Set where many rows gain from a copy of the codes with a byte each, to make it and to multiply
  // it by a whole tile of rows.
  void (*unfold)(const block_panels& b, std::uint8_t* to) = nullptr;
  void (*multiply_unfolded)(const blocked_rows& a, const block_panels& b) = nullptr;
};

// What a product with weights in blocks is made of. Its source and its format share it.
struct block_plan {
  const block_panels& weights;
  const std::uint32_t* order;  // null, or the index of x for each place along K: see packed_blocks
  block_kernels kernels;
  block_row_kernels row_kernels;
  std::size_t bytes_per_code;  // 2 for 16-bit activations, whose high and low bytes are a row each

  // A row has any arranged codes, then its plain codes, and then the sums of its sub-blocks.
  [[nodiscard]] std::size_t sub_sums_at() const {
    return kernels.arranged_bytes + round_up(weights.depth, cache_line);
  }
  [[nodiscard]] std::size_t row_bytes() const {
    return (sub_sums_at() + round_up(round_up(weights.depth, cache_line) / 8, cache_line)) |
           cache_line;
  }
};

// The kinds of blocked weights that a layer can have, so that it compiles kernels for those alone.
enum block_kinds : unsigned {
  two_bit_blocks = 1,
  four_bit_blocks = 2,
  eight_bit_blocks = 4,
  gguf_blocks = 8,
  all_blocks = 15
};

}  // namespace QARITH_BUILD
}  // namespace qarith::detail
