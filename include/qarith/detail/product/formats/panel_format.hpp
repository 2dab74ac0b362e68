// The weight format for 8-bit codes that were packed into panels ahead, and the base that it shares
// with unpacked_format.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../../convert/copy.hpp"
#include "../../kernels/gemm_contract.hpp"
#include "../parts.hpp"
#include "../product.hpp"
#include "packed_panels.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

// Chooses sizes so that a slab stays in the second-level cache, while each band of the strip stays
// in the first. `adjacent_columns` says whether an unpacked b is stored as [K, N].
inline tiling plan_panels(const product_shape& p, std::size_t tile_rows, strip_rule wanted_rows,
                          bool packed, bool adjacent_columns) {
  constexpr std::size_t column_unit = 48;  // a multiple of the width of each back end's tall tiles
  constexpr std::size_t small_bytes = std::size_t{16} << 10;
  constexpr std::size_t strip_bytes = std::size_t{512} << 10;
  constexpr std::size_t min_rows = 256;  // enough to pay for fetching b again
  const std::size_t depth = slice_depth(p.k);
  // Bands are multiples of this many rows: one tile, or 8 rows where tiles have 4 or fewer.
  const std::size_t unit = tile_rows <= 4 ? 8 : tile_rows;
  std::size_t columns = least(p.n, max_slab_columns);
  if (p.m <= (packed ? tile_rows : 15)) {
    // With so few rows, each packed weight is used only a few times, so b is packed in small slabs.
    // Two cases get wider ones. If b is stored as [K, N], each of its rows may lie in another page,
    // so it pays to read more of each. And if a has several rows, they may have to be arranged
    // again for every slab.
    if (!packed && columns * depth > small_bytes) {
      const bool wide = adjacent_columns || (p.m > 5 && p.m * columns >= 1024);
      columns = least(
          most(round_down(small_bytes / depth, cache_line), (wide ? 4 : 1) * cache_line), p.n);
    }
    return {p.m, columns, depth, least(unit, p.m)};
  }
  // The rules below would give a small product one band too, but by several slow divisions. It
  // is small if its rows fit in the limits on a strip and on a band. The limit on m stops overflow.
  const std::size_t widest = most(2 * depth, 4 * round_up(columns, cache_line));
  if (p.m < 64 && (p.m + unit) * widest <= small_bytes) return {p.m, columns, depth, p.m};
  if (columns * depth > slab_bytes) {
    columns = least(most(round_down(slab_bytes / depth, column_unit), column_unit), p.n);
  }
  // Tall strips serve to fetch each slab less often. A single slab is fetched only once, so its
  // strips are kept small enough for the first-level cache.
  const std::size_t row_bytes = most(depth, cache_line);
  const std::size_t least_rows =
      most(wanted_rows != nullptr ? wanted_rows(depth, columns) : 0, unit);
  const std::size_t most_rows =
      columns == p.n ? most(small_bytes / (depth <= 64 ? 1 : 2) / row_bytes, least_rows)
                     : most(strip_bytes / row_bytes, min_rows);
  const std::size_t even_rows = divide_up(p.m, divide_up(p.m, round_down(most_rows, unit)));
  const std::size_t rows = least(round_up(even_rows, unit), p.m);
  const std::size_t band = small_bytes / 4 / round_up(most(columns, 1), cache_line);
  return {rows, columns, depth, least(most(round_down(band, unit), unit), rows)};
}

// The base of the packed and the unpacked format. It packs the strips and calls the kernels; a
// derived class supplies each slab's panels.
class panel_format : public weight_format {
 public:
  [[nodiscard]] std::size_t scratch_bytes() const final { return slab_at_ + slab_bytes_; }

  void begin(const lhs_rows& a, const region& slab, const slab_visit& visit,
             std::byte* scratch) const final {
    thread_state& s = *reinterpret_cast<thread_state*>(scratch);
    if (visit.new_rows) pack_strip(a, slab, s, scratch);
    s.first_column = slab.columns.begin;
    const std::size_t noted =
        visit.new_columns ? fetch_slab(slab, visit, s, scratch + slab_at_) : 0;
    if (noted == 0 && !visit.new_rows) return;
    // The rows are arranged for all the columns that they will meet with these notes.
    const std::size_t columns = noted != 0 ? noted : visit.columns_ahead;
    if (columns == s.b.columns) return kernels_.arrange(s.codes, s.a, s.b);
    kernels_.arrange(s.codes, s.a, columns_of(s.b, 0, columns));
  }

  void multiply(const lhs_rows& /*a*/, const region& band, const sum_tile& out,
                std::byte* scratch) const final {
    const thread_state& s = *reinterpret_cast<const thread_state*>(scratch);
    const tile_target target{band.rows.begin - s.first_row, band.rows.size(),
                             static_cast<std::int32_t*>(out.data), out.stride};
    if (band.columns.size() == s.b.columns) return kernels_.multiply(s.a, s.b, target);
    kernels_.multiply(
        s.a, columns_of(s.b, band.columns.begin - s.first_column, band.columns.size()), target);
  }

 protected:
  // At the start of a thread's scratch memory.
  struct thread_state {
    packed_rows a;
    code_matrix codes;  // where `arrange` finds the strip: in `a`, or where the source has it
    panels b;
    std::size_t first_row, first_column;
  };

  panel_format(const gemm_kernels& kernels, const tiling& cut) : kernels_(kernels) {
    sizes = {cut.rows, cut.columns, cut.depth, cut.band};  // field by field, as in columns_of
    tile_rows = kernels.tile_rows;
    column_step = kernels.column_step;
    product_cost = kernels.product_cost;
    arena memory;
    memory.take<thread_state>(1);
    lay_out_rows(memory, cut.rows, cut.depth);
    arranged_at_ = memory.used();
    memory.take<std::byte>(kernels.arranged_bytes(cut.rows, cut.depth));
    slab_at_ = memory.used();
  }
  ~panel_format() = default;

  // Sets s.b, using up to slab_bytes_ of `memory`. Rows are arranged to suit the back end's notes
  // on the weights. So if new notes start here, it returns how many columns they cover, and else 0.
  virtual std::size_t fetch_slab(const region& slab, const slab_visit& visit, thread_state& s,
                                 std::byte* memory) const = 0;

  const gemm_kernels& kernels_;
  std::size_t slab_bytes_ = 0;

 private:
  void pack_strip(const lhs_rows& a, const region& strip, thread_state& s,
                  std::byte* scratch) const {
    const std::size_t rows = strip.rows.size();
    const std::size_t depth = strip.depth.size();
    arena memory(scratch);
    memory.take<thread_state>(1);
    s.a = lay_out_rows(memory, rows, depth);
    s.a.arranged = scratch + arranged_at_;
    s.first_row = strip.rows.begin;
    const std::int32_t shift = sign_shift(a.type, kernels_.signed_rows);
    if (a.zero_points != nullptr) {
      std::memcpy(s.a.zero_points, a.zero_points, rows * sizeof(std::int32_t));
      for (std::size_t i = 0; shift != 0 && i < rows; ++i) s.a.zero_points[i] += shift;
    } else {
      const auto four = portable::splat<portable::i32v>(a.zero_point + shift);
      std::int32_t* const to = s.a.zero_points;
      for (std::size_t i = 0; i < rows; i += 16) {  // the array fills whole cache lines
        QARITH_UNROLL for (std::size_t j = 0; j < 16; j += 4) portable::store(to + i + j, four);
      }
    }
    const auto* const codes = static_cast<const std::uint8_t*>(a.codes);
    s.codes = {codes,
               rows,
               depth,
               a.row_stride,
               depth == 1 ? 1 : a.column_stride,
               static_cast<std::uint8_t>(shift)};
    if (s.codes.column_stride != 1) {
      copy_matrix(s.a.codes, {s.a.stride, 1}, codes, {a.row_stride, a.column_stride}, rows, depth,
                  1);
      s.codes = {s.a.codes, rows, depth, s.a.stride, 1, s.codes.flip};
    }
    if (a.sums != nullptr) {
      s.a.codes = const_cast<std::uint8_t*>(codes);
      s.a.stride = a.row_stride;
      s.a.sums = const_cast<std::int32_t*>(a.sums);
    } else if (!kernels_.arranges_any_rows) {
      kernels_.pack_rows(s.codes, s.a);
      s.codes = {s.a.codes, rows, depth, s.a.stride, 1, 0};
    }
  }

  std::size_t arranged_at_, slab_at_;
};

class packed_format final : public panel_format {
 public:
  packed_format(const product_shape& p, const packed_panels& weights, const gemm_kernels& kernels,
                const context& ctx)
      : panel_format(kernels,
                     plan_panels(p, kernels.tile_rows, kernels.least_strip_rows, true, false)),
        weights_(weights),
        use_{p.m, p.k, p.n, false},
        reads_notes_(kernels.notes_bytes != nullptr && weights.packed_by == selected_isa(ctx)) {
    if (reads_notes_) {
      slab_bytes_ = kernels.notes_bytes(sizes.depth, sizes.columns, use_);
    }
  }

 private:
  std::size_t fetch_slab(const region& slab, const slab_visit& /*visit*/, thread_state& s,
                         std::byte* memory) const override {
    const std::size_t index = slab.depth.begin == 0 ? 0 : slab.depth.begin / sizes.depth;
    s.b = columns_of(weights_.slices[index], slab.columns.begin, slab.columns.size());
    if (!reads_notes_) s.b.notes = nullptr;
    if (slab_bytes_ != 0) s.b.notes = kernels_.take_notes(s.b, use_, memory);
    return 0;
  }

  const packed_panels& weights_;
  panel_use use_;
  bool reads_notes_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
