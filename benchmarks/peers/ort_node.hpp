// Runs any one ONNX Runtime operator as a model of a single node, or a whole model.
#pragma once

#include <map>
#include <variant>

#include "harness/case.hpp"

namespace bench::ort {

struct input {
  tensor value;           // default-constructed for an optional input that is left out
  bool constant = false;  // an initializer, which ONNX Runtime may pack ahead
};

inline input constant(const tensor& value) { return {value, true}; }

using integers = std::vector<std::int64_t>;

struct node {
  std::string op_type;
  std::string domain = {};  // "" or "com.microsoft"
  int opset = 13;           // of the default domain
  std::map<std::string, std::variant<std::int64_t, float, integers>> attributes = {};
  std::vector<input> inputs;
  std::vector<tensor> outputs;  // the first is the one that is checked
};

// Inputs and outputs are bound ahead, so that a run copies and allocates neither.
contender make_contender(const std::string& name, const node& n);

using named_tensors = std::vector<std::pair<std::string, tensor>>;

// The same for a whole serialized model.
contender make_contender(const std::string& name, const std::string& model,
                         const named_tensors& inputs, const named_tensors& outputs);

}  // namespace bench::ort
