// Compares qarith's result with ONNX Runtime's, and puts the difference into words.
#pragma once

#include <functional>
#include <qarith/qarith.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace check {

enum class verdict { equal, close, differs, skipped };

struct outcome {
  check::verdict verdict;
  std::string summary = {};  // for the node's line
  std::string audit = {};    // the whole report, if there was one
};

// How far each value may lie from qarith's through rounding alone.
struct leeway {
  std::function<std::vector<double>()> amounts = {};
  std::string_view reason = {};
};

// Neither function is called unless a value differs, since both cost more than the replay.
struct on_difference {
  check::leeway leeway = {};
  std::function<qarith::audit_report()> audit = {};
};

// Adds the causes that fit.
outcome explained(outcome result, const std::function<qarith::audit_report()>& audit);

// Has `replay` write a tensor of the observed type and shape, and compares the two.
outcome compare(const qarith::const_any_view& observed,
                const std::function<void(const qarith::any_view&)>& replay,
                const on_difference& then = {});

}  // namespace check
