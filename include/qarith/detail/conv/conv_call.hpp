// Validates the images of one convolution call, and the encoding of its input.
#pragma once

#include <cstddef>

#include "../core/outputs.hpp"
#include "../core/parameters.hpp"
#include "../kernels/elementwise_contract.hpp"
#include "plan.hpp"

namespace qarith::detail::inline QARITH_BUILD {

QARITH_IF_USED
class conv_call {
 public:
  [[gnu::noinline]] conv_call(const conv_plan& weights, const encoded_tensor& input,
                              const tensor& output)
      : plan(weights),
        window(plan.window_on(input.dims())),
        x(input),
        x_is_channels_last(is_channels_last_image(*x.layout)),
        y(plan.operation, output, checked_shape(output), x_is_channels_last) {
    check_apart(plan.operation, y, x, "x");
    if (!is_real(x.type) && x.encoding.count != 1 &&
        (check_parameters(plan.operation, x.encoding, x.dims()) != 0 ||
         x.encoding.block_size != 0)) {
      fail(plan.operation, {"x needs one scale, or one for each image: per_axis on axis 0"});
    }
  }

  const conv_plan& plan;
  const detail::window window;
  encoded_tensor x;  // if it is floats, the caller sets its dynamic encoding and `quantizer`
  elementwise_kernels quantizer = {};
  const bool x_is_channels_last;
  const checked_output y;

 private:
  [[nodiscard]] shape checked_shape(const tensor& output) const {
    const shape result = output_shape(plan.operation, x.dims(), plan.filters(), window);
    if (output.rank() == result.rank() && output.dims() != result &&
        channels_second(*output.layout).dims == result) {
      fail(plan.operation,
           {"the output has shape ", output.dims().dims(), " but the result has shape ",
            result.dims(), ": if y is stored as [N, H, W, C], pass channels_last(y)"});
    }
    if (output.rank() == result.rank() && output.dims() != result &&
        channels_innermost(*output.layout).dims == result) {
      fail(plan.operation,
           {"the output has shape ", output.dims().dims(), " but the result has shape ",
            result.dims(), ": for a shape in ONNX's order, use view_channels_last(y, shape)"});
    }
    return result;
  }
};

}  // namespace qarith::detail::inline QARITH_BUILD
