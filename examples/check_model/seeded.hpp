// Makes up inputs that a model is likely to accept, from the names that exporters give them.
#pragma once

#include <onnx/onnx_pb.h>

#include <cstdint>
#include <random>
#include <vector>

namespace check {

// A length for an axis that the model leaves open.
std::int64_t usual_length(const onnx::TensorShapeProto& shape, int axis);

// Row-major values for one of the graph's inputs.
std::vector<double> usual_values(const onnx::GraphProto& graph, const onnx::ValueInfoProto& input,
                                 const std::vector<std::int64_t>& dims, std::mt19937& random);

std::size_t element_count(const std::vector<std::int64_t>& dims);

}  // namespace check
