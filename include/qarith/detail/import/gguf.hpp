// Reads GGUF's blocks. A row of the file is a column of the weights: its blocks, one after another.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../../options.hpp"
#include "../product/formats/packed_blocks.hpp"
#include "validation.hpp"

namespace qarith::detail::inline QARITH_BUILD {

struct gguf_facts {
  gguf_type type;
  const char* name;
  std::size_t block_size, block_bytes;
  block_form form;

  // The size of N rows of K values.
  [[nodiscard]] std::size_t bytes(std::size_t k, std::size_t n) const {
    return k / block_size * block_bytes * n;
  }
};

inline constexpr gguf_facts gguf_table[] = {
    {gguf_type::q4_0, "Q4_0", 32, 18, {4, dtype::float16, 8}},
    {gguf_type::q4_1, "Q4_1", 32, 20, {4, dtype::float16, 0, false, offset_kind::added}},
    {gguf_type::q5_0, "Q5_0", 32, 22, {5, dtype::float16, 16}},
    {gguf_type::q5_1, "Q5_1", 32, 24, {5, dtype::float16, 0, false, offset_kind::added}},
    {gguf_type::q8_0, "Q8_0", 32, 34, {8, dtype::float16, 128}},
    {gguf_type::q4_k, "Q4_K", 256, 144, {4, dtype::float16, 0, false, offset_kind::added, 32}},
    {gguf_type::q5_k, "Q5_K", 256, 176, {5, dtype::float16, 0, false, offset_kind::added, 32}},
    {gguf_type::q6_k, "Q6_K", 256, 210, {6, dtype::float16, 32, false, offset_kind::none, 16}},
};

// The facts of a type, once a [K, N] matrix is known to fit it.
QARITH_IF_USED
QARITH_SETUP const gguf_facts& checked_gguf(const char* operation, gguf_type type, std::size_t k,
                                            std::size_t n) {
  validate_matrix_size(operation, k, n);
  for (const gguf_facts& f : gguf_table) {
    if (f.type != type) continue;
    if (k % f.block_size != 0) {
      fail(operation, {"K is ", k, " but ", f.name, " needs a multiple of ", f.block_size,
                       ": K is the length of a stored row"});
    }
    return f;
  }
  fail(operation, {"ggml type ", static_cast<std::int32_t>(type),
                   " is not Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K or Q6_K",
                   type == gguf_type{0} || type == gguf_type{1} || type == gguf_type{30}
                       ? ": it is plain floats or halves, which quantize_weights takes"
                       : ""});
}

QARITH_IF_USED
class gguf_reader final : public block_reader {
 public:
  gguf_reader(const gguf_facts& facts, const std::uint8_t* bytes) : facts_(facts), bytes_(bytes) {}

  code_matrix read(const block_panels& b, interval columns, std::uint8_t* spare) const override {
    const std::uint8_t* from = bytes_ + columns.begin * b.blocks * facts_.block_bytes;
    std::uint8_t* to = spare;
    for (std::size_t j = columns.begin; j < columns.end; ++j) {
      for (std::size_t g = 0; g < b.blocks; ++g, from += facts_.block_bytes, to += b.block_size) {
        const block_entry entry(b, g, j);
        b.sub_size == 0 ? read_small(b, from, entry, to)
        : b.bits == 6   ? read_q6_k(from, entry, to)
                        : read_with_minima(b, from, entry, to);
      }
    }
    return {spare, b.depth, columns.size(),
            1,     b.depth, static_cast<std::uint8_t>(b.bits == 8 ? 128 : 0)};
  }

 private:
  using u8v = portable::u8v;

  // Sixteen fields of `bits` bits, one from each byte.
  static u8v fields(const std::uint8_t* from, std::size_t shift, std::size_t bits,
                    std::size_t place = 0) {
    using namespace portable;
    return as<u8v>((load<u16v>(from) >> shift & splat<u16v>(((1U << bits) - 1) * 0x0101)) << place);
  }

  // The scale, any offset, any fifth bits, and the codes. The low nibbles are codes 0 to 15.
  static void read_small(const block_panels& b, const std::uint8_t* from, const block_entry& entry,
                         std::uint8_t* to) {
    using namespace portable;
    std::memcpy(entry.scale(), from, 2);
    if (b.offsets != offset_kind::none) std::memcpy(entry.offset(), from += 2, 2);
    from += 2;
    if (b.bits == 8) {
      std::memcpy(to, from, 32);
      return;
    }
    for (std::size_t half = 0; half < 2; ++half) {
      u8v codes = fields(from + (b.bits == 5 ? 4 : 0), 4 * half, 4);
      if (b.bits == 5) {
        // Each of two bytes is copied eight times, and each copy is tested for its own bit.
        constexpr std::uint64_t ones = 0x0101010101010101, each_bit = 0x8040201008040201;
        const two_words tested{from[2 * half] * ones & each_bit,
                               from[2 * half + 1] * ones & each_bit};
        codes |= as<u8v>(as<u8v>(tested) != 0) & 16;
      }
      store(to + 16 * half, codes);
    }
  }

  // Q4_K and Q5_K: two halves, 12 bytes of 6-bit sub-scales and minima, any fifth bits, and
  // nibbles.
  static void read_with_minima(const block_panels& b, const std::uint8_t* from,
                               const block_entry& entry, std::uint8_t* to) {
    std::memcpy(entry.scale(), from, 2);
    // The file's second half is subtracted, and an offset is added.
    entry.offset()[0] = from[2];
    entry.offset()[1] = from[3] ^ 0x80;
    const std::uint8_t* const s = from + 4;
    for (std::size_t j = 0; j < 4; ++j) {
      entry.sub_scale(j) = s[j] & 63;
      entry.minimum(j) = s[j + 4] & 63;
      entry.sub_scale(j + 4) = static_cast<std::uint8_t>((s[j + 8] & 15) | s[j] >> 6 << 4);
      entry.minimum(j + 4) = static_cast<std::uint8_t>(s[j + 8] >> 4 | s[j + 4] >> 6 << 4);
    }
    const std::uint8_t* const nibbles = from + (b.bits == 5 ? 48 : 16);
    QARITH_UNROLL for (std::size_t i = 0; i < 256; i += 16) {
      u8v codes = fields(nibbles + i / 64 * 32 + i % 32, i / 32 % 2 * 4, 4);
      if (b.bits == 5) codes |= fields(from + 16 + i % 32, i / 32, 1, 4);
      portable::store(to + i, codes);
    }
  }

  // Nibbles, the top two bits of each code, 16 sub-scales, and the scale.
  static void read_q6_k(const std::uint8_t* from, const block_entry& entry, std::uint8_t* to) {
    std::memcpy(entry.scale(), from + 208, 2);
    QARITH_UNROLL for (std::size_t i = 0; i < 256; i += 16) {
      entry.sub_scale(i / 16) = from[192 + i / 16];
      portable::store(to + i, fields(from + i / 128 * 64 + i % 64, i / 64 % 2 * 4, 4) |
                                  fields(from + 128 + i / 128 * 32 + i % 32, i / 32 % 4 * 2, 2, 4));
    }
  }

  const gguf_facts& facts_;
  const std::uint8_t* bytes_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
