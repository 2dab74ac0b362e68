// Readies a row of A for weights in blocks: symmetric codes, each block scaled by its own largest
// magnitude, and the sums that the weights' zero points and offsets need.

// A 16-bit code is 256 * high + low, with both bytes signed. That keeps it within 127 * 256.
inline constexpr std::int32_t largest_split_code = 127 * 256;

QARITH_INLINE u8v signed_bytes(const i32v (&v)[4]) {
  return narrow_to_bytes({v[0] + 128, v[1] + 128, v[2] + 128, v[3] + 128}) ^ 128;
}

QARITH_IF_USED
bool quantize_blocks(const float* x, const block_shape& b, const block_row& row,
                     const block_row* low) {
  const std::size_t depth = b.depth;
  const std::size_t block_size = b.block_size;
  std::uint8_t* const codes = row.codes;
  block_term* terms = low != nullptr ? low->terms : row.terms;
  const f32v top = to_float(splat<i32v>(low != nullptr ? largest_split_code : 127));
  std::int32_t widest = 0;
  for (std::size_t g = 0, k = 0; k < depth; ++g) {
    const std::size_t end = least(k + block_size, depth);
    i32v magnitudes = {};
    for (; k + lanes <= end; k += lanes)
      magnitudes = lane_max(magnitudes, load<i32v>(x + k) & INT32_MAX);
    if (k < end)
      magnitudes =
          lane_max(magnitudes, as<i32v>(load_first_apart(x + k, 4 * (end - k))) & INT32_MAX);
    k = end;
    const std::int32_t largest = reduce<fold::max>(magnitudes);
    widest = most(widest, largest);
    const f32v scale = nonzero_scale(divide(splat<f32v>(largest), top));
    terms[g].scale = scale[0];
    if (low != nullptr) row.terms[g].scale = multiply(scale, splat<f32v>(256.0F))[0];
  }
  for (std::size_t k = 0, block_end = block_size; k < round_up(depth, cache_line);
       k += vector_bytes) {
    i32v q[4];
    QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
      const std::size_t at = k + v * lanes;
      if (at == block_end && at < depth) {
        block_end += block_size;
        ++terms;
      }
      f32v values = {};
      if (at + lanes <= depth) [[likely]] {
        values = load<f32v>(x + at);
      } else if (at < depth) {
        values = as<f32v>(load_first_apart(x + at, 4 * (depth - at)));
      }
      // Only a subnormal scale, which has few digits, can push a quotient past the top code.
      q[v] = round_to_int(divide(values, broadcast<f32v>(&terms->scale)));
    }
    if (low != nullptr) [[unlikely]] {
      i32v rest[4];
      QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
        rest[v] = lane_min(lane_max(q[v], splat<i32v>(-largest_split_code)),
                           splat<i32v>(largest_split_code));
        q[v] = (rest[v] + 128) >> 8;
        rest[v] -= q[v] * 256;
      }
      store(low->codes + k, signed_bytes(rest));
    }
    store(codes + k, signed_bytes(q));
  }
  return static_cast<std::uint32_t>(widest) < infinity_bits;
}

QARITH_IF_USED
void add_up_blocks(const block_row& row, const block_panels& b, std::int32_t zero_point,
                   std::int16_t* sub_sums) {
  // First the sum of each 16 codes.
  const std::size_t count = divide_up(b.depth, block_step);
  for (std::size_t i = 0; i < count; i += lanes / 4) {
    u32v sums = add_quads(splat<u32v>(-4 * 128), load<u8v>(row.codes + i * block_step) ^ 128);
    sums += shuffle<swap_pattern<1>>(sums, sums);
    sums += shuffle<swap_pattern<2>>(sums, sums);
    QARITH_UNROLL for (std::size_t s = 0; s < lanes / 4; ++s) sub_sums[i + s] =
        static_cast<std::int16_t>(sums[4 * s]);
  }
  const std::size_t each = b.block_size / block_step;
  for (std::size_t g = 0, i = 0; i < count; ++g) {
    std::int32_t sum = 0;
    for (const std::size_t end = least(i + each, count); i < end; ++i) sum += sub_sums[i];
    row.terms[g].sum = sum;
    row.terms[g].start = static_cast<std::int32_t>(-std::int64_t{zero_point} * sum);
  }
  for (std::size_t i = 0; b.sub_size == 2 * block_step && i < count / 2; ++i) {
    sub_sums[i] = static_cast<std::int16_t>(sub_sums[2 * i] + sub_sums[2 * i + 1]);
  }
}

QARITH_IF_USED
block_row_kernels block_row_kernel(backend /*tag*/) {
  return {&quantize_blocks<>, &add_up_blocks<>};
}
