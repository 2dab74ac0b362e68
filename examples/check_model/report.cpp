#include "report.hpp"

#include <fmt/format.h>

#include <array>
#include <cstdio>
#include <string_view>
#include <vector>

#include "node.hpp"

namespace check {
namespace {

std::string_view word_for(verdict v) {
  constexpr std::array words{"equal", "close", "DIFFERS", "skipped"};
  return words.at(static_cast<std::size_t>(v));
}

void print_operators(std::string_view title, const std::map<std::string, int>& counts) {
  std::vector<std::string> items;
  items.reserve(counts.size());
  for (const auto& [op, count] : counts) items.push_back(fmt::format("{} {}", count, op));
  if (!items.empty()) fmt::print("{}: {}\n", title, fmt::join(items, ", "));
}

}  // namespace

void report::add(const onnx::NodeProto& proto, const outcome& result) {
  ++verdicts_[result.verdict][proto.op_type()];
  fmt::print("[{:{}}/{}] {:7} {} {}: {}\n", ++position_, fmt::formatted_size("{}", nodes_), nodes_,
             word_for(result.verdict), proto.op_type(), label(proto), result.summary);
  if (show_audits_) fmt::print("{}", result.audit);
  std::fflush(stdout);  // so that progress shows through a pipe too
}

void report::add_unquantized(const onnx::NodeProto& proto) {
  ++position_;
  ++unquantized_[proto.op_type()];
}

int report::count(verdict v) const {
  int total = 0;
  if (verdicts_.contains(v)) {
    for (const auto& [op, n] : verdicts_.at(v)) total += n;
  }
  return total;
}

int report::checked() const {
  return count(verdict::equal) + count(verdict::close) + count(verdict::differs);
}

void report::print_summary() const {
  fmt::print("\n");
  for (const auto& [v, counts] : verdicts_) print_operators(word_for(v), counts);
  const int total = checked() + count(verdict::skipped);
  print_operators("not quantized, so not checked", unquantized_);
  fmt::print("\n{} quantized node{}: {} equal, {} close, {} differing, {} skipped\n", total,
             total == 1 ? "" : "s", count(verdict::equal), count(verdict::close),
             count(verdict::differs), count(verdict::skipped));
  std::fflush(stdout);
}

}  // namespace check
