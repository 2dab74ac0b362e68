// Packs a matrix of 8-bit weights into panels, and reads it back out of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

#include "../../core/outputs.hpp"
#include "../../core/parallel.hpp"
#include "../../kernels/gemm_contract.hpp"
#include "../product.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail {

// A whole [K, N] matrix. It points into memory that its owner keeps.
struct packed_panels {
  const panels* slices;  // for each slice of K, in order
  isa packed_by;         // the back end, which alone can read their notes
};

inline namespace QARITH_BUILD {

// 33025 * 255 * 255 <= INT32_MAX, so no sum this short can overflow.
inline constexpr std::size_t always_safe_depth = 33025;

// A longer K is cut into slices, whose sums the driver adds in 64 bits. Slices are much shorter
// than always_safe_depth, so that a slab still fits in the cache.
constexpr std::size_t slice_depth(std::size_t k) { return k <= always_safe_depth ? k : 4096; }

// Takes the arrays for `columns` columns of b from the arena. The codes get room only `with_codes`.
inline panels lay_out_panels(arena& memory, const product& p, std::size_t depth,
                             std::size_t columns, bool with_codes) {
  const std::size_t width = round_up(columns, panel_columns);
  const bool varying = p.b_parameters.zero_points.data != nullptr;
  return {.codes = memory.take<std::uint8_t>(with_codes ? width * padded_depth(depth) : 0),
          .sums = memory.take<std::int32_t>(width),
          .zero_points = varying ? memory.take<std::int32_t>(width) : nullptr,
          .zero_point = varying ? 0 : p.b_parameters.zero_point + sign_shift(p.b.type, false),
          .depth = depth,
          .columns = columns};
}

// Sets the zero points of panels that start at (first_k, first_column) of b, and returns the codes
// that belong in them.
inline code_matrix read_columns(const product& p, std::size_t batch, std::size_t first_k,
                                std::size_t first_column, const panels& out) {
  const std::int32_t shift = sign_shift(p.b.type, false);
  if (out.zero_points != nullptr) {
    read_zero_points(p, p.b_parameters, batch, 0, first_column, out.columns, shift,
                     out.zero_points);
    for (std::size_t j = out.columns; j % panel_columns != 0; ++j) out.zero_points[j] = 0;
  }
  const matrix_strides& s = p.b.strides;
  const std::size_t at = p.k == 0 ? 0 : p.offset(s, batch, first_k, first_column);
  return {reinterpret_cast<const std::uint8_t*>(p.b.data) + at,
          out.depth,
          out.columns,
          s.row,
          out.columns == 1 ? 1 : s.column,
          static_cast<std::uint8_t>(shift)};
}

// Packs all of p.b into memory that `storage` then owns.
QARITH_SETUP inline packed_panels pack_panels(const product& p, const gemm_kernels& kernels,
                                              column_packer pack, shared_storage& storage,
                                              const context& ctx) {
  const std::size_t k = p.n == 0 ? 0 : p.k;  // without columns, K may be huge and needs no slices
  const std::size_t depth = slice_depth(k);
  const std::size_t count = depth == k ? 1 : divide_up(k, depth);
  panels* slices = nullptr;
  storage = allocate_shared([&](arena& memory) {
    slices = memory.take<panels>(count);
    for (std::size_t i = 0; i < count; ++i) {
      panels b = lay_out_panels(memory, p, least(depth, k - i * depth), p.n, true);
      if (kernels.notes_bytes != nullptr) {
        b.notes = memory.take<std::byte>(kernels.notes_bytes(b.depth, p.n, kept_panels));
      }
      if (slices != nullptr) new (slices + i) panels(b);
    }
  });
  const std::size_t parts = count_parts(ctx, static_cast<double>(p.k * p.n), codes_worth_a_thread);
  run_parts(ctx, parts, [&](std::size_t part) {
    const interval columns = share(p.n, cache_line, part, parts);
    for (std::size_t i = 0; i < count && columns.size() != 0; ++i) {
      const panels mine = columns_of(slices[i], columns.begin, columns.size());
      pack(read_columns(p, 0, i * depth, columns.begin, mine), mine);
    }
  });
  for (std::size_t i = 0; i < count && kernels.notes_bytes != nullptr; ++i) {
    slices[i].notes =
        kernels.take_notes(slices[i], kept_panels, static_cast<std::byte*>(slices[i].notes));
  }
  return {slices, selected_isa(ctx)};
}

// The zero point of column j, as it was given for codes of this type.
inline std::int32_t unpack_zero_point(const packed_panels& b, dtype type, std::size_t j) {
  const panels& first = *b.slices;
  return (first.zero_points != nullptr ? first.zero_points[j] : first.zero_point) -
         sign_shift(type, false);
}

// `codes` is [K, N], of the type that was packed.
[[gnu::noinline]] inline void unpack_panels(const packed_panels& b, const tensor& codes) {
  const shape& strides = codes.layout->strides;
  const auto flip = static_cast<std::uint8_t>(sign_shift(codes.type, false));
  for (std::size_t k = 0; k < codes.dims()[0] && codes.size() != 0; ++k) {
    const panels& from = b.slices[k / b.slices->depth];
    const std::size_t inside = k % b.slices->depth;
    const std::uint8_t* const row = from.codes + inside / 4 * quad_bytes + inside % 4;
    for (std::size_t j = 0; j < from.columns; ++j) {
      codes.data[k * strides[0] + j * strides[1]] = static_cast<std::byte>(
          row[j / panel_columns * panel_bytes(from.depth) + j % panel_columns * 4] ^ flip);
    }
  }
}

}  // namespace QARITH_BUILD
}  // namespace qarith::detail
QARITH_SIMPLE_END
