// QuantizeLinear. Results are those of a true division; most are found without one.
//
// With z the zero point's distance from the least code, the wanted distance is floor(u / 2^16) for
// u = (x / s + z + 1/2) * 2^16, ties aside. The kernel estimates u + 8 as
//   c = round(x * multiplier + offset),  multiplier = 2^16 / s,  offset = (z + 1/2) * 2^16 + 8.
// While |x / s| <= 257, the roundings of the quotient, the multiplier, the product and an int32 x
// move it by at most 1.01 each, the sum's by 2 and the last by 1/2: under 7 in all. So if the low
// 16 bits of c are 16 or more, u lies strictly inside the same multiple of 2^16, and the high bits
// are the answer. Beyond 257 both saturate. Otherwise (1 value in 4096, and every NaN) it divides.
// A unit that flushes a subnormal x is off by under 4. The quotient is tiny then, so only the sum's
// rounding and the last add to that.

QARITH_INLINE void derive_multipliers(parameter_table& table, std::size_t count,
                                      const code_format& format) {
  const parameter_table t = table;
  const std::int32_t origin = format.origin;
  for (std::size_t i = 0; i < count; i += lanes) {
    const i32v m = as<i32v>(divide(splat<f32v>(0x1p16F), load<f32v>(t.scales + i)));
    // An infinite multiplier says nothing about the quotient. NaN forces the division.
    store(t.multipliers + i, m | ((m & INT32_MAX) == splat<i32v>(infinity_bits)));
    store(t.offsets + i, to_float(((load<i32v>(t.zero_points + i) - origin) << 16) + 0x8008));
  }
}

// Rounds to an integer. NaN comes out far below every code; huge values stay beyond them all.
QARITH_INLINE i32v round_saturating(f32v x) {
  return round_to_int(lesser(greater(x, splat<f32v>(-0x1p20F)), splat<f32v>(0x1p20F)));
}

template <class Real>
QARITH_INLINE i32v rounded_quotient(const Real* x, f32v scales) {
  return round_saturating(divide(load_as_float(x), scales));
}

// ONNX divides int32 input in binary64.
QARITH_INLINE i32v rounded_quotient(const std::int32_t* x, f32v scales) {
  using half_vector = float __attribute__((vector_size(vector_bytes / 2)));
  const f64v shift = f64v{} + ieee::rounding_shift;
  half_vector rounded[2];
  QARITH_UNROLL for (std::size_t h = 0; h < 2; ++h) {
    const f64v quotient = divide(to_doubles(load<i32v>(x), h), to_doubles(scales, h));
    rounded[h] = __builtin_convertvector(opaque(opaque(quotient + shift) - shift), half_vector);
  }
  return round_saturating(load<f32v>(rounded));
}

// The least of four estimates' low 16 bits, in the low 16 bits of each lane.
QARITH_INLINE i32v least_fractions(const i32v (&c)[4]) {
  return as<i32v>(
      lane_min(lane_min(as<u16v>(c[0]), as<u16v>(c[1])), lane_min(as<u16v>(c[2]), as<u16v>(c[3]))));
}

// Four vectors of values to their distances from the least code, clamped to [0, 255].
template <class In, class Walk>
QARITH_INLINE u8v quantize_four(const In* x, const parameter_table& t, const Walk& walk,
                                std::int32_t origin) {
  i32v c[4];
  QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
    f32v values;
    if constexpr (takes_even_and_odd<In, Walk>) {
      values = as<f32v>(raise_lanes(load<u16v>(x + v / 2 * 2 * lanes), v % 2));
    } else {
      values = load_as_float(x + v * lanes);
    }
    c[v] = round_to_int(
        estimate_multiply_add(values, walk.fetch(t.multipliers, v), walk.fetch(t.offsets, v)));
  }
  if (!any_lacks(least_fractions(c), 0xFFF0)) [[likely]] {
    if constexpr (!takes_even_and_odd<In, Walk>) {
      return high_halves_to_bytes(c);
    } else {
      const u32v by_segments = as<u32v>(
          narrow_words(alternate_high_halves(c[0], c[1]), alternate_high_halves(c[2], c[3])));
      return as<u8v>(shuffle<middle_swap_pattern>(by_segments, by_segments));
    }
  }
  asm("" : "+r"(x));  // or the usual path would keep the values in registers for this rare one
  i32v exact[4];
  QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
    exact[v] = rounded_quotient(x + v * lanes, walk.fetch(t.scales, v)) +
               as<i32v>(walk.fetch(t.zero_points, v)) - origin;
  }
  return narrow_to_bytes(exact);
}

// Turns distances into codes of one byte each.
class byte_encoder {
 public:
  QARITH_INLINE explicit byte_encoder(const code_format& format)
      : low_(splat<u8v>(format.low)),
        high_(splat<u8v>(format.high)),
        flip_(splat<u8v>(format.flip)),
        clamps_(format.high - format.low != 255) {}

  QARITH_INLINE u8v operator()(u8v distances) const {
    if (clamps_) [[unlikely]]
      distances = opaque(lane_min(lane_max(distances, low_), high_));
    return distances ^ flip_;
  }

 private:
  u8v low_, high_, flip_;
  bool clamps_;
};

template <class In>
struct quantize_to_bytes {
  template <class Walk>
  static void run(const elementwise_run& run) {
    const auto* x = static_cast<const In*>(run.in);
    auto* out = static_cast<std::uint8_t*>(run.out);
    parameter_table t = run.table;
    float multiplier;
    float offset;
    hold_lone_entry<Walk>(t.multipliers, multiplier);
    hold_lone_entry<Walk>(t.offsets, offset);
    const std::int32_t origin = run.format.origin;
    const byte_encoder encode(run.format);
    const bool streaming = run.stream;
    walk_memory memory;
    Walk walk(run, memory);
    for (const In* const end = x + run.count; x != end; x += vector_bytes, out += vector_bytes) {
      prefetch_ahead<sizeof(In) * vector_bytes>(x, 2048);
      u8v codes;
      take_four(walk, [&](const auto& here) __attribute__((always_inline)) {
        codes = encode(quantize_four(x, t, here, origin));
      });
      if (streaming) [[unlikely]] {
        store_uncached(out, codes);
      } else {
        store(out, codes);
      }
    }
    if (streaming) finish_uncached_stores();
  }
};

// Clamps four vectors of codes to [low, high], and stores their low 16 bits.
QARITH_INLINE void store_words(std::uint16_t* out, const i32v (&codes)[4], i32v low, i32v high) {
  QARITH_UNROLL for (std::size_t v = 0; v < 4; v += 2) {
    store(out + v * lanes,
          shuffle<even_lanes_pattern>(as<u16v>(lane_min(lane_max(codes[v], low), high)),
                                      as<u16v>(lane_min(lane_max(codes[v + 1], low), high))));
  }
}

// Sixteen bits of code leave the estimate too few for a fraction, so these always divide.
template <class In>
struct quantize_to_words {
  template <class Walk>
  static void run(const elementwise_run& run) {
    const auto* x = static_cast<const In*>(run.in);
    auto* out = static_cast<std::uint16_t*>(run.out);
    const parameter_table t = run.table;
    const i32v low = splat<i32v>(run.format.origin + run.format.low);
    const i32v high = splat<i32v>(run.format.origin + run.format.high);
    walk_memory memory;
    Walk walk(run, memory);
    for (const In* const end = x + run.count; x != end; x += vector_bytes, out += vector_bytes) {
      i32v codes[4];
      QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
        codes[v] = rounded_quotient(x + v * lanes, walk.fetch(t.scales, v)) +
                   as<i32v>(walk.fetch(t.zero_points, v));
      }
      store_words(out, codes, low, high);
      walk.advance();
    }
  }
};

// Float codes round the true quotient, and most are found from the estimate x * (1 / s).
//
// With a the estimate's magnitude and n the least normal value, the bits of a + max(a, n), less
// those of n, are the code in fixed point, for subnormals too. Four roundings move them by under 4,
// which is less than one unit once the fraction is cut to 16 bits. So unless they are within a unit
// of a tie, rounding half up gives the code. Near a tie, and far out of range, the kernel divides.
QARITH_IF_USED
void derive_reciprocals(parameter_table& table, std::size_t count, const code_format& /*format*/) {
  for (std::size_t i = 0; i < count; i += lanes) {
    const i32v m = as<i32v>(divide(splat<f32v>(1.0F), load<f32v>(table.scales + i)));
    // A subnormal has too few digits, so it becomes NaN. That and infinity force the division.
    store(table.multipliers + i, m | ((m & splat<i32v>(infinity_bits)) == 0));
  }
}

// Puts the result of narrow_by_segments in order.
struct from_segments_pattern {
  static constexpr std::size_t source(std::size_t i, std::size_t n) {
    return i % (n / 4) * 4 + i / (n / 4);
  }
};

QARITH_IF_USED
class float_code_estimator {
 public:
  QARITH_INLINE float_code_estimator(const float_fields& f, bool saturate)
      : shift_(splat<u32v>(7 - f.fraction_bits)),
        least_normal_(splat<i32v>((128 - f.bias) << 23)),
        offset_((splat<u32v>(0x8001) << shift_) - as<u32v>(least_normal_)),
        limit_(splat<u8v>(f.overflow(saturate))),
        sign_(splat<u8v>(f.sign())),
        unsigned_(splat<u8v>(f.has_negative_zero ? 255 : 0)) {}

  // Returns false if any code is in doubt.
  QARITH_INLINE bool operator()(const i32v (&quotients)[4], u8v& codes) const {
    i32v c[4];
    QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
      const i32v a = quotients[v] & INT32_MAX;
      const f32v sum = add(as<f32v>(a), as<f32v>(lane_max(a, least_normal_)));
      c[v] = as<i32v>((as<u32v>(sum) + offset_) >> shift_);
    }
    const u8v magnitudes = high_halves_to_bytes(c);
    const i32v fractions = as<i32v>(magnitudes == 255) == 0 ? least_fractions(c) : i32v{};
    if (any_lacks(fractions, 0xFFFE)) return false;
    // As integers, negative floats narrow to 0, and the others to 128 or more.
    const u32v signs = as<u32v>(narrow_by_segments(quotients, splat<i16v>(128)));
    const i8v negative = as<i8v>(shuffle<from_segments_pattern>(signs, signs)) == 0;
    codes = lane_min(magnitudes, limit_) | (as<u8v>(negative & (magnitudes != unsigned_)) & sign_);
    return true;
  }

 private:
  u32v shift_;
  i32v least_normal_;
  u32v offset_;
  u8v limit_, sign_, unsigned_;  // the last is the magnitude that takes no sign
};

template <class In>
struct quantize_to_float_codes {
  __attribute__((noinline)) static void divide_four(const In* x, const f32v* scales,
                                                    const float_narrower<In>& narrow,
                                                    std::uint8_t* out) {
    i32v codes[4];
    QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
      codes[v] = narrow(divide(load_as_float(x + v * lanes), scales[v]));
    }
    store(out, narrow_to_bytes(codes));
  }

  template <class Walk>
  static void run(const elementwise_run& run) {
    const auto* x = static_cast<const In*>(run.in);
    auto* out = static_cast<std::uint8_t*>(run.out);
    const parameter_table t = run.table;
    const float_fields fields = fields_of(run.format.type);
    const float_narrower<In> narrow(fields, run.format.saturate);
    const float_code_estimator<In> estimate(fields, run.format.saturate);
    // float4 gives -0 no sign, and no estimate tells which quotients underflow to that.
    const bool divides = !fields.has_nan();
    const f32v zero = opaque(f32v{});
    walk_memory memory;
    Walk walk(run, memory);
    for (const In* const end = x + run.count; x != end; x += vector_bytes, out += vector_bytes) {
      prefetch_ahead<sizeof(In) * vector_bytes>(x, 2048);
      take_four(walk, [&](const auto& here) __attribute__((always_inline)) {
        i32v quotients[4];
        if (divides) {
          QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
            quotients[v] =
                as<i32v>(add(divide(load_as_float(x + v * lanes), here.fetch(t.scales, v)), zero));
          }
        } else {
          QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
            quotients[v] =
                as<i32v>(multiply(load_as_float(x + v * lanes), here.fetch(t.multipliers, v)));
          }
        }
        if (u8v codes; estimate(quotients, codes)) [[likely]] {
          store(out, codes);
        } else {
          f32v scales[4];
          for (std::size_t v = 0; v < 4; ++v) scales[v] = here.fetch(t.scales, v);
          divide_four(x, scales, narrow, out);
        }
      });
    }
  }
};

// Code is uint8_t for integers of up to 8 bits, uint16_t for those of 16, or any float code.
template <class In, class Code>
elementwise_kernels quantize_kernels(backend /*tag*/) {
  if constexpr (float_code<Code> && std::is_same_v<In, std::int32_t>) {
    return {&run_through_floats<quantize_to_float_codes<float>, In>, &derive_reciprocals<>};
  } else if constexpr (float_code<Code>) {
    return {&run_with_walk<quantize_to_float_codes<In>>, &derive_reciprocals<>};
  } else if constexpr (sizeof(Code) == 1) {
    return {&run_with_walk<quantize_to_bytes<In>>, &derive_multipliers};
  } else if constexpr (sizeof(In) == 2) {
    return {&run_through_floats<quantize_to_words<float>, In>, nullptr};
  } else {
    return {&run_with_walk<quantize_to_words<In>>, nullptr};
  }
}

template <class In>
elementwise_kernels column_quantize_kernels(backend /*tag*/) {
  return {&run_with_walk<quantize_to_bytes<In>, true>, &derive_multipliers};
}
