// ONNX Runtime's tensors as qarith's views, whose types are known only at run time.
#pragma once

#include <onnxruntime_cxx_api.h>

#include <cstddef>
#include <qarith/qarith.hpp>
#include <vector>

namespace check {

// Converts a TensorProto.DataType. Throws for an element type that qarith does not have.
qarith::dtype get_dtype(int onnx_type);

// Copies nothing. Throws for an element type that qarith does not have.
qarith::const_any_view view_of(const Ort::Value& value);

// Row-major memory for a result.
class buffer {
 public:
  buffer(qarith::dtype type, const qarith::shape& dims);
  [[nodiscard]] qarith::any_view view() { return qarith::view(bytes_.data(), type_, dims_); }

 private:
  qarith::dtype type_;
  qarith::shape dims_;
  std::vector<std::byte> bytes_;
};

// The remaining functions take row-major views with no gaps.
std::size_t size_in_bytes(const qarith::const_any_view& v);

// Each element as a number. A code stands for itself.
std::vector<double> numbers(const qarith::const_any_view& v);

}  // namespace check
