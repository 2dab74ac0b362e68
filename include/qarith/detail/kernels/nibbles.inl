// Converts between 4-bit codes packed two to a byte, and codes with a byte each.

// Zips and narrow_words work within 16-byte segments. So each segment is dealt 8 bytes from the
// first half of a vector, and 8 from the second. These are on 32-bit lanes, and undo each other.
struct deal_halves_pattern {
  static constexpr std::size_t source(std::size_t i, std::size_t n) {
    return i / 4 * 2 + i % 2 + i / 2 % 2 * n / 2;
  }
};
struct gather_halves_pattern {
  static constexpr std::size_t source(std::size_t i, std::size_t n) {
    return i % (n / 2) / 2 * 4 + i % 2 + i / (n / 2) * 2;
  }
};

// `sign` is 8 for int4, whose codes are then sign-extended to a byte, and 0 for uint4.
QARITH_IF_USED
void unpack_nibbles(backend /*tag*/, const std::uint8_t* from, std::size_t bytes, std::uint8_t sign,
                    std::uint8_t* to) {
  const u8v signs = splat<u8v>(sign);
  const auto unpack = [&](u8v whole, std::uint8_t* out,
                          std::size_t codes) __attribute__((always_inline)) {
    const u8v packed = as<u8v>(shuffle<deal_halves_pattern>(as<u32v>(whole), as<u32v>(whole)));
    const u8v low = ((packed & 0x0F) ^ signs) - signs;
    const u8v high = ((as<u8v>(as<u16v>(packed) >> 4) & 0x0F) ^ signs) - signs;
    store_first(out, zip<0>(low, high), codes);
    if (codes > vector_bytes)
      store_first(out + vector_bytes, zip<1>(low, high), codes - vector_bytes);
  };
  std::size_t i = 0;
  for (; i + vector_bytes <= bytes; i += vector_bytes)
    unpack(load<u8v>(from + i), to + 2 * i, 2 * vector_bytes);
  if (i < bytes) unpack(load_first(from + i, bytes - i), to + 2 * i, 2 * (bytes - i));
}

QARITH_IF_USED
void pack_nibbles(backend /*tag*/, const std::uint8_t* from, std::size_t bytes, std::uint8_t* to) {
  // The multiply brings the two codes of each 16 bits together in the high byte.
  const u16v join = opaque(splat<u16v>(0x0110));
  std::size_t i = 0;
  for (; i + vector_bytes <= bytes; i += vector_bytes) {
    const u16v first = (load<u16v>(from + 2 * i) & 0x0F0F) * join >> 8;
    const u16v second = (load<u16v>(from + 2 * i + vector_bytes) & 0x0F0F) * join >> 8;
    const u32v dealt = as<u32v>(narrow_words(as<i16v>(first), as<i16v>(second)));
    store(to + i, shuffle<gather_halves_pattern>(dealt, dealt));
  }
  for (; i < bytes; ++i)
    to[i] = static_cast<std::uint8_t>((from[2 * i] & 0x0F) | from[2 * i + 1] << 4);
}
