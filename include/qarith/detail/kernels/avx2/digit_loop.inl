// The loop for a tile of one row that is exact for any codes. Widening B would not pay here,
// because no other row shares the cost.
//
// Each code of A is split as 16 * high + low, with both digits in [-8, 8], and each digit is
// multiplied by the weights separately. Sums in 16 bits then cannot overflow: a lane adds 16
// products before it is widened, and they reach 16 * 8 * 255 = 32640 at most.

inline constexpr std::size_t digit_run_quads = step_codes / 4;

// Writes, for each step, a vector of high digits and one of low digits. Returns the codes' sum.
QARITH_INLINE std::uint32_t split_row(const code_matrix a, std::size_t row, std::uint8_t* to) {
  const std::uint8_t* const from = a.data + row * a.row_stride;
  u32v sums = {};
  for (std::size_t k = 0; k < a.columns; k += step_codes, to += 2 * vector_bytes) {
    const std::size_t rest = a.columns - k;
    const u8v codes = rest >= step_codes ? load<u8v>(from + k) ^ a.flip
                                         : (load_row_end(a, from + k, rest) ^ a.flip) &
                                               as<u8v>(iota<i8v>() < splat<i8v>(rest));
    // Each nibble is read as a signed one, and a negative low nibble carries into the high.
    store(to, (codes >> 4 ^ 8) - 8 + (codes >> 3 & 1));
    store(to + vector_bytes, ((codes & 15) ^ 8) - 8);
    sums += multiply_add_pairs(multiply_add_byte_pairs(splat<u8v>(1), codes), splat<i16v>(1));
  }
  return reduce<fold::sum>(sums);
}

// Arranges one row of A as a tile for this loop.
__attribute__((noinline)) inline void plan_digits(const code_matrix& a, std::size_t row,
                                                  std::int32_t zero_point, const panels& b,
                                                  tile_plan* plan) {
  const std::uint32_t sum = split_row(a, row, tile_layout::codes(plan));
  plan->level = tile_plan::unproved;
  plan->sums[0] = static_cast<std::int32_t>(sum);
  plan->zero_points[0] = zero_point;
  plan->starts[0] = 0 - static_cast<std::uint32_t>(b.zero_point) * sum;
}

template <std::size_t Quads>
QARITH_INLINE void add_digit_run(const std::uint8_t* a, const std::uint8_t* b,
                                 u32v (&totals)[vectors_per_panel]) {
  u16v sums[2][vectors_per_panel];
  QARITH_UNROLL for (std::size_t q = 0; q < Quads; ++q, a += 4, b += quad_bytes) {
    prefetch_quad<1>(b);
    const u8v digits[2] = {broadcast<u8v>(a), broadcast<u8v>(a + vector_bytes)};
    QARITH_UNROLL for (std::size_t v = 0; v < vectors_per_panel; ++v) {
      const u8v weights = opaque(load<u8v>(b + v * vector_bytes));  // keeps it to one load
      QARITH_UNROLL for (std::size_t d = 0; d < 2; ++d) {
        sums[d][v] = q == 0 ? as<u16v>(multiply_add_byte_pairs(weights, digits[d]))
                            : add_byte_products(sums[d][v], weights, digits[d]);
      }
    }
  }
  QARITH_UNROLL for (std::size_t v = 0; v < vectors_per_panel; ++v) {
    totals[v] += multiply_add_pairs(as<i16v>(sums[0][v]), splat<i16v>(16)) +
                 multiply_add_pairs(as<i16v>(sums[1][v]), splat<i16v>(1));
  }
}

__attribute__((noinline)) inline void multiply_digits(tile_plan* plan, const panels& weights,
                                                      std::int32_t* out) {
  const panels columns = weights;  // a copy, which the compiler knows that no store changes
  constexpr std::size_t run_bytes = digit_run_quads * quad_bytes;
  const std::size_t pitch = panel_bytes(columns.depth);
  const u32v start = broadcast<u32v>(plan->starts);
  const u32v zero_point = broadcast<u32v>(plan->zero_points);
  for (std::size_t j = 0; j < columns.columns; j += panel_columns) {
    u32v totals[1][vectors_per_panel];
    QARITH_UNROLL for (std::size_t v = 0; v < vectors_per_panel; ++v) {
      totals[0][v] = start - zero_point * load<u32v>(columns.sums + j + v * lanes);
    }
    const std::uint8_t* a = tile_layout::codes(plan);
    const std::uint8_t* b = column_codes(columns, j);
    for (const std::uint8_t* const end = b + round_down(pitch, run_bytes); b != end;
         a += 2 * vector_bytes, b += run_bytes) {
      add_digit_run<digit_run_quads>(a, b, totals[0]);
    }
    if (pitch % run_bytes != 0) add_digit_run<digit_run_quads / 2>(a, b, totals[0]);
    store_totals(totals, out + j, 0, columns.columns - j);
  }
}
