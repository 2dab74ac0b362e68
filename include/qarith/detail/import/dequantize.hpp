// Turns packed blocks back into the floats that they stand for.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../convert/relayout.hpp"
#include "../platform/float_state.hpp"
#include "../product/formats/packed_blocks.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// One column in the order of the panels, written up to a multiple of four. Each value is
// f32(f32(scale * sub-scale) * (code - zero point)), plus any f32(offset * minimum): every source
// format rounds in that order. It needs a default_float_state.
QARITH_IF_USED
void dequantize_packed_column(const block_panels& b, std::size_t column, float* out) {
  using namespace portable;
  const std::size_t part = b.sub_size != 0 ? b.sub_size : b.block_size;
  const auto times = [](f32v x, std::uint8_t n) {
    return multiply(x, to_float(splat<i32v>(static_cast<std::int8_t>(n))));
  };
  for (std::size_t block = 0, k = 0; k < b.depth; ++block) {
    const block_entry entry(b, block, column);
    const f32v block_scale = splat<f32v>(entry.widened(entry.scale()));
    const f32v block_offset =
        splat<f32v>(b.offsets != offset_kind::none ? entry.widened(entry.offset()) : 0);
    for (std::size_t sub = 0; sub * part < b.block_size; ++sub) {
      const f32v scale = b.sub_size != 0 ? times(block_scale, entry.sub_scale(sub)) : block_scale;
      const f32v offset = b.sub_size != 0 && b.offsets != offset_kind::none
                              ? times(block_offset, entry.minimum(sub))
                              : block_offset;
      for (const std::size_t end = least(k + part, b.depth); k < end; k += 4) {
        const std::uint32_t quad = quad_of(b, column, k / 4);
        f32v values = to_float(load_widened(reinterpret_cast<const std::uint8_t*>(&quad)) -
                               entry.zero_point());
        values = multiply(b.offsets == offset_kind::scaled ? add(values, offset) : values, scale);
        store(out + k, b.offsets == offset_kind::added ? add(values, offset) : values);
      }
    }
  }
}

// The floats that dequantize_column needs.
inline std::size_t column_room(const packed_blocks& w, std::size_t k) {
  return round_up(k, 4) + (w.order != nullptr ? round_up(w.panels.depth, 4) : 0);
}

// Puts the K values of a column at the start of `room`.
QARITH_IF_USED
void dequantize_column(const packed_blocks& w, std::size_t k, std::size_t column, float* room) {
  float* const packed = w.order != nullptr ? room + round_up(k, 4) : room;
  dequantize_packed_column(w.panels, column, packed);
  for (std::size_t i = 0; w.order != nullptr && i < w.panels.depth; ++i) {
    if (w.order[i] < k) room[w.order[i]] = packed[i];
  }
}

// `y` is [K, N].
QARITH_IF_USED
void dequantize_blocks(const packed_blocks& w, const tensor& y, const context& ctx) {
  if (y.size() == 0) return;
  const std::size_t k = y.dims()[0];
  const std::size_t room = column_room(w, k);
  const std::size_t size = plain_size(y.type);
  const std::size_t parts =
      count_parts(ctx, static_cast<double>(y.size()), elements_worth_a_thread / 4);
  const bool halves = y.type != dtype::float32;
  const std::size_t tile = panel_columns * room;
  const auto make = [&](arena& memory) { return memory.take<float>(halves ? 2 * tile : tile); };
  run_workers(ctx, parts, make, [&](float* columns, std::size_t part) {
    const default_float_state state;
    const interval mine = share(y.dims()[1], panel_columns, part, parts);
    for (std::size_t first = mine.begin; first < mine.end; first += panel_columns) {
      const std::size_t count = least(panel_columns, mine.end - first);
      for (std::size_t j = 0; j < count; ++j)
        dequantize_column(w, k, first + j, columns + j * room);
      auto* const values = reinterpret_cast<std::byte*>(halves ? columns + tile : columns);
      const layout flat = row_major({count * room});
      if (halves) write_floats({values, y.type, &flat}, 0, flat.size, columns, ctx);
      const layout from = strided({k, count}, {1, room});
      const layout to = strided({k, count}, y.layout->strides);
      relayout({values, y.type, &from}, {y.data + first * y.layout->strides[1] * size, y.type, &to},
               {});
    }
  });
}

}  // namespace qarith::detail::inline QARITH_BUILD
