// How a product is shared among threads.
#pragma once

#include <cstddef>

#include "../core/parallel.hpp"
#include "../kernels/gemm_contract.hpp"
#include "parts.hpp"
#include "product.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

// Threads form a grid over the rows of all the batches, and over the columns.
struct thread_grid {
  std::size_t row_parts = 1, column_parts = 1;

  [[nodiscard]] QARITH_INLINE std::size_t parts() const { return row_parts * column_parts; }
};

// The grid whose slowest thread is estimated to finish first.
[[gnu::noinline]] inline thread_grid plan_threads(const product_shape& p, const row_source& source,
                                                  const weight_format& weights,
                                                  const context& ctx) {
  // These three are times, in units of one multiply-add with AVX-512 VNNI.
  constexpr double worth_a_thread = 1.4e6;  // about 3 microseconds
  constexpr double writing = 24;            // storing one output
  constexpr double crossing = 25e3;         // false sharing, in a row of y that two cores write
  const double depth = static_cast<double>(p.k) + writing;
  const std::size_t batch_tiles = divide_up(p.m, weights.tile_rows);
  // The estimated time of the first thread, which has the largest share, divided by `depth`.
  const auto cost = [&](const thread_grid& g) {
    const std::size_t tiles = divide_up(p.batches * batch_tiles, g.row_parts);
    const auto rows = static_cast<double>(tiles * least(weights.tile_rows, p.m));
    const auto batches = static_cast<double>(divide_up(tiles, batch_tiles));
    const auto columns = static_cast<double>(share(p.n, panel_columns, 0, g.column_parts).size());
    const double seam = g.column_parts > 1 ? crossing / depth : 0;
    return rows * (weights.product_cost * (columns + source.cost) + seam) +
           batches * columns * weights.column_cost;
  };
  thread_grid best;
  double least_cost = cost(best);
  const std::size_t parts = count_parts(ctx, least_cost * depth, worth_a_thread);
  for (std::size_t row_parts = 1; parts > 1 && row_parts <= parts; ++row_parts) {
    const thread_grid g{row_parts, parts / row_parts};
    const double time = cost(g);
    if (time < least_cost) best = g;
    least_cost = least(least_cost, time);
  }
  return best;
}

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
