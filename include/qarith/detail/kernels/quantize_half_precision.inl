// QuantizeLinear with x, the scale and their quotient each rounded to float16 or bfloat16. Rounding
// the binary32 quotient again gives the quotient of the halves, because 24 >= 2 * 11 + 2.

QARITH_INLINE void round_to_precision(f32v (&x)[4], dtype precision) {
  if (precision == dtype::float16) {
    float16 halves[4 * lanes];
    store(halves, to_halves<float16>(x[0], x[1]));
    store(halves + 2 * lanes, to_halves<float16>(x[2], x[3]));
    QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) x[v] = load_as_float(halves + v * lanes);
    return;
  }
  // bfloat16 has a float's exponent range, so rounding the bits to even is enough. NaN stays NaN.
  QARITH_UNROLL for (f32v& value : x) {
    const u32v bits = opaque(as<u32v>(value));
    const u32v nan_mask = as<u32v>(as<i32v>(bits & INT32_MAX) > splat<i32v>(infinity_bits));
    value = opaque(as<f32v>(((bits + 0x7FFF + (bits >> 16 & 1)) | nan_mask) & 0xFFFF0000));
  }
}

// For the kernels whose main job is another. `scale` must be exact in `precision`.
QARITH_IF_USED
__attribute__((noinline)) void divide_at_half_precision(f32v (&x)[4], float scale,
                                                        dtype precision) {
  round_to_precision(x, precision);
  QARITH_UNROLL for (f32v& value : x) value = divide(value, splat<f32v>(scale));
  round_to_precision(x, precision);
}

// Fills the table's multipliers with the divisors: the scales, rounded to the precision.
QARITH_IF_USED
void derive_divisors(parameter_table& table, std::size_t count, const code_format& format) {
  for (std::size_t i = 0; i < count; i += lanes) {
    const f32v scales = load<f32v>(table.scales + i);
    store(table.multipliers + i, format.precision == dtype::float16
                                     ? nearest_halves<float16>(scales)
                                     : nearest_halves<bfloat16>(scales));
  }
}

// Rounds the binary32 quotient of two halves to a half, and then to an integer.
//
// It rounds the bits half up, which needs no rule for ties: a tie has one more significant bit than
// a half, so its product with the scale has too many to be x. It ignores float16's exponent range,
// which no integer code shows: a subnormal quotient gives 0 either way, and one that overflows is
// at least 65536 and saturates either way.
QARITH_IF_USED
class quotient_rounder {
 public:
  QARITH_INLINE explicit quotient_rounder(dtype precision)
      : half_step_(splat<i32v>(1 << (22 - fields_of(precision).fraction_bits))),
        mask_(-(half_step_ + half_step_)) {}

  // NaN comes out far below every code.
  QARITH_INLINE i32v operator()(f32v quotient) const {
    const f32v x = lesser(greater(quotient, splat<f32v>(-0x1p20F)), splat<f32v>(0x1p20F));
    return round_to_int(as<f32v>((as<i32v>(x) + half_step_) & mask_));
  }

 private:
  i32v half_step_, mask_;
};

// Code is as in quantize_kernels.
template <class In, class Code>
struct quantize_at_half_precision {
  template <class Walk>
  static void run(const elementwise_run& run) {
    const auto* x = static_cast<const In*>(run.in);
    auto* out = static_cast<Code*>(run.out);
    parameter_table t = run.table;
    float divisor;
    std::int32_t zero_point;
    hold_lone_entry<Walk>(t.multipliers, divisor);
    hold_lone_entry<Walk>(t.zero_points, zero_point);
    const code_format format = run.format;
    const float_narrower<In> narrow(fields_of(format.type), format.saturate);
    const quotient_rounder<In> round(format.precision);
    const byte_encoder encode(format);
    const std::int32_t origin = sizeof(Code) == 1 ? format.origin : 0;
    walk_memory memory;
    Walk walk(run, memory);
    for (const In* const end = x + run.count; x != end; x += vector_bytes, out += vector_bytes) {
      prefetch_ahead<sizeof(In) * vector_bytes>(x, 2048);
      f32v quotients[4];
      i32v codes[4];
      QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) quotients[v] = load_as_float(x + v * lanes);
      if (dtype_of<In> != format.precision) round_to_precision(quotients, format.precision);
      take_four(walk, [&](const auto& here) __attribute__((always_inline)) {
        QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
          quotients[v] = divide(quotients[v], here.fetch(t.multipliers, v));
          codes[v] = as<i32v>(here.fetch(t.zero_points, v)) - origin;
        }
      });
      if constexpr (float_code<Code>) {
        round_to_precision(quotients, format.precision);
        QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) codes[v] = narrow(quotients[v]);
        store(out, narrow_to_bytes(codes));
      } else {
        QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) codes[v] += round(quotients[v]);
        if constexpr (sizeof(Code) == 1) {
          store(out, encode(narrow_to_bytes(codes)));
        } else {
          store_words(out, codes, splat<i32v>(format.origin + format.low),
                      splat<i32v>(format.origin + format.high));
        }
      }
    }
  }
};

template <class In, class Code>
elementwise_kernels half_precision_kernels(backend /*tag*/) {
  if constexpr (std::is_same_v<In, float> || (half_type<In> && sizeof(Code) == 1)) {
    return {&run_with_walk<quantize_at_half_precision<In, Code>>, &derive_divisors<>};
  } else {
    return {&run_through_floats<quantize_at_half_precision<float, Code>, In>, &derive_divisors<>};
  }
}
