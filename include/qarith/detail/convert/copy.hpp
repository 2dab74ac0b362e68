// Copies lines and matrices of elements between places with any strides. Elements have `size`
// bytes, which is 1, 2 or 4, and the two places must not overlap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "../core/memory.hpp"
#include "../simd/portable.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

// Copies `count` pieces of `bytes` bytes each. The strides are in bytes.
[[gnu::noinline]] inline void copy_pieces(std::byte* to, std::size_t to_stride,
                                          const std::byte* from, std::size_t from_stride,
                                          std::size_t count, std::size_t bytes) {
  const auto in_one_move = [&]<class Piece>(Piece) {
    // Stores are what limits this, so pieces that become neighbours are joined in a register.
    for (constexpr std::size_t each = 8 / sizeof(Piece);
         to_stride == sizeof(Piece) && count >= each; count -= each, to += 8) {
      std::uint64_t joined = 0;
      QARITH_UNROLL for (std::size_t i = 0; i < each; ++i) {
        joined |= std::uint64_t{portable::load<Piece>(from + i * from_stride)}
                  << (i * 8 * sizeof(Piece));
      }
      portable::store(to, joined);
      from += each * from_stride;
    }
    for (std::size_t i = 0; i < count; ++i)
      portable::store(to + i * to_stride, portable::load<Piece>(from + i * from_stride));
  };
  const auto in_two_moves = [&]<std::size_t Size>() {  // which may overlap
    const std::size_t last = bytes - Size;
    for (std::size_t i = 0; i < count; ++i) {
      std::memcpy(to + i * to_stride, from + i * from_stride, Size);
      std::memcpy(to + i * to_stride + last, from + i * from_stride + last, Size);
    }
  };
  if (bytes > 32) {
    for (std::size_t i = 0; i < count; ++i)
      std::memcpy(to + i * to_stride, from + i * from_stride, bytes);
    return;
  }
  if (bytes > 16) return in_two_moves.operator()<16>();
  if (bytes > 8) return in_two_moves.operator()<8>();
  if (bytes > 4) return in_two_moves.operator()<4>();
  if (bytes == 4) return in_one_move(std::uint32_t{});
  if (bytes == 3) return in_two_moves.operator()<2>();
  if (bytes == 2) return in_one_move(std::uint16_t{});
  if (bytes == 1) in_one_move(std::uint8_t{});
}

// Fills `total` bytes with copies of the first `done` of them.
inline void repeat_bytes(void* bytes, std::size_t done, std::size_t total) {
  for (; done < total; done *= 2)
    std::memcpy(static_cast<std::byte*>(bytes) + done, bytes, least(done, total - done));
}

// Steps are in elements.
[[gnu::noinline]] inline void copy_strided(void* to, std::size_t to_step, const void* from,
                                           std::size_t from_step, std::size_t count,
                                           std::size_t size) {
  const bool adjacent = to_step == 1 && from_step == 1;
  copy_pieces(static_cast<std::byte*>(to), to_step * size, static_cast<const std::byte*>(from),
              from_step * size, adjacent ? 1 : count, adjacent ? count * size : size);
}

// In elements: from one row of a matrix to the next, and from one column to the next.
struct matrix_steps {
  std::size_t row, column;
};

// `wide` may be a back end's transposer for this size, for matrices that fill its vectors.
[[gnu::noinline]] inline void copy_matrix(void* target, matrix_steps to_steps, const void* source,
                                          matrix_steps from_steps, std::size_t rows,
                                          std::size_t columns, std::size_t size,
                                          const transposer* wide = nullptr) {
  auto* const to = static_cast<std::byte*>(target);
  const auto* const from = static_cast<const std::byte*>(source);
  const auto exchange_axes = [&] {
    std::swap(rows, columns);
    std::swap(to_steps.row, to_steps.column);
    std::swap(from_steps.row, from_steps.column);
  };
  if (columns == 1 || (to_steps.row == 1 && rows != 1)) exchange_axes();
  if (to_steps.column == 1 && from_steps.column == 1) {
    return copy_pieces(to, to_steps.row * size, from, from_steps.row * size, rows, columns * size);
  }
  if (to_steps.column == 1 && from_steps.row == 1 && least(rows, columns) * size >= 16) {
    const transposer turn = wide != nullptr && columns * size >= wide->least_bytes
                                ? *wide
                                : transpose_kernel(portable::backend{}, size);
    return turn.run(from, from_steps.column * size, to, to_steps.row * size, columns, rows);
  }
  if (to_steps.column == 1 && from_steps.column == 0 && size == 1 && columns >= 16) {
    for (std::size_t r = 0; r < rows; ++r) {
      std::memset(to + r * to_steps.row, static_cast<int>(from[r * from_steps.row]), columns);
    }
    return;
  }
  // One element at a time, along the longer side, in stretches that stay in cache.
  if (rows > columns) exchange_axes();
  const std::size_t stretch = rows == 1 ? columns : 256;
  for (std::size_t j = 0; j < columns; j += stretch) {
    for (std::size_t r = 0; r < rows; ++r) {
      copy_strided(to + (r * to_steps.row + j * to_steps.column) * size, to_steps.column,
                   from + (r * from_steps.row + j * from_steps.column) * size, from_steps.column,
                   least(stretch, columns - j), size);
    }
  }
}

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
