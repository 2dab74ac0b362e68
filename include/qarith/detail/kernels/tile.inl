// The matrix product's inner loop, over a dot-product unit. A unit has:
//   rows, quads       how many rows of A and quads of K one step of `accumulate` covers
//   passes            how many such steps go over the same codes of B
//   sums, row(s, r)   its accumulator for `lanes` columns, and row r of that as 32-bit lanes
//   left(p), right(p, pass), accumulate(sums, left, right)
//   left_bytes        how far A's pointer moves at each step
//   vectors(rows)     how many accumulators across fill the registers
//   plain_sums        present if the operands are centred, so that the sums need no correction

// Where a vector is a whole panel, a mask keeps it inside the last column. Only tiles of one or
// two vectors have one.
inline constexpr bool masks_columns = vectors_per_panel == 1;

// Rows as a loop reads them, and where their results go.
struct row_tile {
  QARITH_INLINE row_tile(const packed_rows& a, const tile_target& t)
      : codes(a.codes + t.first_row * a.stride),
        stride(a.stride),
        count(t.rows),
        terms(reinterpret_cast<const std::uint32_t*>(a.arranged) + t.first_row),
        zero_points(a.zero_points + t.first_row),
        out(t.out),
        out_stride(t.stride) {}

  const std::uint8_t* codes;
  std::size_t stride;  // from one group of Unit::rows to the next
  std::size_t count;
  const std::uint32_t* terms;  // zb * sum a, for each row
  const std::int32_t* zero_points;
  std::int32_t* out;
  std::size_t out_stride;
};

// Turns the raw sums of a tile into accumulators and stores them, a row at a time.
template <std::size_t Vectors, bool Plain = false>
class tile_writer {
 public:
  QARITH_INLINE tile_writer(const row_tile& a, std::size_t top, const panels& b, std::size_t column)
      : terms_(a.terms + top),
        zero_points_(a.zero_points + top),
        out_(a.out + top * a.out_stride + column),
        stride_(a.out_stride),
        last_bytes_((b.columns - column - (Vectors - 1) * lanes) * 4) {
    QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
      column_sums_[v] = u32v{};
      if constexpr (!Plain) column_sums_[v] = load<u32v>(b.sums + column + v * lanes);
    }
  }

  QARITH_INLINE void write(std::size_t r, const u32v (&found)[Vectors]) {
    u32v term = {};
    u32v zero_point = {};
    if constexpr (!Plain) {
      term = broadcast<u32v>(terms_ + r);
      zero_point = broadcast<u32v>(zero_points_ + r);
    }
    QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
      const u32v totals = found[v] - (term + zero_point * column_sums_[v]);
      store_first(out_ + v * lanes, totals,
                  masks_columns && Vectors <= 2 && v + 1 == Vectors ? last_bytes_ : vector_bytes);
    }
    out_ += stride_;
    asm("" : "+r"(out_));  // or the compiler keeps every address of the tile, and spills them
  }

 private:
  const std::uint32_t* terms_;
  const std::int32_t* zero_points_;
  std::int32_t* out_;
  std::size_t stride_, last_bytes_;
  u32v column_sums_[Vectors];
};

// Subtracts zb * sum a from one row's results, where each column has its own zb.
inline void subtract_column_zero_points(std::int32_t row_sum, const panels& b, std::int32_t* out) {
  const std::int32_t* const zero_points = b.zero_points;
  const std::size_t columns = b.columns;
  for (std::size_t j = 0; j < columns; j += lanes) {
    const u32v terms = splat<u32v>(row_sum) * load<u32v>(zero_points + j);
    if (j + lanes <= columns) [[likely]] {
      store(out + j, load<u32v>(out + j) - terms);
    } else {
      store_first_apart(out + j, as<u8v>(load_lanes<u32v>(out + j, columns - j) - terms),
                        (columns - j) * 4);
    }
  }
}

// With few rows the weights stream from memory, faster than the core's own prefetcher asks.
template <std::size_t Vectors>
QARITH_INLINE void prefetch_weights(const std::uint8_t* b, std::size_t panel_pitch) {
  QARITH_UNROLL for (std::size_t v = 0; v < Vectors; v += vectors_per_panel) {
    prefetch_ahead<quad_bytes>(b + vector_offset(v, panel_pitch), Vectors == 1 ? 8192 : 1536);
  }
}

// The inner loop itself. Each step takes one turn at each of the `Sets` sets of sums.
template <class Unit, std::size_t Rows, std::size_t Sets, std::size_t Count, std::size_t Vectors>
QARITH_INLINE void add_dot_products(typename Unit::sums (&sums)[Count][Vectors],
                                    const std::uint8_t* a, std::size_t stride,
                                    const std::uint8_t* b, std::size_t pitch, std::size_t steps) {
  constexpr std::size_t groups = Rows / Unit::rows;
  for (std::size_t step = 0; step < steps; ++step) {
    QARITH_UNROLL for (std::size_t i = 0; i < Sets * Unit::passes; ++i, a += Unit::left_bytes) {
      const std::size_t pass = i % Unit::passes;
      if constexpr (Rows <= 2 && (vector_bytes < cache_line || Vectors == 1)) {
        if (pass == 0) prefetch_weights<Vectors>(b, pitch);
      }
      decltype(Unit::right(b, 0)) right[Vectors];
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
        right[v] = Unit::right(b + vector_offset(v, pitch), pass);
      }
      QARITH_UNROLL for (std::size_t g = 0; g < groups; ++g) {
        const auto left = Unit::left(a + g * stride);
        const std::size_t row = i / Unit::passes * groups + g;
        QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
          sums[row][v] = Unit::accumulate(sums[row][v], left, right[v]);
        }
      }
      if (pass + 1 == Unit::passes) b += Unit::quads * quad_bytes;
    }
  }
  pin_to_registers(sums);
}

template <class Unit>
inline constexpr bool has_plain_sums = requires { Unit::plain_sums; };

template <class Unit>
struct dot_product_loop {
  static constexpr std::size_t row_step = Unit::rows;
  static constexpr std::size_t vectors(std::size_t rows) { return Unit::vectors(rows); }

  // Fills columns [begin, end), which are whole tiles, for all the rows, a tile's worth at a time.
  template <std::size_t Rows, std::size_t Vectors>
  __attribute__((noinline)) static void run(const row_tile& rows, const panels& columns,
                                            std::size_t begin, std::size_t end) {
    constexpr std::size_t groups = Rows / Unit::rows;
    // With so few sums, each dot product would wait for the one before, so successive steps use
    // different sets of sums.
    constexpr std::size_t sets =
        std::is_same_v<typename Unit::sums, u32v> && Unit::passes == 1 && Rows * Vectors <= 2 ? 4
                                                                                              : 1;
    const std::size_t steps = divide_up(columns.depth, 4 * Unit::quads * sets);
    const std::size_t pitch = panel_bytes(columns.depth);
    const std::size_t stride = rows.stride;
    for (std::size_t top = 0, column = begin; top < rows.count;) {
      typename Unit::sums sums[sets * groups][Vectors];
      QARITH_UNROLL for (std::size_t i = 0; i < sets * groups * Vectors; ++i) {
        sums[i / Vectors][i % Vectors] = typename Unit::sums{};
      }
      add_dot_products<Unit, Rows, sets>(sums, rows.codes + top / Unit::rows * stride, stride,
                                         column_codes(columns, column), pitch, steps);
      tile_writer<Vectors, has_plain_sums<Unit>> writer(rows, top, columns, column);
      QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r) {
        if (Unit::rows > 1 && r + 1 == Rows && top + r == rows.count)
          break;  // the last group may be short
        u32v found[Vectors];
        QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
          found[v] = Unit::row(sums[r / Unit::rows][v], r % Unit::rows);
          QARITH_UNROLL for (std::size_t set = 1; set < sets; ++set) found[v] +=
              Unit::row(sums[set * groups + r][v], 0);
        }
        writer.write(r, found);
      }
      column += Vectors * lanes;
      if (column == end) {
        column = begin;
        top += Rows;
      }
    }
  }
};

// Runs the loop over all the columns. Those before `whole` take its widest tile for this many rows,
// and the rest go one panel at a time.
template <class Loop, std::size_t Rows, class RowTile, class Panels>
QARITH_INLINE void cover_wide_then_narrow(const RowTile& a, const Panels& b, std::size_t whole) {
  constexpr std::size_t wide = Loop::vectors(Rows);
  const std::size_t width = round_up(b.columns, panel_columns);
  if (whole != 0) Loop::template run<Rows, wide>(a, b, 0, whole);
  if constexpr (wide > vectors_per_panel) {
    // A narrow tile with so few sums is limited by latency, so a wide tile that recomputes some
    // columns is no slower.
    if (Rows * vectors_per_panel <= 2 && whole != 0 && (!masks_columns || width == b.columns) &&
        width - whole > panel_columns) {
      Loop::template run<Rows, wide>(a, b, width - wide * lanes, width);
    } else if (whole != width) {
      Loop::template run<Rows, vectors_per_panel>(a, b, whole, width);
    }
  }
}

// Covers the columns with tiles of three panels and of two. It avoids a tile of one panel, whose
// speed is limited by its loads.
template <class Loop, std::size_t Rows>
QARITH_INLINE void cover_in_threes_and_twos(const row_tile& a, const panels& b, std::size_t whole) {
  const std::size_t width = round_up(b.columns, panel_columns);
  if ((width - whole) / panel_columns % 2 != 0 && whole != 0) whole -= 3 * panel_columns;
  const std::size_t pairs_end = whole + round_down(width - whole, 2 * panel_columns);
  if (whole != 0) Loop::template run<Rows, 3>(a, b, 0, whole);
  if (whole != pairs_end) Loop::template run<Rows, 2>(a, b, whole, pairs_end);
  if (pairs_end != width) Loop::template run<Rows, 1>(a, b, pairs_end, width);
}

// Runs the loop that is made for the tile's count of rows.
template <class Loop, std::size_t Rows, class RowTile, class Panels>
void multiply_tile(const RowTile& a, const Panels& b) {
  if constexpr (Rows > Loop::row_step) {
    if (a.count <= Rows - Loop::row_step) return multiply_tile<Loop, Rows - Loop::row_step>(a, b);
  }
  constexpr bool vector_panels = std::is_same_v<Panels, panels> && vectors_per_panel == 1;
  const std::size_t whole = round_down(
      vector_panels ? b.columns : round_up(b.columns, panel_columns), Loop::vectors(Rows) * lanes);
  if constexpr (vector_panels && Rows == 8) {
    cover_in_threes_and_twos<Loop, Rows>(a, b, whole);
  } else {
    // Long panels that are read for so few rows come from memory faster one at a time.
    cover_wide_then_narrow<Loop, Rows>(a, b,
                                       vector_panels && Rows <= 2 && b.depth >= 256 ? 0 : whole);
  }
}

// A unit that does not read packed rows as they are has `arrange(from, stride, to, depth)`, which
// rewrites one group of rows.
template <class Unit>
inline constexpr bool rearranges = Unit::passes * Unit::left_bytes != 4 * Unit::quads;

template <class Unit>
constexpr std::size_t arranged_stride(std::size_t depth) {
  return round_up(depth, cache_line) / (4 * Unit::quads) * Unit::passes * Unit::left_bytes +
         cache_line;
}

// The arranged form of a strip starts with row_tile's terms. The unit's own codes follow, if any.
constexpr std::size_t term_bytes(std::size_t rows) { return round_up(rows * 4, cache_line); }

template <class Unit>
std::size_t arranged_bytes(std::size_t rows, std::size_t depth) {
  return term_bytes(rows) +
         (rearranges<Unit> ? divide_up(rows, Unit::rows) * arranged_stride<Unit>(depth) : 0);
}

template <class Unit>
void arrange(const code_matrix& /*packed*/, const packed_rows& a, const panels& b) {
  const auto zero_point = static_cast<std::uint32_t>(b.zero_point);
  std::size_t row = 0;
  for (; row + 2 * lanes <= a.rows; row += lanes)
    store(a.arranged + 4 * row, load<u32v>(a.sums + row) * zero_point);
  // The last go four at a time, as they were stored: a wider load would wait for those stores.
  using four_lanes = std::uint32_t __attribute__((vector_size(16)));
  for (; row < a.rows; row += 4)
    store(a.arranged + 4 * row, load<four_lanes>(a.sums + row) * zero_point);
  if constexpr (rearranges<Unit>) {
    auto* to = reinterpret_cast<std::uint8_t*>(a.arranged) + term_bytes(a.rows);
    for (std::size_t i = 0; i < a.rows; i += Unit::rows, to += arranged_stride<Unit>(a.depth)) {
      // A group that runs past the last row repeats it.
      Unit::arrange(a.codes + i * a.stride, i + 1 < a.rows ? a.stride : 0, to, a.depth);
    }
  }
}

template <class Unit, std::size_t TileRows = Unit::tile_rows>
void multiply_band(const packed_rows& a, const panels& b, const tile_target& t) {
  // The whole tiles, then what is left. `t` is copied field by field, as in columns_of.
  for (tile_target part{t.first_row, t.rows, t.out, t.stride}; part.rows != 0;) {
    const std::size_t count = part.rows < TileRows ? part.rows : round_down(part.rows, TileRows);
    row_tile rows(a, take_rows(part, count));
    if constexpr (rearranges<Unit>) {
      rows.stride = arranged_stride<Unit>(a.depth);
      rows.codes = reinterpret_cast<const std::uint8_t*>(a.arranged) + term_bytes(a.rows) +
                   (part.first_row - count) / Unit::rows * rows.stride;
    }
    multiply_tile<dot_product_loop<Unit>, TileRows>(rows, b);
  }
  for (std::size_t r = 0; b.zero_points != nullptr && r < t.rows; ++r) {
    subtract_column_zero_points(a.sums[t.first_row + r], b, t.out + r * t.stride);
  }
}

template <class Unit, std::size_t TileRows = Unit::tile_rows>
constexpr gemm_kernels gemm_kernels_for() {
  return {.tile_rows = TileRows,
          .product_cost = product_cost,
          .signed_rows = signed_rows,
          .arranges_any_rows = false,
          .column_step = masks_columns ? 1 : panel_columns,
          .arranged_bytes = &arranged_bytes<Unit>,
          .pack_rows = nullptr,
          .arrange = &arrange<Unit>,
          .pack_columns = nullptr,
          .multiply = &multiply_band<Unit, TileRows>};
}
