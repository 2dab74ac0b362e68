// Type and shape inference: the outputs that each operator's definition gives for a node's inputs
// and attributes. libonnx knows neither the newer opsets nor ONNX Runtime's own operators.
#pragma once

#include <vector>

#include "node.hpp"
#include "tensor_spec.hpp"

namespace check {

// One element for each output of the operator, including optional ones.
using output_specs = std::vector<tensor_spec>;

output_specs infer_quantize_linear(const node& n);
output_specs infer_dequantize_linear(const node& n);
output_specs infer_dynamic_quantize_linear(const node& n);

output_specs infer_matmul_integer(const node& n);
output_specs infer_qlinear_matmul(const node& n);
output_specs infer_qgemm(const node& n);
output_specs infer_matmul_integer_to_float(const node& n);
output_specs infer_dynamic_quantize_matmul(const node& n);
output_specs infer_matmul_nbits(const node& n);

output_specs infer_conv_integer(const node& n);
output_specs infer_qlinear_conv(const node& n);
output_specs infer_average_pool(const node& n);
output_specs infer_global_average_pool(const node& n);
output_specs infer_max_pool(const node& n);

output_specs infer_unary(const node& n);
output_specs infer_binary(const node& n);
output_specs infer_concat(const node& n);

}  // namespace check
