// Walks an output in the order of its memory, with two inputs that broadcast to it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../convert/staging.hpp"
#include "../core/outputs.hpp"
#include "../core/parallel.hpp"
#include "../kernels/between_contract.hpp"

namespace qarith::detail::inline QARITH_BUILD {

inline shape broadcast_dims(const char* operation, const shape& a, const shape& b) {
  shape result = a.rank() < b.rank() ? b : a;
  const shape& shorter = a.rank() < b.rank() ? a : b;
  for (std::size_t i = 0; i < shorter.rank(); ++i) {
    std::size_t& dim = result[result.rank() - shorter.rank() + i];
    if (dim == 1) dim = shorter[i];
    if (shorter[i] != 1 && shorter[i] != dim) {
      fail(operation, {"shapes ", a.dims(), " and ", b.dims(),
                       " do not broadcast: counted from the back, lengths must be equal or 1"});
    }
  }
  return result;
}

// The stride of x along an axis of a result of this rank. It is 0 where x broadcasts.
inline std::size_t broadcast_stride(const tensor& x, std::size_t rank, std::size_t axis) {
  if (axis + x.rank() < rank) return 0;
  const std::size_t own = axis + x.rank() - rank;
  return x.dims()[own] == 1 ? 0 : x.layout->strides[own];
}

// x as a view of shape `dims`, which it must broadcast to.
inline layout broadcast_layout(const tensor& x, const shape& dims) {
  shape strides = dims;
  for (std::size_t i = 0; i < dims.rank(); ++i) strides[i] = broadcast_stride(x, dims.rank(), i);
  return strided(dims, strides);
}

inline bool has_strides_of(const tensor& x, const tensor& y) {
  for (std::size_t i = 0; i < y.rank(); ++i) {
    if (broadcast_stride(x, y.rank(), i) != broadcast_stride(y, y.rank(), i)) return false;
  }
  return true;
}

// The output must be apart from an input, or be that input element for element.
inline void check_apart_or_same(const char* operation, const tensor& y, const tensor& x,
                                const char* x_name) {
  if (y.size() == 0 || (y.data == x.data && y.bits() == x.bits() && has_strides_of(x, y))) return;
  check_apart(operation, y, x, x_name);
}

// The elements of all three have one size: 1 or 4 bytes. An operation of one input gives it twice.
QARITH_IF_USED
class broadcast_walk {
 public:
  broadcast_walk(const tensor& a, const tensor& b, const tensor& y)
      : data_{a.data, b.data, y.data},
        size_(plain_size(y.type)),
        total_(y.size()),
        unary_(&a == &b),
        axes_(axes_of(a, b, y)) {
    const bool turned = axes_.turn_towards(0) || axes_.turn_towards(1);
    axes_.enlarge_planes();
    const std::size_t* const steps = axes_[0].steps;
    const bool direct = steps[0] == 1 && steps[1] == 1 && steps[2] == 1;
    // Tiles of a transposed operand are a cache line tall.
    const std::size_t room = (turned ? buffer_bytes : staging_chunk) / size_;
    columns_ = least(most(axes_[0].length, 1), turned   ? buffer_bytes / cache_line
                                               : direct ? 4 * room
                                                        : room);
    rows_ = most(room / columns_, 1);
  }

  // Calls kernel(operand_rows) on single rows that cover the output, with the default float modes.
  template <class Kernel>
  void run(const context& ctx, const Kernel& kernel) const {
    if (total_ == 0) return;
    const std::size_t parts =
        count_parts(ctx, static_cast<double>(total_), elements_worth_a_thread / 3);
    run_workers(
        ctx, parts, [](arena& memory) { return memory.take<tile_buffer>(3); },
        [&](tile_buffer* buffers, std::size_t part) {
          const default_float_state state;
          walk(share(axes_.count_tiles(rows_, columns_), 1, part, parts), buffers, kernel);
        });
  }

 private:
  static constexpr std::size_t buffer_bytes = 4 * staging_chunk;
  using tile_buffer = std::byte[buffer_bytes];

  static merged_axes axes_of(const tensor& a, const tensor& b, const tensor& y) {
    shape a_strides = y.dims();
    shape b_strides = y.dims();
    for (std::size_t i = 0; i < y.rank(); ++i) {
      a_strides[i] = broadcast_stride(a, y.rank(), i);
      b_strides[i] = broadcast_stride(b, y.rank(), i);
    }
    if (y.layout->dense) return {y.dims(), a_strides, b_strides, y.layout->strides};
    const axis_order order(*y.layout);
    return {order(y.dims()), order(a_strides), order(b_strides), order(y.layout->strides)};
  }

  // An operand whose tile has gaps or repeats goes through a buffer, which is filled only once if
  // the same tile comes again.
  template <class Kernel>
  void walk(interval mine, tile_buffer* buffers, const Kernel& kernel) const {
    struct {
      const std::byte* from;
      std::size_t rows, columns;
    } held[2] = {};
    for (std::size_t i = mine.begin; i < mine.end; ++i) {
      const auto [offsets, rows, columns] = axes_.tile_at(i, rows_, columns_);
      std::byte* plain[3];
      for (std::size_t t = 0; t < 3; ++t) {
        std::byte* const at = data_[t] + offsets[t] * size_;
        const matrix_steps steps = steps_of(axes_, t);
        const bool adjacent = steps.column == 1 && (rows == 1 || steps.row == columns);
        plain[t] = adjacent ? at : buffers[t];
        if (adjacent || t == 2 || (t == 1 && unary_)) continue;
        if (held[t].from == at && held[t].rows >= rows && held[t].columns == columns) continue;
        held[t] = {at, rows, columns};
        copy_matrix(buffers[t], {columns, 1}, at, steps, rows, columns, size_);
      }
      kernel(operand_rows{plain[0], plain[unary_ ? 0 : 1], plain[2], 1, rows * columns});
      if (plain[2] != buffers[2]) continue;
      copy_matrix(data_[2] + offsets[2] * size_, steps_of(axes_, 2), plain[2], {columns, 1}, rows,
                  columns, size_);
    }
  }

  std::byte* data_[3];
  std::size_t size_, total_;
  bool unary_;
  merged_axes axes_;
  std::size_t rows_, columns_;  // of a tile
};

}  // namespace qarith::detail::inline QARITH_BUILD
