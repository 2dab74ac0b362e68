// Reads one of ONNX's node tests into the tests' plain types.
#pragma once

#include <filesystem>
#include <map>
#include <qarith/types.hpp>
#include <string>

#include "support/types.hpp"

namespace test {

// Holds reals, or else codes of some type.
struct node_tensor {
  floats reals;
  integers codes;
  code_type type{};
  // Every tensor also has these: its elements as ONNX packs them.
  qarith::dtype stored = qarith::dtype::other;
  dimensions shape = {};
  std::vector<std::uint8_t> bytes = {};
};

struct node_case {
  std::string operation;
  std::map<std::string, std::int64_t> attributes;
  dimensions pads;
  std::vector<node_tensor> inputs;
  std::vector<node_tensor> outputs;
};

node_case read_node_case(const std::filesystem::path& folder);

}  // namespace test
