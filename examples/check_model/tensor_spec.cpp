#include "tensor_spec.hpp"

#include <fmt/format.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>

namespace check {
namespace {

struct renumbered_type {
  int onnx_type;
  int runtime_type;
};

// libonnx has no names for these, and the header of ONNX Runtime 1.24 has none for FLOAT8E8M0.
constexpr auto renumbered_types = std::to_array<renumbered_type>({
    {24, 26},  // FLOAT8E8M0
    {25, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2},
    {26, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2},
});

}  // namespace

int to_onnx_type(ONNXTensorElementDataType runtime_type) {
  const auto found =
      std::ranges::find(renumbered_types, runtime_type, &renumbered_type::runtime_type);
  return found != renumbered_types.end() ? found->onnx_type : static_cast<int>(runtime_type);
}

ONNXTensorElementDataType to_runtime_type(int onnx_type) {
  const auto found = std::ranges::find(renumbered_types, onnx_type, &renumbered_type::onnx_type);
  return static_cast<ONNXTensorElementDataType>(
      found != renumbered_types.end() ? found->runtime_type : onnx_type);
}

tensor_spec get_spec(const Ort::Value& value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  return {to_onnx_type(info.GetElementType()), info.GetShape()};
}

std::string format_spec(const tensor_spec& spec) {
  return fmt::format("{} [{}]", type_name(static_cast<int>(spec.type)), fmt::join(spec.dims, ", "));
}

std::string type_name(int type) {
  return onnx::TensorProto::DataType_IsValid(type) ? onnx::TensorProto::DataType_Name(type)
                                                   : fmt::format("type {}", type);
}

}  // namespace check
