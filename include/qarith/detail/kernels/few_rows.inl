// Multiplies a few rows of A by B as the caller stores it. Each weight is used so seldom that
// packing B would cost more than the product. Each row is widened to 16 bits and its zero point
// subtracted, so the sums of B's columns are not needed. Pairs of rows take turns at a piece of B
// while it is in cache.

// In a widened row, each vector of codes becomes two: its even-numbered codes, and then its
// odd-numbered ones. The row is padded with zeros, and followed by a vector that adds up to its
// sum.
inline std::size_t widened_row_bytes(std::size_t depth) {
  return 2 * round_up(depth, vector_bytes) + vector_bytes;
}

QARITH_IF_USED
void widen_rows(const code_matrix& a, const packed_rows& strip, const panels& /*b*/) {
  const u8v flips = splat<u8v>(a.flip);
  const std::size_t depth = a.columns;
  std::byte* to = strip.arranged;
  for (std::size_t r = 0; r < a.rows; ++r, to += vector_bytes) {
    const i16v zero_point = splat<i16v>(strip.zero_points[r]);
    u32v sums = {};
    for (std::size_t k = 0; k < depth; k += vector_bytes, to += 2 * vector_bytes) {
      const std::uint8_t* const from = a.data + r * a.row_stride + k;
      const std::size_t count = least(depth - k, vector_bytes);
      const u16v codes = as<u16v>(
          (count == vector_bytes ? load<u8v>(from) : load_row_end(a, from, count)) ^ flips);
      const i16v left = splat<i16v>(count) - iota<i16v>() * 2;
      const i16v even = ((as<i16v>(codes << 8) >> 8) - zero_point) & (left > 0);
      const i16v odd = ((as<i16v>(codes) >> 8) - zero_point) & (left > 1);
      store(to, even);
      store(to + vector_bytes, odd);
      sums += multiply_add_pairs(even + odd, splat<i16v>(1));
    }
    store(to, sums);
  }
}

// With more rows than this, packing B pays.
inline constexpr std::size_t most_unpacked_rows = vector_bytes == 64 ? 4 : 6;

// The sums of one row. The padding keeps those of different rows out of each other's cache sets.
using row_sums = std::uint32_t[few_row_columns + 4 * panel_columns];

// The arranged form of a strip is its widened rows, and then room for their sums.
inline std::size_t row_sums_offset(std::size_t rows, std::size_t depth) {
  return round_up(rows * widened_row_bytes(depth), cache_line);
}

inline std::size_t few_row_bytes(std::size_t rows, std::size_t depth) {
  return row_sums_offset(rows, depth) + rows * sizeof(row_sums);
}

// Multiplies two rows of B by two codes of A, and adds the products to `sums`. Each row is read as
// 16-bit words, which hold two columns each. `flips` makes the low byte unsigned and the high byte
// signed, so that a word equals low + 256 * high. It is then enough to sum the products of whole
// words and those of high bytes: the caller recovers the low bytes' by subtraction.
template <std::size_t Rows>
QARITH_INLINE void add_two_rows(u16v first, u16v second, u16v flips, const i16v (&a)[Rows],
                                u32v (&sums)[Rows][4]) {
  const i16v words[2] = {as<i16v>(zip<0>(first, second) ^ flips),
                         as<i16v>(zip<1>(first, second) ^ flips)};
  QARITH_UNROLL for (std::size_t i = 0; i < 4 * Rows; ++i) {
    const std::size_t v = i / Rows;
    sums[i % Rows][v] =
        add_pair_products(sums[i % Rows][v], a[i % Rows], words[v / 2] >> (v % 2 * 8));
  }
}

// Adds the products of rows [k, k + 8) of a B that is stored as [K, N]. The rows of A are `stride`
// apart.
template <std::size_t Rows>
QARITH_INLINE void add_eight_rows(const std::byte* a, std::size_t stride, const code_matrix& b,
                                  std::size_t k, row_sums* totals) {
  constexpr std::size_t rows_per_pass = 8;
  const u16v flips = splat<u16v>(b.flip * 0x0101 ^ 0x8000);
  // Row pairs are (0, 2), (4, 6), (1, 3) and (5, 7).
  const auto row_of = [](std::size_t i)
                          __attribute__((always_inline)) { return i % 4 * 2 + i / 4; };
  const std::byte* const codes = a + 2 * round_down(k, vector_bytes) + k % vector_bytes;
  const auto load_left = [&](std::size_t pair, i16v(&left)[Rows]) __attribute__((always_inline)) {
    QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r) left[r] =
        broadcast<i16v>(codes + r * stride + pair / 2 * vector_bytes + pair % 2 * 4);
  };
  const auto add_to_totals = [&](std::size_t j, auto add) __attribute__((always_inline)) {
    u32v sums[Rows][4];
    QARITH_UNROLL for (std::size_t i = 0; i < 4 * Rows; ++i) sums[i / 4][i % 4] =
        load<u32v>(totals[i / 4] + j + i % 4 * lanes);
    if constexpr (Rows > 1) pin_to_registers(sums);
    add(sums);
    QARITH_UNROLL for (std::size_t i = 0; i < 4 * Rows; ++i)
        store(totals[i / 4] + j + i % 4 * lanes, sums[i / 4][i % 4]);
  };

  std::size_t j = 0;
  if (k + rows_per_pass <= b.rows) [[likely]] {
    i16v left[rows_per_pass / 2][Rows];
    QARITH_UNROLL for (std::size_t i = 0; i < rows_per_pass / 2; ++i) load_left(i, left[i]);
    const std::uint8_t* const top = b.data + k * b.row_stride;
    const std::size_t whole = round_down(b.columns, vector_bytes);
    const bool overreads = can_overread(b, top + (rows_per_pass - 1) * b.row_stride + whole);
    for (const std::size_t end = overreads ? b.columns : whole; j < end; j += vector_bytes) {
      add_to_totals(j, [&](u32v(&sums)[Rows][4]) __attribute__((always_inline)) {
        const std::uint8_t* from = top + j;
        const void* ahead = address_after(from, rows_per_pass * b.row_stride);
        keep_as_one_counter(from);
        keep_as_one_counter(ahead);
        QARITH_UNROLL for (std::size_t i = 0; i < rows_per_pass; i += 2) {
          const std::size_t first = row_of(i) * b.row_stride, second = row_of(i + 1) * b.row_stride;
          prefetch_ahead<1>(ahead, first);
          prefetch_ahead<1>(ahead, second);
          add_two_rows(load<u16v>(from + first), load<u16v>(from + second), flips, left[i / 2],
                       sums);
        }
      });
    }
  }
  // What is left at B's edges. Past its last row, A has zeros.
  for (; j < b.columns; j += vector_bytes) {
    const auto row_end = [&](std::size_t i) __attribute__((always_inline)) {
      const std::uint8_t* const from = b.data + least(k + row_of(i), b.rows - 1) * b.row_stride + j;
      return as<u16v>(j + vector_bytes <= b.columns ? load<u8v>(from)
                                                    : load_row_end(b, from, b.columns - j));
    };
    // These loads may call a function, so they come before the sums are in registers.
    u16v right[rows_per_pass];
    for (std::size_t i = 0; i < rows_per_pass; ++i) right[i] = row_end(i);
    add_to_totals(j, [&](u32v(&sums)[Rows][4]) __attribute__((always_inline)) {
      QARITH_UNROLL for (std::size_t i = 0; i < rows_per_pass; i += 2) {
        i16v left[Rows];
        load_left(i / 2, left);
        add_two_rows(right[i], right[i + 1], flips, left, sums);
      }
    });
  }
}

// Separates the two columns of each word, and puts the columns back in order.
QARITH_INLINE void separate_columns(std::uint32_t a_sum, u32v (&sums)[4]) {
  // Segment s of sums[q] first gets the four columns from 16s + 4q on.
  QARITH_UNROLL for (std::size_t h = 0; h < 2; ++h) {
    const u32v high = sums[2 * h + 1];
    const u32v low = sums[2 * h] - (high << 8);
    sums[2 * h] = zip<0>(low, high + 128 * a_sum);
    sums[2 * h + 1] = zip<1>(low, high + 128 * a_sum);
  }
  transpose_segments(sums);
}

// Sums columns [j, j + 4) of a B that is stored as [N, K].
template <std::size_t Rows>
QARITH_INLINE void sum_four_columns(const std::byte* a, std::size_t stride, const code_matrix& b,
                                    std::size_t j, row_sums* totals) {
  const code_matrix by_column{b.data, b.columns, b.rows, b.column_stride, 1, b.flip};
  const u8v flips = splat<u8v>(b.flip);
  const std::size_t whole = round_down(b.rows, vector_bytes);
  const std::uint8_t* columns[4];
  QARITH_UNROLL for (std::size_t c = 0; c < 4; ++c) {
    columns[c] = b.data + least(j + c, b.columns - 1) * b.column_stride;
  }
  // One row keeps its even and its odd codes' sums apart, so that neither waits for the other.
  u32v sums[2][4] = {};
  const auto add = [&](std::size_t c, std::size_t k, u8v codes) __attribute__((always_inline)) {
    const u16v pairs = as<u16v>(codes ^ flips);
    QARITH_UNROLL for (std::size_t i = 0; i < 2 * Rows; ++i) {
      const std::size_t odd = i / Rows;
      sums[i % 2][c] = add_pair_products(
          sums[i % 2][c], load<i16v>(a + i % Rows * stride + 2 * k + odd * vector_bytes),
          as<i16v>(odd != 0 ? pairs >> 8 : pairs & 0xFF));
    }
  };
  for (std::size_t k = 0; k < whole; k += vector_bytes) {
    QARITH_UNROLL for (std::size_t c = 0; c < 4; ++c) {
      prefetch_ahead<1>(columns[c] + k, 4 * b.column_stride);
      add(c, k, load<u8v>(columns[c] + k));
    }
  }
  pin_to_registers(sums);
  QARITH_UNROLL for (std::size_t c = 0; c < 4; ++c) {
    if (whole != b.rows) add(c, whole, load_row_end(by_column, columns[c] + whole, b.rows - whole));
    if constexpr (Rows == 1) sums[0][c] += sums[1][c];
  }
  QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r)
      store_piece<16>(totals[r] + j, totals_of_four(sums[r]));
}

// `part` is a stretch of B's rows if it is RowMajor, and else of its columns.
template <std::size_t Rows, bool RowMajor>
__attribute__((noinline)) void sum_part(const std::byte* a, std::size_t stride,
                                        const code_matrix& matrix, interval part,
                                        row_sums* totals) {
  const code_matrix b = matrix;  // a copy, which the compiler knows that no store changes
  for (std::size_t i = part.begin; i < part.end; i += RowMajor ? 8 : 4) {
    if constexpr (RowMajor) add_eight_rows<Rows>(a, stride, b, i, totals);
    if constexpr (!RowMajor) sum_four_columns<Rows>(a, stride, b, i, totals);
  }
}

QARITH_IF_USED
void multiply_few_rows(const packed_rows& a, const panels& columns, const tile_target& t) {
  auto* const totals = reinterpret_cast<row_sums*>(a.arranged + row_sums_offset(a.rows, a.depth));
  const code_matrix& b = *columns.unpacked;
  const std::size_t width = b.columns;
  const std::size_t rows = t.rows;
  const std::byte* const widened = a.arranged;
  const std::size_t stride = widened_row_bytes(a.depth);
  const bool row_major = b.row_stride != 1;
  for (std::size_t r = 0; r < rows; ++r) {
    for (std::size_t j = row_major ? 0 : round_down(width - 1, lanes);
         j < round_up(width, vector_bytes); j += lanes) {
      store(totals[r] + j, u32v{});
    }
  }
  const std::size_t lines = row_major ? b.rows : width;
  const std::size_t step = rows <= 2 ? lines : 16;
  for (std::size_t i = 0; i < lines; i += step) {
    for (std::size_t r = 0; r < rows; r += 2) {
      const auto sum = r + 1 == rows ? row_major ? &sum_part<1, true> : &sum_part<1, false>
                       : row_major   ? &sum_part<2, true>
                                     : &sum_part<2, false>;
      sum(widened + r * stride, stride, b, {i, least(i + step, lines)}, totals + r);
    }
  }
  const std::int32_t* const each_zero_point = columns.zero_points;
  const u32v one_zero_point = splat<u32v>(columns.zero_point);
  for (std::size_t r = 0; r < rows; ++r) {
    const std::uint32_t a_sum =
        reduce<fold::sum>(load<u32v>(widened + (r + 1) * stride - vector_bytes));
    std::int32_t* const out = t.out + r * t.stride;
    for (std::size_t first = 0; first < width; first += vector_bytes) {
      u32v sums[4];
      QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) sums[v] =
          load<u32v>(totals[r] + first + v * lanes);
      if (row_major) separate_columns(a_sum, sums);
      QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
        const std::size_t j = first + v * lanes;
        if (j >= width) break;
        const u32v zero_points =
            each_zero_point != nullptr ? load<u32v>(each_zero_point + j) : one_zero_point;
        if (j + lanes <= width) [[likely]] {
          store(out + j, sums[v] - zero_points * a_sum);
        } else {
          store_first_apart(out + j, as<u8v>(sums[v] - zero_points * a_sum), (width - j) * 4);
        }
      }
    }
  }
}

QARITH_IF_USED
const gemm_kernels& unpacked_row_kernels(backend /*tag*/) {
  static constexpr gemm_kernels kernels{.tile_rows = most_unpacked_rows,
                                        .product_cost = product_cost,
                                        .signed_rows = signed_rows,
                                        .arranges_any_rows = true,
                                        .column_step = 1,
                                        .arranged_bytes = &few_row_bytes,
                                        .pack_rows = nullptr,
                                        .arrange = &widen_rows<>,
                                        .pack_columns = nullptr,
                                        .multiply = &multiply_few_rows<>,
                                        .worth_packing = vector_bytes == 64 ? 1 << 18 : 1 << 20};
  return kernels;
}
