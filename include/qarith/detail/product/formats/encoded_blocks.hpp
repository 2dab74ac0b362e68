// Weights in blocks as ONNX has them, a tensor of codes and an encoding: packing, and reading back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../../convert/staging.hpp"
#include "../../core/parameters.hpp"
#include "packed_blocks.hpp"

namespace qarith::detail {

// What a layer must remember of such weights to give them back.
struct given_encoding {
  std::size_t block_size;  // 0 for weights with a scale for each column, or just one
  std::size_t scales;
  dtype precision = dtype::float32;
};

inline namespace QARITH_BUILD {

// Checks the weights' encoding, and returns the blocks for the kernels: the encoding's own, or one
// for all of K.
inline block_shape checked_blocks(const char* operation, const encoded_tensor& b) {
  const parameters& values = b.encoding;
  const std::size_t axis = check_parameters(operation, values, b.dims());
  const std::size_t k = b.dims()[0];
  const bool in_blocks = values.block_size != 0;
  if (values.count > 1 && axis != (in_blocks ? 0 : 1)) {
    fail(operation, {"the weights' scale varies along K, the summed dimension (axis ", values.axis,
                     " of shape ", b.dims().dims(), "), which needs blocks on axis 0"});
  }
  const bool one_block = !in_blocks || values.count == 1 || values.block_size >= k;
  if (!one_block && values.block_size % block_step != 0) {
    fail(operation, {"block size ", values.block_size, " must be a multiple of ", block_step});
  }
  const std::size_t length = one_block ? k : values.block_size;
  if (length > longest_block) {
    fail(operation, {"a block of ", length, " codes is above the limit of ", longest_block});
  }
  const std::size_t size = one_block ? round_up(most(length, 1), 2 * block_step) : length;
  return {k, size, in_blocks ? divide_up(k, size) : 1};
}

// A type of 16 bits that holds every scale exactly, as it does if they came as halves, or else
// float.
inline dtype narrowest_type(const parameters& values) {
  const auto all_fit = [&](const float_fields& f) {
    for (std::size_t i = 0; i < values.count; ++i) {
      const std::uint32_t bits = bits_of(values.scales[i]);
      if (widened_bits(narrowed_bits(bits, f, false), f) != bits) return false;
    }
    return true;
  };
  return all_fit(float16_fields)    ? dtype::float16
         : all_fit(bfloat16_fields) ? dtype::bfloat16
                                    : dtype::float32;
}

class encoded_reader final : public block_reader {
 public:
  explicit encoded_reader(const encoded_tensor& weights) : w_(weights) {}

  [[nodiscard]] block_form form() const {
    const parameters& e = w_.encoding;
    const bool shared = e.same_zero_points && e.count != 0;
    return {w_.bits(), narrowest_type(e), shared ? *e.zero_points - facts(w_.type).min : 0,
            !shared};
  }

  code_matrix read(const block_panels& b, interval columns, std::uint8_t* spare) const override {
    for (std::size_t g = 0; g < b.blocks; ++g) {
      for (std::size_t j = columns.begin; j < columns.end; ++j) write_entry(b, g, j);
    }
    const shape& strides = w_.layout->strides;
    const std::size_t first = b.depth == 0 ? 0 : columns.begin * strides[1];
    code_matrix codes{spare,      b.depth,    columns.size(),
                      strides[0], strides[1], static_cast<std::uint8_t>(-facts(w_.type).min)};
    if (w_.bits() == 8) {
      codes.data = reinterpret_cast<const std::uint8_t*>(w_.data) + first;
      return codes;
    }
    // Lines are read in the direction in which they are stored.
    const bool by_column = strides[0] < strides[1];
    const std::size_t lines = by_column ? columns.size() : b.depth;
    const std::size_t length = by_column ? b.depth : columns.size();
    for (std::size_t i = 0; i < lines; ++i) {
      read_nibbles(w_, first + i * strides[by_column ? 1 : 0], strides[by_column ? 0 : 1], length,
                   reinterpret_cast<std::byte*>(spare + i * length));
    }
    codes.row_stride = by_column ? 1 : length;
    codes.column_stride = by_column ? length : 1;
    return codes;
  }

 private:
  void write_entry(const block_panels& b, std::size_t block, std::size_t column) const {
    const parameters& e = w_.encoding;
    const block_entry entry(b, block, column);
    const std::size_t from = e.count == 1 ? 0 : block * b.columns + column;
    if (b.own_zero_points)
      entry.own_zero_point() = static_cast<std::uint8_t>(e.zero_points[from] - facts(w_.type).min);
    if (b.scale_type == dtype::float32) {
      std::memcpy(entry.scale(), e.scales + from, 4);
      return;
    }
    const std::uint32_t wide = bits_of(e.scales[from]);
    const std::uint32_t bits =
        b.scale_type == dtype::float16 ? narrowed_bits(wide, float16_fields, false) : wide >> 16;
    std::memcpy(entry.scale(), &bits, 2);
  }

  const encoded_tensor& w_;
};

// Writes row-major codes, and returns their encoding.
QARITH_SETUP inline shared_parameters unpack_blocks(const char* operation, const block_panels& b,
                                                    const given_encoding& given,
                                                    const tensor& codes) {
  const std::int32_t origin = facts(codes.type).min;
  const buffer<std::uint8_t> row = make_buffer<std::uint8_t>(b.depth == 0 ? 0 : b.columns);
  for (std::size_t k = 0; k < b.depth && b.columns != 0; ++k) {
    for (std::size_t j = 0; j < b.columns; ++j) {
      row[j] = static_cast<std::uint8_t>((quad_of(b, j, k / 4) >> k % 4 * 8) +
                                         static_cast<std::uint32_t>(origin));
    }
    write_plain(codes, k * b.columns, b.columns, reinterpret_cast<const std::byte*>(row.get()));
  }
  const bool in_blocks = given.block_size != 0;
  return make_parameters(
      operation, in_blocks ? 0 : 1, given.block_size,
      in_blocks ? shape{b.blocks, b.columns} : shape{given.scales},
      [&](float* scales, std::int32_t* zero_points, std::size_t count) {
        scales[0] = 1;  // stands if there are no columns
        zero_points[0] = b.zero_point + origin;
        for (std::size_t i = 0; i < count && b.columns != 0; ++i) {
          const block_entry entry(b, i / b.columns, i % b.columns);
          scales[i] = float_of(entry.widened(entry.scale()));
          zero_points[i] = entry.zero_point() + origin;
        }
      },
      given.precision);
}

}  // namespace QARITH_BUILD
}  // namespace qarith::detail
