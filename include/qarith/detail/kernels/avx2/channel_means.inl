// In most networks each input channel, which is one k, has a mean of its own. Subtracting those
// means from a strip makes its codes smaller than centring the rows alone does, so the runs of
// 16-bit sums can be longer. The means are then one more row of A. Its accumulators, with a zero
// point of 0, are what every row that was centred on them lacks.

// The means of a strip. Three arrays follow it: the means as a tile of four equal rows, as a
// tile_plan with its digits, and as one plain row.
struct alignas(cache_line) channel_means {
  static constexpr std::size_t samples = 16, least_rows = 48;

  static std::size_t bytes(std::size_t depth) {
    return sizeof(channel_means) + sizeof(tile_plan) +
           steps_in(depth) * (step_bytes + 4 * vector_bytes);
  }

  std::uint8_t* tile() { return reinterpret_cast<std::uint8_t*>(this + 1); }
  tile_plan* plan(std::size_t depth) {
    return reinterpret_cast<tile_plan*>(tile() + steps_in(depth) * step_bytes);
  }

  // Estimates the means from some rows. Any signed bytes would give the same accumulators.
  __attribute__((noinline)) void estimate(const code_matrix& a, const panels& b) {
    const std::size_t depth = a.columns;
    std::uint8_t* const row = tile_layout::codes(plan(depth)) + steps_in(depth) * 2 * vector_bytes;
    const std::size_t stride = a.rows / samples * a.row_stride;
    u32v squares = {};
    u32v noise = {};
    i8v low = splat<i8v>(127);
    i8v high = splat<i8v>(-128);
    for (std::size_t k = 0; k < depth; k += step_codes) {
      // The last step moves back to end with K. Each half of the samples has sums of its own.
      const std::size_t first = least(k, depth - step_codes);
      i16v sums[2][2] = {};
      for (std::size_t r = 0; r < samples; r += 2) {
        QARITH_UNROLL for (std::size_t half = 0; half < 2; ++half) {
          const u16v codes = as<u16v>(load<u8v>(a.data + (r + half) * stride + first) ^ a.flip);
          sums[half][0] += as<i16v>(codes << 8) >> 8;
          sums[half][1] += as<i16v>(codes) >> 8;
        }
      }
      u16v means = {};
      QARITH_UNROLL for (std::size_t odd = 0; odd < 2; ++odd) {
        const i16v mean = (sums[0][odd] + sums[1][odd] + 8) >> 4;
        const i16v difference = (sums[0][odd] - sums[1][odd]) >> 3;
        squares += multiply_add_pairs(mean, mean);
        noise += multiply_add_pairs(difference, difference);
        means |= (as<u16v>(mean) & 255) << (8 * odd);
      }
      store(row + first, means);
      low = lane_min(low, as<i8v>(means));
      high = lane_max(high, as<i8v>(means));
    }
    const code_matrix rows{row, tile_height, depth, 0, 1, 0};
    plan_digits(rows, 0, 0, b, plan(depth));
    sum = plan(depth)->sums[0];
    // The halves differ by chance, with a quarter of the codes' variance about their means. This
    // asks for means that vary by as much as that, beyond what chance adds to them too.
    const std::int64_t variance =
        reduce<fold::sum>(squares) - std::int64_t{sum} * sum / static_cast<std::int64_t>(depth);
    used = 4 * variance > 5 * std::int64_t{reduce<fold::sum>(noise)};
    if (!used) return;
    four_rows(rows, tile()).read(0);
    least_centre = -128;
    most_centre = 127;
    for (std::size_t i = 0; i < vector_bytes; ++i) {
      least_centre = most(least_centre, -128 - low[i]);
      most_centre = least(most_centre, 127 - high[i]);
    }
  }

  // Fills `terms` for a slab.
  void multiply(const panels& b) {
    multiply_digits(plan(b.depth), b, terms);
    if (b.zero_points != nullptr) subtract_column_zero_points(sum, b, terms);
  }

  std::int32_t terms[max_slab_columns];
  bool used;
  std::int32_t sum;
  // A row's own centre is added to each mean. Within these limits that gives a signed byte.
  std::int32_t least_centre, most_centre;
};
