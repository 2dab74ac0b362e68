// Sums in 16 bits, part 3 of 3: the loop. Each multiply instruction does twice as many products as
// in the widening loop. It is exact only on tiles that short_sum_proof.inl has prepared.

struct short_sum_loop {
  static constexpr std::size_t least_rows = 1;

  // Writes the accumulators of columns [column, end), `Vectors` vectors of columns at a time.
  template <std::size_t Rows, std::size_t Vectors>
  __attribute__((noinline)) static void run(const planned_tiles& planned, const panels& columns,
                                            std::size_t column, std::size_t end) {
    const planned_tiles tile = planned;
    const tile_plan& plan = *tile.plan;
    const std::size_t pitch = panel_bytes(columns.depth);
    const std::size_t quads = divide_up(columns.depth, 4);
    const runs lengths{quads / 4 * 4 * quad_bytes, quads * quad_bytes,
                       4 * quad_bytes << plan.level};
    const std::uint8_t* const starts = tile.layout.lane_starts(tile.plan);
    const peeled_pair* const list = tile.layout.list(tile.plan);
    const std::int32_t* const column_sums = columns.sums;
    for (const std::uint8_t* b = column_codes(columns, column); column < end;
         column += Vectors * lanes, b += pitch) {
      u32v totals[Rows][Vectors];
      sum_runs(tile_layout::codes(tile.plan), starts, b, lengths, totals);
      if (plan.peeled_end[Rows - 1] != 0) add_peeled(list, plan.peeled_end, b, totals);
      if (plan.moved) {
        QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) {
          totals[i / Vectors][i % Vectors] -=
              broadcast<u32v>(plan.zero_points + i / Vectors) *
              load<u32v>(column_sums + column + i % Vectors * lanes);
        }
        if (plan.column_terms != nullptr) {
          QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) {
            totals[i / Vectors][i % Vectors] +=
                load<u32v>(plan.column_terms + column + i % Vectors * lanes);
          }
        }
      }
      QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) {
        totals[i / Vectors][i % Vectors] += broadcast<u32v>(plan.starts + i / Vectors);
      }
      store_totals(totals, tile.out + column, tile.stride, end - column);
    }
  }

 private:
  // Lengths along K, in bytes of a panel: of all the whole chunks, of all of K, and of one run.
  struct runs {
    std::size_t whole_chunks, all, each;
  };

  template <std::size_t Rows, std::size_t Vectors>
  QARITH_INLINE static void add_quad(const std::uint8_t* a, const std::uint8_t* b,
                                     u16v (&sums)[Rows][Vectors]) {
    prefetch_quad<Rows>(b);
    u8v right[Vectors];
    QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
      right[v] = load<u8v>(b + v * vector_bytes);
    }
    QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r) {
      const u8v left = broadcast<u8v>(a + 4 * r);
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
        sums[r][v] = add_byte_products(sums[r][v], right[v], left);
      }
    }
  }

  template <std::size_t Rows, std::size_t Vectors>
  QARITH_INLINE static void sum_runs(const std::uint8_t* a, const std::uint8_t* starts,
                                     const std::uint8_t* b, const runs& lengths,
                                     u32v (&totals)[Rows][Vectors]) {
    // With so few sums, each addition would wait for the one before, so quads alternate between
    // two sets of sums.
    constexpr bool two_sets = Rows * Vectors <= 2;
    const std::uint8_t* const chunks_end = b + lengths.whole_chunks;
    const std::uint8_t* const end = b + lengths.all;
    u32v earlier[Rows][Vectors];
    std::size_t to_next_chunk = chunk_offset;
    for (bool first = true;;
         first = false, starts += lengths.each / (4 * quad_bytes) * chunk_offset) {
      u16v sums[Rows][Vectors];
      u16v more_sums[Rows][Vectors];
      QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) {
        sums[i / Vectors][i % Vectors] = broadcast<u16v>(starts + i / Vectors * 4);
        more_sums[i / Vectors][i % Vectors] = u16v{};
      }
      const bool last = static_cast<std::size_t>(end - b) <= lengths.each;
      for (const std::uint8_t* const stop = last ? chunks_end : b + lengths.each; b != stop;) {
        QARITH_UNROLL for (std::size_t q = 0; q < 4; ++q, b += quad_bytes) {
          add_quad(a + q * vector_bytes, b, two_sets && q % 2 != 0 ? more_sums : sums);
        }
        a += to_next_chunk;
        to_next_chunk ^= chunk_offset ^ (step_bytes - chunk_offset);
      }
      for (; last && b != end; a += vector_bytes, b += quad_bytes) add_quad(a, b, sums);
      QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) {
        const u16v lane_sums = sums[i / Vectors][i % Vectors] + more_sums[i / Vectors][i % Vectors];
        totals[i / Vectors][i % Vectors] = multiply_add_pairs(as<i16v>(lane_sums), splat<i16v>(1));
      }
      // Keeps `earlier` in memory, which leaves the registers to the 16-bit sums.
      asm volatile("" : "+m"(earlier));
      if (!first) {
        QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) {
          totals[i / Vectors][i % Vectors] += earlier[i / Vectors][i % Vectors];
        }
      }
      if (last) return;
      QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) {
        earlier[i / Vectors][i % Vectors] = totals[i / Vectors][i % Vectors];
      }
      asm volatile("" : "+m"(earlier));
    }
  }

  template <std::size_t Rows, std::size_t Vectors>
  QARITH_INLINE static void add_peeled(const peeled_pair* list, const std::uint32_t* ends,
                                       const std::uint8_t* b, u32v (&totals)[Rows][Vectors]) {
    const u32v first_pairs = iota<u32v>() % 4 * 0x00040004 + 0x80018000;
    const peeled_pair* pair = list;
    QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r) {
      for (const peeled_pair* const end = list + ends[r]; pair != end; ++pair) {
        // The weights are loaded from the pair's own offset, so the wanted two come first in each
        // lane. That reads at most 2 bytes past the last panel, where the columns' sums lie.
        const i16v values = broadcast<i16v>(pair->values);
        QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
          const u8v weights = load<u8v>(b + pair->offset + v * vector_bytes);
          totals[r][v] = add_pair_products(totals[r][v], values, pick_bytes(weights, first_pairs));
        }
      }
    }
  }
};
