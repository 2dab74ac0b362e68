// The integer part of a product with weights in blocks: one step along K, for one tile.
//
// Its dot-product unit is as tile.inl describes, takes A as signed codes, and has two more members:
//   right_of(codes, pass)   like `right`, but from a vector and not from memory
//   weight_offset           128 if the unit takes 8-bit weights as signed codes, else 0
// A unit whose sums are too short for a whole block has these as well:
//   run_quads(bits)         how many quads of K they can hold
//   first(left, right)      `accumulate` from sums of 0
//   weighed(sums, words)    `row`, times the high half of each lane of `words`

template <class Unit>
inline constexpr bool has_short_sums = requires { Unit::run_quads(4); };

// Vector i has the low i bits of every byte set.
QARITH_IF_USED
struct alignas(vector_bytes) low_bit_masks {
  constexpr low_bit_masks() {
    for (std::size_t i = 0; i < sizeof bytes; ++i)
      bytes[i] = static_cast<std::uint8_t>((1U << i / vector_bytes) - 1);
  }
  std::uint8_t bytes[8 * vector_bytes] = {};
};

// Keeps the low `count` bits of each byte. With `ReloadsMask`, the mask is read from memory at each
// use, and holds no register between uses.
template <bool ReloadsMask>
QARITH_INLINE u8v keep_low_bits(u8v bytes, std::size_t count) {
  if constexpr (ReloadsMask) {
    static constexpr low_bit_masks<> masks;
    return bytes & reinterpret_cast<const volatile u8v*>(masks.bytes)[count];
  } else {
    return bytes & splat<u8v>((1U << count) - 1);
  }
}

// Quad q of a step's folded codes, with one code in each byte.
template <std::size_t Bits, bool ReloadsMasks = false>
QARITH_INLINE u8v unfolded_quad(const std::uint8_t* lines, std::size_t q) {
  const std::uint8_t* const line = lines + q * Bits / 8 * quad_bytes;
  if constexpr (Bits == 8) return load<u8v>(line);
  const std::size_t shift = q * Bits % 8;
  const std::size_t here = least(Bits, 8 - shift);
  const u8v low = keep_low_bits<ReloadsMasks>(as<u8v>(load<u16v>(line) >> shift), here);
  if (here == Bits) return low;
  // Masking before the shift lets both fields share one set of masks.
  const u8v high = keep_low_bits<ReloadsMasks>(load<u8v>(line + quad_bytes), Bits - here);
  return low | as<u8v>(as<u16v>(high) << here);
}

// Writes the codes of whole panels with a byte each, as 8-bit weights have them.
template <std::size_t Bits>
void unfold_panels(const block_panels& b, std::uint8_t* to) {
  constexpr std::size_t quads = Bits == 5 ? 8 : 4;
  const std::uint8_t* from = b.codes;
  for (const std::uint8_t* const end = from + divide_up(b.columns, panel_columns) * b.panel_pitch;
       from != end; from += quads * Bits / 8 * quad_bytes, to += quads * quad_bytes) {
    QARITH_UNROLL for (std::size_t i = 0; i < quads * quad_bytes; i += vector_bytes) {
      store(to + i, unfolded_quad<Bits>(from + i % quad_bytes, i / quad_bytes));
    }
  }
}

// Where a tile is along K. Each of its panels has a pointer, so that a tile which runs past the
// last panel can repeat that one.
template <class Unit, std::size_t Bits, std::size_t Step, std::size_t Rows, std::size_t Vectors>
class block_walk {
 public:
  static constexpr std::size_t quads = Step / 4;
  using sum_tile = typename Unit::sums[Rows][Vectors];

  QARITH_INLINE block_walk(const std::uint8_t* a, std::size_t stride, const block_panels& b,
                           std::size_t column)
      : pitch_(b.panel_pitch),
        records_pitch_(b.blocks * b.record_bytes),
        a_(a),
        stride_(stride),
        lane_(column % panel_columns) {
    QARITH_UNROLL for (std::size_t p = 0; p < panel_count; ++p) {
      const std::size_t panel = least(column + p * panel_columns, b.columns - 1) / panel_columns;
      codes_[p] = b.codes + panel * pitch_ + 4 * lane_;
      records_[p] = b.records + panel * records_pitch_;
    }
  }

  // Vector v's part of the array at byte `at` of the records, whose entries have `size` bytes.
  [[nodiscard]] QARITH_INLINE const std::uint8_t* entries(std::size_t v, std::size_t at,
                                                          std::size_t size) const {
    return records_[v / vectors_per_panel] + at + (lane_ + v % vectors_per_panel * lanes) * size;
  }

  // Adds `Count` of this step's quads, from `first` on. With `Fresh` it starts the sums anew.
  template <std::size_t Count, bool Fresh>
  QARITH_INLINE void add_quads_to(sum_tile& sums, std::size_t first) {
    QARITH_UNROLL for (std::size_t q = 0; q < Count; ++q) {
      if constexpr (Rows == 2 && Vectors > Rows) {
        add_quad_by_vectors(sums, first + q, Fresh && q == 0);
      } else {
        add_quad_by_rows(sums, first + q, Fresh && q == 0);
      }
    }
  }

  QARITH_INLINE void next_step() {
    constexpr std::size_t step_bytes = Step * panel_columns * Bits / 8;
    at_ += step_bytes;
    keep_as_one_counter(at_);
    const std::size_t distance = look_ahead(panel_count > 2 ? 1536 : 3072, at_, pitch_);
    QARITH_UNROLL for (const std::uint8_t* codes : codes_)
        prefetch_ahead<step_bytes>(codes + at_, distance);
  }

  // With few rows the weights stream from memory, and so do their records. A record of about one
  // cache line is fetched as the codes are. The present block's starts at byte `at`.
  QARITH_INLINE void prefetch_short_records(std::size_t at) const {
    const std::size_t distance = look_ahead(512, at, records_pitch_);
    QARITH_UNROLL for (const std::uint8_t* records : records_)
        prefetch_ahead<1>(records + at, distance);
  }

  // Records with sub-scales take several lines. Memory serves them best as one stream, which runs
  // through those of the next tile.
  QARITH_INLINE void prefetch_long_records(std::size_t at, std::size_t record_bytes) const {
    for (std::size_t i = 0; i < panel_count * record_bytes; i += cache_line)
      prefetch_ahead<1>(records_[0], panel_count * (records_pitch_ + at) + i);
  }

 private:
  // Six rows of sums leave none of AVX's 16 registers for a mask. The 4-bit tiles just fit.
  // The wide two-row tile has no room for the five masks of 5-bit codes either.
  static constexpr bool reloads_masks =
      vector_bytes == 32 && (Rows > 4 ? Bits != 4 : Rows == 2 && Bits == 5);
  static constexpr std::size_t panel_count = divide_up(Vectors, vectors_per_panel);

  [[nodiscard]] QARITH_INLINE u8v load_quad(std::size_t v, std::size_t quad) const {
    const std::uint8_t* const lines =
        codes_[v / vectors_per_panel] + at_ + v % vectors_per_panel * vector_bytes;
    return unfolded_quad<Bits, reloads_masks>(lines, quad) ^
           splat<u8v>(Bits == 8 ? Unit::weight_offset : 0);
  }

  template <class Left, class Right>
  QARITH_INLINE static void accumulate(typename Unit::sums& sums, Left left, Right right,
                                       bool is_first) {
    if constexpr (has_short_sums<Unit>) {
      sums = is_first ? Unit::first(left, right) : Unit::accumulate(sums, left, right);
    } else {
      if (is_first) sums = typename Unit::sums{};
      sums = Unit::accumulate(sums, left, right);
      // Two-pass units pin their own results, and add_quad_by_vectors pins structs.
      if constexpr (Unit::passes == 1 && sizeof sums == vector_bytes) sums = pin_to_register(sums);
    }
  }

  // Holds all vectors of B in registers, and loads one row of A at a time.
  QARITH_INLINE void add_quad_by_rows(sum_tile& sums, std::size_t quad, bool is_first) {
    QARITH_UNROLL for (std::size_t pass = 0; pass < Unit::passes; ++pass, a_ += Unit::left_bytes) {
      decltype(Unit::right_of(u8v{}, 0)) right[Vectors];
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
        right[v] = Unit::right_of(load_quad(v, quad), pass);
      }
      QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r) {
        const auto left = Unit::left(a_ + r * stride_);
        QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
          accumulate(sums[r][v], left, right[v], is_first && pass == 0);
        }
      }
      // Makes the compiler load B's codes again where it would keep them in a register. With this
      // many rows, the sums need that register more.
      if constexpr (Rows > 2) asm volatile("" : "+r"(at_));
    }
  }

  // Holds all rows of A in registers, and loads one vector of B at a time. A wide tile needs fewer
  // registers in this order.
  QARITH_INLINE void add_quad_by_vectors(sum_tile& sums, std::size_t quad, bool is_first) {
    decltype(Unit::left(a_)) left[Unit::passes][Rows];
    QARITH_UNROLL for (std::size_t pass = 0; pass < Unit::passes; ++pass, a_ += Unit::left_bytes) {
      QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r) {
        left[pass][r] = Unit::left(a_ + r * stride_);
      }
    }
    QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
      const u8v codes = pin_to_register(load_quad(v, quad));
      QARITH_UNROLL for (std::size_t pass = 0; pass < Unit::passes; ++pass) {
        const auto right = Unit::right_of(codes, pass);
        QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r) {
          accumulate(sums[r][v], left[pass][r], right, is_first && pass == 0);
        }
      }
      if constexpr (std::is_class_v<typename Unit::sums>) {
        QARITH_UNROLL for (auto& row : sums) row[v] = pin_to_register(row[v]);
      }
    }
    // As above: 5-bit and 6-bit codes need more registers for their masks.
    if constexpr (has_short_sums<Unit> && Bits > 4) asm volatile("" : "+r"(at_));
  }

  // How far off the byte lies that a stream, now `at` a byte of its panel, reads `distance` later.
  // At the end of the panel, the stream goes on to the one that it reads in the next tile.
  QARITH_INLINE static std::size_t look_ahead(std::size_t distance, std::size_t at,
                                              std::size_t pitch) {
    return at + distance < pitch ? distance : distance + (panel_count - 1) * pitch;
  }

  std::size_t pitch_, records_pitch_;  // the bytes of a panel's codes, and of its records
  const std::uint8_t* a_;
  std::size_t stride_, lane_;
  std::size_t at_ = 0;
  const std::uint8_t* codes_[panel_count];
  const std::uint8_t* records_[panel_count];
};
