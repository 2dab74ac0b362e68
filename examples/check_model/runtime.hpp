// All that ONNX Runtime is asked to do: optimise a model, and run one of its nodes.
#pragma once

#include <onnx/onnx_pb.h>
#include <onnxruntime_cxx_api.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace check {

using shared_value = std::shared_ptr<const Ort::Value>;
using named_values = std::map<std::string, shared_value>;

struct runtime_options {
  GraphOptimizationLevel optimization = ORT_ENABLE_ALL;
  std::map<std::string, std::string> config;  // a session's configuration entries
};

// What one node reads. Constants are kept apart because they decide which kernel runs.
struct node_operands {
  named_values variables;
  std::map<std::string, const onnx::TensorProto*> constants;
};

class runtime {
 public:
  runtime(const std::filesystem::path& model, runtime_options options);

  // The graph that ONNX Runtime really runs on this CPU. In it, DequantizeLinear, an operator and
  // QuantizeLinear have become one integer operator wherever a kernel exists.
  [[nodiscard]] const onnx::GraphProto& graph() const { return *graph_; }

  [[nodiscard]] const std::filesystem::path& get_model_path() const { return model_path_; }

  // The version of the operator set that the model imports for `domain`, or 0 if it imports none.
  [[nodiscard]] std::int64_t get_opset_version(std::string_view domain) const;

  // Runs a node by itself. `wanted` may name its outputs and its constants.
  [[nodiscard]] named_values run(const onnx::NodeProto& node, const node_operands& operands,
                                 const std::vector<std::string>& wanted) const;

  // ONNX Runtime decodes the tensor, so its type may be newer than libonnx.
  [[nodiscard]] shared_value load(const onnx::TensorProto& tensor) const;

 private:
  struct temporary_folder {
    temporary_folder();
    temporary_folder(const temporary_folder&) = delete;
    ~temporary_folder();
    std::filesystem::path path;
  };

  [[nodiscard]] Ort::SessionOptions session_options(GraphOptimizationLevel level) const;
  void save_optimized(const std::filesystem::path& from, const std::filesystem::path& to,
                      GraphOptimizationLevel level) const;
  [[nodiscard]] named_values run_graph(onnx::GraphProto graph, const named_values& variables,
                                       const std::vector<std::string>& wanted) const;
  // The message of `error`, with each temporary path replaced by a reference to the user's model.
  [[nodiscard]] std::string format_error(const Ort::Exception& error) const;

  std::filesystem::path model_path_;
  runtime_options options_;
  temporary_folder folder_;
  Ort::Env environment_;
  onnx::ModelProto header_;  // the optimised model without its graph
  std::unique_ptr<onnx::GraphProto> graph_;
};

}  // namespace check
