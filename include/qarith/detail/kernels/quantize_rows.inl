// Quantizes rows of floats straight into a strip of A.

// A parameter table with an entry for each lane of a vector.
class vector_table {
 public:
  QARITH_INLINE void fill(f32v scales, i32v zero_points, const code_format& format) {
    store(scales_, scales);
    store(zero_points_, zero_points);
    parameter_table whole = entry(0);
    derive_multipliers(whole, lanes, format);
  }
  QARITH_INLINE parameter_table entry(std::size_t lane) {
    return {scales_ + lane, zero_points_ + lane, multipliers_ + lane, offsets_ + lane, 1};
  }

 private:
  float scales_[lanes], multipliers_[lanes], offsets_[lanes];
  std::int32_t zero_points_[lanes];
};

template <class Real>
void quantize_rows(const float_matrix& rows, const packed_rows& out) {
  const float_matrix x = rows;
  const packed_rows strip = out;
  const code_format format = format_of(dtype::uint8);
  const u8v flips = splat<u8v>(signed_rows ? 128 : 0);
  row_totals totals(strip);
  vector_table encodings;
  for (std::size_t r = 0; r < strip.rows; ++r) {
    const std::size_t lane = r % lanes;
    if (lane == 0) {
      const std::size_t count = least(strip.rows - r, lanes);
      encodings.fill(load_parameters<f32v>(x.scales, x.parameter_step, r, count),
                     load_parameters<i32v>(x.zero_points, x.parameter_step, r, count), format);
    }
    const parameter_table table = encodings.entry(lane);
    const Real* from = static_cast<const Real*>(x.data) + r * x.stride;
    std::uint8_t* const to = strip.codes + r * strip.stride;
    u32v sums = {};
    for (std::size_t k = 0; k < strip.depth; k += vector_bytes) {
      const std::size_t count = strip.depth - k;
      const Real* values = from + k;
      Real padded[vector_bytes];
      if (count < vector_bytes) [[unlikely]] {
        for (std::size_t i = 0; i < vector_bytes; i += vector_bytes / sizeof(Real)) {
          const std::size_t bytes = i < count ? (count - i) * sizeof(Real) : 0;
          store(padded + i, bytes >= vector_bytes ? load<u8v>(values + i)
                            : bytes != 0          ? load_first_apart(values + i, bytes)
                                                  : u8v{});
        }
        values = padded;
      }
      u8v codes = quantize_four(values, table, uniform_walk{}, format.origin);
      if (count < vector_bytes) [[unlikely]] {
        codes = iota<u8v>() < splat<u8v>(count) ? codes : flips;
      }
      store(to + k, codes ^ flips);
      sums = add_quads(sums, codes);
    }
    totals.add(r, sums);
    strip.zero_points[r] = *table.zero_points - (signed_rows ? 128 : 0);
  }
}

template <class Real>
row_quantizer float_row_kernel(backend /*tag*/) {
  return {&quantize_rows<Real>, signed_rows ? dtype::int8 : dtype::uint8};
}
