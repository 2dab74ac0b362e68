// A tensor's element type and shape, including element types that qarith does not have.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <cstdint>
#include <qarith/qarith.hpp>
#include <string>

namespace check {

struct tensor_spec {
  std::int64_t type;  // a TensorProto.DataType
  qarith::shape dims;

  bool operator==(const tensor_spec&) const = default;
};

// Convert between ONNX Runtime's element types and TensorProto.DataType. Their numbers differ for
// FLOAT8E8M0, UINT2 and INT2.
int to_onnx_type(ONNXTensorElementDataType runtime_type);
ONNXTensorElementDataType to_runtime_type(int onnx_type);

tensor_spec get_spec(const Ort::Value& value);

// For example "UINT8 [1, 3, 8, 8]".
std::string format_spec(const tensor_spec& spec);

// ONNX's name for a TensorProto.DataType, or "type N" if it is newer than libonnx.
std::string type_name(int type);

}  // namespace check
