// Widens the operands of widening_loop.inl to 16 bits, and sums the cross terms that it needs for
// Winograd's inner product.

// In a widened tile, each quad of K takes one vector: codes 0 and 2 of each of the four rows, and
// then, from this offset in bytes, their codes 1 and 3.
inline constexpr std::size_t odd_codes = vector_bytes / 2;

// Writes the tile's codes minus their zero points, as 16-bit values. Returns each row's cross
// terms: the sum of a0 * a1 + a2 * a3 over its quads.
QARITH_INLINE u32v widen_tile(const four_rows& tile, u32v zero_points, std::size_t depth,
                              std::uint8_t* to) {
  tile.pad(zero_points);
  const u8v picks[2] = {as<u8v>(splat<u16v>(0x0001)), as<u8v>(splat<u16v>(0x0100))};
  const i16v zeros = multiply_add_byte_pairs(picks[0], as_quads(zero_points));
  const std::uint8_t* from = tile.codes();
  u32v cross_terms = {};
  for (const std::uint8_t* const end = from + steps_in(depth) * step_bytes; from != end;
       from += step_bytes, to += 2 * step_bytes) {
    QARITH_UNROLL for (std::size_t at = 0; at < step_bytes; at += vector_bytes) {
      const u8v codes = load<u8v>(from + at);
      const i16v even = multiply_add_byte_pairs(picks[0], codes) - zeros;
      const i16v odd = multiply_add_byte_pairs(picks[1], codes) - zeros;
      store_segments(to + at, step_bytes, even);
      store_segments(to + at + odd_codes, step_bytes, odd);
      cross_terms += multiply_add_pairs(even, odd);
    }
  }
  return cross_terms + swap_chunks(cross_terms);
}

// On the first call, sums b0 * b1 + b2 * b3 over the quads of the last 8 columns of each panel.
inline void ensure_cross_terms(const noted_panels& b) {
  if (b.statistics->has_cross_terms) return;
  const std::size_t bytes = divide_up(b.depth, 4) * quad_bytes;
  for (std::size_t j = 0; j < b.columns; j += panel_columns) {
    const std::uint8_t* const codes = column_codes(b, j + lanes);
    u32v terms = {};
    for (std::size_t at = 0; at < bytes; at += quad_bytes) {
      const u8v quads = load<u8v>(codes + at);
      terms +=
          multiply_add_pairs(widening_unit::right_of(quads, 0), widening_unit::right_of(quads, 1));
    }
    store(b.cross_terms + j / 2, terms);
  }
  b.statistics->has_cross_terms = true;
}

// On the first call, fills the widened copy of the slab. Each vector of the panels becomes two:
// codes 0 and 2 of its quads, and then codes 1 and 3.
inline void widen_panels(const noted_panels& b) {
  if (b.widened->filled) return;
  auto* to = reinterpret_cast<std::uint8_t*>(b.widened + 1);
  const std::uint8_t* from = b.codes;
  for (const std::uint8_t* const end = column_codes(b, round_up(b.columns, panel_columns));
       from != end; from += vector_bytes, to += 2 * vector_bytes) {
    const u8v quads = load<u8v>(from);
    store(to, widening_unit::right_of(quads, 0));
    store(to + vector_bytes, widening_unit::right_of(quads, 1));
  }
  b.widened->filled = true;
}
