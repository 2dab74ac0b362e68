// The least and greatest of floats, and DynamicQuantizeLinear's encoding of such a range.

// A range in each lane, as the bits of floats: range_arrays says why integer maxima find both ends.
// The zeros that pad a partial load do no harm, because every range holds 0.
struct vector_range {
  u32v low;
  i32v high;

  QARITH_INLINE static vector_range empty() { return {splat<u32v>(sign_bit), i32v{}}; }
  QARITH_INLINE void widen(vector_range other) {
    low = lane_max(low, other.low);
    high = lane_max(high, other.high);
  }
  QARITH_INLINE void widen(u32v bits) { widen({bits, as<i32v>(bits)}); }
};

// Runs backwards, so that a pass which quantizes the values next finds the first ones in cache.
// Loads may overlap, which changes no maximum.
QARITH_INLINE vector_range range_of(const float* x, std::size_t count) {
  vector_range even = vector_range::empty();
  vector_range odd = even;
  std::size_t left = count;
  if (count >= 16 * lanes) {  // long enough to gain from aligned loads
    even.widen(load<u32v>(x + count - lanes));
    left -= reinterpret_cast<std::uintptr_t>(x + count) % vector_bytes / sizeof(float);
  }
  for (; left >= 2 * lanes; left -= 2 * lanes) {
    even.widen(load<u32v>(x + left - lanes));
    odd.widen(load<u32v>(x + left - 2 * lanes));
  }
  if (left > lanes) odd.widen(load<u32v>(x + left - lanes));
  if (left > 0) even.widen(load_lanes<u32v>(x, count));
  even.widen(odd);
  return even;
}

// The bits of halves are in the same order as those of floats, so only the maxima are widened.
template <class Half>
QARITH_INLINE vector_range range_of(const Half* x, std::size_t count) {
  vector_range range = vector_range::empty();
  if (count < 4 * lanes) {
    for (std::size_t i = 0; i < count; i += lanes)
      range.widen(as<u32v>(load_reals(x + i, count - i)));
    return range;
  }
  u16v low = load<u16v>(x);
  i16v high = as<i16v>(low);
  for (std::size_t left = count; left > 2 * lanes; left -= 2 * lanes) {
    low = lane_max(low, load<u16v>(x + left - 2 * lanes));
    high = lane_max(high, load<i16v>(x + left - 2 * lanes));
  }
  Half ends[4 * lanes];
  store(ends, low);
  store(ends + 2 * lanes, high);
  QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v)
      range.widen(as<u32v>(load_as_float(ends + v * lanes)));
  return range;
}

template <class Real>
void widen_by_runs(const void* values, std::size_t length, std::size_t runs, range_arrays out) {
  const auto* const x = static_cast<const Real*>(values);
  // Short runs go four at a time, which share the loop and the search across lanes.
  std::size_t r = 0;
  for (; lanes > 4 && length >= lanes && length <= 8 * lanes && r + 4 <= runs; r += 4) {
    u32v lows[4] = {};
    i32v highs[4] = {};
    for (std::size_t k = 0; k < length; k += lanes) {
      QARITH_UNROLL for (std::size_t i = 0; i < 4; ++i) {
        const u32v bits = as<u32v>(load_as_float(x + (r + i) * length + least(k, length - lanes)));
        lows[i] = lane_max(lows[i], bits);
        highs[i] = lane_max(highs[i], as<i32v>(bits));
      }
    }
    store_piece<16>(out.lows + r, lane_max(totals_of_four<fold::max>(lows),
                                           as<u32v>(load_first(out.lows + r, 16))));
    store_piece<16>(out.highs + r, as<u32v>(lane_max(totals_of_four<fold::max>(highs),
                                                     as<i32v>(load_first(out.highs + r, 16)))));
  }
  for (; r < runs; ++r) {
    const vector_range range = range_of(x + r * length, length);
    out.lows[r] = most(out.lows[r], reduce<fold::max>(range.low));
    out.highs[r] = most(out.highs[r], reduce<fold::max>(range.high));
  }
}

template <class Real>
void widen_by_rows(const void* values, std::size_t length, std::size_t rows, range_arrays out) {
  const auto* const x = static_cast<const Real*>(values);
  constexpr std::size_t rows_per_pass = 8;  // each pass loads and stores every entry once
  for (std::size_t top = 0; top < rows; top += rows_per_pass) {
    for (std::size_t i = 0; i < length; i += lanes) {
      const std::size_t count = least(length - i, lanes);
      vector_range range{load_lanes<u32v>(out.lows + i, count),
                         load_lanes<i32v>(out.highs + i, count)};
      for (std::size_t r = top; r < least(top + rows_per_pass, rows); ++r) {
        range.widen(as<u32v>(load_reals(x + r * length + i, count)));
      }
      if (count == lanes) [[likely]] {
        store(out.lows + i, range.low);
        store(out.highs + i, range.high);
      } else {
        store_first_apart(out.lows + i, as<u8v>(range.low), count * 4);
        store_first_apart(out.highs + i, as<u8v>(range.high), count * 4);
      }
    }
  }
}

// A scale of 0 becomes 1.
QARITH_INLINE f32v nonzero_scale(f32v scale) {
  return as<f32v>(as<i32v>(scale) == 0 ? as<i32v>(splat<f32v>(1.0F)) : as<i32v>(scale));
}

inline bool dynamic_encodings(range_arrays ranges, std::size_t count, float* scales,
                              std::int32_t* zero_points) {
  i32v widest = {};
  for (std::size_t i = 0; i < count; i += lanes) {
    const f32v below = as<f32v>(load<i32v>(ranges.lows + i) & INT32_MAX);
    const f32v width = add(load<f32v>(ranges.highs + i), below);
    widest = lane_max(widest, as<i32v>(width) & INT32_MAX);
    // A scale that rounds to 0 becomes 1. The range is then so narrow that its zero point is 0.
    const f32v scale = nonzero_scale(divide(width, splat<f32v>(255.0F)));
    store(scales + i, scale);
    store(zero_points + i, lane_min(round_saturating(divide(below, scale)), splat<i32v>(255)));
  }
  return static_cast<std::uint32_t>(reduce<fold::max>(widest)) < infinity_bits;
}

template <class Real>
range_kernels calibration_kernels(backend /*tag*/) {
  return {&widen_by_runs<Real>, &widen_by_rows<Real>, &dynamic_encodings};
}
