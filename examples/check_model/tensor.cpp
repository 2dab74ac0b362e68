#include "tensor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <stdexcept>

#include "tensor_spec.hpp"

namespace check {
namespace {

using qarith::dtype;

struct element_type {
  ONNXTensorElementDataType in_onnx;
  dtype in_qarith;
  std::size_t bits;
};

constexpr auto element_types = std::to_array<element_type>({
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2, dtype::int2, 2},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2, dtype::uint2, 2},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4, dtype::int4, 4},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4, dtype::uint4, 4},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8, dtype::int8, 8},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, dtype::uint8, 8},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16, dtype::int16, 16},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16, dtype::uint16, 16},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32, dtype::int32, 32},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, dtype::float32, 32},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16, dtype::float16, 16},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16, dtype::bfloat16, 16},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN, dtype::float8_e4m3fn, 8},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FNUZ, dtype::float8_e4m3fnuz, 8},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2, dtype::float8_e5m2, 8},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ, dtype::float8_e5m2fnuz, 8},
    {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1, dtype::float4_e2m1, 4},
});

std::size_t bytes_for(dtype type, const qarith::shape& dims) {
  const std::size_t bits = std::ranges::find(element_types, type, &element_type::in_qarith)->bits;
  return (std::accumulate(dims.begin(), dims.end(), bits, std::multiplies()) + 7) / 8;
}

template <class T>
std::vector<double> widened(const qarith::const_any_view& v) {
  const auto* first = static_cast<const T*>(v.data());
  std::vector<double> result(v.size());
  std::transform(first, first + v.size(), result.begin(),
                 [](T x) { return static_cast<double>(x); });
  return result;
}

}  // namespace

dtype get_dtype(int onnx_type) {
  const auto type =
      std::ranges::find(element_types, to_runtime_type(onnx_type), &element_type::in_onnx);
  if (type == element_types.end()) {
    throw std::runtime_error(
        fmt::format("qarith has nothing for ONNX's element type {}", onnx_type));
  }
  return type->in_qarith;
}

qarith::const_any_view view_of(const Ort::Value& value) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  return qarith::view(value.GetTensorRawData(), get_dtype(to_onnx_type(info.GetElementType())),
                      info.GetShape());
}

buffer::buffer(dtype type, const qarith::shape& dims)
    : type_(type), dims_(dims), bytes_(bytes_for(type, dims)) {}

std::size_t size_in_bytes(const qarith::const_any_view& v) {
  return bytes_for(v.type(), v.shape());
}

std::vector<double> numbers(const qarith::const_any_view& v) {
  switch (v.type()) {
    case dtype::int32:
      return widened<std::int32_t>(v);
    case dtype::float32:
      return widened<float>(v);
    case dtype::float16:
      return widened<qarith::float16>(v);
    case dtype::bfloat16:
      return widened<qarith::bfloat16>(v);
    default:
      std::vector<float> values(v.size());
      qarith::dequantize_linear(v, qarith::any_encoding(v.type(), 1), values);
      return {values.begin(), values.end()};
  }
}

}  // namespace check
