// Divides a convolution or a pool into tiles, so that the channels-last copies of its operands have
// a bounded size. A tile is a box of the output, with the part of the input that its windows read.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../context.hpp"
#include "../core/slice.hpp"
#include "window.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// The scratch bytes that one element of each operand needs. Both are 0 if nothing is copied.
struct staging_cost {
  std::size_t input_bytes = 0, output_bytes = 0;
  std::size_t max_width = SIZE_MAX;  // of a tile's output, for a path that buffers whole rows
};

// Origins and shapes are on the axes [N, C, spatial axes...].
struct image_tile {
  detail::window window;  // of the tile's outputs, over its inputs
  shape x_origin, x_dims, y_origin, y_dims;
};

QARITH_IF_USED
class image_tiling {
 public:
  // `splits_channels` is for operators in which output channel c reads only input channel c.
  [[gnu::noinline]] image_tiling(const shape& x, const shape& y, const window& w, staging_cost cost,
                                 bool splits_channels, const context& ctx)
      : x_(x), y_(y), window_(w), splits_channels_(splits_channels), extents_(y) {
    if (cost.input_bytes + cost.output_bytes == 0 || row_major(y).size == 0) return;
    // Threads share each tile. A thread's workspace keeps 16 MB, so four shares are the limit.
    const double budget =
        0x1p21 * static_cast<double>(least(most(ctx.executor.concurrency(), 1), 4));
    const auto shrink = [&](std::size_t axis, std::size_t min_extent, std::size_t multiple) {
      while (extents_[axis] > min_extent && estimate_bytes(cost) > budget) {
        extents_[axis] = most(round_up(divide_up(extents_[axis], 2), multiple), min_extent);
      }
      count_ *= divide_up(y[axis], extents_[axis]);
    };
    std::size_t& width = extents_[y.rank() - 1];
    width = least(width, cost.max_width);
    shrink(0, 1, 1);
    // Neighboring tiles both copy the inputs that they share. With this minimum a tile's own inputs
    // outnumber those. The multiple is the side of a Winograd output tile.
    for (std::size_t axis = 2; axis < y.rank(); ++axis) {
      const window_axis& a = get_window_axis(axis);
      shrink(axis, most((a.kernel - 1) * a.dilation / a.stride, 8), 4);
    }
    if (splits_channels) shrink(1, 16, 16);
  }

  [[nodiscard]] std::size_t count() const { return count_; }

  [[nodiscard, gnu::noinline]] image_tile get_tile(std::size_t index) const {
    image_tile tile{window_, x_, x_, y_, y_};
    for (std::size_t axis = y_.rank(); axis-- > 0;) {
      tile.x_origin[axis] = tile.y_origin[axis] = 0;
      if (extents_[axis] == y_[axis]) continue;
      const std::size_t axis_count = divide_up(y_[axis], extents_[axis]);
      const std::size_t first = index % axis_count * extents_[axis];
      index /= axis_count;
      tile.x_origin[axis] = tile.y_origin[axis] = first;
      tile.x_dims[axis] = tile.y_dims[axis] = least(extents_[axis], y_[axis] - first);
      if (axis < 2) continue;
      window_axis& a = tile.window.axes[3 + axis - y_.rank()];
      tile.x_origin[axis] = restrict_outputs(a, first, tile.y_dims[axis]);
      tile.x_dims[axis] = a.input;
    }
    return tile;
  }

 private:
  [[nodiscard]] const window_axis& get_window_axis(std::size_t axis) const {
    return window_.axes[3 + axis - y_.rank()];
  }

  // The padded coordinates that `count` consecutive windows cover.
  static std::size_t get_span(const window_axis& a, std::size_t count) {
    return (count - 1) * a.stride + (a.kernel - 1) * a.dilation + 1;
  }

  // Restricts `a` to `count` outputs from `first` on, and returns the first input that they read.
  // The end of the padding stays where it is, since an average counts cells up to there.
  static std::size_t restrict_outputs(window_axis& a, std::size_t first, std::size_t count) {
    const std::size_t start = first * a.stride;
    const auto to_input = [&](std::size_t padded) {
      return least(most(padded, a.pad_before) - a.pad_before, a.input);
    };
    const interval inputs{to_input(start), to_input(start + get_span(a, count))};
    const std::size_t padded_length = a.pad_before + a.input + a.pad_after - start;
    a.pad_before -= least(a.pad_before, start);
    a.input = inputs.size();
    a.pad_after = padded_length - a.pad_before - a.input;
    a.output = count;
    return inputs.begin;
  }

  [[nodiscard]] double estimate_bytes(staging_cost cost) const {
    std::size_t inputs = extents_[0] * (splits_channels_ ? extents_[1] : x_[1]);
    std::size_t outputs = extents_[0] * extents_[1];
    for (std::size_t axis = 2; axis < y_.rank(); ++axis) {
      inputs *= least(get_span(get_window_axis(axis), extents_[axis]), x_[axis]);
      outputs *= extents_[axis];
    }
    return static_cast<double>(inputs) * static_cast<double>(cost.input_bytes) +
           static_cast<double>(outputs) * static_cast<double>(cost.output_bytes);
  }

  const shape& x_;
  const shape& y_;
  const window& window_;
  bool splits_channels_;
  shape extents_;  // of a full tile of y
  std::size_t count_ = 1;
};

}  // namespace qarith::detail::inline QARITH_BUILD
