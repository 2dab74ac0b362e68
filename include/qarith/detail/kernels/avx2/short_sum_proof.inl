// Sums in 16 bits, part 2 of 3: rewrites a tile of A so that no 16-bit sum can overflow, or finds
// that another loop would be faster.
//
// Each row is first centred, usually on its mean and maybe on those of the channels too, to make
// its codes small. Each pair of codes that breaks one of these rules is then peeled: it is replaced
// by zeros, and goes on a list whose products are added in 32 bits.
//   1. A pair's energy is below 127^2. Both codes are then signed bytes, and the saturating
//      subtraction that centred them clipped neither.
//   2. A pair's sum lies in [-128, 128]. With weights up to 255, vpmaddubsw then cannot saturate.
//   3. The energy of a lane's run is at most the limit from short_sum_limits.inl.

inline constexpr int largest_pair_energy = 127 * 127 - 1;
inline constexpr int largest_pair = 128;

// A summary of one step of a tile, after peeling. Each 16-bit lane covers one half of one row in
// one chunk, which is four pairs. The lanes are ordered by chunk, then row, then half.
struct step_survey {
  u16v energies, sums;      // of the codes that were not peeled
  std::uint32_t peeled[2];  // a bit for each pair, as `top_bits` of two vectors gives them
};

// A code of -128 squares to -16384 here. Read as unsigned, that gives an energy above every limit,
// so the pair is peeled, as it should be.
QARITH_INLINE u16v pair_energies(u8v codes) {
  const u8v size = magnitudes(codes);
  return as<u16v>(multiply_add_byte_pairs(size, size));
}

// Centres one step and writes it to `to`. It peels the pairs that break rule 2, and those whose
// energy is above `allowed`, which is how callers enforce rules 1 and 3.
QARITH_INLINE void screen_step(const std::uint8_t* from, u8v centres, const std::uint8_t* means,
                               u16v allowed, std::uint8_t* to, step_survey& survey) {
  u16v energies = {};
  u16v sums = {};
  u16v stays[4];
  QARITH_UNROLL for (std::size_t q = 0; q < 4; ++q) {
    const u8v codes = clipped_difference(load<u8v>(from + q * vector_bytes),
                                         centres + load<u8v>(means + q * vector_bytes));
    const u16v energy = pair_energies(codes);
    // Codes of opposite sign cancel in this sum. That is safe: their products have opposite signs
    // too, so the total is no larger than one product.
    const i16v sum = multiply_add_byte_pairs(splat<u8v>(1), codes);
    const u16v over = clipped_difference(energy, allowed) |
                      clipped_difference(magnitudes(sum), splat<u16v>(largest_pair));
    stays[q] = opaque(as<u16v>(over == 0));
    store(to + q * vector_bytes, as<u16v>(codes) & stays[q]);
    energies += energy & stays[q];  // cannot wrap: 4 * 127^2 < 2^16
    sums += as<u16v>(sum) & stays[q];
  }
  survey = {energies, sums, {~top_bits(stays[0], stays[1]), ~top_bits(stays[2], stays[3])}};
}

class tile_prover {
 public:
  // `means` is null, or a tile whose codes are added to the rows' centres. `surveys` needs an entry
  // for each step of K, rounded up to whole spans.
  QARITH_INLINE tile_prover(const four_rows& tile, const noted_panels& b, u32v centres,
                            const std::uint8_t* means, tile_plan* plan, step_survey* surveys)
      : centres_(as_quads(centres)),
        codes_(tile.codes()),
        means_(means != nullptr ? means : no_means),
        means_step_(means != nullptr ? step_bytes : 0),
        b_(b),
        layout_(b.depth),
        plan_(plan),
        surveys_(surveys) {
    tile.pad(centres);
    for (std::size_t i = layout_.depth_steps; i % span_steps != 0; ++i)
      surveys[i].energies = u16v{};
  }

  // Prepares the tile for 16-bit sums: chooses the plan's level, and writes the arrays that
  // follow the plan. Sets `kept` to each row's sum of the centred codes that were not peeled.
  // Returns the estimated cost, or 0 if a loop that needs no proof is cheaper, or the peeled pairs
  // do not fit in their list.
  QARITH_INLINE std::size_t prove(const tile_costs& costs, u32v& kept) {
    const std::size_t spare = costs.unproved() - costs.loop(0);
    std::size_t peeled = 0;
    for (std::size_t step = 0; step < layout_.depth_steps; ++step) {
      screen(step, splat<u16v>(largest_pair_energy));
      peeled += static_cast<std::size_t>(__builtin_popcountll(peeled_bits(step)));
      // Gives up early if peeling at this rate through all of K would cost more than 16-bit sums
      // save. The first 9 pairs are not counted, in case a few outliers happen to come early.
      if (peeled > 9 && (peeled - 9) * costs.peel() * layout_.depth_steps > spare * (step + 1))
        return 0;
    }
    if (b_.statistics != nullptr) limits_ = ensure_limits(b_);
    std::size_t guesses[levels] = {};
    std::size_t best = SIZE_MAX;
    std::uint32_t chosen = 0;
    const auto consider = [&](std::uint32_t level) __attribute__((always_inline)) {
      const std::size_t cost =
          costs.loop(level) + guesses[level] * (costs.peel() + tile_costs::search(level));
      if (cost <= best) chosen = level;
      best = least(best, cost);
    };
    guess_peels<false>(guesses);
    QARITH_UNROLL for (std::uint32_t level = levels - 1; level > 0; --level) consider(level);
    // Half of the guessing is for the shortest runs, which often lose even if they peel nothing.
    if (costs.loop(0) <= best) {
      guess_peels<true>(guesses);
      consider(0);
    }
    plan_->level = chosen;
    best += peeled * costs.peel();
    if (best >= costs.unproved()) return 0;
    kept = finish_runs();
    store_row_values(plan_->peeled_end, u32v{});
    return peeled + guesses[chosen] == 0 || list_peeled() ? best : 0;
  }

 private:
  QARITH_INLINE void screen(std::size_t step, u16v allowed) const {
    screen_step(codes_ + step * step_bytes, centres_, means_ + step * means_step_, allowed,
                tile_layout::codes(plan_) + step * step_bytes, surveys_[step]);
  }
  [[nodiscard]] std::uint64_t peeled_bits(std::size_t step) const {
    return surveys_[step].peeled[0] | std::uint64_t{surveys_[step].peeled[1]} << 32;
  }
  [[nodiscard]] const span_limits& limits_at(std::size_t step) const {
    return limits_ != nullptr ? limits_[step / span_steps] : limits_for_any_weights;
  }

  // Estimates how many pairs rule 3 would peel, at level 0 or at each of the others. A run that is
  // over its limit counts as one pair. One at 1.5 times its limit or more counts as several, more
  // so if it is long.
  template <bool AtLevel0>
  QARITH_INLINE void guess_peels(std::size_t (&guesses)[levels]) const {
    for (std::size_t step = 0; step < layout_.depth_steps; step += span_steps) {
      u16v nodes[span_chunks];  // energies: vector i holds nodes 2i and 2i + 1 of the span's tree
      QARITH_UNROLL for (std::size_t done = 0; done < span_chunks; ++done) {
        const std::size_t i = span_chunks - 1 - done;
        const std::size_t level = i >= 4 ? 0 : i >= 2 ? 1 : 3 - i;
        nodes[i] = level == 0 ? surveys_[step + i - span_steps].energies
                              : parents(i == 0 ? u16v{} : nodes[2 * i], nodes[2 * i + 1]);
        if ((level == 0) != AtLevel0) continue;
        const u16v excess = load<u16v>(limits_at(step).excess[2 * i]);
        const std::uint32_t over = top_bits(as<u16v>(nodes[i] >= excess),
                                            as<u16v>(nodes[i] >= clipped_sum(excess, excess >> 1)));
        guesses[level] +=
            static_cast<std::size_t>(__builtin_popcount(over)) +
            (static_cast<std::size_t>(__builtin_popcount(over & 0xFF00FF00)) << level) / 2;
      }
    }
  }

  template <std::size_t Second>
  struct siblings_pattern {
    static constexpr std::size_t source(std::size_t i, std::size_t /*n*/) {
      return i / 4 * 8 + Second * 4 + i % 4;
    }
  };
  // Adds the two nodes in each argument, which gives the energies of their two parents.
  QARITH_INLINE static u16v parents(u16v left, u16v right) {
    return clipped_sum(as<u16v>(shuffle<siblings_pattern<0>>(as<u32v>(left), as<u32v>(right))),
                       as<u16v>(shuffle<siblings_pattern<1>>(as<u32v>(left), as<u32v>(right))));
  }

  // Enforces rule 3, and writes the initial values of the 16-bit sums. It takes one run at a time,
  // or at level 0 the two runs of one step. Returns each row's sum of the codes that remain.
  QARITH_INLINE u32v finish_runs() {
    const std::size_t level = plan_->level;
    const std::size_t length = level == 0 ? 1 : std::size_t{1} << (level - 1);
    u32v kept = {};
    for (std::size_t first = 0; first < layout_.depth_steps; first += length) {
      const std::size_t end = least(first + length, layout_.depth_steps);
      const std::size_t node = (span_chunks + first % span_steps * 2) >> level;
      const u16v excess = as<u16v>(
          load_segments(reinterpret_cast<const std::uint8_t*>(limits_at(first).excess[node]),
                        level == 0 ? chunk_offset : 0));
      u16v sums;
      for (;;) {
        u16v energies = surveys_[first].energies;
        sums = surveys_[first].sums;
        for (std::size_t step = first + 1; step < end; ++step) {
          energies = clipped_sum(energies, surveys_[step].energies);
          sums += surveys_[step].sums;
        }
        if (level != 0) energies = clipped_sum(energies, swap_chunks(energies));
        const u16v over = as<u16v>(energies >= excess);
        if (top_bits(over, over) == 0) [[likely]]
          break;
        peel_largest(first, end, over);
      }
      kept += multiply_add_pairs(as<i16v>(sums), splat<i16v>(1));
      if (level != 0) sums += swap_chunks(sums);
      // The stored weights are 128 too large, so each lane starts at -128 * sum a, modulo 2^16.
      store(layout_.lane_starts(plan_) + first * vector_bytes, -sums << 7);
    }
    return kept + swap_chunks(kept);
  }

  // In steps [first, end), each lane that is over its limit peels its largest pair, and any that
  // tie with it. `over` is -1 in such a lane, which puts the energy allowed just below that pair's.
  __attribute__((noinline)) void peel_largest(std::size_t first, std::size_t end, u16v over) const {
    const std::uint8_t* const kept = tile_layout::codes(plan_);
    u16v largest = {};
    for (std::size_t at = first * step_bytes; at < end * step_bytes; at += vector_bytes)
      largest = lane_max(largest, pair_energies(load<u8v>(kept + at)));
    if (plan_->level != 0) largest = lane_max(largest, swap_chunks(largest));
    for (std::size_t step = first; step < end; ++step) screen(step, largest + over);
  }

  // Writes the list of peeled pairs, ordered by row. Returns false if they do not fit in it.
  __attribute__((noinline)) bool list_peeled() const {
    const std::size_t depth_steps = layout_.depth_steps;
    std::uint32_t next[tile_height] = {};
    for (std::size_t step = 0; step < depth_steps; ++step) {
      QARITH_UNROLL for (std::size_t r = 0; r < tile_height; ++r) {
        constexpr std::uint64_t first_row = 0x0303030303030303;
        next[r] += static_cast<std::uint32_t>(
            __builtin_popcountll(peeled_bits(step) & first_row << 2 * r));
      }
    }
    std::uint32_t count = 0;
    QARITH_UNROLL for (std::size_t r = 0; r < tile_height; ++r) {
      plan_->peeled_end[r] = count += next[r];
      next[r] = count;
    }
    if (count > layout_.capacity()) return false;
    std::int8_t centres[4 * tile_height];  // each row's, four times over
    store_row_values(centres, as<u32v>(centres_));
    peeled_pair* const list = layout_.list(plan_);
    for (std::size_t step = 0; step < depth_steps; ++step) {
      for (std::uint64_t bits = peeled_bits(step); bits != 0; bits &= bits - 1) {
        const auto bit = static_cast<std::size_t>(__builtin_ctzll(bits));
        const std::size_t quad = 8 * step + (bit >> 2 & 4) + (bit >> 4 & 2) + (bit >> 3 & 1);
        const std::size_t row = bit >> 1 & 3;
        const auto value = [&](std::size_t i) {
          const std::size_t at = quad_offset(quad % 8) + bit % 8 * 2 + i;
          const auto code = static_cast<std::int8_t>(codes_[step * step_bytes + at]);
          const auto mean = static_cast<std::int8_t>(means_[step * means_step_ + at]);
          return static_cast<std::int16_t>(code - mean - centres[4 * row]);
        };
        list[--next[row]] = {static_cast<std::uint32_t>(quad * quad_bytes + bit % 2 * 2),
                             {value(0), value(1)}};
      }
    }
    return true;
  }

  alignas(cache_line) static constexpr std::uint8_t no_means[step_bytes] = {};

  const u8v centres_;
  const std::uint8_t* const codes_;
  const std::uint8_t* const means_;
  const std::size_t means_step_;
  const noted_panels& b_;
  const tile_layout layout_;
  tile_plan* const plan_;
  step_survey* const surveys_;
  const span_limits* limits_ = nullptr;
};
