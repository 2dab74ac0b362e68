// DequantizeLinear: f32(f32(q - z) * s), which is then rounded again if the output is halves.

// Stands for every type of float code, which the run's format tells apart.
enum class float_code_bits : std::uint8_t {};

// A reader turns four vectors of codes into f32(q - z).
struct integer_reader {
  QARITH_INLINE explicit integer_reader(const code_format& /*format*/) {}
  template <class Code, class Walk>
  QARITH_INLINE void operator()(const Code* q, const std::int32_t* zero_points, const Walk& walk,
                                f32v (&x)[4]) const {
    QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
      x[v] = to_float(load_widened(q + v * lanes) - as<i32v>(walk.fetch(zero_points, v)));
    }
  }
};

// A float code with its fraction moved to the top of a float16's has the same value but for the
// bias of its exponent. So where the CPU widens float16, that does the work, subnormals included.
// It cannot for NaN, infinity, or an exponent that float16 keeps for those.
template <class Code>
class float_code_reader {
 public:
  QARITH_INLINE explicit float_code_reader(const code_format& format)
      : float_code_reader(fields_of(format.type)) {}

  template <class Walk>
  QARITH_INLINE void operator()(const Code* q, const std::int32_t* /*zero_points*/,
                                const Walk& /*walk*/, f32v (&x)[4]) const {
    const auto* const bytes = reinterpret_cast<const std::uint8_t*>(q);
    if constexpr (vector_bytes > 16) {
      const u8v codes = load<u8v>(bytes);
      const i8v unusual = (as<i8v>(codes & magnitude_) > largest_) | (codes == lone_nan_);
      if (!any_lacks(as<i32v>(as<i32v>(unusual) == 0), -1)) [[likely]] {
        float16 halves[4 * lanes];
        QARITH_UNROLL for (std::size_t i = 0; i < 4 * lanes; i += 2 * lanes) {
          const i16v at_top = as<i16v>(load_as_words(bytes + i) * to_top_);
          store(halves + i, at_top >> missing_exponent_bits_ & kept_);
        }
        QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
          x[v] = multiply(load_as_float(halves + v * lanes), rebias_);
        }
        return;
      }
    }
    QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) x[v] =
        widen_(load_widened(bytes + v * lanes));
  }

 private:
  QARITH_INLINE explicit float_code_reader(const float_fields& f)
      : widen_(f),
        missing_exponent_bits_(5 - f.exponent_bits),
        magnitude_(splat<u8v>(f.sign() - 1)),
        lone_nan_(splat<u8v>(f.has_negative_zero ? 255 : f.sign())),
        largest_(splat<i8v>(least(f.largest, (31U << f.fraction_bits) - 1))),
        to_top_(splat<u16v>(0x8000 / f.sign())),
        kept_(splat<i16v>(0x8000 | 0x7FFF >> missing_exponent_bits_)),
        rebias_(splat<f32v>((127 + 15 - f.bias) << 23)) {}

  float_widener<Code> widen_;
  int missing_exponent_bits_;
  u8v magnitude_, lone_nan_;
  i8v largest_;
  u16v to_top_;
  i16v kept_;
  f32v rebias_;
};

template <class Code, class Out>
struct dequantize_codes {
  static constexpr bool floats = std::is_enum_v<Code>;
  static constexpr std::size_t vectors = sizeof(Out);  // of output, for four of floats
  using reader = std::conditional_t<floats, float_code_reader<Code>, integer_reader>;

  template <class Walk>
  QARITH_INLINE static void convert(const reader& read, const Code* q, const parameter_table& t,
                                    const Walk& walk, u8v (&y)[vectors]) {
    if constexpr (takes_even_and_odd<Out, Walk> && !floats) {
      const u16v zero_points = as<u16v>(opaque(walk.fetch(t.zero_points, 0)));
      const u16v zeros = shuffle<first_of_each_pattern<2>>(zero_points, zero_points);
      const f32v scale = walk.fetch(t.scales, 0);
      QARITH_UNROLL for (std::size_t v = 0; v < vectors; ++v) {
        const u16v centred = as<u16v>(load_as_words(q + 2 * v * lanes)) - zeros;
        const f32v even = multiply(to_float(as<i32v>(raise_lanes(centred, 0))), scale);
        const f32v odd = multiply(to_float(as<i32v>(raise_lanes(centred, 1))), scale);
        y[v] = as<u8v>(alternate_high_halves(round_raised(even), round_raised(odd)));
      }
    } else {
      f32v x[4];
      read(q, t.zero_points, walk, x);
      QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
        x[v] = multiply(x[v], walk.fetch(t.scales, v));
      }
      QARITH_UNROLL for (std::size_t v = 0; v < vectors; ++v) {
        if constexpr (vectors == 4) {
          y[v] = as<u8v>(x[v]);
        } else if constexpr (std::is_same_v<Out, bfloat16> && !floats) {
          y[v] = as<u8v>(as_bfloat16(round_moderate(x[2 * v]), round_moderate(x[2 * v + 1])));
        } else {
          y[v] = as<u8v>(to_halves<Out>(x[2 * v], x[2 * v + 1]));
        }
      }
    }
  }

  template <class Walk>
  static void run(const elementwise_run& run) {
    const auto* q = static_cast<const Code*>(run.in);
    auto* out = static_cast<std::byte*>(run.out);
    parameter_table t = run.table;
    float scale;
    std::int32_t zero_point;
    hold_lone_entry<Walk>(t.scales, scale);
    hold_lone_entry<Walk>(t.zero_points, zero_point);
    const bool streaming = run.stream;
    const reader read(run.format);
    walk_memory memory;
    Walk walk(run, memory);
    for (const Code* const end = q + run.count; q != end;
         q += vector_bytes, out += vectors * vector_bytes) {
      u8v y[vectors];
      take_four(walk, [&](const auto& here)
                          __attribute__((always_inline)) { convert(read, q, t, here, y); });
      if (streaming) [[unlikely]] {
        prefetch_ahead<vector_bytes>(q, 2048);
        QARITH_UNROLL for (std::size_t v = 0; v < vectors; ++v) {
          store_uncached(out + v * vector_bytes, y[v]);
        }
      } else {
        QARITH_UNROLL for (std::size_t v = 0; v < vectors; ++v) store(out + v * vector_bytes, y[v]);
      }
    }
    if (streaming) finish_uncached_stores();
  }
};

// Notes whether every scale lies in [2^-126, 2^100). Its products with the differences of two 8-bit
// codes then suit round_moderate.
QARITH_IF_USED
void classify_scales(parameter_table& table, std::size_t count, const code_format& /*format*/) {
  u32v furthest = {};
  for (std::size_t i = 0; i < count; i += lanes)
    furthest = lane_max(furthest, load<u32v>(table.scales + i) - (1U << 23));
  table.moderate_scales = reduce<fold::max>(furthest) < 226U << 23;
}

template <class Code>
void dequantize_bytes_to_bfloat16(const elementwise_run& run) {
  if (run.table.moderate_scales) return run_with_walk<dequantize_codes<Code, bfloat16>>(run);
  run_through_floats<dequantize_codes<Code, float>, Code, bfloat16>(run);
}

template <class Code, class Out>
elementwise_kernels dequantize_kernels(backend /*tag*/) {
  using stored = std::conditional_t<float_code<Code>, float_code_bits, code_value<Code>>;
  if constexpr (sizeof(Out) == 2 && sizeof(stored) > 1) {
    return {&run_through_floats<dequantize_codes<stored, float>, stored, Out>, nullptr};
  } else if constexpr (std::is_same_v<Out, bfloat16> && !float_code<Code>) {
    return {&dequantize_bytes_to_bfloat16<stored>, &classify_scales<>};
  } else {
    return {&run_with_walk<dequantize_codes<stored, Out>>, nullptr};
  }
}
