// Copies rows of A into a strip, with the sign that the dot product takes, and sums them.

// Reduces each row's vector of partial sums to one total, and stores the totals four at a time.
class row_totals {
 public:
  // The partial sums are of unsigned codes, padded to whole vectors. If the strip's codes are
  // signed, each of them, padding included, was counted 128 too high; `excess_` takes that off.
  QARITH_INLINE explicit row_totals(const packed_rows& strip)
      : strip_(strip),
        excess_(splat<u32v>(signed_rows ? 128 * round_up(strip.depth, vector_bytes) : 0)) {
    QARITH_UNROLL for (u32v& sums : pending_) sums = u32v{};  // `= {}` would be a slow string store
  }

  QARITH_INLINE void add(std::size_t row, u32v sums) {
    pending_[row % 4] = sums;
    if (row % 4 == 3 || row + 1 == strip_.rows) add_four(round_down(row, 4), pending_);
  }

  QARITH_INLINE void add_four(std::size_t row, const u32v (&sums)[4]) const {
    const u32v totals = totals_of_four(sums) - excess_;
    std::memcpy(strip_.sums + row, &totals, 16);
  }

 private:
  const packed_rows& strip_;
  u32v excess_;
  u32v pending_[4];
};

// Packs up to four rows in one loop, so that their additions can overlap. The codes of a row of `a`
// are adjacent, and may be the strip's own.
QARITH_INLINE void pack_four_rows(const code_matrix& a, std::size_t first, const packed_rows& strip,
                                  u32v (&sums)[4]) {
  const u8v flips = splat<u8v>(a.flip);
  const u8v to_unsigned = splat<u8v>(signed_rows ? 128 : 0);
  const std::size_t count = a.rows - first;
  const std::size_t rest = strip.depth % vector_bytes;
  const std::uint8_t* from = a.data + first * a.row_stride;
  std::uint8_t* to = strip.codes + first * strip.stride;
  for (const std::uint8_t* const end = to + (strip.depth - rest); to != end;
       from += vector_bytes, to += vector_bytes) {
    QARITH_UNROLL for (std::size_t r = 0; r < 4; ++r) {
      if (r != 0 && r >= count) break;
      const u8v codes = load<u8v>(from + r * a.row_stride) ^ flips;
      store(to + r * strip.stride, codes);
      sums[r] = add_quads(sums[r], codes ^ to_unsigned);
    }
  }
  if (rest == 0) return;
  const u8v inside = as<u8v>(iota<u8v>() < splat<u8v>(rest));
  QARITH_UNROLL for (std::size_t r = 0; r < 4; ++r) {
    if (r != 0 && r >= count) break;
    const u8v codes = (load_row_end(a, from + r * a.row_stride, rest) ^ flips) & inside;
    store(to + r * strip.stride, codes);
    sums[r] = add_quads(sums[r], codes ^ to_unsigned);
  }
}

QARITH_IF_USED
void pack_rows(const code_matrix& matrix, const packed_rows& rows) {
  const code_matrix a = matrix;
  const packed_rows strip = rows;
  const row_totals totals(strip);
  for (std::size_t i = 0; i < a.rows; i += 4) {
    u32v sums[4] = {};
    pack_four_rows(a, i, strip, sums);
    totals.add_four(i, sums);
  }
}

QARITH_IF_USED
auto row_packer(backend /*tag*/) { return &pack_rows<>; }
