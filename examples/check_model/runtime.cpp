#include "runtime.hpp"

#include <fmt/core.h>
#include <onnxruntime_session_options_config_keys.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <set>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "tensor_spec.hpp"

namespace check {
namespace {

namespace fs = std::filesystem;

// From this version of the format on, a constant is not listed among a graph's inputs.
constexpr std::int64_t first_ir_with_constants = 4;

// The model file that holds one node, in the temporary directory.
constexpr std::string_view node_file_name = "part.onnx";

// ONNX Runtime ignores an unknown key, so a misspelled one would have no effect.
runtime_options validate_options(runtime_options options) {
  static constexpr auto known_keys = std::to_array<std::string_view>({
#include "config_keys.inc"
  });
  for (const auto& [key, value] : options.config) {
    if (!std::ranges::contains(known_keys, key)) {
      throw std::runtime_error(fmt::format(
          "unknown --config key '{}': it is not in onnxruntime_session_options_config_keys.h of "
          "ONNX Runtime 1.{}, which this program was compiled with",
          key, ORT_API_VERSION));
    }
  }
  return options;
}

void replace_all(std::string& text, std::string_view pattern, std::string_view replacement) {
  for (std::size_t index = text.find(pattern); index != std::string::npos;
       index = text.find(pattern, index + replacement.size())) {
    text.replace(index, pattern.size(), replacement);
  }
}

// There is a session for each node, so they share one pool of threads.
Ort::Env make_environment() {
  Ort::ThreadingOptions pool;
  pool.SetGlobalInterOpNumThreads(1).SetGlobalSpinControl(0);
  Ort::Env environment(pool, ORT_LOGGING_LEVEL_FATAL);  // errors also arrive as exceptions
  environment.DisableTelemetryEvents();
  return environment;
}

onnx::TypeProto type_of(const Ort::Value& value) {
  onnx::TypeProto type;
  if (value.IsTensor()) {
    const auto info = value.GetTensorTypeAndShapeInfo();
    type.mutable_tensor_type()->set_elem_type(to_onnx_type(info.GetElementType()));
    auto& shape = *type.mutable_tensor_type()->mutable_shape();
    for (const std::int64_t length : info.GetShape()) shape.add_dim()->set_dim_value(length);
  } else {
    const auto element = value.GetTypeInfo().GetSequenceTypeInfo().GetSequenceElementType();
    type.mutable_sequence_type()->mutable_elem_type()->mutable_tensor_type()->set_elem_type(
        to_onnx_type(element.GetTensorTypeAndShapeInfo().GetElementType()));
  }
  return type;
}

// ONNX Runtime saves a subgraph's constants twice, and then refuses to load it. The later copy is
// the one that refers to the saved weights.
void drop_repeated_constants(onnx::GraphProto& graph) {
  std::set<std::string> seen;
  for (int i = graph.initializer_size() - 1; i >= 0; --i) {
    if (!seen.insert(graph.initializer(i).name()).second)
      graph.mutable_initializer()->DeleteSubrange(i, 1);
  }
  for (auto& node : *graph.mutable_node()) {
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) drop_repeated_constants(*attribute.mutable_g());
    }
  }
}

}  // namespace

runtime::temporary_folder::temporary_folder() {
  // The path is canonical so that format_error() finds it in every message.
  std::string pattern = fs::canonical(fs::temp_directory_path()) / "check_model.XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), "cannot create a directory in TMPDIR");
  }
  path = pattern;
}

runtime::temporary_folder::~temporary_folder() {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

runtime::runtime(const fs::path& model, runtime_options options)
    : model_path_(model),
      options_(validate_options(std::move(options))),
      environment_(make_environment()) {
  if (!fs::exists(model)) throw std::runtime_error(model.string() + " does not exist");
  if (fs::is_directory(model))
    throw std::runtime_error(model.string() + " is a folder, not a model");
  const fs::path optimized = folder_.path / "optimized.onnx";
  save_optimized(model, optimized, options_.optimization);
  std::ifstream file(optimized, std::ios::binary);
  if (!header_.ParseFromIstream(&file)) {
    throw std::runtime_error(
        fmt::format("cannot read the optimized copy of {}: is TMPDIR full?", model.string()));
  }
  graph_.reset(header_.release_graph());
  drop_repeated_constants(*graph_);
  if (header_.ir_version() < first_ir_with_constants) {
    header_.set_ir_version(first_ir_with_constants);
  }
}

std::int64_t runtime::get_opset_version(std::string_view domain) const {
  const auto normalize_domain = [](std::string_view name) {
    return name.empty() ? "ai.onnx" : name;
  };
  for (const auto& opset : header_.opset_import()) {
    if (normalize_domain(opset.domain()) == normalize_domain(domain)) return opset.version();
  }
  return 0;
}

std::string runtime::format_error(const Ort::Exception& error) const {
  std::string message = error.what();
  const std::string node_file = folder_.path / node_file_name;
  replace_all(message, "Load model from " + node_file + " failed:", "");
  replace_all(message, node_file, model_path_.string());
  replace_all(message, folder_.path.string(), "<optimized copy of " + model_path_.string() + ">");
  return message;
}

Ort::SessionOptions runtime::session_options(GraphOptimizationLevel level) const {
  Ort::SessionOptions session;
  // An arena would stay whole for as long as any one tensor from it lives.
  session.DisablePerSessionThreads().DisableCpuMemArena().SetGraphOptimizationLevel(level);
  for (const auto& [key, text] : options_.config) session.AddConfigEntry(key.c_str(), text.c_str());
  return session;
}

void runtime::save_optimized(const fs::path& from, const fs::path& to,
                             GraphOptimizationLevel level) const {
  Ort::SessionOptions saving = session_options(level);
  saving.SetOptimizedModelFilePath(to.c_str());
  // The weights then stay on disk until their node runs, and may pass protobuf's limit of 2 GB.
  saving.AddConfigEntry(kOrtSessionOptionsOptimizedModelExternalInitializersFileName, "weights");
  saving.AddConfigEntry(kOrtSessionOptionsConfigDisablePrepacking, "1");
  try {
    const Ort::Session session(environment_, fs::absolute(from).c_str(), saving);
  } catch (const Ort::Exception& e) {
    if (e.GetOrtErrorCode() == ORT_INVALID_PROTOBUF || fs::is_empty(from)) {
      throw std::runtime_error(from.string() + " is truncated, or is not an ONNX model");
    }
    if (level != ORT_ENABLE_ALL) {
      throw std::runtime_error(
          fmt::format("ONNX Runtime cannot load {}: {}", from.string(), format_error(e)));
    }
    // The highest level fails on some sound float16 models.
    save_optimized(from, to, ORT_ENABLE_EXTENDED);
    fmt::print(
        "ONNX Runtime cannot optimise this model fully, so --optimization extended is used\n");
  }
}

named_values runtime::run(const onnx::NodeProto& node, const node_operands& operands,
                          const std::vector<std::string>& wanted) const {
  onnx::GraphProto graph;
  *graph.add_node() = node;
  for (const auto& [name, constant] : operands.constants) *graph.add_initializer() = *constant;
  return run_graph(std::move(graph), operands.variables, wanted);
}

shared_value runtime::load(const onnx::TensorProto& tensor) const {
  onnx::GraphProto graph;
  *graph.add_initializer() = tensor;
  graph.mutable_initializer(0)->set_name("tensor");
  return run_graph(std::move(graph), {}, {"tensor"}).at("tensor");
}

named_values runtime::run_graph(onnx::GraphProto graph, const named_values& variables,
                                const std::vector<std::string>& wanted) const try {
  std::vector<const char*> input_names, output_names;
  std::vector<const OrtValue*> inputs;
  for (const auto& [name, value] : variables) {
    auto& input = *graph.add_input();
    input.set_name(name);
    *input.mutable_type() = type_of(*value);
    input_names.push_back(name.c_str());
    inputs.push_back(*value);
  }
  for (const std::string& name : wanted) {
    graph.add_output()->set_name(name);
    output_names.push_back(name.c_str());
  }
  graph.set_name("part");
  onnx::ModelProto model = header_;
  *model.mutable_graph() = std::move(graph);

  // A model finds its weights by a path that starts from its own file.
  const fs::path path = folder_.path / node_file_name;
  std::ofstream(path, std::ios::binary) << model.SerializeAsString();
  Ort::Session session(environment_, path.c_str(), session_options(ORT_DISABLE_ALL));
  fs::remove(path);

  // The C++ call would need to own its inputs.
  std::vector<OrtValue*> outputs(wanted.size());
  Ort::ThrowOnError(Ort::GetApi().Run(session, nullptr, input_names.data(), inputs.data(),
                                      inputs.size(), output_names.data(), outputs.size(),
                                      outputs.data()));
  named_values results;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    results[wanted[i]] = std::make_shared<Ort::Value>(outputs[i]);
  }
  for (const auto& [name, value] : results) {
    if (!value->HasValue()) throw Ort::Exception("it gave no value for " + name, ORT_FAIL);
  }
  return results;
} catch (const Ort::Exception& e) {
  throw Ort::Exception(format_error(e), e.GetOrtErrorCode());
}

}  // namespace check
