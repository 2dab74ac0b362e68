// The arranged form of a tile of four rows of A: a plan, which names the loop that will multiply
// the tile, followed by the tile's codes in the layout that this loop reads.
//
// Each row is stored minus a value called its centre. Subtracting the centre from the row's zero
// point too leaves the accumulators unchanged.

// A run is the stretch of K that is summed in 16 bits before the sums are widened to 32. At level
// L, from 0 to 3, a run is 2^L chunks long. Longer runs are faster, but overflow sooner.
inline constexpr std::size_t levels = 4;

// Two adjacent centred codes of one row that were peeled: taken out of the 16-bit sums, which they
// might overflow. Their products are added separately, in 32 bits.
struct peeled_pair {
  std::uint32_t offset;  // in bytes, from the start of a panel to its first column's two weights
  std::int16_t values[2];
};

struct alignas(cache_line) tile_plan {
  static constexpr std::uint32_t unproved = levels;  // the level of a tile without 16-bit sums

  // As in packed_rows, but after each row's centre has been subtracted.
  std::int32_t sums[tile_height], zero_points[tile_height];
  std::uint32_t starts[tile_height];          // the constant term of each row's accumulators
  std::uint32_t crossed_starts[tile_height];  // the same minus the row's Winograd cross terms
  std::uint32_t peeled_end[tile_height];      // where each row's pairs end in the tile's list
  // Null, or what to add to each column if the tile is `moved`: see channel_means.inl.
  const std::int32_t* column_terms;
  std::uint32_t level;
  bool moved;           // false if all centres are the rows' zero points, so zero_points is all 0
  bool mostly_widened;  // in a strip's first plan only: most rows use the widening loop
};

// Where each tile lies in packed_rows::arranged. A tile starts with its plan. If it uses 16-bit
// sums, three arrays follow:
//   codes        the centred codes, laid out as in four_rows.inl
//   lane_starts  the initial values of the 16-bit sums, in one vector for each step
//   list         the peeled pairs, row by row, with room for capacity() of them
// The widening loop and the digit loop keep only codes there, each in a layout of its own.
struct tile_layout {
  explicit tile_layout(std::size_t depth)
      : depth_steps(steps_in(depth)), bytes(sizeof(tile_plan) + 2 * depth_steps * step_bytes) {}

  [[nodiscard]] tile_plan* plan(const packed_rows& a, std::size_t first_row) const {
    return reinterpret_cast<tile_plan*>(a.arranged + first_row / tile_height * bytes);
  }
  static std::uint8_t* codes(tile_plan* plan) { return reinterpret_cast<std::uint8_t*>(plan + 1); }
  [[nodiscard]] std::uint8_t* lane_starts(tile_plan* plan) const {
    return codes(plan) + depth_steps * step_bytes;
  }
  [[nodiscard]] peeled_pair* list(tile_plan* plan) const {
    return reinterpret_cast<peeled_pair*>(lane_starts(plan) + depth_steps * vector_bytes);
  }
  [[nodiscard]] std::size_t capacity() const {
    return depth_steps * ((step_bytes - vector_bytes) / sizeof(peeled_pair));
  }

  std::size_t depth_steps;  // K in steps of step_codes codes, rounded up
  std::size_t bytes;        // from one tile's plan to the next
};

// The argument of a loop: `count` adjacent tiles, and where their accumulators go. The count is 1,
// except that the widening loop can take several tiles if each has all four rows.
struct planned_tiles {
  tile_layout layout;
  tile_plan* plan;
  std::int32_t* out;
  std::size_t stride, count;

  // The same tiles without the first one.
  [[nodiscard]] planned_tiles rest() const {
    static_assert(step_bytes % sizeof(tile_plan) == 0);
    const std::size_t plans_apart = layout.bytes / sizeof(tile_plan);
    return {layout, plan + plans_apart, out + tile_height * stride, stride, count - 1};
  }
};

// Prefetches the weights some way ahead of `b`. When they come from main memory, the hardware
// prefetcher alone does not keep up with the loops.
template <std::size_t Rows>
QARITH_INLINE void prefetch_quad(const std::uint8_t* b) {
  prefetch_ahead<quad_bytes>(b, Rows <= 2 ? 6144 : 4096);
}

// Stores a tile's accumulators, but no more than `columns` of them in each row.
template <std::size_t Rows, std::size_t Vectors>
QARITH_INLINE void store_totals(const u32v (&totals)[Rows][Vectors], std::int32_t* out,
                                std::size_t stride, std::size_t columns) {
  if (columns >= Vectors * lanes) [[likely]] {
    QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r, out += stride) {
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) store(out + v * lanes, totals[r][v]);
    }
    return;
  }
  // A masked store is slow on AMD's cores, so only the one vector that is partly inside takes one.
  QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r, out += stride) {
    QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
      const std::size_t first = v * lanes;
      if (v + 1 < Vectors && columns >= first + lanes) {
        store(out + first, totals[r][v]);
      } else if (v == 0 || columns > first) {
        store_lanes(out + first, totals[r][v], columns - first);
      }
    }
  }
}
