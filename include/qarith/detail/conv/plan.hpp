// What a convolution's weights and attributes decide before any image is seen.
#pragma once

#include <cstddef>

#include "../kernels/gemm_contract.hpp"
#include "../product/formats/packed_panels.hpp"
#include "window.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// The spatial lengths of weights [M, C / group, kernel...], once they and the attributes agree.
[[gnu::noinline]] inline shape checked_kernel(const char* operation, const shape& w,
                                              const conv_geometry& g) {
  if (w.rank() < 3 || w.rank() > 5) {
    fail(operation,
         {"w has shape ", w.dims(), " but needs [M, C / group] and then 1 to 3 spatial axes"});
  }
  const shape kernel(w.dims().subspan(2));
  check_attributes(operation, {kernel, g.strides, g.pads, g.dilations, g.auto_pad});
  if (g.group == 0 || w[0] % g.group != 0) {
    fail(operation, {"group ", g.group, " does not divide the ", w[0],
                     " output channels of w, of shape ", w.dims()});
  }
  if (!product_fits(g.group, w[1], max_elements)) {
    fail(operation, {"group ", g.group, " times the channels of w overflows size_t"});
  }
  return kernel;
}

// Each group is one product: a row for each output pixel, K = taps * inputs, and N = outputs.
struct conv_plan {
  conv_plan(const char* name, const shape& w, const conv_geometry& attributes)
      : operation(name),
        dims(w),
        geometry(attributes),
        kernel(checked_kernel(name, w, attributes)),
        taps(row_major(kernel).size) {
    const std::size_t each = w[0] / geometry.group;
    depthwise = w[1] == 1 && each != 0 && each <= 4 && taps <= always_safe_depth;
    // A panel takes as long however few of its columns are used, so small groups share one. Between
    // the channels of different groups the weights are then real zeros.
    for (std::size_t n = 2; !depthwise && each != 0 && n * each <= panel_columns; ++n) {
      if (geometry.group % n == 0) merged = n;
    }
    groups = geometry.group / merged;
    inputs = w[1] * merged;
    outputs = each * merged;
  }

  [[nodiscard]] std::size_t filters() const { return dims[0]; }
  [[nodiscard]] std::size_t depth() const { return taps * inputs; }

  [[nodiscard, gnu::noinline]] window window_on(const shape& x) const {
    const conv_geometry& g = geometry;
    if (x.rank() == dims.rank() && x[1] != groups * inputs) {
      const bool turned = x[x.rank() - 1] == groups * inputs;
      fail(operation, {"x of shape ", x.dims(), " has ", x[1], " channels, but w of shape ",
                       dims.dims(), " at group ", g.group, " needs ", groups * inputs,
                       turned ? ": if x is stored as [N, H, W, C], pass channels_last(x)" : ""});
    }
    return place_window(operation, x, {kernel, g.strides, g.pads, g.dilations, g.auto_pad});
  }

  const char* operation;
  const shape& dims;  // of w
  const conv_geometry& geometry;
  shape kernel;
  std::size_t taps;
  bool depthwise = false;
  std::size_t merged = 1;  // how many of ONNX's groups make one of these
  std::size_t groups = 1, inputs = 0, outputs = 0;
};

}  // namespace qarith::detail::inline QARITH_BUILD
