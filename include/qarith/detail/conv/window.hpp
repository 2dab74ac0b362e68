// Where a window that slides over an image lies at each output, by ONNX's rules for Conv and pools.
#pragma once

#include <cstddef>

#include "../../options.hpp"

namespace qarith::detail {

// At output i, tap t reads input i * stride + t * dilation - pad_before, if that is inside.
struct window_axis {
  std::size_t input = 1, output = 1, kernel = 1;
  std::size_t stride = 1, dilation = 1;
  std::size_t pad_before = 0, pad_after = 0;
};

// Depth, height and width. A window with fewer axes has the last ones, after axes of length 1.
struct window {
  window_axis axes[3];
};

// ONNX's attributes. Each list is empty or has an entry for each spatial axis, and `pads` two.
struct window_attributes {
  const shape& kernel;
  const shape& strides;
  const shape& pads;
  const shape& dilations;
  qarith::auto_pad auto_pad;
  bool ceil_mode = false;
};

inline namespace QARITH_BUILD {

constexpr std::size_t tap_count(const window& w) {
  return w.axes[0].kernel * w.axes[1].kernel * w.axes[2].kernel;
}
constexpr std::size_t pixel_count(const window& w) {
  return w.axes[0].output * w.axes[1].output * w.axes[2].output;
}

// Whether output pixel i reads input pixel i alone.
constexpr bool is_pointwise(const window& w) {
  for (const window_axis& a : w.axes) {
    if (a.kernel != 1 || a.input != a.output || a.pad_before != 0 ||
        (a.stride != 1 && a.output != 1))
      return false;
  }
  return true;
}

// The taps that fall inside the image at one output.
constexpr interval taps_inside(const window_axis& a, std::size_t output) {
  const std::size_t start = output * a.stride;  // counted from the start of the padding
  const auto taps_before = [&](std::size_t place) {
    if (place <= start) return std::size_t{0};
    return least(a.dilation == 1 ? place - start : divide_up(place - start, a.dilation), a.kernel);
  };
  return {taps_before(a.pad_before), taps_before(a.pad_before + a.input)};
}

// The outputs at which one tap falls inside the image.
constexpr interval outputs_inside(const window_axis& a, std::size_t tap) {
  return taps_inside({a.input, 0, a.output, a.dilation, a.stride, a.pad_before}, tap);
}

// The checks that need no image.
QARITH_IF_USED
QARITH_SETUP void check_attributes(const char* operation, const window_attributes& given) {
  validate_enumerator(operation, "auto_pad", given.auto_pad, auto_pad::valid);
  const std::size_t rank = given.kernel.rank();
  if (rank < 1 || rank > 3) {
    fail(operation, {"a kernel of shape ", given.kernel.dims(), " must have 1 to 3 spatial axes"});
  }
  const auto check = [&](const shape& list, const char* what, std::size_t length,
                         std::size_t lowest) {
    if (list.rank() != 0 && list.rank() != length) {
      fail(operation,
           {what, " ", list.dims(), " must have ", length, " entries for ", rank, " spatial axes"});
    }
    for (const std::size_t entry : list.dims()) {
      if (entry < lowest) fail(operation, {what, " ", list.dims(), " must not hold 0"});
      if (entry > max_elements / 4) fail(operation, {what, " ", list.dims(), " overflow size_t"});
    }
  };
  check(given.kernel, "the kernel's lengths", rank, 1);
  check(given.strides, "strides", rank, 1);
  check(given.dilations, "dilations", rank, 1);
  check(given.pads, "pads", 2 * rank, 0);
  row_major(given.kernel);  // whose size must not overflow either
  for (const std::size_t pad : given.pads.dims()) {
    if (pad != 0 && given.auto_pad != auto_pad::notset) {
      fail(operation, {"pads ", given.pads.dims(), " cannot be given together with auto_pad"});
    }
  }
}

// `x` is the shape [N, C, spatial axes...], and the attributes have been checked.
QARITH_IF_USED
[[gnu::noinline]] window place_window(const char* operation, const shape& x,
                                      const window_attributes& given) {
  const std::size_t rank = given.kernel.rank();
  if (x.rank() != rank + 2) {
    fail(operation, {"x has shape ", x.dims(), " but needs [N, C] and then ", rank,
                     " spatial axes, as the kernel has"});
  }
  window w;
  for (std::size_t i = 0; i < rank; ++i) {
    const auto entry = [&](const shape& list, std::size_t at, std::size_t otherwise) {
      return list.rank() == 0 ? otherwise : list[at];
    };
    window_axis& a = w.axes[3 - rank + i];
    a = {x[2 + i],
         0,
         given.kernel[i],
         entry(given.strides, i, 1),
         entry(given.dilations, i, 1),
         entry(given.pads, i, 0),
         entry(given.pads, rank + i, 0)};
    if (!product_fits(a.kernel - 1, a.dilation, max_elements)) {
      fail(operation, {"a kernel of ", a.kernel, " at dilation ", a.dilation, " overflows size_t"});
    }
    const std::size_t reach = (a.kernel - 1) * a.dilation + 1;
    if (given.auto_pad == auto_pad::same_upper || given.auto_pad == auto_pad::same_lower) {
      a.output = divide_up(a.input, a.stride);
      const std::size_t needed = a.output == 0 ? 0 : (a.output - 1) * a.stride + reach;
      const std::size_t pads = most(needed, a.input) - a.input;
      a.pad_before = given.auto_pad == auto_pad::same_upper ? pads / 2 : pads - pads / 2;
      a.pad_after = pads - a.pad_before;
      continue;
    }
    const std::size_t padded = a.pad_before + a.input + a.pad_after;
    // ceil_mode rounds the window count up, and drops every window that starts in the end padding.
    const bool rounds_up = given.ceil_mode && given.auto_pad == auto_pad::notset;
    const std::size_t spare = rounds_up ? a.stride - 1 : 0;
    if (reach > padded + spare || padded == 0) {
      fail(operation, {"the kernel spans ", reach, " on axis ", 2 + i, " of shape ", x.dims(),
                       ", which is larger than the padded image's ", padded});
    }
    a.output = (padded + spare - reach) / a.stride + 1;
    if (rounds_up) a.output = least(a.output, divide_up(a.pad_before + a.input, a.stride));
  }
  return w;
}

// [N, channels, outputs along each spatial axis...]
inline shape output_shape(const char* operation, const shape& x, std::size_t channels,
                          const window& w) {
  shape y = x;
  y[1] = channels;
  std::size_t size = 1;
  for (std::size_t i = 0; i < y.rank(); ++i) {
    if (i >= 2) y[i] = w.axes[3 + i - y.rank()].output;
    if (!product_fits(size, y[i], max_elements)) {
      fail(operation, {"the size of the output for x of shape ", x.dims(), " overflows size_t"});
    }
    size *= most(y[i], 1);
  }
  return y;
}

}  // namespace QARITH_BUILD
}  // namespace qarith::detail
