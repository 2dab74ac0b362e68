#include "peers/ort_node.hpp"

#include <onnx/onnx_pb.h>
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <chrono>

#include <array>

#include "harness/options.hpp"
#include "peers/ort_library.hpp"
#include "peers/peers.hpp"

namespace bench::ort {
namespace {

// The element type in the C API.
ONNXTensorElementDataType element_type(const tensor& t) {
  constexpr std::array types{
      ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8,      ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8,
      ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32,      ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
      ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4,      ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16,
      ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16,   ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN,
      ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2};
  return types[static_cast<std::size_t>(t.type())];
}

// The element type in a model. The C API has ONNX's numbers except for the 2-bit types.
int get_onnx_data_type(const tensor& t) {
  constexpr int onnx_int2 = 26;
  return t.type() == dtype::s2 ? onnx_int2 : element_type(t);
}

std::vector<std::int64_t> dims_of(const tensor& t) { return {t.dims().begin(), t.dims().end()}; }

std::string input_name(std::size_t index) { return "in" + std::to_string(index); }
std::string output_name(std::size_t index) { return "out" + std::to_string(index); }

void declare(onnx::ValueInfoProto& info, const std::string& name, const tensor& t) {
  info.set_name(name);
  auto& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(get_onnx_data_type(t));
  auto& dims = *type.mutable_shape();
  for (const std::int64_t size : dims_of(t)) dims.add_dim()->set_dim_value(size);
}

void embed(onnx::TensorProto& initializer, const std::string& name, const tensor& t) {
  initializer.set_name(name);
  initializer.set_data_type(get_onnx_data_type(t));
  for (const std::int64_t size : dims_of(t)) initializer.add_dims(size);
  initializer.set_raw_data(t.data(), t.size_bytes());
}

void add_attributes(onnx::NodeProto& proto, const node& n) {
  for (const auto& [name, value] : n.attributes) {
    auto& attribute = *proto.add_attribute();
    attribute.set_name(name);
    if (const auto* integer = std::get_if<std::int64_t>(&value)) {
      attribute.set_type(onnx::AttributeProto::INT);
      attribute.set_i(*integer);
    } else if (const auto* list = std::get_if<integers>(&value)) {
      attribute.set_type(onnx::AttributeProto::INTS);
      attribute.mutable_ints()->Add(list->begin(), list->end());
    } else {
      attribute.set_type(onnx::AttributeProto::FLOAT);
      attribute.set_f(std::get<float>(value));
    }
  }
}

std::string serialized_model(const node& n) {
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  model.add_opset_import()->set_version(n.opset);
  if (!n.domain.empty()) {
    auto& extension = *model.add_opset_import();
    extension.set_domain(n.domain);
    extension.set_version(1);
  }
  auto& graph = *model.mutable_graph();
  graph.set_name(n.op_type);
  auto& proto = *graph.add_node();
  proto.set_op_type(n.op_type);
  proto.set_domain(n.domain);
  add_attributes(proto, n);
  for (std::size_t i = 0; i < n.inputs.size(); ++i) {
    const auto& [value, is_constant] = n.inputs[i];
    const bool given = value.data() != nullptr;
    proto.add_input(given ? input_name(i) : "");
    if (given && is_constant) embed(*graph.add_initializer(), input_name(i), value);
    if (given && !is_constant) declare(*graph.add_input(), input_name(i), value);
  }
  for (std::size_t i = 0; i < n.outputs.size(); ++i) {
    proto.add_output(output_name(i));
    declare(*graph.add_output(), output_name(i), n.outputs[i]);
  }
  return model.SerializeAsString();
}

Ort::Session open_session(const std::string& model) {
  static const Ort::Env environment = [] {
    Ort::ThreadingOptions pool;
    pool.SetGlobalIntraOpNumThreads(options().threads).SetGlobalInterOpNumThreads(1);
    Ort::Env made(pool, ORT_LOGGING_LEVEL_ERROR);
    made.DisableTelemetryEvents();
    return made;
  }();
  Ort::SessionOptions shared_pool;
  shared_pool.DisablePerSessionThreads().SetGraphOptimizationLevel(ORT_ENABLE_ALL);
  return {environment, model.data(), model.size(), shared_pool};
}

Ort::Value wrap(const tensor& t) {
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const auto dims = dims_of(t);
  return Ort::Value::CreateTensor(cpu, t.data(), t.size_bytes(), dims.data(), dims.size(),
                                  element_type(t));
}

class bound_session {
 public:
  bound_session(const std::string& model, named_tensors inputs, named_tensors outputs)
      : inputs_(std::move(inputs)),
        outputs_(std::move(outputs)),
        session_(open_session(model)),
        binding_(session_) {
    for (const auto& [name, value] : inputs_) binding_.BindInput(name.c_str(), wrap(value));
    for (const auto& [name, value] : outputs_) binding_.BindOutput(name.c_str(), wrap(value));
  }

  void run() { session_.Run(run_options_, binding_); }

 private:
  named_tensors inputs_, outputs_;  // own the bound memory
  Ort::Session session_;
  Ort::IoBinding binding_;
  Ort::RunOptions run_options_;
};

}  // namespace

std::string version() { return load_library().GetVersionString(); }

namespace {

contender run_alone(const std::string& name, const node& n) {
  named_tensors inputs, outputs;
  for (std::size_t i = 0; i < n.inputs.size(); ++i) {
    const auto& [value, is_constant] = n.inputs[i];
    if (value.data() != nullptr && !is_constant) inputs.emplace_back(input_name(i), value);
  }
  for (std::size_t i = 0; i < n.outputs.size(); ++i) {
    outputs.emplace_back(output_name(i), n.outputs[i]);
  }
  return make_contender(name, serialized_model(n), inputs, outputs);
}

// The seconds that a session takes to run a node that has next to nothing to do.
double session_overhead() {
  static const double seconds = [] {
    using clock = std::chrono::steady_clock;
    constexpr int runs = 50;
    const contender idle = run_alone("idle", {.op_type = "Identity",
                                              .inputs = {{tensor(dtype::u8, {1})}},
                                              .outputs = {tensor(dtype::u8, {1})}});
    auto best = clock::duration::max();
    for (int round = 0; round < 200; ++round) {
      const auto start = clock::now();
      for (int i = 0; i < runs; ++i) idle.run();
      best = std::min(best, clock::now() - start);
    }
    return std::chrono::duration<double>(best).count() / runs;
  }();
  return seconds;
}

}  // namespace

contender make_contender(const std::string& name, const node& n) {
  contender peer = run_alone(name, n);
  peer.overhead = session_overhead();  // a whole model pays it only once
  return peer;
}

contender make_contender(const std::string& name, const std::string& model,
                         const named_tensors& inputs, const named_tensors& outputs) {
  return writing_to(
      outputs.front().second, name,
      [session = std::make_shared<bound_session>(model, inputs, outputs)] { session->run(); });
}

}  // namespace bench::ort
