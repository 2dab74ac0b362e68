// Loads and stores of halves, and the conversion of any small float from its fields. These are the
// vector forms of core/small_floats.hpp, and need a default_float_state.

// Rounds floats to a type with fewer than 8 bits of exponent.
QARITH_IF_USED
class float_narrower {
 public:
  QARITH_INLINE float_narrower(const float_fields& f, bool saturate)
      : dropped_(23 - f.fraction_bits),
        least_normal_(splat<i32v>((128 - f.bias) << 23)),
        limit_(splat<i32v>((((127U - static_cast<std::uint32_t>(f.bias)) << f.fraction_bits) +
                            f.overflow(saturate))
                           << dropped_)),
        // Magnitudes up to this lose their sign: those that round to 0 in a type without -0, and 0
        // itself in float4, to which ONNX adds the zero point.
        unsigned_(splat<i32v>(!f.has_negative_zero ? (127 - f.bias - f.fraction_bits) << 23
                              : f.has_nan()        ? -1
                                                   : 0)),
        sign_(splat<i32v>(f.sign())),
        nan_(splat<i32v>(f.nan())) {}

  QARITH_INLINE i32v operator()(f32v x) const {
    const i32v bits = opaque(as<i32v>(x));
    const i32v magnitude = bits & INT32_MAX;
    const i32v limited = lane_min(magnitude, limit_);
    const i32v binade = lane_max(limited & splat<i32v>(infinity_bits), least_normal_);
    // Floats as large as `shift` are one step of the narrow type apart, so adding it rounds.
    const i32v shift = binade + (dropped_ << 23);
    const i32v steps = as<i32v>(add(as<f32v>(limited), as<f32v>(shift))) - shift;
    const i32v code = steps + ((binade - least_normal_) >> dropped_);
    const i32v with_sign = magnitude > unsigned_ ? code | (bits >> 31 & sign_) : code;
    return magnitude > splat<i32v>(infinity_bits) ? nan_ : with_sign;
  }

 private:
  int dropped_;
  i32v least_normal_, limit_, unsigned_, sign_, nan_;
};

// The reverse, which is exact.
QARITH_IF_USED
class float_widener {
 public:
  QARITH_INLINE explicit float_widener(const float_fields& f)
      : dropped_(23 - f.fraction_bits),
        to_sign_(31 - f.exponent_bits - f.fraction_bits),
        mask_(splat<i32v>(f.sign() - 1)),
        rebias_(splat<i32v>((127 - f.bias) << 23)),
        largest_(splat<i32v>(f.largest)),
        lone_nan_(splat<i32v>(f.has_negative_zero ? UINT32_MAX : f.sign())),
        minus_least_normal_(
            splat<f32v>(sign_bit | static_cast<std::uint32_t>(128 - f.bias) << 23)) {}

  QARITH_INLINE f32v operator()(i32v code) const {
    const i32v magnitude = code & mask_;
    const i32v normal = (magnitude << dropped_) + rebias_;
    // Read as a normal number n, a subnormal is 2n less the least normal one. Only then is that
    // below n.
    const f32v subnormal =
        estimate_multiply_add(as<f32v>(normal), splat<f32v>(2.0F), minus_least_normal_);
    const i32v finite = lane_min(normal, opaque(as<i32v>(subnormal)));
    const i32v wide = magnitude > largest_ ? finite | splat<i32v>(infinity_bits) : finite;
    const i32v with_sign = wide | as<i32v>(as<u32v>(code) << to_sign_ & sign_bit);
    return opaque(as<f32v>(code == lone_nan_ ? splat<i32v>(nan_bits) : with_sign));
  }

 private:
  int dropped_, to_sign_;
  i32v mask_, rebias_, largest_, lone_nan_;
  f32v minus_least_normal_;
};

QARITH_INLINE f32v load_as_float(const float* x) { return load<f32v>(x); }
QARITH_INLINE f32v load_as_float(const std::int32_t* x) { return to_float(load<i32v>(x)); }
QARITH_INLINE f32v load_as_float(const float16* x) { return load_float16(x); }
QARITH_INLINE f32v load_as_float(const bfloat16* x) { return load_bfloat16(x); }

// The first `count` floats or halves, or a whole vector if there are more; the rest are zero.
template <class Real>
QARITH_INLINE f32v load_reals(const Real* x, std::size_t count) {
  if constexpr (sizeof(Real) == 4) {
    return load_lanes<f32v>(x, count);
  } else {
    if (count >= lanes) return load_as_float(x);
    Real padded[2 * lanes];
    store(padded, load_first_apart(x, count * 2));
    return load_as_float(padded);
  }
}

struct odd_lanes_pattern {
  static constexpr std::size_t source(std::size_t i, std::size_t /*n*/) { return 2 * i + 1; }
};

// In each 16 bytes, the even 16-bit lanes and then the odd ones.
struct unzip_segments_pattern {
  static constexpr std::size_t source(std::size_t i, std::size_t /*n*/) {
    return i / 8 * 8 + i % 4 * 2 + i / 4 % 2;
  }
};
// Exchanges the middle quarters of eight lanes.
struct middle_swap_pattern {
  static constexpr std::size_t source(std::size_t i, std::size_t /*n*/) {
    return i < 2 || i >= 6 ? i : i ^ 6;
  }
};

// Two vectors in order, rounded to nearest even. A back end with an instruction has `to_float16`.
template <class Half, class V>
QARITH_INLINE u16v to_halves(V a, V b) {
  if constexpr (std::is_same_v<Half, bfloat16>) {
    u16v low = opaque(as<u16v>(a));
    u16v high = opaque(as<u16v>(b));
    // Shuffles across 16-byte segments are slow in AVX2, so there one at the end does for all.
    constexpr bool by_segments = vector_bytes == 32;
    if constexpr (by_segments) {
      const u32v first = opaque(as<u32v>(shuffle<unzip_segments_pattern>(low, low)));
      const u32v second = opaque(as<u32v>(shuffle<unzip_segments_pattern>(high, high)));
      low = as<u16v>(zip<0, 2>(first, second));
      high = as<u16v>(zip<1, 2>(first, second));
    } else {
      const u16v first = low;
      low = shuffle<even_lanes_pattern>(first, high);
      high = shuffle<odd_lanes_pattern>(first, high);
    }
    // The last bit kept breaks a tie.
    u16v rounded = as<i16v>((low | (high & 1)) ^ 0x8000) > 0 ? high + 1 : high;
    const i16v size = as<i16v>((high & 0x7FFF) | lane_min(low, splat<u16v>(1)));
    rounded = size > splat<i16v>(infinity_bits >> 16) ? splat<u16v>(nan_bits >> 16) : rounded;
    if constexpr (by_segments) {
      const u32v pairs = as<u32v>(rounded);
      return as<u16v>(shuffle<middle_swap_pattern>(pairs, pairs));
    }
    return rounded;
  } else if constexpr (requires { to_float16(backend{}, a, b); }) {
    return to_float16(backend{}, a, b);
  } else {
    const float_narrower<Half> narrow(float16_fields, false);
    return shuffle<even_lanes_pattern>(as<u16v>(narrow(a)), as<u16v>(narrow(b)));
  }
}

// The nearest bfloat16, as a float, in fewer operations than to_halves takes. It is for +0 and for
// normal floats under 2^111 in size.
//
// x * 2^16 is exact, and floats of its size are one of x's bfloat16 steps apart. So the product
// x * -65535, which is x - x * 2^16, rounds x to such steps, and adding x * 2^16 recovers that.
// At a tie the low bits of x are zeros, so an even product leaves an even bfloat16. If the product
// falls to a lower binade, x is so near a power of two that it rounds to that with finer steps too.
template <class V>
QARITH_INLINE V round_moderate(V x) {
  return estimate_multiply_add(x, splat<V>(65536.0F), multiply(x, splat<V>(-65535.0F)));
}
// The same, given x * 2^16.
template <class V>
QARITH_INLINE V round_raised(V raised) {
  return add(raised, multiply(raised, splat<V>(-65535.0F / 65536)));
}

// The bits of two vectors of floats that are bfloat16 values already, in order.
template <class V>
QARITH_INLINE u16v as_bfloat16(V a, V b) {
  if constexpr (requires { high_halves(backend{}, a, b); }) {
    return high_halves(backend{}, a, b);
  } else {
    return shuffle<odd_lanes_pattern>(as<u16v>(a), as<u16v>(b));
  }
}

// Where elements share their scale and zero point, a kernel need not keep them in order. It can
// take the even-numbered of 16 bfloat16 values in one vector, and the odd-numbered in another. Each
// then stays in its 32-bit lane, which saves the shuffles that are slow in AVX2.
template <class Real, class Walk>
inline constexpr bool takes_even_and_odd =
    vector_bytes == 32 && std::is_same_v<Real, bfloat16> && std::is_same_v<Walk, uniform_walk>;

// The even (0) or odd (1) 16-bit lanes, as the high halves of 32-bit ones.
template <class V>
QARITH_INLINE u32v raise_lanes(V words, std::size_t odd) {
  return odd != 0 ? as<u32v>(words) & 0xFFFF0000 : as<u32v>(words) << 16;
}

// The nearest halves, as floats.
template <class Half>
QARITH_INLINE f32v nearest_halves(f32v x) {
  Half halves[2 * lanes];
  store(halves, to_halves<Half>(x, x));
  return load_as_float(halves);
}

// Halves may lie in the second half of `to`.
template <class In>
void widen_array(const void* from, std::size_t count, float* to) {
  const auto* const x = static_cast<const In*>(from);
  std::size_t i = 0;
  for (; i + lanes <= count; i += lanes) store(to + i, load_as_float(x + i));
  if constexpr (sizeof(In) == 2) {  // int32 values come in whole vectors
    if (i < count) store_first(to + i, load_reals(x + i, count - i), (count - i) * 4);
  }
}

template <class Half>
void narrow_array(const float* from, std::size_t count, void* to) {
  for (std::size_t i = 0; i < count; i += 2 * lanes) {
    const std::size_t left = count - i;
    const f32v second = left > lanes ? load_lanes<f32v>(from + i + lanes, left - lanes) : f32v{};
    store_first(static_cast<Half*>(to) + i,
                to_halves<Half>(load_lanes<f32v>(from + i, left), second), left * 2);
  }
}

template <class Half>
auto widening_kernel(backend /*tag*/) {
  return &widen_array<Half>;
}
template <class Half>
auto narrowing_kernel(backend /*tag*/) {
  return &narrow_array<Half>;
}

// Runs a kernel that reads or writes floats on other types, a cached piece at a time. Rare pairs of
// types then need no copy of the kernel for each walk.
template <class Kernel, class In, class Out = void>
void run_through_floats(const elementwise_run& whole) {
  constexpr std::size_t piece = 2048;
  alignas(cache_line) float floats[piece];
  elementwise_run run = whole;
  for (std::size_t done = 0; done < whole.count; done += piece) {
    run.count = least(piece, whole.count - done);
    run.position = whole.position + done;
    run.in = static_cast<const In*>(whole.in) + done;
    if constexpr (std::is_void_v<Out>) {
      widen_array<In>(run.in, run.count, floats);
      run.in = floats;
      run.out =
          static_cast<std::byte*>(whole.out) + done * divide_up(facts(whole.format.type).bits, 8);
      run_with_walk<Kernel>(run);
    } else {
      run.out = floats;
      run.stream = false;
      run_with_walk<Kernel>(run);
      narrow_array<Out>(floats, run.count, static_cast<Out*>(whole.out) + done);
    }
  }
}
