// A batch of images whose channels are adjacent, which is what every path of a convolution reads.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../core/tensor.hpp"
#include "window.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// Strides are in elements. Those of the spatial axes line up with window::axes.
struct image_batch {
  std::byte* data;
  dtype type;
  std::size_t images, channels;
  std::size_t image_stride;
  std::size_t strides[3];
  const std::byte* readable_end;  // just past the last element if there are no gaps, or else `data`
};

inline bool has_adjacent_channels(const layout& l) { return l.dims[1] == 1 || l.strides[1] == 1; }

// `x` is [N, C, spatial axes...], with adjacent channels.
inline image_batch images_of(const tensor& x) {
  const layout& l = *x.layout;
  image_batch batch{x.data, x.type, l.dims[0], l.dims[1], l.strides[0], {}, x.data};
  for (std::size_t i = 2; i < l.dims.rank(); ++i)
    batch.strides[3 + i - l.dims.rank()] = l.strides[i];
  if (l.reach == l.size) batch.readable_end += bytes_for(l.size, x.type);
  return batch;
}

// The distance between neighbouring pixels, if that is the same all through an image, or else 0.
inline std::size_t pixel_stride(const layout& l) {
  std::size_t stride = 0;
  std::size_t pixels = 1;
  for (std::size_t i = l.dims.rank(); i-- > 2; pixels *= l.dims[i]) {
    if (l.dims[i] == 1) continue;
    if (pixels == 1) stride = l.strides[i];
    if (l.strides[i] != pixels * stride) return 0;
  }
  return pixels == 1 ? l.dims[1] : stride;
}

// The shape [N, C, spatial axes...] in memory that is [N, spatial axes..., C], with no gaps.
inline layout dense_channels_last(const shape& dims) {
  return channels_second(row_major(channels_innermost(row_major(dims)).dims));
}

}  // namespace qarith::detail::inline QARITH_BUILD
