// A product that requantizes each tile while its sums are still in registers. Where K is short or N
// narrow, storing the sums and reading them back would take as long as the multiplies.
// conv_contract.hpp says what the operands are.

// Turns a unit for signed rows and unsigned weights round, so that it reads unsigned codes of A
// where they lie. The weights' zero point must be 128, which makes the sums of A's rows
// unnecessary.
template <class Unit>
struct unsigned_row_unit : quad_unit {
  QARITH_INLINE static u8v right(const std::uint8_t* b, std::size_t /*pass*/) {
    return load<u8v>(b) ^ 128;
  }
  QARITH_INLINE static u32v accumulate(u32v s, u8v a, u8v b) {
    return pin_to_register(Unit::accumulate(s, b, a));
  }
};

template <std::size_t Lanes>
struct down_pattern {
  static constexpr std::size_t source(std::size_t i, std::size_t n) { return (i + Lanes) % n; }
};

// Rows [top, end) in tiles of `Rows`, each over columns [begin, stop).
template <class Unit, std::size_t Rows, std::size_t Vectors>
__attribute__((noinline)) void multiply_to_codes(const code_product& given, interval rows,
                                                 interval columns) {
  const code_product p = given;
  const code_packer pack(p.codes);
  constexpr std::size_t width = Vectors * lanes;
  constexpr std::size_t rows_in_vector = 4 / Vectors;  // of codes
  for (std::size_t top = rows.begin; top < rows.end; top += Rows) {
    for (std::size_t j = columns.begin; j < columns.end; j += width) {
      u32v sums[Rows][Vectors];
      QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) {
        sums[i / Vectors][i % Vectors] = load<u32v>(p.starts + j + i % Vectors * lanes);
      }
      add_dot_products<Unit, Rows, 1>(sums, p.a + top * p.stride, p.stride, column_codes(p.b, j),
                                      panel_bytes(p.b.depth), divide_up(p.b.depth, 4));
      // A partial store may call a function, so all sums are requantized before the first store.
      u32v codes[divide_up(Rows, rows_in_vector)];
      QARITH_UNROLL for (std::size_t first = 0; first < Rows; first += rows_in_vector) {
        f32v y[4];
        QARITH_UNROLL for (std::size_t i = 0; i < 4; ++i) {
          y[i] = to_float(as<i32v>(sums[least(first + i / Vectors, Rows - 1)][i % Vectors]));
        }
        if (p.large_bias != nullptr) [[unlikely]] {
          QARITH_UNROLL for (std::size_t i = 0; i < 4; ++i) y[i] =
              add(y[i], load<f32v>(p.large_bias + j + i % Vectors * lanes));
        }
        QARITH_UNROLL for (std::size_t i = 0; i < 4; ++i) y[i] =
            multiply(y[i], load<f32v>(p.multipliers + j + i % Vectors * lanes));
        codes[first / rows_in_vector] = pin_to_register(as<u32v>(pack.in_order(y)));
      }
      std::uint8_t* out = p.out + top * p.out_stride + j;
      const std::size_t bytes = least(p.b.columns - j, width);
      QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r, out += p.out_stride) {
        u32v& row_codes = codes[r / rows_in_vector];
        if (bytes == width) [[likely]] {
          store_piece<width>(out, row_codes);
        } else {
          store_first_apart(out, as<u8v>(row_codes), bytes);
        }
        if constexpr (Vectors < 4)
          row_codes = shuffle<down_pattern<width / 4>>(row_codes, row_codes);
      }
    }
  }
}

template <class Unit, std::size_t Vectors>
QARITH_INLINE void cover_rows_to_codes(const code_product& p, interval columns) {
  const std::size_t sixes = round_down(p.rows, 6);
  const std::size_t twos = round_down(p.rows, 2);
  if (columns.size() == 0) return;
  if (sixes != 0) multiply_to_codes<Unit, 6, Vectors>(p, {0, sixes}, columns);
  if (twos != sixes) multiply_to_codes<Unit, 2, Vectors>(p, {sixes, twos}, columns);
  if (p.rows != twos) multiply_to_codes<Unit, 1, Vectors>(p, {twos, p.rows}, columns);
}

template <class Unit>
void requantizing_product(const code_product& p) {
  const std::size_t width = round_up(p.b.columns, lanes);
  const std::size_t fours = vector_bytes == 64 ? round_down(width, 4 * lanes) : 0;
  const std::size_t twos = round_down(width, 2 * lanes);
  if constexpr (vector_bytes == 64) cover_rows_to_codes<Unit, 4>(p, {0, fours});
  cover_rows_to_codes<Unit, 2>(p, {fours, twos});
  cover_rows_to_codes<Unit, 1>(p, {twos, width});
}

// Copies a run of codes as unsigned bytes, or with `Words` as int16 from which the zero point has
// been subtracted. It may write a vector more.
template <bool Words>
void ready_codes(const std::uint8_t* from, std::size_t count, std::uint8_t flip,
                 std::int32_t zero_point, std::uint8_t* to) {
  constexpr std::size_t step = Words ? vector_bytes / 2 : vector_bytes;
  const auto ready = [&](const std::uint8_t* codes, std::size_t at) {
    if constexpr (Words) {
      store(to + 2 * at, (load_as_words(codes) ^ splat<u16v>(flip)) - splat<u16v>(zero_point));
    } else {
      store(to + at, load<u8v>(codes) ^ flip);
    }
  };
  std::size_t i = 0;
  for (; i + step <= count; i += step) ready(from + i, i);
  if (i == count) return;
  if (count >= step) return ready(from + count - step, count - step);
  std::uint8_t last[vector_bytes];
  store(last, load_first_apart(from, count));
  ready(last, 0);
}

template <class Unit>
constexpr code_product_kernels code_product_kernels_for() {
  constexpr bool words = std::is_same_v<Unit, pair_unit>;
  return {words, &ready_codes<words>, &requantizing_product<Unit>};
}
