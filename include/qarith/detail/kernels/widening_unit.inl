// A dot-product unit (see tile.inl) made of 16-bit multiplies, which is exact for any codes. Its
// first pass takes codes 0 and 2 of each quad, and its second takes codes 1 and 3. `arrange` widens
// A into that order beforehand.

struct widening_unit {
  static constexpr std::size_t rows = 1, quads = 1, passes = 2, left_bytes = 4, tile_rows = 6;
  static constexpr std::size_t vectors(std::size_t count) {
    return count <= 2 ? vector_bytes == 16 ? 4 : 8 / count : 2;
  }
  static constexpr std::int32_t weight_offset = 0;
  using sums = u32v;

  QARITH_INLINE static i16v left(const std::uint8_t* a) { return broadcast<i16v>(a); }
  QARITH_INLINE static i16v right(const std::uint8_t* b, std::size_t pass) {
    return right_of(load<u8v>(b), pass);
  }
  QARITH_INLINE static i16v right_of(u8v codes, std::size_t pass) {
    return as<i16v>(pass == 0 ? as<u16v>(codes) & 0xFF : as<u16v>(codes) >> 8);
  }
  QARITH_INLINE static u32v accumulate(u32v s, i16v a, i16v b) {
    return add_pair_products(s, a, b);
  }
  QARITH_INLINE static u32v row(u32v s, std::size_t /*r*/) { return s; }

  static void arrange(const std::uint8_t* from, std::size_t /*stride*/, std::uint8_t* to,
                      std::size_t depth) {
    for (std::size_t k = 0; k < depth; k += vector_bytes) {
      const u32v dealt = shuffle<pair_deal_pattern>(load<u32v>(from + k), u32v{});
      const u32v even = as<u32v>(as<i16v>(as<u16v>(dealt) << 8) >> 8);
      const u32v odd = as<u32v>(as<i16v>(dealt) >> 8);
      store(to + 2 * k, zip<0>(even, odd));
      store(to + 2 * k + vector_bytes, zip<1>(even, odd));
    }
  }

 private:
  // Puts the first half of the quads in the low halves of the 16-byte segments.
  struct pair_deal_pattern {
    static constexpr std::size_t source(std::size_t i, std::size_t n) {
      return i % 4 / 2 * (n / 2) + i / 4 * 2 + i % 2;
    }
  };
};
