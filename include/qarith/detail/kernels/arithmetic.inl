// Add, multiply and tables. Results are those of dequantizing, the binary32 operation and
// quantizing. Products take those steps; most sums are found in 16-bit integers.
//
// With q the quotient that quantizing rounds, z the output's zero point and U = 2^(places + 7), the
// wanted distance is floor(u / U) for u = (q + z + 1/2) * U, ties aside. The kernel finds an
// integer c with c - window < u < c. If c % U is `window` or more, u lies strictly inside the same
// multiple of U, and c / U is the answer. Otherwise the vector takes the float steps.
//
// The ratios ra = sa / sy and rb = sb / sy are held to places + 14 binary places, as three signed
// digits in base 128. The window has room for three errors. What the digits leave out of a ratio
// is multiplied by a code, which is within 127.5 of the middle. Dropping the fraction of the last
// digits' sum takes off less than 1. The float steps round the two dequantized values, which moves
// q by (|ra| + |rb|) / 2^16 at most, then the sum and the quotient, by 1.01 / 2^16 each: beyond
// |q| = 257 the result saturates anyway. Subnormal values and sums are exact.

template <bool Multiplies>
QARITH_INLINE f32v combine(f32v a, f32v b, const binary_rule& rule) {
  const f32v y = Multiplies ? multiply(a, b) : add(a, b);
  return lesser(splat<f32v>(rule.high_bits), greater(splat<f32v>(rule.low_bits), y));
}

// Four of each 16 distances, dequantized. Under the high half of 2^23, x reads as 2^23 + x.
template <std::size_t Quarter>
QARITH_INLINE f32v real_quarter(u8v distances, const byte_encoding& e) {
  const u16v words = as<u16v>(zip<Quarter / 2>(distances, u8v{}));
  const f32v raised = as<f32v>(zip<Quarter % 2>(words, splat<u16v>(0x4B00)));
  return multiply(add(raised, to_float(splat<i32v>(-0x800000 - e.zero))), splat<f32v>(e.scale));
}

template <bool Multiplies, bool Bounded, std::size_t Quarter>
QARITH_INLINE f32v combine_quarter(u8v a, u8v b, const binary_rule& rule) {
  const f32v left = real_quarter<Quarter>(a, rule.a);
  const f32v right = real_quarter<Quarter>(b, rule.b);
  if constexpr (Bounded) return Multiplies ? multiply(left, right) : add(left, right);
  return combine<Multiplies>(left, right, rule);
}

// The float steps, from distances to distances. If Bounded, the limits are left to the encoder.
template <bool Multiplies, bool Bounded>
QARITH_INLINE u8v combine_exactly(u8v a, u8v b, const binary_rule& rule) {
  f32v y[4] = {combine_quarter<Multiplies, Bounded, 0>(a, b, rule),
               combine_quarter<Multiplies, Bounded, 1>(a, b, rule),
               combine_quarter<Multiplies, Bounded, 2>(a, b, rule),
               combine_quarter<Multiplies, Bounded, 3>(a, b, rule)};
  if (!Bounded && is_half(rule.format.precision)) {
    divide_at_half_precision(y, rule.y.scale, rule.format.precision);
  } else {
    QARITH_UNROLL for (f32v& value : y) value = divide(value, splat<f32v>(rule.y.scale));
  }
  i32v rounded[4];
  QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
    rounded[v] = Bounded ? round_to_int(y[v]) : round_saturating(y[v]);
  }
  return narrow_by_segments(rounded, splat<i16v>(rule.y.zero));
}

// The estimate's constants, as vectors.
class sum_estimator {
 public:
  QARITH_INLINE explicit sum_estimator(const sum_estimate& e)
      : digits_{as<u8v>(splat<u16v>(e.digits[0])), as<u8v>(splat<u16v>(e.digits[1])),
                as<u8v>(splat<u16v>(e.digits[2]))},
        low_offset_(splat<u16v>(e.low_offset)),
        mask_(splat<u16v>((128 << e.places) - 1)),
        whole_offset_(splat<i16v>(e.whole_offset)),
        window_(splat<i16v>(e.window)),
        places_(e.places & 7) {}

  // From distances to distances. Returns false if any of them is too near a tie.
  QARITH_INLINE bool operator()(u8v a, u8v b, u8v& y) const {
    const u8v pairs[2] = {zip<0>(a, b), zip<1>(a, b)};
    i16v quotients[2];
    i16v remainders[2];
    QARITH_UNROLL for (std::size_t h = 0; h < 2; ++h) {
      // between/rules.hpp sees to it that `low` and `high` fit in 16 bits.
      const u16v low = as<u16v>(multiply_add_byte_pairs(pairs[h], digits_[0]) >> 7) +
                       as<u16v>(multiply_add_byte_pairs(pairs[h], digits_[1])) + low_offset_;
      const i16v top = multiply_add_byte_pairs(pairs[h], digits_[2]);
      const i16v high = top + as<i16v>(low >> 7);
      quotients[h] = (high >> places_) + whole_offset_;
      remainders[h] = as<i16v>(((as<u16v>(top) << 7) + low) & mask_);
    }
    y = narrow_words(quotients[0], quotients[1]);
    return !any_less(lane_min(remainders[0], remainders[1]), window_);
  }

 private:
  u8v digits_[3];
  u16v low_offset_, mask_;
  i16v whole_offset_, window_;
  int places_;
};

// `unsigned_estimate` is for unsigned codes without limits, which need no flips and no encoder.
enum class method { any_floats, bounded_floats, estimate, unsigned_estimate };

template <bool Multiplies, method How>
QARITH_INLINE u8v combine_vector(u8v a, u8v b, const binary_rule& rule,
                                 const sum_estimator& estimate, const byte_encoder& encode) {
  if constexpr (How != method::unsigned_estimate) {
    a ^= splat<u8v>(rule.a.flip);
    b ^= splat<u8v>(rule.b.flip);
  }
  if constexpr (How == method::any_floats) {
    return combine_exactly<Multiplies, false>(a, b, rule) ^ splat<u8v>(rule.y.flip);
  } else {
    u8v y;
    if constexpr (How == method::bounded_floats) {  // NOLINT(bugprone-branch-clone)
      y = combine_exactly<Multiplies, true>(a, b, rule);
    } else if (!estimate(a, b, y)) [[unlikely]] {
      y = combine_exactly<Multiplies, true>(a, b, rule);
    }
    return How == method::unsigned_estimate ? y : encode(y);
  }
}

template <bool Multiplies, method How>
void combine_rows(const operand_rows& rows, const binary_rule& given) {
  const operand_rows t = rows;  // copies, which the compiler knows that no store changes
  const binary_rule rule = given;
  const sum_estimator estimate(rule.sum);
  const byte_encoder encode(rule.format);
  for (std::size_t r = 0; r < t.rows; ++r) {
    const std::byte* const a = t.a + r * t.a_stride;
    const std::byte* const b = t.b + r * t.b_stride;
    std::byte* const y = t.y + r * t.y_stride;
    std::size_t j = 0;
    for (; j + vector_bytes <= t.columns; j += vector_bytes) {
      store(y + j, combine_vector<Multiplies, How>(load<u8v>(a + j), load<u8v>(b + j), rule,
                                                   estimate, encode));
    }
    const std::size_t rest = t.columns - j;
    if (rest == 0) continue;
    const u8v last = combine_vector<Multiplies, How>(
        load_first(a + j, rest), load_first(b + j, rest), rule, estimate, encode);
    store_first(y + j, last, rest);
  }
}

template <bool Multiplies>
void combine_codes(const operand_rows& rows, const binary_rule& rule) {
  if (!rule.bounded) return combine_rows<Multiplies, method::any_floats>(rows, rule);
  if (Multiplies || rule.sum.window == 0)
    return combine_rows<Multiplies, method::bounded_floats>(rows, rule);
  const code_format& y = rule.format;
  (rule.a.flip | rule.b.flip | y.flip) == 0 && y.high - y.low == 255
      ? combine_rows<false, method::unsigned_estimate>(rows, rule)
      : combine_rows<false, method::estimate>(rows, rule);
}

template <bool Multiplies>
void combine_floats(const operand_rows& t, const binary_rule& given) {
  const binary_rule rule = given;
  for (std::size_t r = 0; r < t.rows; ++r) {
    for (std::size_t j = 0; j < t.columns; j += lanes) {
      const f32v a = load_lanes<f32v>(t.a + r * t.a_stride + 4 * j, t.columns - j);
      const f32v b = load_lanes<f32v>(t.b + r * t.b_stride + 4 * j, t.columns - j);
      store_first(t.y + r * t.y_stride + 4 * j, combine<Multiplies>(a, b, rule),
                  4 * (t.columns - j));
    }
  }
}

// Floats plus halves, to halves.
template <class Half>
void add_to_halves(const operand_rows& t, const binary_rule& given) {
  const binary_rule rule = given;
  for (std::size_t r = 0; r < t.rows; ++r) {
    const auto* const b = reinterpret_cast<const Half*>(t.b + r * t.b_stride);
    for (std::size_t j = 0; j < t.columns; j += 2 * lanes) {
      f32v y[2] = {};
      QARITH_UNROLL for (std::size_t v = 0; v < 2; ++v) {
        const std::size_t at = j + v * lanes;
        if (at >= t.columns) break;
        y[v] = combine<false>(load_lanes<f32v>(t.a + r * t.a_stride + 4 * at, t.columns - at),
                              load_reals(b + at, t.columns - at), rule);
      }
      store_first(t.y + r * t.y_stride + 2 * j, to_halves<Half>(y[0], y[1]), 2 * (t.columns - j));
    }
  }
}

template <class Half>
binary_kernel half_residual_kernel(backend /*tag*/) {
  return &add_to_halves<Half>;
}

template <bool Multiplies, bool Floats>
binary_kernel arithmetic_kernel(backend /*tag*/) {
  if constexpr (Floats) {
    return &combine_floats<Multiplies>;
  } else {
    return &combine_codes<Multiplies>;
  }
}

template <class Unused>
void look_up(const std::byte* x, std::byte* y, std::size_t count, const std::uint8_t* entries) {
  const byte_table<Unused> table(entries);
  std::size_t j = 0;
  for (; j + vector_bytes <= count; j += vector_bytes) store(y + j, table(load<u8v>(x + j)));
  if (j < count) store_first(y + j, table(load_first(x + j, count - j)), count - j);
}

template <class Unused>
table_kernel lookup_kernel(backend /*tag*/) {
  return &look_up<Unused>;
}
