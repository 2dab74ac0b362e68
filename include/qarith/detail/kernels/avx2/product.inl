// Multiplies a strip that tile_planner.inl has arranged, running for each tile the loop that its
// plan names. It also decides which notes to take on the weights.

// Runs a loop over columns [0, end), one panel at a time. With few rows, several panels at once
// would be faster for weights in the second-level cache. But it would be slower for weights further
// away, which are prefetched best as a single stream.
template <class Loop, std::size_t Rows = tile_height>
QARITH_INLINE void cover_columns(const planned_tiles& tile, std::size_t rows, const noted_panels& b,
                                 std::size_t end) {
  if constexpr (Rows > Loop::least_rows) {
    if (rows < Rows) return cover_columns<Loop, Rows - 1>(tile, rows, b, end);
  }
  const bool single = Rows == tile_height && (end - 1) % panel_columns < lanes;
  const std::size_t whole = single ? round_down(end, panel_columns) : end;
  if (whole != 0) Loop::template run<Rows, vectors_per_panel>(tile, b, 0, whole);
  if constexpr (Rows == tile_height) {
    if (single) Loop::template run<Rows, 1>(tile, b, whole, end);
  }
}

// Runs the widening loop on tiles that have `rows` rows each.
QARITH_INLINE void multiply_widened(const planned_tiles& tiles, std::size_t rows,
                                    const noted_panels& b) {
  const std::size_t end = b.columns - lone_columns(rows, b);
  cover_columns<widening_loop>(tiles, rows, b, end);
  if (end != b.columns) widening_loop::run_lone_columns(tiles, rows, b, end);
}

__attribute__((noinline)) inline void multiply_tiles(const packed_rows& a, const panels& columns,
                                                     const tile_target& t) {
  const noted_panels b(columns);
  const tile_layout layout(a.depth);
  if (b.widened != nullptr && layout.plan(a, 0)->mostly_widened) widen_panels(b);
  if (t.first_row == 0 && means_of(a)->used) means_of(a)->multiply(b);
  for (std::size_t top = 0; top < t.rows;) {
    const std::size_t first = t.first_row + top;
    planned_tiles tiles{layout, layout.plan(a, first), t.out + top * t.stride, t.stride, 1};
    const std::size_t rows = least(t.rows - top, tile_height);
    if (tiles.plan->level != tile_plan::unproved) {
      cover_columns<short_sum_loop>(tiles, rows, b, b.columns);
    } else if (rows == 1) {
      multiply_digits(tiles.plan, columns, tiles.out);
    } else {
      while (top + (tiles.count + 1) * tile_height <= t.rows &&
             layout.plan(a, first + tiles.count * tile_height)->level == tile_plan::unproved) {
        ++tiles.count;
      }
      multiply_widened(tiles, rows, b);
    }
    for (std::size_t r = 0; b.zero_points != nullptr && r < tiles.count * rows; ++r) {
      subtract_column_zero_points(layout.plan(a, first + r)->sums[r % tile_height], b,
                                  tiles.out + r * t.stride);
    }
    top += tiles.count * rows;
  }
}

inline void multiply_planned(const packed_rows& a, const panels& b, const tile_target& t) {
  // multiply_tiles would do the same, but its setup shows in a small call of one row.
  tile_plan* const first = tile_layout(a.depth).plan(a, 0);
  if (a.rows == 1 && first->level == tile_plan::unproved && b.zero_points == nullptr) {
    return multiply_digits(first, b, t.out);
  }
  multiply_tiles(a, b, t);
}

// Whether to keep statistics of the weights. For weights that serve a single call, computing them
// pays only if the product has enough rows and columns to share the cost.
inline bool worth_statistics(const panel_use& use) {
  return use.rows > 5 && least(use.rows, 1024) * least(use.columns, max_slab_columns) >= 1024;
}

// Whether to keep a widened copy of each slab. Many rows must share the cost of making it. The copy
// also has twice the bytes, so K must be short enough for 48 widened columns to stay in cache.
inline bool worth_widening(const panel_use& use) {
  return use.rows >= 48 && use.depth <= slab_bytes / 2 / 48;
}

// Lays out a weight_notes, followed by the arrays that `notes` does not have yet. Weights that were
// packed ahead already have their statistics and cross terms.
QARITH_INLINE weight_notes lay_out_notes(arena& memory, std::size_t depth, std::size_t columns,
                                         const panel_use& use, weight_notes notes) {
  const std::size_t width = round_up(columns, panel_columns);
  memory.take<weight_notes>(1);
  if (use.packed_now) {
    notes.statistics = memory.take<weight_statistics>(1);
    memory.take<span_limits>(divide_up(depth, span_codes));
    notes.cross_terms = memory.take<std::uint32_t>(width / 2);
  }
  if (worth_widening(use)) {
    notes.widened = memory.take<widened_panels>(1);
    memory.take<std::uint16_t>(width * padded_depth(depth));
  }
  return notes;
}

inline std::size_t notes_bytes(std::size_t depth, std::size_t columns, const panel_use& use) {
  if (use.packed_now ? !worth_statistics(use) : !worth_widening(use)) return 0;
  arena memory;
  lay_out_notes(memory, depth, columns, use, {});
  return memory.used();
}

inline void* take_notes(const panels& b, const panel_use& use, std::byte* memory) {
  arena place(memory);
  const weight_notes notes =
      lay_out_notes(place, b.depth, b.columns, use,
                    use.packed_now ? weight_notes{} : *static_cast<const weight_notes*>(b.notes));
  std::memcpy(memory, &notes, sizeof notes);
  if (use.packed_now) *notes.statistics = {};
  if (notes.widened != nullptr) *notes.widened = {};
  if (use.rows == kept_panels.rows) {
    panels with_notes = b;
    with_notes.notes = memory;
    const noted_panels noted(with_notes);
    ensure_limits(noted);
    ensure_cross_terms(noted);
  }
  return memory;
}

inline constexpr gemm_kernels planned_kernels{.tile_rows = tile_height,
                                              .product_cost = product_cost,
                                              .signed_rows = signed_rows,
                                              .arranges_any_rows = true,
                                              .column_step = 1,
                                              .arranged_bytes = &planned_bytes,
                                              .pack_rows = nullptr,
                                              .arrange = &plan_tiles,
                                              .pack_columns = nullptr,
                                              .multiply = &multiply_planned,
                                              .notes_bytes = &notes_bytes,
                                              .take_notes = &take_notes,
                                              .least_strip_rows = &least_strip_rows,
                                              .tiny_steps = 32};
