// Copies B into panels, unsigned, and sums its columns.

// The address of column j's first quad. Its later quads follow at intervals of quad_bytes.
QARITH_INLINE std::uint8_t* column_codes(const panels& b, std::size_t j) {
  return b.codes + j / panel_columns * panel_bytes(b.depth) + j % panel_columns * 4;
}

// The offset in bytes from a tile's first vector of columns to its vector v, which may lie in a
// later panel. `panel_pitch` is the distance between panels.
QARITH_INLINE constexpr std::size_t vector_offset(std::size_t v, std::size_t panel_pitch) {
  return v / vectors_per_panel * panel_pitch + v % vectors_per_panel * vector_bytes;
}

// Deals a row's 4-byte pieces out to the vector's 16-byte segments in turn, like cards. A
// zip cannot move data between segments, and this makes the zips that follow leave the
// columns in order.
struct deal_pattern {
  static constexpr std::size_t source(std::size_t i, std::size_t n) {
    return i % 4 * (n / 4) + i / 4;
  }
};

// Four rows of `vector_bytes` columns become one quad for each column.
QARITH_INLINE void quads_from_rows(const u8v (&rows)[4], u8v (&quads)[4]) {
  u8v r[4];
  QARITH_UNROLL for (std::size_t i = 0; i < 4; ++i) {
    r[i] = as<u8v>(shuffle<deal_pattern>(as<u32v>(rows[i]), as<u32v>(rows[i])));
  }
  const u16v pairs[4] = {as<u16v>(zip<0>(r[0], r[1])), as<u16v>(zip<0>(r[2], r[3])),
                         as<u16v>(zip<1>(r[0], r[1])), as<u16v>(zip<1>(r[2], r[3]))};
  QARITH_UNROLL for (std::size_t i = 0; i < 4; i += 2) {
    quads[i] = as<u8v>(zip<0>(pairs[i], pairs[i + 1]));
    quads[i + 1] = as<u8v>(zip<1>(pairs[i], pairs[i + 1]));
  }
}

// Within each 16 bytes, quad j of vector i becomes quad i of vector j.
QARITH_INLINE void transpose_quads(const u32v (&v)[4], u8v (&quads)[4]) {
  const u32v pairs[4] = {zip<0>(v[0], v[1]), zip<0>(v[2], v[3]), zip<1>(v[0], v[1]),
                         zip<1>(v[2], v[3])};
  QARITH_UNROLL for (std::size_t i = 0; i < 4; i += 2) {
    quads[i] = as<u8v>(zip<0, 2>(pairs[i], pairs[i + 1]));
    quads[i + 1] = as<u8v>(zip<1, 2>(pairs[i], pairs[i + 1]));
  }
}

// Sixteen codes from each of `lanes` columns become four quads for each column.
QARITH_INLINE void quads_from_columns(const std::uint8_t* from, std::size_t stride,
                                      u8v (&quads)[4]) {
  u32v columns[4];
  QARITH_UNROLL for (std::size_t i = 0; i < 4; ++i) {
    columns[i] = as<u32v>(load_segments(from + i * stride, 4 * stride));
  }
  transpose_quads(columns, quads);
}

// Turns four rows into four vectors of quads, stores the first `vectors` of them, and adds each
// column's quad to its sum.
QARITH_INLINE void store_quads(const u8v (&rows)[4], std::size_t vectors, std::uint8_t* to,
                               std::size_t pitch, u32v (&sums)[4]) {
  u8v quads[4];
  quads_from_rows(rows, quads);
  QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
    if (v >= vectors) break;
    store(to + vector_offset(v, pitch), quads[v]);
    sums[v] = add_quads(sums[v], quads[v]);
  }
}

// Loads `count` codes from each of the first `present` of four rows, and touches no others. Without
// masked loads this code is long, and one call for all four saves the caller's registers only once.
__attribute__((noinline)) inline void load_short_rows(const std::uint8_t* first, std::size_t stride,
                                                      std::size_t present, std::size_t count,
                                                      u8v (&rows)[4]) {
  for (std::size_t i = 0; i < least(present, 4); ++i)
    rows[i] = load_first(first + i * stride, count);
}

// Loads four rows of `vector_bytes` columns from (k, j) on, with padding where they lie outside B.
QARITH_INLINE void load_edge_rows(const code_matrix& b, std::size_t k, std::size_t j,
                                  u8v (&rows)[4]) {
  const std::size_t count = least(b.columns - least(j, b.columns), vector_bytes);
  const u8v padding = splat<u8v>(panel_padding);
  const auto inside = iota<u8v>() < splat<u8v>(count);
  const std::size_t present = count == 0 ? 0 : b.rows - least(k, b.rows);
  const auto row = [&](std::size_t i) { return b.data + (k + i) * b.row_stride + j; };
  if (present >= 4 && can_overread(b, row(3))) {
    QARITH_UNROLL for (std::size_t i = 0; i < 4; ++i) rows[i] =
        inside ? load<u8v>(row(i)) ^ b.flip : padding;
    return;
  }
  constexpr bool masks = vector_bytes == cache_line;
  u8v found[4];
  if (!masks && present != 0) load_short_rows(row(0), b.row_stride, present, count, found);
  QARITH_UNROLL for (std::size_t i = 0; i < 4; ++i) {
    rows[i] = padding;
    if (i < present)
      rows[i] = inside ? (masks ? load_first(row(i), count) : found[i]) ^ b.flip : padding;
  }
}

// For B stored as [K, N].
inline void pack_row_major(const code_matrix& matrix, const panels& packed) {
  const code_matrix b = matrix;  // copies, which the compiler knows that no store changes
  const panels out = packed;
  // These rows are packed into every panel before the next ones, so B is read almost in order.
  constexpr std::size_t rows_per_pass = 32;
  const u8v flips = splat<u8v>(b.flip);
  const std::size_t depth = padded_depth(b.rows);
  const std::size_t pitch = panel_bytes(b.rows);
  const std::size_t stride = b.row_stride;
  const std::size_t width = round_up(b.columns, panel_columns);
  for (std::size_t top = 0; top < depth; top += rows_per_pass) {
    const std::size_t bottom = least(top + rows_per_pass, depth);
    for (std::size_t j = 0; j < width; j += vector_bytes) {
      const std::size_t vectors = least((width - j) / lanes, 4);
      const std::size_t whole =
          j + vector_bytes <= b.columns ? least(bottom, round_down(b.rows, 4)) : 0;
      std::uint8_t* to = column_codes(out, j) + top * panel_columns;
      u32v sums[4] = {};
      std::size_t k = top;
      for (; k < whole; k += 4, to += quad_bytes) {
        u8v rows[4];
        QARITH_UNROLL for (std::size_t i = 0; i < 4; ++i) {
          const std::uint8_t* const from = b.data + (k + i) * stride + j;
          prefetch_ahead<1>(from, rows_per_pass * stride);
          rows[i] = load<u8v>(from) ^ flips;
        }
        store_quads(rows, 4, to, pitch, sums);
      }
      for (; k < bottom; k += 4, to += quad_bytes) {
        u8v rows[4];
        load_edge_rows(b, k, j, rows);
        store_quads(rows, vectors, to, pitch, sums);
      }
      QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
        std::int32_t* const total = out.sums + j + v * lanes;
        if (v < vectors) store(total, load<u32v>(total) + sums[v]);
      }
    }
  }
}

// For B stored as [N, K]. It also handles any other strides, by gathering one code at a time.
inline void pack_column_major(const code_matrix& matrix, const panels& packed) {
  const code_matrix b = matrix;
  const panels out = packed;
  constexpr std::size_t step = 16;
  const u8v flips = splat<u8v>(b.flip);
  const std::size_t depth = padded_depth(b.rows);
  for (std::size_t j = 0; j < round_up(b.columns, panel_columns); j += lanes) {
    const std::size_t present = least(b.columns - least(j, b.columns), lanes);
    const std::size_t direct = present == lanes && b.row_stride == 1 ? round_down(b.rows, step) : 0;
    std::uint8_t* const to = column_codes(out, j);
    u32v sums = {};
    for (std::size_t k = 0; k < depth; k += step) {
      std::uint8_t edge[lanes * step];
      const std::uint8_t* from = edge;
      std::size_t stride = step;
      if (k < direct) [[likely]] {
        from = b.data + j * b.column_stride + k;
        stride = b.column_stride;
      } else {
        std::memset(edge, panel_padding ^ b.flip, sizeof edge);
        for (std::size_t c = 0; c < present; ++c) {
          for (std::size_t i = k; i < least(k + step, b.rows); ++i) {
            edge[c * step + i - k] = b.data[(j + c) * b.column_stride + i * b.row_stride];
          }
        }
      }
      u8v quads[4];
      quads_from_columns(from, stride, quads);
      QARITH_UNROLL for (std::size_t q = 0; q < 4; ++q) {
        store(to + k * panel_columns + q * quad_bytes, quads[q] ^ flips);
        sums = add_quads(sums, quads[q] ^ flips);
      }
    }
    store(out.sums + j, load<u32v>(out.sums + j) + sums);
  }
}

inline void pack_columns(const code_matrix& b, const panels& out) {
  // Each sum starts at -K * zb. The packers will add the padding to it along with the codes, so
  // that is subtracted here too.
  const u32v padding = splat<u32v>((padded_depth(b.rows) - b.rows) * panel_padding);
  for (std::size_t j = 0; j < round_up(b.columns, panel_columns); j += lanes) {
    const u32v zero_points =
        out.zero_points != nullptr ? load<u32v>(out.zero_points + j) : splat<u32v>(out.zero_point);
    store(out.sums + j, -(zero_points * splat<u32v>(b.rows) + padding));
  }
  if (b.column_stride == 1 && (b.row_stride != 1 || b.columns > 1)) return pack_row_major(b, out);
  pack_column_major(b, out);
}

inline column_packer column_kernel(backend /*tag*/) { return &pack_columns; }
