// From sums to real results or output codes, in stages that each have their formula beside them.

// The stages for `Vectors` vectors of columns, from column j on. It loads what belongs to those
// columns once, for all the rows of a tile. `IntegerBias` says whether there may be one.
template <std::size_t Vectors, bool IntegerBias = true>
class column_stages {
 public:
  using values = f32v[Vectors];

  QARITH_INLINE column_stages(const finished_tile& t, const output_rule& rule, std::size_t j)
      : t_(t),
        rule_(rule),
        j_(j),
        form_(t.holds == tile_contents::accumulators ? form::fits : form::rounded) {
    QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
      const std::size_t at = j + v * lanes;
      scales_[v] = load<f32v>(t.column_scales + at);
      integer_bias_[v] = i32v{};
      if (IntegerBias && t.integer_bias != nullptr)
        integer_bias_[v] = load<i32v>(t.integer_bias + at);
      // Adding -0 changes no float, as adding 0 changes no integer.
      bias_[v] = splat<f32v>(sign_bit);
      if (t.bias != nullptr) bias_[v] = load<f32v>(t.bias + at);
    }
    if (!IntegerBias || rule.largest_sum == 0 || form_ != form::fits) return;
    u32v magnitudes = {};
    QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
      magnitudes |= as<u32v>(integer_bias_[v] ^ (integer_bias_[v] >> 31));
    }
    // A sum can overflow only if this bound reaches the sign bit. OR-ing the magnitudes at most
    // doubles it, and is quicker than finding the largest.
    if (any_lacks(as<i32v>(~(magnitudes + rule.largest_sum)), INT32_MIN)) [[unlikely]] {
      form_ = rule.largest_sum <= (1 << 24) - 256 ? form::large_bias : form::both_large;
    }
  }

  // f32(A + integer bias): the true integer, rounded once.
  QARITH_INLINE void biased_sums(std::size_t row, values& y) const {
    const std::byte* const sums =
        static_cast<const std::byte*>(t_.sums) + (row * t_.stride + j_) * 4;
    i32v a[Vectors];
    QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) a[v] =
        load<i32v>(sums + v * vector_bytes);
    // Where the sum of the two may not fit in int32, their low 8 bits are set apart. What is left
    // is a multiple of 256 of at most 2^32, which a float holds exactly. It also holds the rest,
    // even with all of a sum below 2^24 in it. So only the last addition rounds.
    if (form_ == form::fits) [[likely]] {
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
        y[v] = to_float(as<i32v>(as<u32v>(a[v]) + as<u32v>(integer_bias_[v])));
      }
    } else if (!IntegerBias || form_ == form::rounded) {
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) y[v] = as<f32v>(a[v]);
    } else if (form_ == form::large_bias) {
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
        y[v] = add(to_float(integer_bias_[v] & ~255),
                   to_float(as<i32v>(as<u32v>(a[v]) + as<u32v>(integer_bias_[v] & 255))));
      }
    } else {
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
        y[v] = add(add(to_float(a[v] & ~255), to_float(integer_bias_[v] & ~255)),
                   to_float((a[v] & 255) + (integer_bias_[v] & 255)));
      }
    }
  }

  // f32(sa * sb)
  QARITH_INLINE void units(std::size_t row, values& y) const {
    const f32v row_scale = broadcast<f32v>(t_.row_scales + row * t_.row_scale_step);
    QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
      y[v] = multiply(row_scale, scales_[v]);
    }
  }

  // f32(f32(sum * unit) + bias), clipped.
  QARITH_INLINE void real_results(std::size_t row, values& y) const {
    biased_sums(row, y);
    if (t_.holds != tile_contents::scaled_sums) {
      values unit;
      units(row, unit);
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) y[v] = multiply(y[v], unit[v]);
    }
    QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) { y[v] = add(y[v], bias_[v]); }
    if (!rule_.clips) return;
    QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
      y[v] = lesser(splat<f32v>(rule_.high_bits), greater(splat<f32v>(rule_.low_bits), y[v]));
    }
  }

 private:
  enum class form : std::uint8_t { fits, rounded, large_bias, both_large };

  const finished_tile& t_;
  const output_rule& rule_;
  std::size_t j_;
  form form_;
  values scales_, bias_;
  i32v integer_bias_[Vectors];
};

// With one vector, the columns may run past the last.
template <std::size_t Vectors, bool IntegerBias>
QARITH_INLINE void write_floats(const finished_tile& t, const output_rule& rule, std::size_t j) {
  const column_stages<Vectors, IntegerBias> stages(t, rule, j);
  for (std::size_t r = 0; r < t.rows; ++r) {
    float* const out = static_cast<float*>(t.out) + r * t.out_stride + j;
    f32v y[Vectors];
    stages.real_results(r, y);
    QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
      store_first(out + v * lanes, y[v], Vectors > 1 ? vector_bytes : (t.columns - j) * 4);
    }
  }
}

template <bool IntegerBias>
void to_floats(const finished_tile& tile, const output_rule& given) {
  const finished_tile t = tile;  // copies, which the compiler knows that no store changes
  const output_rule rule = given;
  std::size_t j = 0;
  constexpr std::size_t wide = vector_bytes == 64 ? 4 : 2;  // as many as the registers hold
  for (; j + wide * lanes <= t.columns; j += wide * lanes)
    write_floats<wide, IntegerBias>(t, rule, j);
  for (; j < t.columns; j += lanes) write_floats<1, IntegerBias>(t, rule, j);
}

template <class Half, std::size_t Vectors>
QARITH_INLINE void write_halves(const finished_tile& t, const output_rule& rule, std::size_t j) {
  const column_stages<Vectors> stages(t, rule, j);
  for (std::size_t r = 0; r < t.rows; ++r) {
    Half* const out = static_cast<Half*>(t.out) + r * t.out_stride + j;
    f32v y[Vectors];
    stages.real_results(r, y);
    if constexpr (Vectors == 1) {
      store_first(out, to_halves<Half>(y[0], y[0]), least(t.columns - j, lanes) * 2);
    } else {
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; v += 2) {
        store(out + v * lanes, to_halves<Half>(y[v], y[v + 1]));
      }
    }
  }
}

// The real result, rounded to nearest even.
template <class Half>
void to_rounded_floats(const finished_tile& tile, const output_rule& given) {
  const finished_tile t = tile;
  const output_rule rule = given;
  std::size_t j = 0;
  constexpr std::size_t wide = vector_bytes == 64 ? 4 : 2;
  for (; j + wide * lanes <= t.columns; j += wide * lanes) write_halves<Half, wide>(t, rule, j);
  for (; j < t.columns; j += lanes) write_halves<Half, 1>(t, rule, j);
}

template <class Half>
output_kernel half_output_kernel(backend /*tag*/) {
  return &to_rounded_floats<Half>;
}

// The real result, then QuantizeLinear. That takes four vectors, which may come from several rows.
template <std::size_t Vectors>
QARITH_INLINE void quantize_columns(const finished_tile& t, const output_rule& rule,
                                    const parameter_table& table, std::size_t j) {
  constexpr std::size_t together = 4 / Vectors;
  const column_stages<Vectors> stages(t, rule, j);
  const u8v flips = splat<u8v>(rule.codes.format.flip);
  const dtype precision = rule.codes.format.precision;
  for (std::size_t top = 0; top < t.rows; top += together) {
    f32v y[4];
    QARITH_UNROLL for (std::size_t r = 0; r < together; ++r) {
      f32v row[Vectors];
      stages.real_results(least(top + r, t.rows - 1), row);
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) y[r * Vectors + v] = row[v];
    }
    if (precision != dtype::float32) [[unlikely]]
      divide_at_half_precision(y, rule.codes.scale, precision);
    const u8v codes = flips ^ quantize_four(reinterpret_cast<const float*>(y), table,
                                            uniform_walk{}, rule.codes.format.origin);
    QARITH_UNROLL for (std::size_t r = 0; r < together; ++r) {
      std::uint8_t* const out =
          static_cast<std::uint8_t*>(t.out) + least(top + r, t.rows - 1) * t.out_stride + j;
      const u32v own = r == 0 ? as<u32v>(codes)
                              : shuffle<swap_pattern<lanes / 2>>(as<u32v>(codes), as<u32v>(codes));
      if (t.columns - j >= Vectors * lanes) {
        store_piece<Vectors * lanes>(out, own);
      } else {
        store_first(out, own, t.columns - j);
      }
    }
  }
}

QARITH_IF_USED
void to_quantized_floats(const finished_tile& tile, const output_rule& given) {
  const finished_tile t = tile;
  const output_rule rule = given;
  vector_table table;
  // At half precision, quantize_columns divides first.
  const float divisor = is_half(rule.codes.format.precision) ? 1.0F : rule.codes.scale;
  table.fill(splat<f32v>(divisor), splat<i32v>(rule.codes.zero_point), rule.codes.format);
  std::size_t j = 0;
  for (; j + 2 * lanes < t.columns; j += 4 * lanes) quantize_columns<4>(t, rule, table.entry(0), j);
  if (j < t.columns) quantize_columns<2>(t, rule, table.entry(0), j);
}

// clamp(round(x) + zy), from four vectors of floats to one of codes. NaN gives the least code.
class code_packer {
 public:
  QARITH_INLINE explicit code_packer(const code_output& codes)
      : zero_(splat<i16v>(codes.zero_point - codes.format.origin)), encode_(codes.format) {}

  // Each 16 bytes of the result take four values from the same 16 bytes of each vector.
  template <std::size_t Vectors>
  [[nodiscard]] QARITH_INLINE u8v by_segments(const f32v (&x)[Vectors]) const {
    i32v rounded[4];
    QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
#if defined(QARITH_ARM)
      rounded[v] = v < Vectors ? round_saturating(x[v % Vectors]) : rounded[v % Vectors];
#else
      // NaN and huge negative values round to INT32_MIN here, so only the top needs a limit.
      rounded[v] = v < Vectors ? round_to_int(lesser(splat<f32v>(0x1p20F), x[v % Vectors]))
                               : rounded[v % Vectors];
#endif
    }
    return encode_(narrow_by_segments(rounded, zero_));
  }

  template <std::size_t Vectors>
  [[nodiscard]] QARITH_INLINE u8v in_order(const f32v (&x)[Vectors]) const {
    const u32v quads = as<u32v>(by_segments(x));
    return as<u8v>(shuffle<from_segments_pattern>(quads, quads));
  }

 private:
  i16v zero_;
  byte_encoder encode_;
};

// clamp(round(f32(sum * m)) + zy), with m = f32(unit / sy).
template <std::size_t Vectors>
QARITH_INLINE void requantize_columns(const finished_tile& t, const output_rule& rule,
                                      std::size_t j) {
  const column_stages<Vectors> stages(t, rule, j);
  const code_packer pack(rule.codes);
  f32v multipliers[Vectors] = {};
  for (std::size_t r = 0; r < t.rows; ++r) {
    if (r == 0 || t.row_scale_step != 0) {
      stages.units(r, multipliers);
      QARITH_UNROLL for (f32v& m : multipliers) m = divide(m, splat<f32v>(rule.codes.scale));
    }
    f32v y[Vectors];
    stages.biased_sums(r, y);
    QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) y[v] = multiply(y[v], multipliers[v]);
    std::uint8_t* const out = static_cast<std::uint8_t*>(t.out) + r * t.out_stride + j;
    const u8v codes = pack.in_order(y);
    if (t.columns - j == Vectors * lanes) {
      std::memcpy(out, &codes, Vectors * lanes);
    } else {
      store_first(out, codes, t.columns - j);
    }
  }
}

QARITH_IF_USED
void to_requantized_codes(const finished_tile& tile, const output_rule& given) {
  const finished_tile t = tile;
  const output_rule rule = given;
  std::size_t j = 0;
  for (; j + 2 * lanes < t.columns; j += 4 * lanes) requantize_columns<4>(t, rule, j);
  if (j < t.columns) requantize_columns<2>(t, rule, j);
}

template <bool Floats, bool Codes, bool FromCodes>
output_kernels epilogue_kernels(backend /*tag*/) {
  output_kernels kernels{};
  if constexpr (Floats) kernels.to_floats = &to_floats<FromCodes>;
  if constexpr (Codes) kernels.to_quantized_floats = &to_quantized_floats<>;
  if constexpr (Codes && FromCodes) kernels.to_requantized_codes = &to_requantized_codes<>;
  return kernels;
}
