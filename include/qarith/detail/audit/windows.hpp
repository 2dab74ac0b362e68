// A convolution's operands as lines along K, and the orders in which runtimes pair their products.
// A line holds one tap after another, and all the channels of a group at each tap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "../conv/window.hpp"
#include "../core/parameters.hpp"
#include "operands.hpp"
#include "values.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// An order of the products along K, in which a kernel adds each two neighbours in 16 bits.
struct pairing {
  static constexpr std::size_t padding = SIZE_MAX;  // a product of zeros

  const char* words;
  std::vector<std::size_t> order;
};

// Each different way to pair the products of a window. A matrix product has one tap.
QARITH_IF_USED
std::vector<pairing> pairings_of(std::size_t taps, std::size_t channels) {
  std::vector<pairing> all;
  const auto by_tap = [&](const char* words, std::size_t length) {
    pairing& p = all.emplace_back(pairing{words, std::vector<std::size_t>(taps * length)});
    for (std::size_t k = 0; k < p.order.size(); ++k)
      p.order[k] = k % length < channels ? k / length * channels + k % length : pairing::padding;
  };
  const bool one_way = taps == 1 || channels <= 1;
  by_tap(one_way ? "" : ", ordered by kernel position and then channel", channels);
  if (one_way) return all;
  if (channels % 2 != 0) by_tap(", paired only within each kernel position", channels + 1);
  pairing& p =
      all.emplace_back(pairing{", ordered by channel and then kernel position", all.front().order});
  for (std::size_t k = 0; k < p.order.size(); ++k) p.order[k] = k % taps * channels + k / taps;
  return all;
}

// Row-major [count, channels, places] as a line of [places, channels] for each of `count`.
template <class T>
lines<T> channels_last_lines(const value_list& elements, std::size_t count, std::size_t channels,
                             std::size_t places) {
  return {count, places * channels, true, [&](std::size_t line, T* out) {
            for (std::size_t c = 0, e = line * channels * places; c < channels; ++c) {
              for (std::size_t i = 0; i < places; ++i)
                out[i * channels + c] = static_cast<T>(elements[e++]);
            }
          }};
}

// Copies one window of a channels-last image.
template <class T>
void copy_window(const window& w, std::size_t pixel, const T* image, std::size_t channels,
                 T padding, T* out) {
  const auto& [depth, height, width] = w.axes;
  // A place before the image wraps round, so one comparison finds the padding at both ends.
  const auto place = [](const window_axis& a, std::size_t output, std::size_t tap) {
    return output * a.stride + tap * a.dilation - a.pad_before;
  };
  const std::size_t row = pixel / width.output;
  for (std::size_t i = 0; i < depth.kernel; ++i) {
    const std::size_t z = place(depth, row / height.output, i);
    for (std::size_t j = 0; j < height.kernel; ++j) {
      const std::size_t y = place(height, row % height.output, j);
      for (std::size_t k = 0; k < width.kernel; ++k) {
        const std::size_t x = place(width, pixel % width.output, k);
        const bool inside = z < depth.input && y < height.input && x < width.input;
        const std::size_t first = ((z * height.input + y) * width.input + x) * channels;
        for (std::size_t c = 0; c < channels; ++c) *out++ = inside ? image[first + c] : padding;
      }
    }
  }
}

// A line for each output pixel of each group of each image. `channels` counts those of one group.
// Padding is the zero point of the image in `encoding`, or 0 if that is null.
template <class T>
lines<T> window_lines(const value_list& elements, const window& w, std::size_t images,
                      std::size_t groups, std::size_t channels, const parameters* encoding) {
  const std::size_t pixels = pixel_count(w);
  const std::size_t inputs = w.axes[0].input * w.axes[1].input * w.axes[2].input;
  return {images * groups * pixels, tap_count(w) * channels, false,
          [=, planes = channels_last_lines<T>(elements, images * groups, channels, inputs)](
              std::size_t line, T* out) {
            const std::size_t plane = line / pixels;
            const std::int32_t padding =
                encoding == nullptr
                    ? 0
                    : encoding->zero_points[encoding->count == 1 ? 0 : plane / groups];
            copy_window(w, line % pixels, planes[plane], channels, static_cast<T>(padding), out);
          }};
}

}  // namespace qarith::detail::inline QARITH_BUILD
