#include "harness/report.hpp"

#include <fmt/ostream.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <map>

#include "harness/cpu_name.hpp"
#include "harness/options.hpp"
#include "peers/cpuid_mask.hpp"
#include "peers/peers.hpp"
#include "subject/subject.hpp"

namespace bench {
namespace {

enum class among { exact, all };

const score* fastest_peer(const outcome& o, among kind) {
  const score* best = nullptr;
  for (const score& peer : o.peers) {
    if (kind == among::exact && !peer.exact) continue;
    if (best == nullptr || peer.seconds < best->seconds) best = &peer;
  }
  return best;
}

std::string marked_name(const score& s) { return s.name + (!s.exact ? "*" : s.checked ? "" : "?"); }

std::string peer_cell(const outcome& o, const score* peer) {
  if (peer == nullptr) return "none";
  return fmt::format("{:6.2f}x {}", o.lead_over(*peer), marked_name(*peer));
}

void print_line(std::size_t width, const std::string& label, const std::string& figures,
                const std::string& exact, const std::string& any, const std::string& remarks = {}) {
  std::string line =
      fmt::format("{:{}} {:>20}  {:22} {:22}{}", label, width, figures, exact, any, remarks);
  line.erase(line.find_last_not_of(' ') + 1);
  fmt::print("{}\n", line);
}

std::string figures(const outcome& o, const score& s) {
  return fmt::format("{:.3f} {:8.1f}", s.seconds * 1e6, o.rate(s));
}

void print_case(std::size_t width, const outcome& o) {
  std::string remarks = o.note.empty() ? "" : " " + o.note;
  for (const score& y : o.yardsticks) {
    remarks += fmt::format(" costs {:.2f}x {} ({:.1f})", 1 / o.lead_over(y), y.name, o.rate(y));
  }
  if (!o.subject.exact) remarks += " QARITH IS WRONG";
  print_line(width, o.name, figures(o, o.subject), peer_cell(o, fastest_peer(o, among::exact)),
             peer_cell(o, fastest_peer(o, among::all)), remarks);
  if (!options().verbose) return;
  for (const score& peer : o.peers) {
    print_line(width, "    " + marked_name(peer), figures(o, peer),
               fmt::format("{:6.2f}x", o.lead_over(peer)), "");
  }
}

double geometric_mean(const std::vector<double>& values) {
  double logs = 0;
  for (const double value : values) logs += std::log(value);
  return std::exp(logs / static_cast<double>(values.size()));
}

std::string summary_cell(const std::vector<const outcome*>& group, among kind) {
  std::vector<double> leads;
  for (const outcome* o : group) {
    if (const score* peer = fastest_peer(*o, kind)) leads.push_back(o->lead_over(*peer));
  }
  if (leads.empty()) return "none";
  return fmt::format("{:6.2f}x worst {:.2f}x", geometric_mean(leads), std::ranges::min(leads));
}

std::string summary_of_costs(const std::vector<const outcome*>& group) {
  std::map<std::string, std::vector<double>> costs;
  for (const outcome* o : group) {
    for (const score& y : o->yardsticks) costs[y.name].push_back(1 / o->lead_over(y));
  }
  std::string text;
  for (const auto& [name, values] : costs) {
    text += fmt::format(" costs {:.2f}x (worst {:.2f}x) {}", geometric_mean(values),
                        std::ranges::max(values), name);
  }
  return text;
}

void print_worst(std::span<const outcome> suite, among kind, const char* peers) {
  const outcome* worst = nullptr;
  double least = 0;
  for (const outcome& o : suite) {
    const score* peer = fastest_peer(o, kind);
    if (peer == nullptr || (worst != nullptr && o.lead_over(*peer) >= least)) continue;
    worst = &o;
    least = o.lead_over(*peer);
  }
  if (worst != nullptr) fmt::print("worst against {}: {:.2f}x, {}\n", peers, least, worst->name);
}

void print_worst_costs(std::span<const outcome> suite) {
  std::multimap<double, const outcome*, std::greater<>> by_cost;
  for (const outcome& o : suite) {
    if (o.peers.empty() && !o.yardsticks.empty())
      by_cost.emplace(1 / o.lead_over(o.yardsticks[0]), &o);
  }
  std::map<std::string, int> shown;
  for (const auto& [cost, o] : by_cost) {
    if (++shown[o->group] > 3 || suite.size() < 20) continue;
    fmt::print("worst of {}: {:.2f}x {}, {}\n", o->group, cost, o->yardsticks[0].name, o->name);
  }
}

const char* peer_cap() {
  if (options().isa != "avx2") return "not capped";
  return cpuid_is_masked() ? "capped to AVX2"
                           : "ONLY oneDNN IS CAPPED to AVX2: the kernel refused CPUID faulting";
}

}  // namespace

void print_machine() {
  fmt::print("CPU: {}; back end: {}; threads: {}; seed: {}\n", get_cpu_name(), subject::back_end(),
             options().threads, options().seed);
  fmt::print("Peers ({}): ONNX Runtime {}, oneDNN {}, XNNPACK {}, ggml {}\n", peer_cap(),
             ort::version(), onednn::version(), xnnpack::version(), ggml::version());
  fmt::print(
      "Ratios are the peer's time over qarith's; * marks an inexact result, and ? an unchecked "
      "one.\n");
}

void print_table(std::span<const outcome> suite) {
  const std::string mean = "geometric mean ";
  std::size_t width = 32;
  std::vector<const outcome*> all;
  std::map<std::string, std::vector<const outcome*>> groups;
  std::vector<std::string> group_order;
  for (const outcome& o : suite) {
    width = std::max({width, o.name.size(), mean.size() + o.group.size()});
    if (!groups.contains(o.group)) group_order.push_back(o.group);
    groups[o.group].push_back(&o);
    all.push_back(&o);
  }
  fmt::print("\n");
  print_line(width, "case", fmt::format("us {:>8}", suite.front().unit), "  fastest exact peer",
             "  fastest of any kind");
  for (const outcome& o : suite) print_case(width, o);
  const auto print_mean = [&](const std::string& group,
                              const std::vector<const outcome*>& members) {
    print_line(width, mean + group, "", summary_cell(members, among::exact),
               summary_cell(members, among::all), summary_of_costs(members));
  };
  for (const std::string& group : group_order) print_mean(group, groups.at(group));
  if (groups.size() > 1) {
    print_mean("of all", all);
    print_worst(suite, among::exact, "exact peers");
    print_worst(suite, among::all, "any peer");
    print_worst_costs(suite);
  }
  std::fflush(stdout);
}

void write_csv_header(std::ostream& file) {
  file << "case,group,role,contender,seconds,rate,unit,exact,speedup,fastest_exact,fastest_any,"
          "cpu,backend,threads\n";
}

void write_csv_rows(std::ostream& file, const outcome& o) {
  const auto write = [&](const char* role, const score& s) {
    fmt::print(file, "{},\"{}\",{},{},{:.6g},{:.6g},{},{:d},{:.4g},{:d},{:d},\"{}\",{},{}\n",
               o.name, o.group, role, s.name, s.seconds, o.rate(s), o.unit, s.exact, o.lead_over(s),
               &s == fastest_peer(o, among::exact), &s == fastest_peer(o, among::all),
               get_cpu_name(), subject::back_end(), options().threads);
  };
  write("subject", o.subject);
  for (const score& peer : o.peers) write("peer", peer);
  for (const score& yardstick : o.yardsticks) write("yardstick", yardstick);
}

}  // namespace bench
