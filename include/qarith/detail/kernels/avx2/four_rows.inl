// Interleaves four rows of A into one tile, so that each vector operation serves all four rows.
//
// K is cut into chunks of 16 codes, and two chunks make a step. One step of a tile is four vectors.
// Vector q holds quad q of each chunk, in 32-bit lanes:
//   first chunk: rows 0, 1, 2, 3;  second chunk: rows 0, 1, 2, 3
// So lane i always belongs to row i % 4, and a sum along K needs only one shuffle, at its end, to
// add the two halves of the vector.

static_assert(vector_bytes == 32, "a vector has a quad of two chunks for four rows");

inline constexpr std::size_t tile_height = 4;
inline constexpr std::size_t chunk_codes = 16, step_codes = 2 * chunk_codes;
inline constexpr std::size_t step_bytes = tile_height * step_codes;
inline constexpr std::size_t chunk_offset = vector_bytes / 2;  // of a step's second chunk

constexpr std::size_t steps_in(std::size_t depth) { return (depth + step_codes - 1) / step_codes; }

// The offset in bytes, within a tile, of the first row's quad number `quad`.
constexpr std::size_t quad_offset(std::size_t quad) {
  return quad / 8 * step_bytes + quad % 4 * vector_bytes + quad / 4 % 2 * chunk_offset;
}

template <class V>
QARITH_INLINE V swap_chunks(V v) {
  return as<V>(shuffle<swap_pattern<4>>(as<u32v>(v), as<u32v>(v)));
}

// Stores one 32-bit value for each row. A vector of such values holds row r's in lanes r and r + 4,
// so its first half is enough.
QARITH_INLINE void store_row_values(void* to, u32v values) {
  std::memcpy(to, &values, tile_height * sizeof(std::int32_t));
}

// Copies the low byte of each 32-bit lane into all four bytes of the lane.
QARITH_INLINE u8v as_quads(u32v values) {
  return shuffle<first_of_each_pattern<4>>(as<u8v>(values), as<u8v>(values));
}

// One tile of A as signed codes, in the layout above. The caller provides the memory.
class four_rows {
 public:
  four_rows(const code_matrix& a, std::uint8_t* memory) : a_(a), codes_(memory) {}

  [[nodiscard]] const std::uint8_t* codes() const { return codes_; }

  // Copies the four rows from `first_row` on into the tile, and returns the sum of each. Rows past
  // the end of A, and codes past the end of K, are zeros.
  QARITH_INLINE u32v read(std::size_t first_row) const {
    const std::size_t count = a_.rows - first_row;
    const std::size_t stride = a_.row_stride;
    const std::size_t rest = a_.columns % step_codes;
    const u8v flips = splat<u8v>(a_.flip);
    const std::uint8_t* from = a_.data + first_row * stride;
    std::uint8_t* to = codes_;
    u32v sums = {};
    u32v rows[tile_height] = {};
    for (const std::uint8_t* const end = from + (a_.columns - rest); from != end;
         from += step_codes, to += step_bytes) {
      QARITH_UNROLL for (std::size_t r = 0; r < tile_height; ++r) {
        if (r == 0 || r < count) rows[r] = as<u32v>(load<u8v>(from + r * stride) ^ flips);
      }
      sums += write_step(rows, to);
    }
    if (rest != 0) {
      const u8v inside = as<u8v>(iota<i8v>() < splat<i8v>(rest));
      QARITH_UNROLL for (std::size_t r = 0; r < tile_height; ++r) {
        if (r >= count) break;
        rows[r] = as<u32v>((load_row_end(a_, from + r * stride, rest) ^ flips) & inside);
      }
      sums += write_step(rows, to);
    }
    return sums + swap_chunks(sums);
  }

  // Fills the last step, from the end of K on, with each row's entry of `values`. Callers pass what
  // they are about to subtract from the rows, so that the padding becomes zeros.
  QARITH_INLINE void pad(u32v values) const {
    const std::size_t rest = a_.columns % step_codes;
    if (rest == 0) return;
    std::uint8_t* const step = codes_ + a_.columns / step_codes * step_bytes;
    const i8v place = iota<i8v>() & (chunk_offset | 3);  // index in the step of vector 0's codes
    QARITH_UNROLL for (std::size_t q = 0; q < 4; ++q) {
      const u8v codes = load<u8v>(step + q * vector_bytes);
      store(step + q * vector_bytes, place < splat<i8v>(rest - 4 * q) ? codes : as_quads(values));
    }
  }

 private:
  QARITH_INLINE static u32v write_step(const u32v (&rows)[tile_height], std::uint8_t* to) {
    u8v quads[4];
    transpose_quads(rows, quads);
    i16v pairs = {};
    QARITH_UNROLL for (std::size_t q = 0; q < 4; ++q) {
      store(to + q * vector_bytes, quads[q]);
      pairs += multiply_add_byte_pairs(splat<u8v>(1), quads[q]);
    }
    return multiply_add_pairs(pairs, splat<i16v>(1));
  }

  code_matrix a_;
  std::uint8_t* codes_;
};
