// The loop for tiles of 2 to 4 rows that is exact for any codes. Both operands are widened to 16
// bits and multiplied with vpmaddwd. A's zero points are subtracted as it is widened.
//
// The last 8 columns of each panel can use Winograd's inner product,
//   (a0 + b1)(a1 + b0) = a0 b0 + a1 b1 + a0 a1 + b0 b1,
// which trades a multiply for an addition. That helps because a core has more pipes that can add
// than pipes that can multiply. The cross terms a0 a1 and b0 b1 are unwanted. Their sums depend on
// the row alone and on the column alone, so they are computed ahead and subtracted at the start.

struct widening_loop {
  static constexpr std::size_t least_rows = 2;

  // Writes the accumulators of columns [column, end), for each of the tiles.
  template <std::size_t Rows, std::size_t Vectors>
  QARITH_INLINE static void run(const planned_tiles& tiles, const noted_panels& b,
                                std::size_t column, std::size_t end) {
    if constexpr (Rows == tile_height && Vectors == vectors_per_panel) {
      if (b.statistics != nullptr && b.statistics->has_cross_terms) {
        return b.widened != nullptr && b.widened->filled
                   ? run_form<Rows, Vectors, form::widened>(tiles, b, column, end)
                   : run_form<Rows, Vectors, form::crossed>(tiles, b, column, end);
      }
    }
    run_form<Rows, Vectors, form::plain>(tiles, b, column, end);
  }

  // Writes the accumulators of the columns from `first` on, one at a time, for each of the tiles.
  __attribute__((noinline)) static void run_lone_columns(const planned_tiles& tiles,
                                                         std::size_t rows, const noted_panels& b,
                                                         std::size_t first) {
    for (planned_tiles tile = tiles;; tile = tile.rest()) {
      for (std::size_t j = first; j < b.columns; ++j) run_column(tile, rows, b, j);
      if (tile.count == 1) return;
    }
  }

 private:
  // Writes the accumulators of a single column of one tile. The four rows share one vector, so this
  // takes a quarter of the time that a vector of columns does.
  QARITH_INLINE static void run_column(const planned_tiles& tile, std::size_t rows,
                                       const noted_panels& columns, std::size_t column) {
    const std::uint8_t* a = tile_layout::codes(tile.plan);
    const std::uint8_t* b = column_codes(columns, column);
    const u32v picks =
        iota<u32v>() < tile_height ? splat<u32v>(0x80028000) : splat<u32v>(0x80038001);
    u32v sums = {};
    for (const std::uint8_t* const end = b + panel_bytes(columns.depth); b != end;) {
      u32v chunk = {};
      QARITH_UNROLL for (std::size_t q = 0; q < 4; ++q, a += vector_bytes, b += quad_bytes) {
        chunk += multiply_add_pairs(load<i16v>(a), pick_bytes(broadcast<u8v>(b), picks));
      }
      sums += opaque(chunk);
    }
    const i32v totals =
        as<i32v>(sums + swap_chunks(sums) + as<u32v>(load_twice(tile.plan->starts)));
    QARITH_UNROLL for (std::size_t r = 0; r < tile_height; ++r) {
      if (r < rows) tile.out[r * tile.stride + column] = totals[r];
    }
  }

  // What the loop reads of B: only the panels (plain), the panels and their cross terms (crossed),
  // or the widened copy and the cross terms (widened). The last two use Winograd's inner product.
  enum class form : std::uint8_t { plain, crossed, widened };

  template <std::size_t Rows, std::size_t Vectors, form Form>
  __attribute__((noinline)) static void run_form(const planned_tiles& planned,
                                                 const noted_panels& columns, std::size_t begin,
                                                 std::size_t end) {
    // Quads for each iteration. One quad too many is harmless, as A is padded with zeros.
    constexpr std::size_t stride = Rows <= 2 ? 2 : 1;
    constexpr std::size_t growth = Form == form::widened ? 2 : 1;
    const std::size_t a_bytes = divide_up(columns.depth, 4 * stride) * stride * vector_bytes;
    const std::size_t pitch = growth * panel_bytes(columns.depth);
    const std::uint8_t* const first_panel =
        (Form == form::widened ? reinterpret_cast<const std::uint8_t*>(columns.widened + 1)
                               : columns.codes) +
        begin / panel_columns * pitch;
    const std::uint32_t* const cross_terms = columns.cross_terms;
    for (planned_tiles tile = planned;; tile = tile.rest()) {
      const std::uint8_t* const first = tile_layout::codes(tile.plan);
      const std::uint8_t* panel = first_panel;
      for (std::size_t j = begin; j < end; j += panel_columns, panel += pitch) {
        u32v sums[Rows][Vectors];
        QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) {
          const std::size_t r = i / Vectors;
          sums[r][i % Vectors] = Form == form::plain || i % Vectors == 0
                                     ? broadcast<u32v>(tile.plan->starts + r)
                                     : broadcast<u32v>(tile.plan->crossed_starts + r) -
                                           load<u32v>(cross_terms + j / 2);
        }
        const std::uint8_t* b = panel;
        for (const std::uint8_t* a = first; a != first + a_bytes;
             a += stride * vector_bytes, b += stride * growth * quad_bytes) {
          add_quad<Form>(a, b, sums);
          if constexpr (stride == 2) add_quad<Form>(a + vector_bytes, b + quad_bytes, sums);
        }
        store_totals(sums, tile.out + j, tile.stride, end - j);
      }
      if (Rows < tile_height || tile.count == 1) return;
    }
  }

  template <form Form, std::size_t Rows, std::size_t Vectors>
  QARITH_INLINE static void add_quad(const std::uint8_t* a, const std::uint8_t* b,
                                     u32v (&sums)[Rows][Vectors]) {
    if constexpr (Form != form::widened) prefetch_quad<Rows>(b);
    i16v right[Vectors][2];
    QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
      if constexpr (Form == form::widened) {
        right[v][0] = opaque(load<i16v>(b + 2 * v * vector_bytes));
        right[v][1] = opaque(load<i16v>(b + (2 * v + 1) * vector_bytes));
      } else {
        const u8v quads = opaque(load<u8v>(b + v * vector_bytes));  // keeps it to one load
        right[v][0] = widening_unit::right_of(quads, 0);
        right[v][1] = widening_unit::right_of(quads, 1);
      }
    }
    QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r) {
      const i16v left[2] = {broadcast<i16v>(a + 4 * r), broadcast<i16v>(a + odd_codes + 4 * r)};
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
        u32v& s = sums[r][v];
        if (Form != form::plain && v == 1) {
          s = add_pair_products(s, pin_to_register(left[0]) + right[v][1],
                                pin_to_register(left[1]) + right[v][0]);
        } else if (Rows * Vectors <= 4) {
          // With so few sums, each addition to one would wait for the last, so it gets only one.
          s = opaque(s + add_pair_products(multiply_add_pairs(left[0], right[v][0]), left[1],
                                           right[v][1]));
        } else {
          s = add_pair_products(add_pair_products(s, left[0], right[v][0]), left[1], right[v][1]);
        }
      }
    }
  }
};
