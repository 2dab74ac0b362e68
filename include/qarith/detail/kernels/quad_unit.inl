// The base of units whose instruction multiplies a quad of A by a quad in each lane of B.

struct quad_unit {
  static constexpr std::size_t rows = 1, quads = 1, passes = 1, left_bytes = 4;
  static constexpr std::int32_t weight_offset = 0;
  using sums = u32v;

  QARITH_INLINE static u8v left(const std::uint8_t* a) { return broadcast<u8v>(a); }
  QARITH_INLINE static u8v right(const std::uint8_t* b, std::size_t /*pass*/) {
    return load<u8v>(b);
  }
  QARITH_INLINE static u8v right_of(u8v codes, std::size_t /*pass*/) { return codes; }
  QARITH_INLINE static u32v row(u32v s, std::size_t /*r*/) { return s; }
};
