// Reorders and merges the axes of tensors that are walked together, so that the walk follows memory
// in lines that are as long as they can be.
#pragma once

#include <cstddef>
#include <utility>

#include "layout.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

// The order in which a tensor's axes lie in memory: by stride, largest first. An axis that does not
// move through memory, having length 1 or stride 0, goes to the front.
class axis_order {
 public:
  [[gnu::noinline]] explicit axis_order(const layout& l) {
    const auto key = [&](std::size_t axis) {
      return l.dims[axis] == 1 ? SIZE_MAX : l.strides[axis] - 1;
    };
    for (std::size_t axis = 0; axis < l.dims.rank(); ++axis) {
      std::size_t at = axis;
      for (; at > 0 && key(axes_[at - 1]) < key(axis); --at) axes_[at] = axes_[at - 1];
      axes_[at] = axis;
    }
  }

  // Any list with an entry for each axis, in this order.
  [[gnu::noinline]] shape operator()(const shape& list) const {
    shape sorted = list;
    for (std::size_t i = 0; i < list.rank(); ++i) sorted[i] = list[axes_[i]];
    return sorted;
  }
  [[gnu::noinline]] layout operator()(const layout& l) const {
    return strided((*this)(l.dims), (*this)(l.strides));
  }

  // Where an axis goes.
  [[nodiscard]] std::size_t place_of(std::size_t axis) const {
    std::size_t at = 0;
    while (axes_[at] != axis) ++at;
    return at;
  }

 private:
  std::size_t axes_[max_rank] = {};
};

// The axes of up to three tensors of one shape, innermost first. Those of length 1 are left out,
// and neighbours are merged where every tensor's strides allow it. Axis 0 runs along what are
// called lines here, and axis 1 across them.
class merged_axes {
 public:
  static constexpr std::size_t tensors = 3;

  struct axis {
    std::size_t length = 1;
    std::size_t steps[tensors] = {1, 1, 1};  // in elements
  };

  // `rows` neighbouring lines, or the same part of each.
  struct tile {
    std::size_t offsets[tensors];  // of its first element in each tensor
    std::size_t rows, columns;
  };

  [[gnu::noinline]] merged_axes(const shape& dims, const shape& a, const shape& b, const shape& c) {
    for (std::size_t i = dims.rank(); i-- > 0;) {
      if (dims[i] == 1) continue;
      const axis next{dims[i], {a[i], b[i], c[i]}};
      axis& last = axes_[rank_ == 0 ? 0 : rank_ - 1];
      bool merges = rank_ != 0;
      for (std::size_t t = 0; t < tensors; ++t)
        merges &= next.steps[t] == last.length * last.steps[t];
      if (merges) last.length *= next.length;
      if (!merges) axes_[rank_++] = next;
    }
  }
  explicit merged_axes(const layout& l) : merged_axes(l.dims, l.strides, l.strides, l.strides) {}

  const axis& operator[](std::size_t i) const { return axes_[i]; }

  // The largest tile that starts at element `first`, in row-major order, and has at most `count`.
  [[nodiscard, gnu::noinline]] tile from(std::size_t first, std::size_t count) const {
    const std::size_t line = first / axes_[0].length;
    const std::size_t column = first % axes_[0].length;
    const std::size_t columns = least(axes_[0].length - column, count);
    return place(line / axes_[1].length, line % axes_[1].length, column,
                 columns == axes_[0].length ? count / columns : 1, columns);
  }

  // If tensor t's elements are closer together along another axis than along the lines, that
  // becomes axis 1, so that tiles use all of each cache line that they touch. Says whether it did.
  [[gnu::noinline]] bool turn_towards(std::size_t t) {
    std::size_t closest = 0;
    for (std::size_t i = 1; i < rank_; ++i) {
      if (axes_[i].steps[t] != 0 && axes_[i].steps[t] < axes_[closest].steps[t]) closest = i;
    }
    if (closest == 0) return false;
    std::swap(axes_[1], axes_[closest]);
    return true;
  }

  // Where a plane is too small to repay a visit, makes the longest other axis its axis 1.
  void enlarge_planes() {
    for (std::size_t i = 2; i < rank_ && axes_[0].length * axes_[1].length < 256; ++i) {
      if (axes_[i].length > axes_[1].length) std::swap(axes_[1], axes_[i]);
    }
  }

  // These two cut all the elements into numbered tiles of at most this size.
  [[nodiscard]] std::size_t count_tiles(std::size_t rows, std::size_t columns) const {
    std::size_t count = divide_up(axes_[0].length, columns) * divide_up(axes_[1].length, rows);
    for (std::size_t i = 2; i < rank_; ++i) count *= axes_[i].length;
    return count;
  }
  [[nodiscard, gnu::noinline]] tile tile_at(std::size_t index, std::size_t rows,
                                            std::size_t columns) const {
    const std::size_t along = divide_up(axes_[0].length, columns);
    const std::size_t across = divide_up(axes_[1].length, rows);
    return place(index / along / across, index / along % across * rows, index % along * columns,
                 rows, columns);
  }

 private:
  // A tile that ends where its plane does, if not before. `plane` counts through the outer axes.
  [[nodiscard, gnu::noinline]] tile place(std::size_t plane, std::size_t row, std::size_t column,
                                          std::size_t rows, std::size_t columns) const {
    tile found{{}, least(rows, axes_[1].length - row), least(columns, axes_[0].length - column)};
    for (std::size_t i = 0; i < rank_; ++i) {
      const std::size_t index = i == 0 ? column : i == 1 ? row : plane % axes_[i].length;
      if (i > 1) plane /= axes_[i].length;
      for (std::size_t t = 0; t < tensors; ++t) found.offsets[t] += index * axes_[i].steps[t];
    }
    return found;
  }

  axis axes_[max_rank];
  std::size_t rank_ = 0;
};

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
