// Reads GPTQ, AWQ and MatMulNBits weights. All have a scale and a zero point for each group and
// column, and little-endian fields of 2, 4 or 8 bits. They differ in where each field lies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../product/formats/packed_blocks.hpp"
#include "groups.hpp"

namespace qarith::detail::inline QARITH_BUILD {

class grouped_reader : public block_reader {
 protected:
  grouped_reader(const group_blocks& blocks, const tensor& codes, const tensor& scales,
                 const tensor& zero_points)
      : blocks_(blocks),
        codes_(reinterpret_cast<const std::uint8_t*>(codes.data)),
        scales_(reinterpret_cast<const std::uint8_t*>(scales.data)),
        zero_points_(reinterpret_cast<const std::uint8_t*>(zero_points.data)) {}
  ~grouped_reader() = default;

  static std::uint8_t field(const std::uint8_t* bytes, std::size_t index, std::size_t bits) {
    return static_cast<std::uint8_t>(bytes[index * bits / 8] >> index * bits % 8 &
                                     ((1U << bits) - 1));
  }

  // Copies value `index` of an array that has the type of the scales.
  static void copy_real(const block_panels& b, std::uint8_t* to, const std::uint8_t* array,
                        std::size_t index) {
    b.scale_type == dtype::float32 ? std::memcpy(to, array + 4 * index, 4)
                                   : std::memcpy(to, array + 2 * index, 2);
  }

  // Fields with one to a byte. It may write on to the end of the last byte's fields.
  static void spread_fields(const std::uint8_t* from, std::size_t count, std::size_t bits,
                            std::uint8_t* to) {
    if (bits == 4) return unpack_nibbles(portable::backend{}, from, divide_up(count, 2), 0, to);
    for (std::size_t i = 0; bits == 2 && i < count; i += 4) {
      const std::uint32_t four = from[i / 4];
      portable::store(to + i, (four | four << 6 | four << 12 | four << 18) & 0x03030303);
    }
    if (bits == 8) std::memcpy(to, from, count);
  }

  const group_blocks& blocks_;
  const std::uint8_t* codes_;
  const std::uint8_t* scales_;
  const std::uint8_t* zero_points_;
};

// Codes are 32-bit words [K / per word, N], packed along K. Zero points are [groups, N], packed
// along N, and scales are [groups, N].
class gptq_reader final : public grouped_reader {
 public:
  // A zero point is its stored field plus `zero_point_offset`, modulo 2^bits.
  gptq_reader(const group_blocks& blocks, const tensor& codes, const tensor& scales,
              const tensor& zero_points, unsigned zero_point_offset)
      : grouped_reader(blocks, codes, scales, zero_points), zero_point_offset_(zero_point_offset) {}

  // Whether there are stored zero points and all of them equal `value`. The fields that pad a row
  // of N to whole words are not compared.
  static bool has_only_zero_point_field(const tensor& zero_points, std::size_t group_count,
                                        std::size_t n, std::size_t bits, unsigned value) {
    if (group_count == 0 || n == 0) return false;
    const auto* const fields = reinterpret_cast<const std::uint8_t*>(zero_points.data);
    const std::size_t row_stride = round_up(n, 32 / bits);
    for (std::size_t g = 0; g < group_count; ++g) {
      for (std::size_t j = 0; j < n; ++j) {
        if (field(fields, g * row_stride + j, bits) != value) return false;
      }
    }
    return true;
  }

  code_matrix read(const block_panels& b, interval columns, std::uint8_t* spare) const override {
    using namespace portable;
    const std::size_t per_word = 32 / b.bits;
    for (std::size_t block = 0; block < b.blocks; ++block) {
      const std::size_t g = blocks_.group_of_block[block];
      for (std::size_t j = columns.begin; j < columns.end; ++j) {
        const block_entry entry(b, block, j);
        copy_real(b, entry.scale(), scales_, g * b.columns + j);
        const unsigned stored_field =
            field(zero_points_, g * round_up(b.columns, per_word) + j, b.bits);
        entry.own_zero_point() =
            static_cast<std::uint8_t>((stored_field + zero_point_offset_) & ((1U << b.bits) - 1));
      }
    }
    const std::size_t width = columns.size();
    const i32v mask = splat<i32v>((1 << b.bits) - 1);
    for (std::size_t place = 0; place < b.depth; ++place) {
      const std::size_t bit = blocks_.index(place) * b.bits;
      const std::uint8_t* const words = codes_ + 4 * (bit / 32 * b.columns + columns.begin);
      std::size_t j = 0;
      for (; j + vector_bytes <= width; j += vector_bytes) {
        i32v v[4];
        QARITH_UNROLL for (std::size_t i = 0; i < 4; ++i) v[i] =
            load<i32v>(words + 4 * j + i * vector_bytes) >> static_cast<int>(bit % 32) & mask;
        store(spare + place * width + j, narrow_to_bytes(v));
      }
      for (; j < width; ++j)
        spare[place * width + j] = field(words + 4 * j, bit % 32 / b.bits, b.bits);
    }
    return {spare, b.depth, width, width, 1, 0};
  }

 private:
  unsigned zero_point_offset_;
};

// Codes are [K, N] and zero points [groups, N]. Both are packed along N, eight nibbles to a word,
// in the order of columns 0 2 4 6 1 3 5 7. Scales are [groups, N].
class awq_reader final : public grouped_reader {
 public:
  awq_reader(const group_blocks& blocks, const tensor& codes, const tensor& scales,
             const tensor& zero_points)
      : grouped_reader(blocks, codes, scales, zero_points) {}

  code_matrix read(const block_panels& b, interval columns, std::uint8_t* spare) const override {
    for (std::size_t block = 0; block < b.blocks; ++block) {
      const std::size_t first = blocks_.group_of_block[block] * b.columns;
      for (std::size_t j = columns.begin; j < columns.end; ++j) {
        const block_entry entry(b, block, j);
        copy_real(b, entry.scale(), scales_, first + j);
        entry.own_zero_point() =
            field(zero_points_, first + round_down(j, 8) + j % 8 / 2 + j % 2 * 4, 4);
      }
    }
    const std::size_t width = columns.size();
    for (std::size_t place = 0; place < b.depth; ++place) {
      const std::uint8_t* const words =
          codes_ + (blocks_.index(place) * b.columns + columns.begin) / 2;
      for (std::size_t j = 0; j < width; j += 8) {
        // The word's halves become bytes 0 and 1, and then each of their nibbles moves up two more.
        const std::uint64_t word = portable::load<std::uint32_t>(words + j / 2);
        const std::uint64_t bytes =
            (word & 0xFF) | (word >> 8 & 0xFF00) | (word & 0xFF00) << 24 | (word >> 24) << 40;
        portable::store(spare + place * width + j, (bytes | bytes << 12) & 0x0F0F0F0F0F0F0F0F);
      }
    }
    return {spare, b.depth, width, width, 1, 0};
  }
};

// Each column has its codes, padded to whole groups, its scales, and its zero points: either fields
// that are padded to a byte, or values of the scales' type.
class nbits_reader final : public grouped_reader {
 public:
  nbits_reader(const group_blocks& blocks, std::size_t group_size, const tensor& codes,
               const tensor& scales, const tensor& zero_points)
      : grouped_reader(blocks, codes, scales, zero_points), length_(blocks.groups * group_size) {}

  code_matrix read(const block_panels& b, interval columns, std::uint8_t* spare) const override {
    const std::size_t groups = blocks_.groups;
    for (std::size_t j = columns.begin; j < columns.end; ++j) {
      for (std::size_t block = 0; block < b.blocks; ++block) {
        const block_entry entry(b, block, j);
        const std::size_t g = blocks_.group_of_block[block];
        copy_real(b, entry.scale(), scales_, j * groups + g);
        if (b.own_zero_points)
          entry.own_zero_point() =
              field(zero_points_, j * round_up(groups, 8 / b.bits) + g, b.bits);
        if (b.offsets == offset_kind::none) continue;
        copy_real(b, entry.offset(), zero_points_, j * groups + g);
        entry.offset()[b.scale_type == dtype::float32 ? 3 : 1] ^= 0x80;  // which negates it
      }
      const std::uint8_t* const from = codes_ + j * length_ * b.bits / 8;
      std::uint8_t* const to = spare + (j - columns.begin) * b.depth;
      const std::size_t bits = b.bits;
      const std::uint32_t* const order = blocks_.order.get();
      if (order == nullptr && b.depth != 0) spread_fields(from, b.depth, bits, to);
      for (std::size_t i = 0, end = order != nullptr ? b.depth : 0; i < end; ++i) {
        to[i] = order[i] == UINT32_MAX ? 0 : field(from, order[i], bits);
      }
    }
    return {spare, b.depth, columns.size(), 1, b.depth, 0};
  }

 private:
  std::size_t length_;  // the codes in a column
};

}  // namespace qarith::detail::inline QARITH_BUILD
