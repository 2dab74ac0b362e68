// Packs weights in blocks, from whatever a reader finds them in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../../core/parallel.hpp"
#include "../../kernels/block_contract.hpp"
#include "../../simd/portable.hpp"

namespace qarith::detail {

inline namespace QARITH_BUILD {

// A whole [K, N] matrix.
struct packed_blocks {
  block_panels panels;
  // Null if the panels have K in its own order. Otherwise the index along K that each of their rows
  // holds, or UINT32_MAX for a row that only pads a block.
  const std::uint32_t* order;
  shared_storage storage;
};

class block_reader {
 public:
  // Writes the records of some columns, and returns their codes, one to a byte. Those may be put in
  // `spare`, which has room for them and a cache line more. Several threads call it at once.
  virtual code_matrix read(const block_panels& b, interval columns, std::uint8_t* spare) const = 0;

 protected:
  ~block_reader() = default;
};

// Folds `quads` cache lines that have one code in each byte, as block_contract.hpp describes.
template <std::size_t Bits>
void fold_quads(const std::uint8_t* from, std::size_t quads, std::uint8_t* to) {
  using namespace portable;
  constexpr std::size_t period = Bits == 5 ? 8 : 4;  // so many quads fill whole lines
  for (; quads != 0;
       quads -= period, from += period * quad_bytes, to += period * Bits / 8 * quad_bytes) {
    for (std::size_t i = 0; i < quad_bytes; i += vector_bytes) {
      u8v lines[period] = {};
      QARITH_UNROLL for (std::size_t q = 0; q < period; ++q) {
        const u8v codes = load<u8v>(from + q * quad_bytes + i) & splat<u8v>((1U << Bits) - 1);
        const std::size_t shift = q * Bits % 8;
        lines[q * Bits / 8] |= as<u8v>(as<u16v>(codes) << shift) & splat<u8v>(0xFF << shift);
        if (shift + Bits <= 8) continue;
        lines[q * Bits / 8 + 1] |=
            as<u8v>(as<u16v>(codes) >> (8 - shift)) & splat<u8v>((1U << shift) - 1);
      }
      QARITH_UNROLL for (std::size_t line = 0; line < period * Bits / 8; ++line)
          store(to + line * quad_bytes + i, lines[line]);
    }
  }
}

// Packs a few panels at a time. Codes of under 8 bits go through the 8-bit packer and are then
// folded.
class block_packer {
 public:
  static constexpr std::size_t width = 64;

  block_packer(const block_panels& b, arena& memory)
      : b_(b),
        sums_(memory.take<std::int32_t>(width)),
        plain_(memory.take<std::uint8_t>(least(width, b.columns) * b.depth + cache_line)),
        wide_(memory.take<std::uint8_t>(
            b.bits == 8 ? 0
                        : least(width, round_up(b.columns, panel_columns)) * padded_depth(b.depth) +
                              4 * quad_bytes)) {}

  void pack(const block_reader& reader, column_packer pack_columns, interval columns) const {
    const block_panels out = columns_of(b_, columns.begin, columns.size());
    const std::size_t count = divide_up(columns.size(), panel_columns);
    // Columns that only pad the last panel get scales of 0.
    const std::size_t panel_records = b_.blocks * b_.record_bytes;
    if (columns.size() % panel_columns != 0)
      std::memset(out.records + (count - 1) * panel_records, 0, panel_records);
    const code_matrix codes = reader.read(b_, columns, plain_);
    if (b_.depth == 0) return;
    pack_columns(codes,
                 {b_.bits == 8 ? out.codes : wide_, sums_, nullptr, 0, b_.depth, columns.size()});
    if (b_.bits == 8) return;
    const auto fold = b_.bits == 2   ? fold_quads<2>
                      : b_.bits == 4 ? fold_quads<4>
                      : b_.bits == 5 ? fold_quads<5>
                                     : fold_quads<6>;
    // Whatever pads K to a whole step meets codes of 0 in A, so any bits will do.
    for (std::size_t p = 0; p < count; ++p) {
      fold(wide_ + p * panel_bytes(b_.depth), round_up(b_.depth, b_.step) / 4,
           out.codes + p * b_.panel_pitch);
    }
  }

 private:
  const block_panels& b_;
  std::int32_t* sums_;  // the packer writes them, but a sum over all of K has no use here
  std::uint8_t* plain_;
  std::uint8_t* wide_;
};

// `order` is as in packed_blocks, and is copied.
QARITH_IF_USED
[[gnu::noinline]] packed_blocks pack_blocks(const block_panels& plan, const std::uint32_t* order,
                                            const block_reader& reader, column_packer pack_columns,
                                            const context& ctx) {
  packed_blocks out{plan, nullptr, {}};
  block_panels& b = out.panels;
  const std::size_t count = divide_up(b.columns, panel_columns);
  std::uint32_t* kept_order = nullptr;
  out.storage = allocate_shared([&](arena& memory) {
    b.codes = memory.take<std::uint8_t>(count * b.panel_pitch);
    b.records = memory.take<std::uint8_t>(count * b.blocks * b.record_bytes);
    kept_order = memory.take<std::uint32_t>(order != nullptr ? b.depth : 0);
  });
  if (order != nullptr)
    out.order = static_cast<std::uint32_t*>(std::memcpy(kept_order, order, 4 * b.depth));
  if (b.blocks == 0) return out;  // K is 0: there is nothing to write, however large N is
  const std::size_t parts =
      count_parts(ctx, static_cast<double>(b.depth * b.columns), codes_worth_a_thread);
  const auto make = [&](arena& memory) { return block_packer(b, memory); };
  run_workers(ctx, parts, make, [&](const block_packer& packer, std::size_t part) {
    const interval mine = share(b.columns, block_packer::width, part, parts);
    for (std::size_t j = mine.begin; j < mine.end; j += block_packer::width) {
      packer.pack(reader, pack_columns, {j, least(j + block_packer::width, mine.end)});
    }
  });
  return out;
}

// The codes of quad q of one column, one in each byte.
inline std::uint32_t quad_of(const block_panels& b, std::size_t column, std::size_t q) {
  const std::uint8_t* const line = b.codes + column / panel_columns * b.panel_pitch +
                                   column % panel_columns * 4 + q * b.bits / 8 * quad_bytes;
  const std::size_t shift = q * b.bits % 8;
  const std::size_t here = least(b.bits, 8 - shift);
  const std::uint32_t low =
      portable::load<std::uint32_t>(line) >> shift & ((1U << here) - 1) * 0x01010101;
  if (here == b.bits) return low;
  return low | (portable::load<std::uint32_t>(line + quad_bytes) << here &
                ((1U << b.bits) - (1U << here)) * 0x01010101);
}

}  // namespace QARITH_BUILD
}  // namespace qarith::detail
