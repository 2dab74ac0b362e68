// The weight format for a `b` of 8-bit codes as the caller stores it. That is packed as the product
// goes or, for a few rows, read where it lies.
#pragma once

#include <cstddef>
#include <new>

#include "panel_format.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

// Whether the kernels for few rows can read b. Many short rows would each fill little of a vector.
inline bool reads_well_unpacked(const product& p) {
  const matrix_strides& s = p.b.strides;
  return p.k != 0 && (s.row == 1 || (s.column == 1 && (p.n >= panel_columns || p.k < 64)));
}

// Few columns would leave most of each vector empty, so they do better as few rows. And it is
// quicker to transpose the bytes of b than the sums of a large y.
inline bool gains_by_swapping(const product& p) {
  if (p.y.strides.column != 1 && p.y.strides.row == 1 && least(p.m, p.n) >= 64) return true;
  return p.n <= 4 && (p.n < p.m || (p.a.strides.column == 1 && !reads_well_unpacked(p)));
}

// Whether a back end's kernels for few rows should take the product. From three rows on, packing
// pays for a b that is wide enough to fill its panels and small enough to stay in cache.
inline bool reads_in_place(const product& p, const gemm_kernels& for_few_rows) {
  if (p.m > for_few_rows.tile_rows || !reads_well_unpacked(p)) return false;
  return p.m <= 2 || p.n < 2 * panel_columns || p.k * p.n > for_few_rows.worth_packing;
}

QARITH_IF_USED
class unpacked_format final : public panel_format {
 public:
  unpacked_format(const product& p, const gemm_kernels& kernels)
      : panel_format(kernels, kernels.pack_columns == nullptr
                                  ? tiling{p.m, least(p.n, few_row_columns), slice_depth(p.k), p.m}
                                  : plan_panels(p, kernels.tile_rows, kernels.least_strip_rows,
                                                false, p.b.strides.column == 1)),
        p_(p),
        group_columns_(sizes.columns),
        use_{p.m, p.k, p.n, true} {
    column_cost = 3 * product_cost + (p.m == 1 ? 0 : 6);
    // Many rows are arranged once for several slabs, and every strip uses the same packing of them.
    if (p.m >= many_rows && sizes.columns < p.n && sizes.depth == p.k) {
      group_columns_ =
          least(most(group_bytes / (sizes.columns * most(p.k, 1)), 1) * sizes.columns, p.n);
      use_.packed_now = false;
    }
    arena memory;
    lay_out(memory, sizes.depth, group_columns_);
    notes_at_ = memory.used();
    has_notes_ = kernels.notes_bytes != nullptr &&
                 (!use_.packed_now || kernels.notes_bytes(sizes.depth, sizes.columns, use_) != 0);
    slab_bytes_ =
        notes_at_ + (has_notes_ ? kernels.notes_bytes(sizes.depth, sizes.columns, use_) : 0);
  }

 private:
  // Columns that are packed together: a slab, or several. It is at the start of the slab's memory.
  struct group {
    panels b;
    code_matrix unpacked;
    std::size_t first_column;
  };

  static constexpr std::size_t many_rows = 192, group_bytes = std::size_t{4} << 20;

  panels lay_out(arena& memory, std::size_t depth, std::size_t columns) const {
    memory.take<group>(1);
    panels b = lay_out_panels(memory, p_, depth, columns, kernels_.pack_columns != nullptr);
    if (!use_.packed_now && kernels_.notes_bytes != nullptr) {
      b.notes = memory.take<std::byte>(kernels_.notes_bytes(depth, columns, kept_panels));
    }
    return b;
  }

  std::size_t fetch_slab(const region& slab, const slab_visit& visit, thread_state& s,
                         std::byte* memory) const override {
    group& g = *reinterpret_cast<group*>(memory);
    const std::size_t first = slab.columns.begin;
    const bool starts = visit.new_rows || first == g.first_column + g.b.columns;
    if (starts && (visit.first_strip || use_.packed_now || g.first_column != first)) {
      arena place(memory);
      g.first_column = first;
      // Made in place: a copy would wait for the stores just made, which shows in a small call.
      // nvcc needs the `auto`.
      new (&g.b)
          panels(lay_out(place, slab.depth.size(), least(group_columns_, visit.columns_ahead)));
      new (&g.unpacked) auto(read_columns(p_, slab.batch, slab.depth.begin, first, g.b));
      g.b.unpacked = &g.unpacked;
      if (kernels_.pack_columns != nullptr) kernels_.pack_columns(g.unpacked, g.b);
      if (g.b.notes != nullptr)
        g.b.notes = kernels_.take_notes(g.b, kept_panels, static_cast<std::byte*>(g.b.notes));
    }
    s.b = columns_of(g.b, first - g.first_column, slab.columns.size());
    if (slab_bytes_ != notes_at_) s.b.notes = kernels_.take_notes(s.b, use_, memory + notes_at_);
    return starts && has_notes_ ? g.b.columns : 0;
  }

  const product& p_;
  std::size_t group_columns_;
  panel_use use_;  // not `packed_now` where groups have notes of their own, as packed weights do
  std::size_t notes_at_;
  bool has_notes_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
