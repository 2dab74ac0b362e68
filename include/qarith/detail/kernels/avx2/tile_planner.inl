// Chooses a loop for each tile of a strip of A, and writes the tile in the layout that its loop
// reads. This is the AVX2 back end's `arrange`.

inline channel_means* means_of(const packed_rows& strip) {
  return reinterpret_cast<channel_means*>(
      tile_layout(strip.depth).plan(strip, round_up(strip.rows, tile_height)));
}

// The size of an arranged strip. After its tiles come its channel_means, and the planner's working
// memory: the four_rows copy of the tile that is being planned, and that tile's step_surveys.
inline std::size_t planned_bytes(std::size_t rows, std::size_t depth) {
  const tile_layout layout(depth);
  return divide_up(rows, tile_height) * layout.bytes + channel_means::bytes(depth) +
         layout.depth_steps * step_bytes +
         round_up(layout.depth_steps, span_steps) * sizeof(step_survey);
}

class tile_planner {
 public:
  struct outcome {
    std::size_t saving;  // of the 16-bit sums against the other loops, in the unit of tile_costs
    std::size_t widened_rows;
  };

  // `proves` says whether any tile may gain from 16-bit sums. If not, the division is saved.
  QARITH_INLINE tile_planner(const code_matrix& a, const packed_rows& strip, const noted_panels& b,
                             bool proves)
      : strip_(strip),
        b_(b),
        layout_(strip.depth),
        means_(*means_of(strip)),
        tile_(a, spare()),
        reciprocal_(proves ? one / static_cast<std::uint32_t>(least(strip.depth, one)) : 0) {}

  // `costs` are those of the first tile.
  QARITH_INLINE outcome plan_each(const code_matrix& a, interval wanted, tile_costs costs) const {
    // If one tile's codes are too large for 16-bit sums, the next tile's usually are too. So each
    // failed proof doubles the distance to the next tile that tries one, up to 16 tiles.
    std::size_t next_proof = costs.may_gain() ? 0 : SIZE_MAX;
    std::size_t wait = tile_height;
    outcome total{0, 0};
    for (std::size_t first = wanted.begin; first < wanted.end; first += tile_height) {
      const std::size_t rows = least(strip_.rows - first, tile_height);
      if (rows < tile_height) costs = tile_costs(rows, b_);
      const bool tries = first >= next_proof && (rows == tile_height || costs.may_gain());
      tile_plan* const plan = layout_.plan(strip_, first);
      const u32v zero_points = as<u32v>(load_twice(strip_.zero_points + first));
      const u32v code_sums = tries || rows > 1 ? tile_.read(first) : u32v{};
      if (tries) {
        // The strip's means may not suit this tile, which then tries without them.
        std::size_t cost = 0;
        for (bool by_channel = means_.used;; by_channel = false) {
          cost = plan_short_sums(costs, rows, code_sums, zero_points, by_channel, plan);
          if (cost != 0 || !by_channel) break;
        }
        if (cost != 0) {
          total.saving += costs.unproved() - cost;
          wait = tile_height;
          continue;
        }
        next_proof = first + wait;
        wait = least(2 * wait, 16 * tile_height);
      }
      if (rows == 1) {
        plan_digits(a, first, strip_.zero_points[first], b_, plan);
      } else {
        plan->level = tile_plan::unproved;
        plan_widening(code_sums, zero_points, plan);
        total.widened_rows += rows;
      }
    }
    return total;
  }

 private:
  // A row's mean is its sum times 1 / K in fixed point. With 22 bits of fraction, that product fits
  // in 32 bits.
  static constexpr std::uint32_t fraction_bits = 22, one = 1U << fraction_bits;

  [[nodiscard]] std::uint8_t* spare() const {
    return reinterpret_cast<std::uint8_t*>(&means_) + channel_means::bytes(strip_.depth);
  }

  // Writes the plan's sums, zero points and starts, and returns the starts. `sums` and
  // `zero_points` are those of the centred rows. `lacking` is what must be added to the loop's
  // totals to make them sum a * b.
  QARITH_INLINE u32v write_terms(u32v sums, u32v zero_points, u32v lacking, tile_plan* plan) const {
    const u32v starts = lacking - splat<u32v>(b_.zero_point) * sums;
    store_row_values(plan->sums, sums);
    store_row_values(plan->zero_points, zero_points);
    store_row_values(plan->starts, starts);
    return starts;
  }

  // Returns what tile_prover::prove does.
  QARITH_INLINE std::size_t plan_short_sums(const tile_costs& costs, std::size_t rows,
                                            u32v code_sums, u32v zero_points, bool by_channel,
                                            tile_plan* plan) const {
    // Centres each row on its mean. Any signed byte is a valid centre, and the mean cannot leave
    // that range because the reciprocal is rounded down.
    u32v centres = as<u32v>(as<i32v>(code_sums * reciprocal_ + one / 2) >> fraction_bits);
    // If every row's mean is close to its zero point, the zero points serve as centres instead. The
    // loop can then skip the term za * sum (b - zb), a saving that matters where K is small.
    constexpr std::uint32_t close = 12;
    const u16v distant = as<u16v>(centres - zero_points + close > 2 * close);
    plan->moved = strip_.depth > 256 || rows < tile_height || top_bits(distant, distant) != 0;
    plan->column_terms = nullptr;
    if (by_channel) {
      code_sums -= splat<u32v>(means_.sum);
      const i32v rest = as<i32v>(centres) -
                        ((means_.sum * static_cast<std::int32_t>(reciprocal_)) >> fraction_bits);
      centres = as<u32v>(lane_min(lane_max(rest, splat<i32v>(means_.least_centre)),
                                  splat<i32v>(means_.most_centre)));
      plan->moved = true;
      plan->column_terms = means_.terms;
    }
    if (!plan->moved) centres = zero_points;
    u32v kept = {};
    tile_prover prover(tile_, b_, centres, by_channel ? means_.tile() : nullptr, plan,
                       reinterpret_cast<step_survey*>(spare() + layout_.depth_steps * step_bytes));
    const std::size_t cost = prover.prove(costs, kept);
    if (cost == 0) return 0;
    // The 16-bit lanes sum a * (b - 128), so they lack 128 times the sum of the codes not peeled.
    write_terms(code_sums - centres * splat<u32v>(strip_.depth), zero_points - centres, 128 * kept,
                plan);
    return cost;
  }

  QARITH_INLINE void plan_widening(u32v code_sums, u32v zero_points, tile_plan* plan) const {
    const u32v cross_terms = widen_tile(tile_, zero_points, strip_.depth, tile_layout::codes(plan));
    const u32v starts =
        write_terms(code_sums - zero_points * splat<u32v>(strip_.depth), u32v{}, u32v{}, plan);
    store_row_values(plan->crossed_starts, starts - cross_terms);
  }

  const packed_rows strip_;
  const noted_panels& b_;
  const tile_layout layout_;
  channel_means& means_;
  const four_rows tile_;
  const std::uint32_t reciprocal_;
};

// The planner is a local here, so that the compiler knows that no store changes it.
__attribute__((noinline)) inline tile_planner::outcome plan_rows(const code_matrix& a,
                                                                 const packed_rows& strip,
                                                                 const noted_panels& b,
                                                                 interval wanted) {
  const tile_costs costs(least(strip.rows, tile_height), b);
  return tile_planner(a, strip, b, costs.may_gain()).plan_each(a, wanted, costs);
}

// Whether weights are large enough to gain from finding each channel's mean in a strip.
constexpr bool repays_means(std::size_t depth, std::size_t columns) {
  return least(depth, columns) >= 48 && depth * least(columns, max_slab_columns) > 8192;
}

inline std::size_t least_strip_rows(std::size_t depth, std::size_t columns) {
  return repays_means(depth, columns) ? 192 : 0;
}

inline void plan_tiles(const code_matrix& a, const packed_rows& strip, const panels& b) {
  channel_means& means = *means_of(strip);
  means.used = false;
  // The planner would choose the same, but so small a call cannot repay setting it up.
  if (strip.rows == 1 && !tile_costs(1, b).may_gain()) {
    tile_plan* const plan = tile_layout(strip.depth).plan(strip, 0);
    plan->mostly_widened = false;
    return plan_digits(a, 0, *strip.zero_points, b, plan);
  }
  const noted_panels noted(b);
  if (strip.rows >= channel_means::least_rows && repays_means(strip.depth, b.columns))
    means.estimate(a, b);
  if (means.used) {
    // The means cost a row of their own. A tile planned both ways shows whether they will repay it.
    const std::size_t middle = round_down(strip.rows / 2, tile_height);
    const interval sample{middle, middle + tile_height};
    const std::size_t with = plan_rows(a, strip, noted, sample).saving;
    means.used = false;
    const std::size_t without = plan_rows(a, strip, noted, sample).saving;
    means.used = with > without + tile_costs(1, b).unproved() / (strip.rows / tile_height);
  }
  const std::size_t widened_rows = plan_rows(a, strip, noted, {0, strip.rows}).widened_rows;
  const bool mostly_widened = 2 * widened_rows > strip.rows && b.columns > lanes;
  tile_layout(strip.depth).plan(strip, 0)->mostly_widened = mostly_widened;
  // Summing the weights' cross terms takes a pass over them, which pays only if at least four tiles
  // then use the widening loop. Where the slab has room for a widened copy, the product has many
  // rows, so later strips are expected to supply those tiles.
  if (mostly_widened && noted.statistics != nullptr &&
      (widened_rows >= 4 * tile_height || noted.widened != nullptr)) {
    ensure_cross_terms(noted);
  }
}
