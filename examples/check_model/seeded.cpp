#include "seeded.hpp"

#include <algorithm>
#include <cctype>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>

#include "walk.hpp"

namespace check {
namespace {

constexpr std::int64_t sequence_length = 32, image_side = 224, colours = 3;
// Token ids stay below this where the size of the vocabulary cannot be found.
constexpr std::int64_t small_vocabulary = 100;

bool mentions(std::string name, std::string_view word) {
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return name.find(word) != std::string::npos;
}

// The rows of the constant table that this input indexes, if there is one.
std::optional<std::int64_t> table_rows(const onnx::GraphProto& graph, const std::string& input) {
  for (const onnx::NodeProto* proto : all_nodes(graph)) {
    if (!proto->op_type().starts_with("Gather") || proto->input(1) != input) continue;
    for (const auto& table : graph.initializer()) {
      if (table.name() == proto->input(0) && table.dims_size() == 2) return table.dims(0);
    }
  }
  return std::nullopt;
}

}  // namespace

std::size_t element_count(const std::vector<std::int64_t>& dims) {
  return static_cast<std::size_t>(
      std::accumulate(dims.begin(), dims.end(), std::int64_t{1}, std::multiplies()));
}

std::int64_t usual_length(const onnx::TensorShapeProto& shape, int axis) {
  const std::string& name = shape.dim(axis).dim_param();
  // With an empty cache, a mask of length "past + sequence" is as long as the sequence.
  if (mentions(name, "past") && !mentions(name, "+")) return 0;
  if (mentions(name, "seq")) return sequence_length;
  if (axis == 0 || mentions(name, "batch")) return 1;
  if (mentions(name, "channel")) return colours;
  return shape.dim_size() == 4 ? image_side : sequence_length;
}

std::vector<double> usual_values(const onnx::GraphProto& graph, const onnx::ValueInfoProto& input,
                                 const std::vector<std::int64_t>& dims, std::mt19937& random) {
  std::vector<double> values(element_count(dims));
  const auto all = [&](double value) { return std::vector(values.size(), value); };
  const auto drawn = [&](auto distribution) {
    for (double& v : values) v = static_cast<double>(distribution(random));
    return values;
  };
  using integers = std::uniform_int_distribution<std::int64_t>;

  const std::string& name = input.name();
  if (mentions(name, "mask")) return all(1);
  switch (input.type().tensor_type().elem_type()) {
    case onnx::TensorProto::BOOL:
      return all(0);
    case onnx::TensorProto::UINT8:
      return drawn(integers(0, 255));
    case onnx::TensorProto::INT8:
      return drawn(integers(-128, 127));
    case onnx::TensorProto::INT32:
    case onnx::TensorProto::INT64:
      break;
    default:
      return drawn(std::normal_distribution());
  }

  if (mentions(name, "type") || mentions(name, "segment")) return all(0);
  if (mentions(name, "len")) return all(sequence_length);
  if (mentions(name, "position") && !dims.empty()) {
    const auto row = static_cast<std::size_t>(dims.back());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % row);
    return values;
  }
  return drawn(integers(0, table_rows(graph, name).value_or(small_vocabulary) - 1));
}

}  // namespace check
