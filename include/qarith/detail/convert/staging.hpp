// Moves elements between a tensor of any layout and a plain array, which is what kernels take. A
// plain array is row-major with no gaps, and has a whole byte for each 4-bit code. For 2-bit
// codes, see packed_codes.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../core/axes.hpp"
#include "../core/integers.hpp"
#include "../core/memory.hpp"
#include "../core/parallel.hpp"
#include "../core/tensor.hpp"
#include "../simd/dispatch.hpp"
#include "copy.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

// A tensor that is not plain is copied through a buffer of this many elements.
inline constexpr std::size_t staging_chunk = 4096;

// Bytes for each element of the plain array.
inline std::size_t plain_size(dtype type) { return divide_up(facts(type).bits, 8); }

inline bool is_plain(const tensor& t) { return t.layout->dense && t.bits() % 8 == 0; }

inline matrix_steps steps_of(const merged_axes& axes, std::size_t tensor) {
  return {axes[1].steps[tensor], axes[0].steps[tensor]};
}

// Copies `count` 4-bit codes that are `step` apart, from element `offset` on, to a plain array.
template <class Backend = portable::backend>
[[gnu::noinline]] void read_nibbles(const tensor& t, std::size_t offset, std::size_t step,
                                    std::size_t count, std::byte* to) {
  for (std::size_t i = 0; i < count;) {
    const std::size_t at = offset + i * step;
    if (step == 1 && at % 2 == 0 && count - i >= 2) {
      unpack_nibbles(Backend{}, reinterpret_cast<const std::uint8_t*>(t.data) + at / 2,
                     (count - i) / 2, static_cast<std::uint8_t>(-facts(t.type).min),
                     reinterpret_cast<std::uint8_t*>(to + i));
      i += round_down(count - i, 2);
    } else {
      to[i++] = static_cast<std::byte>(nibble_at(t.data, at, t.type));
    }
  }
}

template <class Backend = portable::backend>
[[gnu::noinline]] void write_nibbles(const tensor& t, std::size_t offset, std::size_t step,
                                     std::size_t count, const std::byte* from) {
  // If the last code fills only half a byte, the other half is set to 0. But a view with gaps
  // leaves that half alone, because it may belong to another view.
  const std::size_t last = t.layout->reach == t.size() ? t.size() - 1 : SIZE_MAX;
  for (std::size_t i = 0; i < count;) {
    const std::size_t at = offset + i * step;
    std::byte& both = t.data[at / 2];
    if (step == 1 && at % 2 == 0 && count - i >= 2) {
      pack_nibbles(Backend{}, reinterpret_cast<const std::uint8_t*>(from + i), (count - i) / 2,
                   reinterpret_cast<std::uint8_t*>(&both));
      i += round_down(count - i, 2);
    } else if (at % 2 == 1) {
      both =
          (both & std::byte{0x0F}) | static_cast<std::byte>(static_cast<unsigned>(from[i++]) << 4);
    } else {
      both = (at == last ? std::byte{} : both & std::byte{0xF0}) | (from[i++] & std::byte{0x0F});
    }
  }
}

// Copies elements [first, first + count) in row-major order to a plain array, or from it.
[[gnu::noinline]] inline void move_plain(const tensor& t, std::size_t first, std::size_t count,
                                         std::byte* plain, bool writes) {
  const std::size_t size = plain_size(t.type);
  const merged_axes axes(*t.layout);
  const matrix_steps steps = steps_of(axes, 0);
  for (std::size_t done = 0; done < count;) {
    const auto [offsets, rows, columns] = axes.from(first + done, count - done);
    std::byte* const part = plain + done * size;
    if (t.bits() == 4) {
      for (std::size_t r = 0; r < rows; ++r) {
        const std::size_t offset = offsets[0] + r * steps.row;
        writes ? write_nibbles(t, offset, steps.column, columns, part + r * columns)
               : read_nibbles(t, offset, steps.column, columns, part + r * columns);
      }
    } else if (std::byte* const own = t.data + offsets[0] * size; writes) {
      copy_matrix(own, steps, part, {columns, 1}, rows, columns, size);
    } else {
      copy_matrix(part, {columns, 1}, own, steps, rows, columns, size);
    }
    done += rows * columns;
  }
}

// Elements [first, first + count) in row-major order: in place if they are plain, else in `spare`.
inline const std::byte* read_plain(const tensor& t, std::size_t first, std::size_t count,
                                   std::byte* spare) {
  if (is_plain(t)) return t.data + first * plain_size(t.type);
  move_plain(t, first, count, spare, false);
  return spare;
}

inline void write_plain(const tensor& t, std::size_t first, std::size_t count,
                        const std::byte* from) {
  move_plain(t, first, count, const_cast<std::byte*>(from), true);
}

// in_place for whole bytes that have gaps between them.
[[gnu::noinline]] inline std::byte* line_in_place(const tensor& t, std::size_t first,
                                                  std::size_t& count) {
  constexpr std::size_t long_line = 512;  // a kernel call for each costs less than a copy
  const merged_axes axes(*t.layout);
  if (axes[0].steps[0] != 1 || axes[0].length < long_line) return nullptr;
  const merged_axes::tile line = axes.from(first, count);
  count = line.columns;
  return t.data + line.offsets[0] * plain_size(t.type);
}

// Where the elements from `first` on lie, if a kernel can use them in place, or else null. It
// shortens `count` to the end of their line, or to what can be staged at once.
inline std::byte* in_place(const tensor& t, std::size_t first, std::size_t& count) {
  if (is_plain(t)) return t.data + first * plain_size(t.type);
  std::byte* const line = t.bits() < 8 ? nullptr : line_in_place(t, first, count);
  if (line == nullptr) count = least(count, staging_chunk);
  return line;
}

// Calls visit(values, elements) on plain pieces that cover `elements`.
template <class Visit>
void for_each_chunk(const tensor& t, interval elements, std::byte* spare, Visit visit) {
  for (std::size_t first = elements.begin, count = 0; first < elements.end; first += count) {
    count = elements.end - first;
    const std::byte* const values = in_place(t, first, count);
    visit(values != nullptr ? values : read_plain(t, first, count, spare),
          interval{first, first + count});
  }
}

// Elements [first, first + count) of floats or halves in row-major order, as floats: in place if
// they are plain floats, else in `spare`, which has room for `count`. x's type is one of X.
template <dtype_set X = every_dtype>
const float* read_floats(const tensor& x, std::size_t first, std::size_t count, float* spare,
                         [[maybe_unused]] const context& ctx = {}) {
  auto* const bytes = reinterpret_cast<std::byte*>(spare);
  if constexpr (can_be<X, half_types>) {
    if (x.type != dtype::float32) {
      const auto widen = on_real_type<void (*)(const void*, std::size_t, float*), (X & half_types)>(
          x.type, ctx, []<class Half>(auto tag, Half) { return widening_kernel<Half>(tag); });
      // Gathered halves go in the second half of `spare`, where each is read before it is
      // overwritten.
      widen(read_plain(x, first, count, bytes + 2 * count), count, spare);
      return spare;
    }
  }
  return reinterpret_cast<const float*>(read_plain(x, first, count, bytes));
}

// The reverse, which rounds to nearest even. It needs a default_float_state.
template <dtype_set Y = every_dtype>
void write_floats(const tensor& y, std::size_t first, std::size_t count, const float* from,
                  [[maybe_unused]] const context& ctx = {}) {
  if constexpr (can_be<Y, half_types>) {
    if (y.type != dtype::float32) {
      const auto narrow =
          on_real_type<void (*)(const float*, std::size_t, void*), (Y & half_types)>(
              y.type, ctx, []<class Half>(auto tag, Half) { return narrowing_kernel<Half>(tag); });
      if (is_plain(y)) return narrow(from, count, y.data + 2 * first);
      alignas(cache_line) std::byte halves[2 * staging_chunk];
      for (std::size_t done = 0; done < count; done += staging_chunk) {
        const std::size_t n = least(staging_chunk, count - done);
        narrow(from + done, n, halves);
        write_plain(y, first + done, n, halves);
      }
      return;
    }
  }
  write_plain(y, first, count, reinterpret_cast<const std::byte*>(from));
}

// for_each_chunk for floats or halves, which it visits as floats.
template <dtype_set X, class Visit>
void for_each_float_chunk(const tensor& x, interval elements, float* spare, const context& ctx,
                          Visit visit) {
  const std::size_t chunk =
      is_plain(x) && x.type == dtype::float32 ? elements.size() : staging_chunk;
  for (std::size_t first = elements.begin; first < elements.end; first += chunk) {
    const std::size_t count = least(chunk, elements.end - first);
    visit(read_floats<X>(x, first, count, spare, ctx), interval{first, first + count});
  }
}

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
