// read_plain and write_plain for 2-bit codes, which lie four to a byte, lowest bits first, and
// quicker ones for 4-bit codes. They are apart so that only a program with such codes compiles
// them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "staging.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// The codes in one vector of packed bytes.
inline constexpr std::size_t two_bit_run = 4 * portable::vector_bytes;

// These two take whole runs. `sign` is 2 for int2, whose codes are sign-extended, and 0 for uint2.
inline void unpack_two_bits(const std::byte* from, std::size_t count, std::int32_t sign,
                            std::byte* to) {
  using namespace portable;
  const u8v signs = splat<u8v>(sign);
  for (const std::byte* const end = to + count; to != end; from += vector_bytes) {
    const u16v packed = load<u16v>(from);
    u8v codes[4];
    QARITH_UNROLL for (int place = 0; place < 4; ++place) {
      codes[place] = ((as<u8v>(packed >> 2 * place) & 3) ^ signs) - signs;
    }
    const u8v low[2] = {zip<0>(codes[0], codes[1]), zip<1>(codes[0], codes[1])};
    const u8v high[2] = {zip<0>(codes[2], codes[3]), zip<1>(codes[2], codes[3])};
    QARITH_UNROLL for (std::size_t h = 0; h < 2; ++h, to += 2 * vector_bytes) {
      store(to, zip<0>(as<u16v>(low[h]), as<u16v>(high[h])));
      store(to + vector_bytes, zip<1>(as<u16v>(low[h]), as<u16v>(high[h])));
    }
  }
}

inline void pack_two_bits(const std::byte* from, std::size_t count, std::byte* to) {
  using namespace portable;
  for (const std::byte* const end = from + count; from != end; to += vector_bytes) {
    i32v bytes[4];
    QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v, from += vector_bytes) {
      // The multiply brings the two codes of each 16 bits together in the high byte.
      const u16v pairs = (load<u16v>(from) & 0x0303) * opaque(splat<u16v>(0x0104)) >> 8;
      bytes[v] =
          as<i32v>(add_pair_products(u32v{}, as<i16v>(pairs), as<i16v>(splat<u32v>(0x00100001))));
    }
    store(to, narrow_to_bytes(bytes));
  }
}

// How many of a line's last `left` codes, from the one `at`, can go as whole runs.
constexpr std::size_t whole_runs(std::size_t at, std::size_t step, std::size_t left) {
  return step == 1 && at % 4 == 0 ? round_down(left, two_bit_run) : 0;
}

QARITH_IF_USED
const std::byte* read_two_bits(const tensor& t, std::size_t first, std::size_t count,
                               std::byte* spare) {
  for_each_line(*t.layout, first, count,
                [&](std::size_t done, std::size_t offset, std::size_t step, std::size_t n) {
                  for (std::size_t i = 0; i < n;) {
                    const std::size_t at = offset + i * step;
                    if (const std::size_t whole = whole_runs(at, step, n - i); whole != 0) {
                      unpack_two_bits(t.data + at / 4, whole, -facts(t.type).min, spare + done + i);
                      i += whole;
                    } else {
                      spare[done + i++] = static_cast<std::byte>(two_bits_at(t.data, at, t.type));
                    }
                  }
                });
  return spare;
}

QARITH_IF_USED
void write_two_bits(const tensor& t, std::size_t first, std::size_t count, const std::byte* plain) {
  // The spare bits after the last code are set to 0, unless the view has gaps: see write_nibbles.
  const std::size_t last = t.layout->reach == t.size() ? t.size() - 1 : SIZE_MAX;
  for_each_line(
      *t.layout, first, count,
      [&](std::size_t done, std::size_t offset, std::size_t step, std::size_t n) {
        for (std::size_t i = 0; i < n;) {
          const std::size_t at = offset + i * step;
          if (const std::size_t whole = whole_runs(at, step, n - i); whole != 0) {
            pack_two_bits(plain + done + i, whole, t.data + at / 4);
            i += whole;
          } else {
            const std::size_t shift = at % 4 * 2;
            const auto replaced = static_cast<std::byte>((at == last ? 0xFFU : 3U) << shift);
            t.data[at / 4] =
                (t.data[at / 4] & ~replaced) |
                static_cast<std::byte>((static_cast<unsigned>(plain[done + i++]) & 3) << shift);
          }
        }
      });
}

template <class Backend>
const std::byte* read_four_bits(const tensor& t, std::size_t first, std::size_t count,
                                std::byte* spare) {
  if (!t.layout->dense) return read_plain(t, first, count, spare);
  read_nibbles<Backend>(t, first, 1, count, spare);
  return spare;
}

template <class Backend>
void write_four_bits(const tensor& t, std::size_t first, std::size_t count,
                     const std::byte* plain) {
  if (!t.layout->dense) return write_plain(t, first, count, plain);
  write_nibbles<Backend>(t, first, 1, count, plain);
}

// Lets kernels read x and write y where those have 2 or 4 bits, which they may if X and Y say so.
template <dtype_set X, dtype_set Y>
elementwise_kernels with_packed_staging(elementwise_kernels kernels, [[maybe_unused]] dtype x,
                                        [[maybe_unused]] dtype y,
                                        [[maybe_unused]] const context& ctx) {
  constexpr dtype_set four_bit_types = nibble_types | set_of<float4_e2m1>;
  if constexpr (can_be<X, four_bit_types>) {
    if (facts(x).bits == 4)
      kernels.read = on_backend(ctx, []<class Tag>(Tag) { return &read_four_bits<Tag>; });
  }
  if constexpr (can_be<Y, four_bit_types>) {
    if (facts(y).bits == 4)
      kernels.write = on_backend(ctx, []<class Tag>(Tag) { return &write_four_bits<Tag>; });
  }
  if constexpr (can_be<X, two_bit_types>) {
    if (facts(x).bits == 2) kernels.read = &read_two_bits<>;
  }
  if constexpr (can_be<Y, two_bit_types>) {
    if (facts(y).bits == 2) kernels.write = &write_two_bits<>;
  }
  return kernels;
}

}  // namespace qarith::detail::inline QARITH_BUILD
