// The inner loop for weights in blocks, for every form that block_contract.hpp allows.

enum class block_span : std::uint8_t {
  one_step,  // a block is a single step, so its sums can stay in registers
  many_steps,
  sub_blocks,  // each step has a sub-scale
};

// The codes have so many Bits, and take so many `Stored` bits each.
template <class Unit, std::size_t Bits, std::size_t Step, block_span Span, std::size_t Rows,
          std::size_t Vectors, std::size_t Stored = Bits>
struct block_tile {
  using walk = block_walk<Unit, Stored, Step, Rows, Vectors>;
  using integers = u32v[Rows][Vectors];
  using floats = f32v[Rows][Vectors];
  // Short sums leave no registers for the totals, which so start from nothing.
  static constexpr bool starts_first =
      std::is_same_v<typename Unit::sums, u32v> && Span != block_span::sub_blocks;
  // Whether the sums need registers that the compiler would give to constants or temporaries.
  static constexpr bool is_large = Rows * Vectors > 8;

  __attribute__((noinline)) static void run(const blocked_rows& rows, const block_panels& columns) {
    const blocked_rows a = rows;
    const block_panels b = columns;
    const std::size_t block_steps = b.block_size / Step;
    const std::size_t width = round_up(b.columns, panel_columns);
    for (std::size_t column = 0; column < width; column += Vectors * lanes) {
      walk at(a.codes, a.stride, b, column);
      floats y;
      QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) y[i / Vectors][i % Vectors] =
          f32v{};
      std::size_t steps_left = divide_up(b.depth, Step);
      for (std::size_t block = 0, record = 0; block < b.blocks; ++block, record += b.record_bytes) {
        if constexpr (Rows <= 4 && Span == block_span::sub_blocks) {
          at.prefetch_long_records(record, b.record_bytes);
        } else if constexpr (Rows <= 4) {
          keep_as_one_counter(record);
          at.prefetch_short_records(record);
        }
        const block_term* const terms = a.terms + block;
        if constexpr (starts_first && Rows * Vectors >= 8) clobber_vector_registers();
        integers totals;
        const std::size_t steps = least(block_steps, steps_left);
        steps_left -= steps;
        QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) {
          totals[i / Vectors][i % Vectors] =
              starts_first ? broadcast<u32v>(&terms[i / Vectors * b.blocks].start) : u32v{};
        }
        sum_block(totals, at, steps, record + b.sub_scales_at);
        if constexpr (Span == block_span::sub_blocks) {
          if (b.zero_point != 0) {
            integers sums;
            weigh_sub_sums(sums, a, at, block * steps, steps, record + b.sub_scales_at);
            QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) {
              totals[i / Vectors][i % Vectors] -=
                  sums[i / Vectors][i % Vectors] * splat<u32v>(b.zero_point);
            }
          }
        } else if (b.own_zero_points) {
          QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
            const u32v zero_points =
                as<u32v>(load_widened(at.entries(v, record + b.zero_points_at, 1)));
            QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r) {
              totals[r][v] -= zero_points * broadcast<u32v>(&terms[r * b.blocks].sum);
            }
          }
        }
        f32v scales[Vectors];
        load_scales(scales, at, record, b.scale_type);
        add_scaled<!starts_first && Span != block_span::sub_blocks>(y, totals, scales, terms,
                                                                    b.blocks);
        if (b.offsets != offset_kind::none) {
          if constexpr (Span == block_span::sub_blocks) {
            weigh_sub_sums(totals, a, at, block * steps, steps, record + b.minima_at);
          } else {
            QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) {
              totals[i / Vectors][i % Vectors] =
                  broadcast<u32v>(&terms[i / Vectors * b.blocks].sum);
            }
          }
          f32v offsets[Vectors];
          load_scales(offsets, at, record + b.offsets_at, b.scale_type);
          if (Span != block_span::sub_blocks && b.offsets == offset_kind::scaled) {
            QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) offsets[v] =
                multiply(offsets[v], scales[v]);
          }
          add_scaled<false>(y, totals, offsets, terms, b.blocks);
        }
      }
      QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) {
        const std::size_t j = column + i % Vectors * lanes;
        if (i / Vectors < a.count && j < width)
          store(a.out + i / Vectors * a.out_stride + j, y[i / Vectors][i % Vectors]);
      }
    }
  }

  // Adds sum a * b over the next steps, each times its sub-scale if the span has those.
  QARITH_INLINE static void sum_block(integers& totals, walk& at, std::size_t steps,
                                      std::size_t sub_scales_at) {
    [[maybe_unused]] typename walk::sum_tile sums;
    if constexpr (starts_first) {
      add_steps(totals, at, steps);
    } else if constexpr (!has_short_sums<Unit> && Span != block_span::sub_blocks) {
      QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i)
          sums[i / Vectors][i % Vectors] = typename Unit::sums{};
      add_steps(sums, at, steps);
      QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) {
        totals[i / Vectors][i % Vectors] += Unit::row(sums[i / Vectors][i % Vectors], 0);
      }
    } else {
      std::size_t step = 0;
      do {
        QARITH_UNROLL for (std::size_t first = 0; first < walk::quads; first += run_quads()) {
          if constexpr (is_large) clobber_vector_registers();
          at.template add_quads_to<run_quads(), true>(sums, first);
          QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
            // Sub-scales come in pairs. Starting a byte early puts the first in the high half.
            i16v words = {};
            if constexpr (Span == block_span::sub_blocks) {
              words = load_words(
                  at.entries(v, sub_scales_at + step / 2 * 2 * panel_columns + step % 2 - 1, 2));
            }
            QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r) {
              totals[r][v] += widened(sums[r][v], words);
              // Finishes this run before the next one starts its sums.
              if constexpr (Span == block_span::sub_blocks && run_quads() != walk::quads)
                totals[r][v] = pin_to_register(totals[r][v]);
            }
          }
          keep_in_memory<Span != block_span::one_step || run_quads() != walk::quads>(totals);
        }
        at.next_step();
      } while (Span != block_span::one_step && ++step != steps);
    }
  }

 private:
  static constexpr std::size_t run_quads() {
    if constexpr (has_short_sums<Unit>) return least(Unit::run_quads(Bits), walk::quads);
    return walk::quads;
  }

  // `steps` is never 0, but after a do-while loop GCC uses copies of the sums, which the loop then
  // has to maintain.
  QARITH_INLINE static void add_steps(typename walk::sum_tile& sums, walk& at, std::size_t steps) {
    for (; steps != 0; --steps) {
      pin_to_registers(sums);
      at.template add_quads_to<walk::quads, false>(sums, 0);
      at.next_step();
    }
    pin_to_registers(sums);
  }

  QARITH_INLINE static i16v load_words(const std::uint8_t* from) {
    return load_as_words(reinterpret_cast<const std::int8_t*>(from));
  }

  QARITH_INLINE static u32v widened(typename Unit::sums sums, [[maybe_unused]] i16v words) {
    if constexpr (Span != block_span::sub_blocks) {
      return Unit::row(sums, 0);
    } else if constexpr (has_short_sums<Unit>) {
      return Unit::weighed(sums, words);
    } else {
      return Unit::row(sums, 0) * as<u32v>(as<i32v>(words) >> 16);
    }
  }

  // Leaves the registers to the sums, where they need most of them.
  template <bool Wanted = true, class Array>
  QARITH_INLINE static void keep_in_memory(Array& values) {
    if constexpr (Wanted &&
                  Rows * Vectors >
                      (vector_bytes == 64
                           ? (std::is_same_v<Array, floats> && Span == block_span::sub_blocks ? 8
                                                                                              : 12)
                           : 4))
      asm volatile("" : "+m"(values));
  }

  // The sum over a block's sub-blocks of (an int8 from the record) * (the sum of A's codes).
  QARITH_INLINE static void weigh_sub_sums(integers& out, const blocked_rows& a, const walk& at,
                                           std::size_t first, std::size_t count,
                                           std::size_t weights_at) {
    if constexpr (Rows * Vectors >= 8) clobber_vector_registers();
    integers sums;
    QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) sums[i / Vectors][i % Vectors] =
        u32v{};
    const std::uint8_t* pairs = a.codes + a.sub_sums_at + 2 * first;
    for (std::size_t sub = 0; sub < count; sub += 2, pairs += 4) {
      i16v words[Vectors];
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) words[v] =
          load_words(at.entries(v, weights_at + sub * panel_columns, 2));
      QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r) {
        i16v pair = broadcast<i16v>(pairs + r * a.stride);
        QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
          sums[r][v] = add_pair_products(sums[r][v], pair, words[v]);
          if constexpr (is_large) {  // or Clang starts all the multiplies before it adds any
            sums[r][v] = pin_to_register(sums[r][v]);
            pair = pin_to_register(pair);
          }
        }
      }
    }
    pin_to_registers(sums);
    QARITH_UNROLL for (std::size_t i = 0; i < Rows * Vectors; ++i) out[i / Vectors][i % Vectors] =
        sums[i / Vectors][i % Vectors];
  }

  QARITH_INLINE static void load_scales(f32v (&scales)[Vectors], const walk& at, std::size_t first,
                                        dtype type) {
    if (Span == block_span::sub_blocks || type == dtype::float16) {
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) scales[v] =
          load_float16(at.entries(v, first, 2));
    } else if (type == dtype::float32) {
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) scales[v] =
          load<f32v>(at.entries(v, first, 4));
    } else {
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) scales[v] =
          load_bfloat16(at.entries(v, first, 2));
    }
  }

  // y = f32(y + f32(f32(sum) * f32(a_scale * scale))), where the sum may take its row's `start`
  // first.
  template <bool Starts>
  QARITH_INLINE static void add_scaled(floats& y, const integers& sums,
                                       const f32v (&scales)[Vectors], const block_term* terms,
                                       std::size_t blocks) {
    QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r) {
      const f32v row_scale = broadcast<f32v>(&terms[r * blocks].scale);
      const u32v start = Starts ? broadcast<u32v>(&terms[r * blocks].start) : u32v{};
      QARITH_UNROLL for (std::size_t v = 0; v < Vectors; ++v) {
        y[r][v] = add(y[r][v], multiply(to_float(as<i32v>(sums[r][v] + start)),
                                        multiply(row_scale, scales[v])));
      }
    }
    keep_in_memory(y);
  }
};

// There is a tile for each count of rows, except that a tile of six rows also serves five.
template <class Unit, std::size_t Bits, std::size_t Step, block_span Span, std::size_t Rows>
void multiply_blocks(const blocked_rows& a, const block_panels& b) {
  if constexpr (Rows > 1) {
    constexpr std::size_t lower = Rows == 6 ? 4 : Rows - 1;
    if (a.count <= lower) return multiply_blocks<Unit, Bits, Step, Span, lower>(a, b);
  }
  // Two panels leave registers for what the sums are added to. With few rows, four panels hide the
  // dot products' latency better, but come from memory 5% slower. One row gains by that only where
  // its weights have the fewest bytes and the least other work.
  constexpr bool wide = Rows == 2 || (Rows == 1 && Bits == 4 && Span != block_span::sub_blocks);
  constexpr std::size_t vectors = most(2 * vectors_per_panel, wide ? 4 : 0);
  block_tile<Unit, Bits, Step, Span, Rows, least(Unit::vectors(Rows), vectors)>::run(a, b);
}

// For blocks so long that an accumulator needs 64 bits. It sums stretches of K that are too short
// to overflow int32, and adds those in 64 bits. Such blocks are rare, so there is one tile size.
template <class Unit, std::size_t Bits, std::size_t TileRows>
void multiply_long_blocks(const blocked_rows& a, const block_panels& b) {
  // Half the usual rows, since this tile spans a whole panel and must leave registers free.
  constexpr std::size_t height = least(TileRows / 2, spare_block_rows + 1);
  constexpr std::size_t stretch = 2048;  // steps
  using tile =
      block_tile<Unit, Bits, block_step, block_span::many_steps, height, vectors_per_panel>;
  for (std::size_t column = 0; column < b.columns; column += panel_columns) {
    for (std::size_t top = 0; top < a.count; top += height) {
      typename tile::walk at(a.codes + top * a.stride, a.stride, b, column);
      for (std::size_t block = 0; block < b.blocks; ++block) {
        std::int64_t totals[height * panel_columns] = {};
        std::size_t left =
            divide_up(least(b.block_size, b.depth - block * b.block_size), block_step);
        for (; left != 0; left -= least(left, stretch)) {
          typename tile::integers sums = {};
          tile::sum_block(sums, at, least(left, stretch), 0);
          std::int32_t parts[height * panel_columns];
          std::memcpy(parts, sums, sizeof parts);
          add_to_totals(totals, parts, height * panel_columns);
        }
        add_long_block(totals, a, {top, least(top + height, a.count)}, column, b, block,
                       Bits == 8 ? Unit::weight_offset : 0);
      }
    }
  }
}

template <class Unit, std::size_t Bits, std::size_t Step, block_span Span, std::size_t TileRows>
block_kernels block_kernels_of(const block_panels& b) {
  constexpr block_span span =
      Span == block_span::one_step && !has_short_sums<Unit> ? block_span::many_steps : Span;
  block_kernels kernels{TileRows, product_cost, Bits == 8 ? Unit::weight_offset : 0,
                        0,        nullptr,      &multiply_blocks<Unit, Bits, Step, span, TileRows>,
                        nullptr};
  // Such a unit keeps every vector pipe busy, so whatever unfolds the codes takes its time.
  if constexpr (has_short_sums<Unit>) {
    kernels.unfold = &unfold_panels<Bits>;
    kernels.multiply_unfolded =
        &block_tile<Unit, Bits, Step, span, TileRows, Unit::vectors(TileRows), 8>::run;
  }
  if constexpr (rearranges<Unit>) {
    kernels.arranged_bytes = arranged_stride<Unit>(b.depth);
    kernels.arrange = &Unit::arrange;
  }
  if constexpr (Span == block_span::many_steps && Bits >= 4) {
    if (b.block_size > longest_int32_block(Bits))
      kernels.multiply_long = &multiply_long_blocks<Unit, Bits, TileRows>;
  }
  return kernels;
}

// The kernels for `b`, which is one of Kinds. `Wide` is the unit for 8 bits, and `Narrow` for
// fewer. `SplitTileRows` is for 5-bit and 6-bit codes, which can be split between two bytes and
// take more registers to unpack.
template <unsigned Kinds, class Narrow, class Wide = Narrow, std::size_t TileRows = Wide::tile_rows,
          std::size_t SplitTileRows = TileRows>
block_kernels block_kernels_for(const block_panels& b) {
  using enum block_span;
  if constexpr ((Kinds & gguf_blocks) != 0) {
    if (b.bits == 6) return block_kernels_of<Narrow, 6, 16, sub_blocks, SplitTileRows>(b);
    if (b.bits == 5 && b.sub_size == 0)
      return block_kernels_of<Narrow, 5, 32, one_step, SplitTileRows>(b);
    if (b.bits == 5) return block_kernels_of<Narrow, 5, 32, sub_blocks, SplitTileRows>(b);
    if (b.sub_size != 0) return block_kernels_of<Narrow, 4, 32, sub_blocks, TileRows>(b);
  }
  if constexpr ((Kinds & two_bit_blocks) != 0) {
    if (b.bits == 2) return block_kernels_of<Narrow, 2, 16, many_steps, TileRows>(b);
  }
  if constexpr ((Kinds & four_bit_blocks) != 0) {
    if (b.bits == 4 && b.block_size == 32)
      return block_kernels_of<Narrow, 4, 32, one_step, TileRows>(b);
    if (b.bits == 4 && b.step == 32)
      return block_kernels_of<Narrow, 4, 32, many_steps, TileRows>(b);
    if (b.bits == 4) return block_kernels_of<Narrow, 4, 16, many_steps, TileRows>(b);
  }
  if constexpr ((Kinds & eight_bit_blocks) != 0)
    return block_kernels_of<Wide, 8, 16, many_steps, TileRows>(b);
  return {};
}
