// The transforms of Winograd's F(4x4, 3x3), in integers that wrap. docs/convolution.md has the
// matrices and the proof. Each is applied down the columns of a patch and then along its rows.

// d becomes Bt * d.
QARITH_INLINE void input_points(const u16v (&d)[6], u16v (&v)[6]) {
  const u16v even = d[4] - d[2];
  const u16v odd = d[3] - d[1];
  const u16v even_fours = d[4] - (d[2] << 2);
  const u16v odd_fours = d[3] - (d[1] << 2);
  v[0] = ((d[0] - d[2]) << 2) + even;
  v[1] = even_fours + odd_fours;
  v[2] = even_fours - odd_fours;
  v[3] = even + odd + odd;
  v[4] = even - odd - odd;
  v[5] = d[5] - d[3] - (odd << 2);
}

QARITH_IF_USED
void transform_input(const input_patch& patch) {
  constexpr std::size_t step = vector_bytes / 2;
  const u16v flips = splat<u16v>(patch.flip);
  const std::size_t stride = patch.point_stride;
  const std::uint8_t* const* pixels = patch.pixels;
  std::uint8_t last_codes[patch_points][step];
  const std::uint8_t* last_pixels[patch_points];
  for (std::size_t c = 0, at = 0; c < patch.channels; c += step, at += step) {
    if (patch.channels - c < step) [[unlikely]] {
      for (std::size_t i = 0; i < patch_points; ++i) {
        const u8v codes = load_first_apart(pixels[i] + c, patch.channels - c);
        std::memcpy(last_codes[i], &codes, step);
        last_pixels[i] = last_codes[i];
      }
      pixels = last_pixels;
      at = 0;
    }
    u16v turned[6][6];
    for (std::size_t j = 0; j < 6; ++j) {
      u16v d[6];
      QARITH_UNROLL for (std::size_t i = 0; i < 6; ++i) {
        d[i] = load_as_words(pixels[6 * i + j] + at) ^ flips;
      }
      u16v v[6];
      input_points(d, v);
      QARITH_UNROLL for (std::size_t i = 0; i < 6; ++i) turned[i][j] = v[i];
    }
    // Only row 1 of Bt has a sum other than 0, namely -6. So centring the patch changes only point
    // (1, 1), by -36 zero points, which is what adding 6 to each value of row 1 does to it.
    QARITH_UNROLL for (u16v& value : turned[1]) value += splat<u16v>(6 * patch.zero_point);
    std::int16_t* out = patch.out + c;
    for (const auto& row : turned) {
      u16v v[6];
      input_points(row, v);
      QARITH_UNROLL for (std::size_t j = 0; j < 6; ++j, out += stride) store(out, v[j]);
    }
  }
}

// m becomes At * m.
QARITH_INLINE void output_points(const u32v (&m)[6], u32v (&y)[4]) {
  const u32v near_sum = m[1] + m[2];
  const u32v near_fours = (m[1] - m[2]) << 2;
  const u32v far_sum = m[3] + m[4];
  const u32v far = m[3] - m[4];
  y[0] = ((m[0] - near_sum) << 2) + m[0] + m[0] + far_sum;
  y[1] = far + far - near_fours;
  y[2] = (far_sum - near_sum) << 2;
  y[3] = ((far + m[5] + m[5] + m[5]) << 3) - near_fours;
}

QARITH_IF_USED
void transform_output(const output_square& given) {
  const output_square s = given;
  const u32v inverse_of_nine = opaque(splat<u32v>(0x38E38E39));
  for (std::size_t c = 0; c < s.channels; c += lanes) {
    u32v turned[4][6];
    QARITH_UNROLL for (std::size_t j = 0; j < 6; ++j) {
      u32v m[6];
      QARITH_UNROLL for (std::size_t i = 0; i < 6; ++i) {
        m[i] = load<u32v>(s.sums + (6 * i + j) * s.point_stride + c);
      }
      u32v y[4];
      output_points(m, y);
      QARITH_UNROLL for (std::size_t i = 0; i < 4; ++i) turned[i][j] = y[i];
    }
    for (std::size_t i = 0; i < s.rows; ++i) {
      u32v y[4];
      output_points(turned[i], y);
      QARITH_UNROLL for (std::size_t j = 0; j < 4; ++j) {
        if (j != 0 && j >= s.columns) break;
        // y is 576 * A modulo 2^32, so this is 64 * A, which fits.
        std::int32_t* const out = s.out + i * s.row_stride + j * s.pixel_stride + c;
        i32v sums = as<i32v>(y[j] * inverse_of_nine) >> 6;
        if (s.adds) sums += load<i32v>(out);
        store(out, sums);
      }
    }
  }
}
