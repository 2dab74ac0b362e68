#include "walk.hpp"

#include <fmt/core.h>

#include <set>
#include <stdexcept>
#include <utility>

#include "node.hpp"
#include "replay.hpp"
#include "tensor_spec.hpp"

namespace check {
namespace {

std::vector<const onnx::GraphProto*> subgraphs(const onnx::NodeProto& proto) {
  std::vector<const onnx::GraphProto*> graphs;
  for (const auto& attribute : proto.attribute()) {
    if (attribute.has_g()) graphs.push_back(&attribute.g());
  }
  return graphs;
}

// A node's inputs and those of its subgraphs, which may read any tensor around them.
std::set<std::string> names_read_by(const onnx::NodeProto& proto) {
  std::set<std::string> names(proto.input().begin(), proto.input().end());
  for (const onnx::GraphProto* graph : subgraphs(proto)) {
    for (const auto& inner : graph->node()) names.merge(names_read_by(inner));
    for (const auto& output : graph->output()) names.insert(output.name());
  }
  return names;
}

// One run of a graph, with the tensors that are alive in it.
class graph_run {
 public:
  graph_run(const runtime& ort, report& results, const onnx::GraphProto& graph, named_values inputs,
            const graph_run* outer = nullptr)
      : ort_(ort), results_(results), graph_(graph), outer_(outer) {
    own_.variables = std::move(inputs);
    for (const auto& constant : graph.initializer()) own_.constants[constant.name()] = &constant;
  }

  void run() {
    std::map<std::string, const onnx::NodeProto*> last_reader;
    for (const auto& proto : graph_.node()) {
      for (const std::string& name : names_read_by(proto)) last_reader[name] = &proto;
    }
    for (const auto& output : graph_.output()) last_reader[output.name()] = nullptr;

    for (const auto& proto : graph_.node()) {
      if (proto.op_type() == "If") {
        run_if(proto);
      } else {
        run_node(proto);
      }
      std::erase_if(own_.variables, [&](const auto& variable) {
        const auto reader = last_reader.find(variable.first);
        return reader == last_reader.end() || reader->second == &proto;
      });
    }
  }

 private:
  // Takes the tensor of this name from the nearest graph that has one.
  void gather(const std::string& name, node_operands& into) const {
    if (own_.variables.contains(name)) {
      into.variables[name] = own_.variables.at(name);
    } else if (own_.constants.contains(name)) {
      into.constants[name] = own_.constants.at(name);
    } else if (outer_ != nullptr) {
      outer_->gather(name, into);
    }
  }

  [[nodiscard]] shared_value value_of(const std::string& name) const {
    node_operands found;
    gather(name, found);
    return found.constants.empty() ? found.variables.at(name)
                                   : ort_.load(*found.constants.at(name));
  }

  // A TensorProto.DataType. It is UNDEFINED if the input is not a tensor that is in scope.
  [[nodiscard]] int get_first_input_type(const onnx::NodeProto& proto) const {
    node_operands found;
    if (!proto.input().empty()) gather(proto.input(0), found);
    for (const auto& [name, constant] : found.constants) return constant->data_type();
    for (const auto& [name, value] : found.variables) {
      if (value->IsTensor())
        return to_onnx_type(value->GetTensorTypeAndShapeInfo().GetElementType());
    }
    return onnx::TensorProto::UNDEFINED;
  }

  void run_node(const onnx::NodeProto& proto) {
    node_operands operands;
    for (const std::string& name : names_read_by(proto)) gather(name, operands);
    const bool quantized = is_quantized(proto, get_first_input_type(proto));

    std::vector<std::string> wanted;
    for (const std::string& name : proto.output()) {
      if (!name.empty()) wanted.push_back(name);
    }
    if (quantized) {
      for (const auto& [name, constant] : operands.constants) wanted.push_back(name);
    }

    named_values values;
    try {
      values = ort_.run(proto, operands, wanted);
    } catch (const Ort::Exception& e) {
      throw std::runtime_error(fmt::format(
          "ONNX Runtime cannot run {} {} of {}: {}\nIf the inputs do not suit the model, set "
          "them with --dim, --shape or --fill, or give files.",
          proto.op_type(), label(proto), ort_.get_model_path().string(), e.what()));
    }
    for (const std::string& name : proto.output()) {
      if (!name.empty()) own_.variables[name] = values.at(name);
    }

    if (quantized) {
      values.merge(operands.variables);
      results_.add(proto, replay(proto, values, ort_.get_opset_version(proto.domain())));
    } else {
      results_.add_unquantized(proto);
    }
    for (const onnx::GraphProto* body : subgraphs(proto)) {
      skip(*body, "it is inside a " + proto.op_type());
    }
  }

  // The branch is walked here, since many exported decoders lie wholly inside one If.
  void run_if(const onnx::NodeProto& proto) {
    results_.add_unquantized(proto);
    const bool condition = *value_of(proto.input(0))->GetTensorData<bool>();
    const auto branch = [&](bool which) -> const onnx::GraphProto& {
      return find_attribute(proto, which ? "then_branch" : "else_branch")->g();
    };
    graph_run taken(ort_, results_, branch(condition), {}, this);
    taken.run();
    for (int i = 0; i < proto.output_size(); ++i) {
      own_.variables[proto.output(i)] = taken.value_of(branch(condition).output(i).name());
    }
    skip(branch(!condition), "these inputs do not take its branch of an If");
  }

  void skip(const onnx::GraphProto& graph, const std::string& reason) {
    for (const onnx::NodeProto* proto : all_nodes(graph)) {
      // The type of a tensor that the skipped graph computes is unknown, so it may be quantized.
      const int type = get_first_input_type(*proto);
      if (type == onnx::TensorProto::UNDEFINED ? may_be_quantized(*proto)
                                               : is_quantized(*proto, type)) {
        results_.add(*proto, {verdict::skipped, reason});
      } else {
        results_.add_unquantized(*proto);
      }
    }
  }

  const runtime& ort_;
  report& results_;
  const onnx::GraphProto& graph_;
  const graph_run* outer_;
  node_operands own_;
};

}  // namespace

std::vector<const onnx::NodeProto*> all_nodes(const onnx::GraphProto& graph) {
  std::vector<const onnx::NodeProto*> nodes;
  for (const auto& proto : graph.node()) {
    nodes.push_back(&proto);
    for (const onnx::GraphProto* inner : subgraphs(proto)) {
      const auto more = all_nodes(*inner);
      nodes.insert(nodes.end(), more.begin(), more.end());
    }
  }
  return nodes;
}

void check_graph(const runtime& ort, named_values inputs, report& results) {
  graph_run(ort, results, ort.graph(), std::move(inputs)).run();
}

}  // namespace check
