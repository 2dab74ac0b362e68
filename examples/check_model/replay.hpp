// Each quantized operator of ONNX Runtime as calls of qarith.
#pragma once

#include <cstdint>

#include "compare.hpp"
#include "runtime.hpp"

namespace check {

// Whether it does quantized arithmetic, whether or not that can be replayed. MaxPool does so only
// if `first_input_type`, a TensorProto.DataType, is INT8 or UINT8.
bool is_quantized(const onnx::NodeProto& proto, int first_input_type);

// Whether is_quantized() holds for some input type.
bool may_be_quantized(const onnx::NodeProto& proto);

// Computes a quantized node's outputs from its inputs, both in `values`, and compares their
// types, shapes and elements. `opset_version` is that of the node's domain.
outcome replay(const onnx::NodeProto& proto, const named_values& values,
               std::int64_t opset_version);

}  // namespace check
