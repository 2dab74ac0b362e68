// The loop nest that every product runs: strips of rows, slices of K, slabs of columns, then bands.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../core/parallel.hpp"
#include "../platform/float_state.hpp"
#include "parts.hpp"
#include "plan.hpp"
#include "product.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

class product_driver {
 public:
  QARITH_INLINE product_driver(const product_shape& p, const row_source& source,
                               const weight_format& weights, const epilogue& out)
      : p_(p), source_(source), weights_(weights), out_(out), sizes_(weights.sizes) {
    arena memory;
    const auto take = [&](std::size_t bytes) {
      const std::size_t at = memory.used();
      memory.take<std::byte>(bytes);
      return at;
    };
    take(weights.scratch_bytes());
    source_at_ = take(source.scratch_bytes(sizes_));
    epilogue_at_ = take(out.scratch_bytes(sizes_));
    tile_at_ = take(sizes_.band * padded(sizes_.columns) * sizeof(std::int32_t));
    totals_at_ =
        take(sliced() ? sizes_.rows * (padded(p.n) + row_padding) * sizeof(std::int64_t) : 0);
    thread_bytes_ = memory.used();
  }

  QARITH_INLINE void run(const context& ctx, bool uses_floats) const {
    const bool tiny = p_.k <= 256 && p_.batches * p_.m * p_.n <= 256;
    const thread_grid grid = tiny || ctx.executor.concurrency() <= 1
                                 ? thread_grid{}
                                 : plan_threads(p_, source_, weights_, ctx);
    // The calling thread borrows every thread's memory, so that no allocation can fail in a part.
    const scratch memory(ctx, scratch_use::threads, grid.parts() * thread_bytes_);
    if (grid.parts() == 1 && !uses_floats) return run_thread(grid, 0, memory.data());
    run_parts(ctx, grid.parts(), [&](std::size_t part) {
      const default_float_state state;
      run_thread(grid, part, memory.data() + part * thread_bytes_);
    });
  }

 private:
  static constexpr std::size_t row_padding = 64;  // parts.hpp lets epilogues read this far

  static std::size_t padded(std::size_t columns) { return round_up(columns, row_padding); }
  [[nodiscard]] bool sliced() const { return sizes_.depth < p_.k; }

  [[nodiscard]] bool is_one_slab() const {
    return p_.batches == 1 && p_.m <= sizes_.rows && p_.n <= sizes_.columns && !sliced();
  }

  QARITH_INLINE void run_thread(const thread_grid& grid, std::size_t part,
                                std::byte* memory) const {
    grid.parts() == 1 && is_one_slab() ? run_only_slab(memory) : run_part(grid, part, memory);
  }

  // What run_part does when each loop would run once. A tiny call spends a tenth of its time on
  // those.
  [[gnu::noinline]] void run_only_slab(std::byte* memory) const {
    const region slab{0, {0, p_.m}, {0, p_.n}, {0, p_.k}};
    run_slab(source_.fetch(slab, memory + source_at_), slab, {true, true, true, p_.n}, memory);
  }

  [[gnu::noinline]] void run_part(const thread_grid& grid, std::size_t part,
                                  std::byte* memory) const {
    // Rows are numbered through all the batches, each of which is padded to whole tiles.
    std::size_t batch_rows = p_.m;
    std::size_t batch = 0;
    interval rows{0, p_.batches * p_.m};
    interval columns{0, p_.n};
    if (grid.parts() > 1) {
      batch_rows = round_up(p_.m, weights_.tile_rows);
      rows = share(p_.batches * batch_rows, weights_.tile_rows, part / grid.column_parts,
                   grid.row_parts);
      columns = share(p_.n, panel_columns, part % grid.column_parts, grid.column_parts);
      batch = rows.begin / batch_rows;
    }
    for (std::size_t start = batch * batch_rows; start < rows.end; start += batch_rows, ++batch) {
      run_region(batch, {most(rows.begin, start) - start, least(rows.end - start, p_.m)}, columns,
                 memory);
    }
  }

  void run_region(std::size_t batch, interval rows, interval columns, std::byte* memory) const {
    // If there is only one slab, it is prepared for the first strip and reused by the others.
    const bool one_slab = columns.size() <= sizes_.columns && !sliced();
    for (std::size_t i = rows.begin; i < rows.end; i += sizes_.rows) {
      region slab{batch, {i, least(i + sizes_.rows, rows.end)}, columns, {0, 0}};
      do {
        slab.depth = {slab.depth.end, least(slab.depth.end + sizes_.depth, p_.k)};
        const lhs_rows a = source_.fetch(slab, memory + source_at_);
        for (std::size_t j = columns.begin; j < columns.end; j += sizes_.columns) {
          slab.columns = {j, least(j + sizes_.columns, columns.end)};
          const slab_visit visit{j == columns.begin, i == rows.begin || !one_slab, i == rows.begin,
                                 columns.end - j};
          run_slab(a, slab, visit, memory);
        }
      } while (slab.depth.end < p_.k);
    }
  }

  [[gnu::noinline]] void run_slab(const lhs_rows& a, const region& slab, const slab_visit& visit,
                                  std::byte* memory) const {
    weights_.begin(a, slab, visit, memory);
    if (visit.new_columns && slab.depth.end == p_.k) out_.begin(slab, memory + epilogue_at_);
    for (std::size_t i = slab.rows.begin; i < slab.rows.end; i += sizes_.band) {
      region band{slab.batch, {i, least(i + sizes_.band, slab.rows.end)}, slab.columns, slab.depth};
      sum_tile sums = sliced() ? sum_tile{} : out_.offer(band);
      sums.type = weights_.sums;
      const std::size_t whole = slab.columns.size() & ~(weights_.column_step - 1);
      if (sums.data != nullptr && whole != 0) {
        band.columns.end = slab.columns.begin + whole;
        weights_.multiply(a, band, sums, memory);
        out_.finish(band, sums, memory + epilogue_at_);
        if (whole == slab.columns.size()) continue;
        band.columns = {band.columns.end, slab.columns.end};
      }
      sums = {memory + tile_at_, padded(sizes_.columns), weights_.sums};
      weights_.multiply(a, band, sums, memory);
      if (sliced()) sums = add_slice(band, i - slab.rows.begin, sums, memory);
      if (band.depth.end == p_.k) out_.finish(band, sums, memory + epilogue_at_);
    }
  }

  // Adds the sums of one slice to the strip's 64-bit totals, and returns where those are.
  [[gnu::noinline]] sum_tile add_slice(const region& band, std::size_t row_in_strip,
                                       const sum_tile& slice, std::byte* memory) const {
    const std::size_t stride = padded(p_.n) + row_padding;
    auto* const totals = reinterpret_cast<std::int64_t*>(memory + totals_at_) +
                         row_in_strip * stride + band.columns.begin;
    const auto* const sums = static_cast<const std::int32_t*>(slice.data);
    for (std::size_t r = 0; r < band.rows.size(); ++r) {
      for (std::size_t j = 0; j < band.columns.size(); ++j) {
        std::int64_t& total = totals[r * stride + j];
        total = (band.depth.begin == 0 ? 0 : total) + sums[r * slice.stride + j];
      }
    }
    return {totals, stride, sum_type::int64};
  }

  const product_shape& p_;
  const row_source& source_;
  const weight_format& weights_;
  const epilogue& out_;
  const tiling& sizes_;
  // Offsets into a thread's scratch memory, which starts with the weight format's.
  std::size_t source_at_, epilogue_at_, tile_at_, totals_at_, thread_bytes_;
};

// `uses_floats` may be false if none of the parts does: reading the float modes slows a tiny call.
[[gnu::noinline]] inline void run_product(const product_shape& p, const row_source& source,
                                          const weight_format& weights, const epilogue& out,
                                          const context& ctx, bool uses_floats = true) {
  if (p.batches != 0 && p.m != 0 && p.n != 0)
    product_driver(p, source, weights, out).run(ctx, uses_floats);
}

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
