// Copies a tensor into another of the same shape and other strides.
#pragma once

#include <cstddef>

#include "../core/axes.hpp"
#include "../core/parallel.hpp"
#include "../core/tensor.hpp"
#include "../simd/dispatch.hpp"
#include "staging.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// Both have the same shape, and elements of the same size: 1, 2 or 4 bytes. They must not overlap.
template <class Unused = void>
[[gnu::noinline]] void relayout(const tensor& from, const tensor& to, const context& ctx) {
  if (from.size() == 0) return;
  const axis_order order(*to.layout);
  const shape to_strides = order(to.layout->strides);
  merged_axes axes(order(to.dims()), order(from.layout->strides), to_strides, to_strides);
  axes.turn_towards(0);
  axes.enlarge_planes();
  const std::size_t size = plain_size(from.type);
  const transposer wide = select_transposer<Unused>(size, ctx);
  const std::size_t parts = count_parts(ctx, static_cast<double>(from.size() * size), 96 << 10);
  // Threads share out the planes. If those are few, each is cut up along its longer side.
  std::size_t rows = axes[1].length;
  std::size_t columns = axes[0].length;
  if (axes.count_tiles(rows, columns) < 4 * parts) {
    std::size_t& longer = rows > columns ? rows : columns;
    longer = round_up(divide_up(longer, parts), cache_line);
  }
  run_parts(ctx, parts, [&](std::size_t part) {
    const interval mine = share(axes.count_tiles(rows, columns), 1, part, parts);
    for (std::size_t i = mine.begin; i < mine.end; ++i) {
      const merged_axes::tile t = axes.tile_at(i, rows, columns);
      copy_matrix(to.data + t.offsets[1] * size, steps_of(axes, 1), from.data + t.offsets[0] * size,
                  steps_of(axes, 0), t.rows, t.columns, size, &wide);
    }
  });
}

}  // namespace qarith::detail::inline QARITH_BUILD
