#include "inference.hpp"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <qarith/qarith.hpp>

namespace check {
namespace {

using onnx::TensorProto;
using qarith::shape;

// As numpy.matmul: batch axes broadcast, and a vector operand loses its axis.
shape infer_matmul_shape(const node& n, int b_index) {
  const shape a = n.get_input_spec(0).dims, b = n.get_input_spec(b_index).dims;
  const auto get_batch_dims = [](const shape& dims) {
    return shape(dims.dims().first(std::max<std::size_t>(dims.rank(), 2) - 2));
  };
  shape y = qarith::broadcast_shape(get_batch_dims(a), get_batch_dims(b));
  if (a.rank() > 1) y.push_back(a[a.rank() - 2]);
  if (b.rank() > 1) y.push_back(b[b.rank() - 1]);
  return y;
}

// ONNX's formula for the output length along one spatial axis. It gives 0 if no window fits, where
// qarith::pool_output_shape throws, and a runtime that returns an element there must be reported.
std::size_t count_windows(std::size_t input_length, const qarith::pool_geometry& geometry,
                          std::size_t axis) {
  const auto get_or = [](const shape& list, std::size_t index, std::size_t default_value) {
    return list.rank() == 0 ? default_value : list[index];
  };
  const std::size_t stride = get_or(geometry.strides, axis, 1);
  if (geometry.auto_pad == qarith::auto_pad::same_upper ||
      geometry.auto_pad == qarith::auto_pad::same_lower) {
    return (input_length + stride - 1) / stride;
  }
  const std::size_t kernel_extent =
      (geometry.kernel_shape[axis] - 1) * get_or(geometry.dilations, axis, 1) + 1;
  const std::size_t input_end = get_or(geometry.pads, axis, 0) + input_length;
  const std::size_t pad_end = get_or(geometry.pads, geometry.kernel_shape.rank() + axis, 0);
  // With VALID, ONNX's formulas with and without ceil_mode are equivalent.
  const bool rounds_up = geometry.ceil_mode && geometry.auto_pad == qarith::auto_pad::notset;
  const std::size_t limit = input_end + pad_end + (rounds_up ? stride - 1 : 0);
  if (limit < kernel_extent) return 0;
  const std::size_t count = (limit - kernel_extent) / stride + 1;
  // With ceil_mode, no window starts in the end padding.
  return rounds_up ? std::min(count, (input_end + stride - 1) / stride) : count;
}

std::size_t get_first_spatial_axis(const node& n) { return n.is_channels_last() ? 1 : 2; }

// The shape of input 0, with the window count on each spatial axis.
shape infer_window_shape(const node& n, const qarith::pool_geometry& geometry) {
  shape y = n.get_input_spec(0).dims;
  for (std::size_t axis = 0; axis < geometry.kernel_shape.rank(); ++axis) {
    std::size_t& length = y[get_first_spatial_axis(n) + axis];
    length = count_windows(length, geometry, axis);
  }
  return y;
}

shape infer_conv_shape(const node& n, int weight_index) {
  const shape w = n.get_input_spec(weight_index).dims;
  const qarith::conv_geometry geometry = n.conv_geometry();
  shape y = infer_window_shape(n, {.kernel_shape = w.dims().subspan(2),
                                   .strides = geometry.strides,
                                   .pads = geometry.pads,
                                   .dilations = geometry.dilations,
                                   .auto_pad = geometry.auto_pad});
  y[n.is_channels_last() ? y.rank() - 1 : 1] = w[0];
  return y;
}

std::int64_t get_input_type(const node& n, int index) { return n.get_input_spec(index).type; }

// An output_dtype of 0 means that the attribute is unset.
std::int64_t get_output_dtype(const node& n, std::int64_t default_type) {
  return n.integer("output_dtype") != 0 ? n.integer("output_dtype") : default_type;
}

}  // namespace

output_specs infer_quantize_linear(const node& n) {
  const std::int64_t default_type =
      n.has_input(2) ? get_input_type(n, 2) : std::int64_t{TensorProto::UINT8};
  return {{get_output_dtype(n, default_type), n.get_input_spec(0).dims}};
}

output_specs infer_dequantize_linear(const node& n) {
  return {{get_output_dtype(n, get_input_type(n, 1)), n.get_input_spec(0).dims}};
}

output_specs infer_dynamic_quantize_linear(const node& n) {
  return {{TensorProto::UINT8, n.get_input_spec(0).dims},
          {TensorProto::FLOAT, {}},
          {TensorProto::UINT8, {}}};
}

output_specs infer_matmul_integer(const node& n) {
  return {{TensorProto::INT32, infer_matmul_shape(n, 1)}};
}

output_specs infer_qlinear_matmul(const node& n) {
  return {{get_input_type(n, 7), infer_matmul_shape(n, 3)}};
}

output_specs infer_qgemm(const node& n) {
  const std::size_t row_count = n.get_input_spec(0).dims[n.integer("transA") != 0 ? 1 : 0];
  const std::size_t column_count = n.get_input_spec(3).dims[n.integer("transB") != 0 ? 0 : 1];
  const std::int64_t type =
      n.has_input(8) ? get_input_type(n, 8) : std::int64_t{TensorProto::FLOAT};
  return {{type, {row_count, column_count}}};
}

output_specs infer_matmul_integer_to_float(const node& n) {
  return {{get_input_type(n, 2), infer_matmul_shape(n, 1)}};
}

output_specs infer_dynamic_quantize_matmul(const node& n) {
  return {{get_input_type(n, 0), infer_matmul_shape(n, 1)}};
}

output_specs infer_matmul_nbits(const node& n) {
  tensor_spec y = n.get_input_spec(0);
  y.dims[y.dims.rank() - 1] = static_cast<std::size_t>(n.integer("N"));
  return {y};
}

output_specs infer_conv_integer(const node& n) {
  return {{TensorProto::INT32, infer_conv_shape(n, 1)}};
}

output_specs infer_qlinear_conv(const node& n) {
  return {{get_input_type(n, 7), infer_conv_shape(n, 3)}};
}

output_specs infer_average_pool(const node& n) {
  return {{get_input_type(n, 0), infer_window_shape(n, n.pool_geometry())}};
}

output_specs infer_global_average_pool(const node& n) {
  tensor_spec y = n.get_input_spec(0);
  for (std::size_t axis = 0; axis + 2 < y.dims.rank(); ++axis) {
    y.dims[get_first_spatial_axis(n) + axis] = 1;
  }
  return {y};
}

output_specs infer_max_pool(const node& n) {
  const shape y = infer_window_shape(n, n.pool_geometry());
  return {{get_input_type(n, 0), y}, {TensorProto::INT64, y}};  // Y and Indices
}

output_specs infer_unary(const node& n) { return {n.get_input_spec(0)}; }

output_specs infer_binary(const node& n) {
  const tensor_spec a = n.get_input_spec(0), b = n.get_input_spec(3);
  return {{a.type, qarith::broadcast_shape(a.dims, b.dims)}};
}

// The inputs are y's scale and zero point, and then a tensor, a scale and a zero point for each
// operand.
output_specs infer_concat(const node& n) {
  shape y = n.get_input_spec(2).dims;
  const auto rank = static_cast<std::int64_t>(y.rank());
  const auto axis = static_cast<std::size_t>((n.integer("axis") + rank) % rank);
  for (int i = 5; i < n.input_count(); i += 3) y[axis] += n.get_input_spec(i).dims[axis];
  return {{get_input_type(n, 1), y}};
}

}  // namespace check
