// Prints a line for each quantized node as it is checked, and a summary at the end.
#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <string>

#include "compare.hpp"

namespace check {

class report {
 public:
  // `nodes` counts all of the model's, to show how far the check has come.
  report(int nodes, bool show_audits) : nodes_(nodes), show_audits_(show_audits) {}

  void add(const onnx::NodeProto& proto, const outcome& result);
  void add_unquantized(const onnx::NodeProto& proto);

  [[nodiscard]] int count(verdict v) const;
  [[nodiscard]] int checked() const;
  void print_summary() const;

 private:
  using operator_counts = std::map<std::string, int>;

  int nodes_;
  bool show_audits_;
  int position_ = 0;
  std::map<verdict, operator_counts> verdicts_;
  operator_counts unquantized_;
};

}  // namespace check
