// What the weight formats for 8-bit codes and their kernels agree on.
//
// Packing folds the four pairs of signs into one. B is stored unsigned, and A with the sign that
// the back end's dot product takes; each zero point moves with its codes. In those terms
//   sum (a - za)(b - zb) = sum a*b - zb * sum a - za * sum (b - zb),
// modulo 2^32 throughout, which is exact whenever the result fits.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../core/memory.hpp"

namespace qarith::detail {

// Codes as the caller stores them. XOR with `flip` gives them the sign that they are packed with.
struct code_matrix {
  const std::uint8_t* data;
  std::size_t rows, columns;
  std::size_t row_stride, column_stride;
  std::uint8_t flip;
};

// Whole panels of B. A panel is 16 columns, as [K / 4][16 columns][4 codes]: one cache line for
// each quad of K. K is padded to a multiple of 16, and padding holds 128. Every back end reads this
// one layout. The arrays have an entry for each column, padding included.
struct panels {
  std::uint8_t* codes = nullptr;
  std::int32_t* sums = nullptr;         // sum (b - zb), which does not depend on A
  std::int32_t* zero_points = nullptr;  // null where all columns share `zero_point`
  std::int32_t zero_point = 0;
  std::size_t depth = 0, columns = 0;
  std::size_t first_column = 0;  // its index among the columns packed together
  void* notes = nullptr;         // null, or what gemm_kernels::take_notes returned
  // B as the caller stores it. Kernels with no `pack_columns` read this, not `codes` and `sums`.
  const code_matrix* unpacked = nullptr;
};

// A strip of A. Each row is padded with zeros to a whole vector, and the arrays to four rows.
struct packed_rows {
  std::uint8_t* codes;
  std::size_t stride;
  std::size_t rows, depth;
  std::int32_t* sums;
  std::int32_t* zero_points;
  std::byte* arranged;  // what gemm_kernels::arrange makes of the strip
};

inline namespace QARITH_BUILD {

inline constexpr std::size_t panel_columns = 16;
inline constexpr std::size_t quad_bytes = 4 * panel_columns;
inline constexpr std::uint8_t panel_padding = 128;

constexpr std::size_t padded_depth(std::size_t depth) { return round_up(depth, 16); }
constexpr std::size_t panel_bytes(std::size_t depth) { return padded_depth(depth) * panel_columns; }

// A slab has at most max_slab_columns columns and, unless K is very long, at most slab_bytes bytes.
// The kernels that multiply a few rows by an unpacked B take few_row_columns instead.
inline constexpr std::size_t max_slab_columns = 384, few_row_columns = 2048;
inline constexpr std::size_t slab_bytes = std::size_t{192} << 10;

// It copies field by field: a wider load of fields that were just stored would wait for them.
QARITH_INLINE panels columns_of(const panels& b, std::size_t first_column, std::size_t columns) {
  return {.codes = b.codes + first_column * padded_depth(b.depth),
          .sums = b.sums + first_column,
          .zero_points = b.zero_points != nullptr ? b.zero_points + first_column : nullptr,
          .zero_point = b.zero_point,
          .depth = b.depth,
          .columns = columns,
          .first_column = b.first_column + first_column,
          .notes = b.notes,
          .unpacked = b.unpacked};
}

// Takes a strip's arrays from the arena, except for `arranged`, which the caller sets.
inline packed_rows lay_out_rows(arena& memory, std::size_t rows, std::size_t depth) {
  // An odd number of cache lines, so that the rows of a tile fall in different cache sets.
  const std::size_t stride = round_up(depth, cache_line) | cache_line;
  return {memory.take<std::uint8_t>(rows * stride),
          stride,
          rows,
          depth,
          memory.take<std::int32_t>(rows),
          memory.take<std::int32_t>(rows),
          nullptr};
}

// Where the accumulators go for some rows of a strip, and all columns of some panels.
struct tile_target {
  std::size_t first_row, rows;  // first_row is a multiple of tile_rows
  std::int32_t* out;
  std::size_t stride;
};

// Splits off the first `count` rows.
inline tile_target take_rows(tile_target& t, std::size_t count) {
  const tile_target first{t.first_row, count, t.out, t.stride};
  t = {t.first_row + count, t.rows - count, t.rows == count ? t.out : t.out + count * t.stride,
       t.stride};
  return first;
}

// How heavily some panels will be used. A back end decides from this which notes are worth taking.
struct panel_use {
  std::size_t rows, depth, columns;  // of the whole product
  bool packed_now;  // false if they were packed ahead, and so have the notes taken then
};

// The panel_use of weights that are being packed ahead, for any number of later calls.
inline constexpr panel_use kept_panels{SIZE_MAX, SIZE_MAX, SIZE_MAX, true};

// Writes the codes and sums of panels whose zero points are set.
using column_packer = void (*)(const code_matrix& b, const panels& out);

// How many rows a strip should have for `arrange` to do its best with weights of this size, or 0.
using strip_rule = std::size_t (*)(std::size_t depth, std::size_t columns);

struct gemm_kernels {
  std::size_t tile_rows;
  double product_cost;  // the rough time of one multiply-add, relative to AVX-512 VNNI
  bool signed_rows;
  bool arranges_any_rows;   // if so, rows whose codes are adjacent need no packing first
  std::size_t column_step;  // `multiply` rounds the columns that it writes up to this
  std::size_t (*arranged_bytes)(std::size_t rows, std::size_t depth);
  // Writes the codes and sums of a strip. select_gemm_kernels sets this and `pack_columns`.
  void (*pack_rows)(const code_matrix& a, const packed_rows& strip);
  // Fills strip.arranged from the rows `a`. The result may depend on the zero point, the notes and
  // the number of columns of `b`.
  void (*arrange)(const code_matrix& a, const packed_rows& strip, const panels& b);
  column_packer pack_columns;  // null in the kernels for few rows, which read B where it lies
  void (*multiply)(const packed_rows& a, const panels& b, const tile_target& target);
  // A back end may take notes on panels, in a form that only it reads, to multiply them faster. It
  // takes none if these two functions are null, or if notes_bytes returns 0.
  std::size_t (*notes_bytes)(std::size_t depth, std::size_t columns, const panel_use&) = nullptr;
  void* (*take_notes)(const panels& b, const panel_use&, std::byte* memory) = nullptr;
  strip_rule least_strip_rows = nullptr;
  // In the kernels for few rows: from three rows on, a B of up to so many bytes is better packed.
  std::size_t worth_packing = 0;
  // A product by packed weights does without these kernels if it is so small that a plain loop is
  // quicker. This is that size, in the steps that tiny_panel_format::suits counts.
  std::size_t tiny_steps = 8;
};

}  // namespace QARITH_BUILD
}  // namespace qarith::detail
