// Runs a graph one node at a time, and replays each quantized node as soon as it has run. A tensor
// is freed after its last use, so this takes little more memory than an ordinary run.
#pragma once

#include <vector>

#include "report.hpp"
#include "runtime.hpp"

namespace check {

// The nodes of a graph and of all graphs inside it.
std::vector<const onnx::NodeProto*> all_nodes(const onnx::GraphProto& graph);

void check_graph(const runtime& ort, named_values inputs, report& results);

}  // namespace check
