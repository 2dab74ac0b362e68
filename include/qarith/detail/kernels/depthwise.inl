// Depthwise convolution. Each channel has its own sum, so the dot product runs over the taps: codes
// of two or four taps are zipped into each lane. conv_contract.hpp has the layouts.

// Two taps at a time, widened to 16 bits. It suits any weights and any back end.
struct tap_pairs {
  static constexpr std::size_t taps = 2;
  static constexpr std::size_t first_row(std::size_t /*all_taps*/) { return first_weight_row; }

  QARITH_INLINE static void spread(const u8v (&codes)[taps], u8v (&lanes_of)[4]) {
    // GCC would merge two zips of one vector into a general shuffle of several instructions.
    const u8v halves[2] = {pin_to_register(zip<0>(codes[0], codes[1])),
                           pin_to_register(zip<1>(codes[0], codes[1]))};
    QARITH_UNROLL for (std::size_t h = 0; h < 2; ++h) {
      lanes_of[2 * h] = zip<0>(halves[h], u8v{});
      lanes_of[2 * h + 1] = zip<1>(halves[h], u8v{});
    }
  }
  QARITH_INLINE static u32v accumulate(u32v sums, u8v codes, u8v weights) {
    return add_pair_products(sums, as<i16v>(codes), as<i16v>(weights));
  }
};

// Four taps at a time, for weights that fit in bytes. The unit multiplies signed by unsigned bytes.
template <class Unit>
struct tap_quads {
  static constexpr std::size_t taps = 4;
  static constexpr std::size_t first_row(std::size_t all_taps) { return first_quad_row(all_taps); }

  QARITH_INLINE static void spread(const u8v (&codes)[taps], u8v (&lanes_of)[4]) {
    const u8v first[2] = {zip<0>(codes[0], codes[1]), zip<1>(codes[0], codes[1])};
    const u8v second[2] = {zip<0>(codes[2], codes[3]), zip<1>(codes[2], codes[3])};
    QARITH_UNROLL for (std::size_t h = 0; h < 2; ++h) {
      lanes_of[2 * h] = as<u8v>(zip<0>(as<u16v>(first[h]), as<u16v>(second[h])));
      lanes_of[2 * h + 1] = as<u8v>(zip<1>(as<u16v>(first[h]), as<u16v>(second[h])));
    }
  }
  QARITH_INLINE static u32v accumulate(u32v sums, u8v codes, u8v weights) {
    return Unit::accumulate(sums, weights, codes);
  }
};

// Two taps at a time, for nine weights that fit in bytes. Their two digits, of size 8 at most, have
// separate sums in 16 bits, so the codes need no widening.
struct tap_digits {
  static constexpr std::size_t taps = 2;
  static constexpr std::size_t first_row(std::size_t all_taps) { return first_digit_row(all_taps); }

  QARITH_INLINE static void spread(const u8v (&codes)[taps], u8v (&lanes_of)[4]) {
    lanes_of[0] = lanes_of[1] = zip<0>(codes[0], codes[1]);
    lanes_of[2] = lanes_of[3] = zip<1>(codes[0], codes[1]);
  }
  QARITH_INLINE static u32v accumulate(u32v sums, u8v codes, u8v weights) {
    return opaque(as<u32v>(as<i16v>(sums) + multiply_add_byte_pairs(codes, weights)));
  }
  QARITH_INLINE static void join(u32v (&sums)[4], const u32v (&starts)[4]) {
    const i16v bases = as<i16v>(splat<u32v>(16 << 16 | 1));
    QARITH_UNROLL for (std::size_t q = 0; q < 4; q += 2) {
      const i16v low = as<i16v>(sums[q]);
      const i16v high = as<i16v>(sums[q + 1]);
      sums[q] = starts[q] + multiply_add_pairs(zip<0>(low, high), bases);
      sums[q + 1] = starts[q + 1] + multiply_add_pairs(zip<1>(low, high), bases);
    }
  }
};

// The columns of the table for one vector of codes.
class table_columns {
 public:
  QARITH_INLINE table_columns(const depthwise_table& table, std::size_t first_code)
      : first_(table.data + round_down(first_code % table.channels, 16)),
        quarter_(quarter_row_bytes(table.channels)) {}

  template <class V>
  [[nodiscard]] QARITH_INLINE V get(std::size_t row, std::size_t q) const {
    return load<V>(first_ + (4 * row + q) * quarter_);
  }

 private:
  const std::byte* first_;
  std::size_t quarter_;
};

// `Taps` is their number, or 0 for any. A known number lets the weights stay in registers.
template <class Dot, std::size_t Taps, bool ToCodes, bool Indirect, bool LargeBias>
QARITH_INLINE void convolve_columns(const depthwise_strip& s, const table_columns columns,
                                    std::size_t all_taps, std::size_t first, std::size_t period) {
  constexpr std::size_t known_steps = divide_up(Taps, Dot::taps);
  constexpr bool in_digits = std::is_same_v<Dot, tap_digits>;
  const std::size_t first_row = Dot::first_row(all_taps);
  u8v weights[known_steps + 1][4];
  u32v starts[4];
  f32v large_bias[4];
  f32v multipliers[4];
  QARITH_UNROLL for (std::size_t q = 0; q < 4; ++q) {
    QARITH_UNROLL for (std::size_t i = 0; i != known_steps; ++i) {
      weights[i][q] = columns.get<u8v>(first_row + i, q);
    }
    starts[q] = -columns.get<u32v>(sums_row, q) * splat<u32v>(s.zero_point);
    if constexpr (ToCodes) {
      // A large bias is split as in column_stages::biased_sums.
      const i32v bias = columns.get<i32v>(bias_row, q);
      starts[q] += as<u32v>(LargeBias ? bias & 255 : bias);
      large_bias[q] = to_float(bias & ~255);
      multipliers[q] = divide(multiply(columns.get<f32v>(scales_row, q), splat<f32v>(s.scale)),
                              splat<f32v>(s.codes.scale));
    }
  }
  const std::uint8_t* taps[Taps + 1];
  QARITH_UNROLL for (std::size_t t = 0; t != Taps && !Indirect; ++t) taps[t] = s.taps[t];
  const code_packer pack(s.codes);
  for (std::size_t r = 0; r < s.rows; ++r) {
    std::size_t window = r * s.pitch;
    for (std::size_t i = first; i < s.length; i += period, window += s.window_step) {
      const std::size_t at = Indirect ? first : r * s.pitch + i;
      QARITH_UNROLL for (std::size_t t = 0; t != Taps && Indirect; ++t) {
        taps[t] = s.taps[window + t % 3 * 3 + t / 3];
      }
      u32v sums[4];
      QARITH_UNROLL for (std::size_t q = 0; q < 4; ++q) sums[q] = in_digits ? u32v{} : starts[q];
      u8v codes[Dot::taps];
      u8v spread[4];
      QARITH_UNROLL for (std::size_t step = 0; step != known_steps; ++step) {
        // Taps past the last have weights of 0, so any codes will do.
        QARITH_UNROLL for (std::size_t t = 0; t < Dot::taps; ++t) {
          codes[t] = load<u8v>(taps[least(step * Dot::taps + t, Taps - 1)] + at);
        }
        Dot::spread(codes, spread);
        QARITH_UNROLL for (std::size_t q = 0; q < 4; ++q) {
          sums[q] = Dot::accumulate(sums[q], spread[q], weights[step][q]);
          if constexpr (!in_digits) sums[q] = pin_to_register(sums[q]);
        }
      }
      for (std::size_t step = 0; Taps == 0 && step * Dot::taps < all_taps; ++step) {
        QARITH_UNROLL for (std::size_t t = 0; t < Dot::taps; ++t) {
          codes[t] = load<u8v>(s.taps[step * Dot::taps + t] + at);
        }
        Dot::spread(codes, spread);
        QARITH_UNROLL for (std::size_t q = 0; q < 4; ++q) {
          sums[q] = Dot::accumulate(sums[q], spread[q], columns.get<u8v>(first_row + step, q));
        }
      }
      if constexpr (Taps == 0) pin_to_registers(sums);
      if constexpr (in_digits) Dot::join(sums, starts);
      if constexpr (ToCodes) {
        f32v scaled[4];
        QARITH_UNROLL for (std::size_t q = 0; q < 4; ++q) {
          scaled[q] = to_float(as<i32v>(sums[q]));
          if constexpr (LargeBias) scaled[q] = add(scaled[q], large_bias[q]);
          scaled[q] = multiply(scaled[q], multipliers[q]);
        }
        store_first(static_cast<std::uint8_t*>(s.out) + r * s.out_stride + i,
                    pack.by_segments(scaled), s.length - i);
      } else {
        std::int32_t* const out = static_cast<std::int32_t*>(s.out) + r * s.out_stride + i;
        transpose_segments(sums);
        QARITH_UNROLL for (std::size_t q = 0; q < 4; ++q) store(out + q * lanes, sums[q]);
      }
    }
  }
}

template <class Dot, std::size_t Taps, bool ToCodes, bool Indirect = false>
__attribute__((noinline)) void convolve_strip(const depthwise_strip& strip,
                                              const depthwise_table& table) {
  const depthwise_strip s = strip;
  // After so many codes, a vector starts at the same channel again.
  std::size_t period = table.channels;
  while (!Indirect && period % vector_bytes != 0) period *= 2;
  for (std::size_t next = 0; next < least(period, s.length); next += vector_bytes) {
    // Pixels that lie apart cannot share a vector, so the last of each overlaps the one before.
    const std::size_t first = Indirect ? least(next, period - vector_bytes) : next;
    const table_columns columns(table, first);
    if constexpr (ToCodes && Taps != 0) {
      u32v magnitudes = {};
      QARITH_UNROLL for (std::size_t q = 0; q < 4; ++q) {
        const i32v bias = columns.get<i32v>(bias_row, q);
        magnitudes |= as<u32v>(bias ^ (bias >> 31));
      }
      // With a bias below 2^30, no sum of so few taps can leave int32.
      if (!any_lacks(~as<i32v>(magnitudes), 1 << 30)) {
        convolve_columns<Dot, Taps, true, Indirect, false>(s, columns, table.taps, first, period);
        continue;
      }
    }
    convolve_columns<Dot, Taps, ToCodes, Indirect, true>(s, columns, table.taps, first, period);
  }
}

// `Quads` is tap_quads if the back end has such a unit, and otherwise tap_digits or tap_pairs.
template <class Quads, bool ToCodes>
void convolve_depthwise(const depthwise_strip& s, const depthwise_table& table) {
  if constexpr (!std::is_same_v<Quads, tap_pairs>) {
    if (!table.fits_bytes) return convolve_depthwise<tap_pairs, ToCodes>(s, table);
  }
  if constexpr (ToCodes) {
    if (s.window_step != 0) return convolve_strip<Quads, 9, true, true>(s, table);
  }
  using any_count = std::conditional_t<std::is_same_v<Quads, tap_digits>, tap_pairs, Quads>;
  table.taps == 9 ? convolve_strip<Quads, 9, ToCodes>(s, table)
                  : convolve_strip<any_count, 0, ToCodes>(s, table);
}
