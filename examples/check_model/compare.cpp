#include "compare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>

#include "tensor.hpp"

namespace check {
namespace {

// NaN equals NaN, and is infinitely far from any number.
double gap_between(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? std::numeric_limits<double>::infinity() : std::abs(a - b);
}

// Says so if the values prove little, as when an earlier node has made everything NaN.
outcome agreement(const qarith::const_any_view& values) {
  const auto starts_alike = [&](std::size_t count) {
    const std::vector<double> v = numbers(qarith::view(values.data(), values.type(), {count}));
    const bool alike = std::ranges::all_of(v, [&](double x) { return gap_between(x, v[0]) == 0; });
    return alike ? std::optional(v[0]) : std::nullopt;
  };
  // A sample nearly always settles it, which spares a wide copy of a large tensor.
  constexpr std::size_t sample = 4096;
  const std::size_t count = values.size();
  const auto only = starts_alike(std::min(count, sample)) ? starts_alike(count) : std::nullopt;
  if (only && std::isnan(*only))
    return {verdict::skipped, "its output is all NaN with these inputs"};
  if (count == 1) return {verdict::equal, "1 value"};
  return {verdict::equal, only ? fmt::format("{} values, but all are {:g}", count, *only)
                               : fmt::format("{} values", count)};
}

std::string named(const std::vector<qarith::finding>& findings) {
  std::vector<std::string_view> names;
  names.reserve(findings.size());
  for (const qarith::finding& f : findings) names.emplace_back(qarith::name(f.cause));
  return fmt::format("{}", fmt::join(names, ", or "));
}

}  // namespace

outcome explained(outcome result, const std::function<qarith::audit_report()>& audit) {
  try {
    const qarith::audit_report report = audit();
    result.audit = qarith::to_string(report);
    if (!report.causes.empty()) {
      result.summary += "; cause: " + named(report.causes);
    } else if (!report.candidates.empty()) {
      result.summary += "; perhaps " + named(report.candidates);
    } else if (result.verdict == verdict::differs) {
      result.summary += "; no known cause fits";
    }
  } catch (const qarith::error& e) {
    // The difference stands, whether or not the audit takes these operands.
    result.summary += fmt::format("; not audited ({})", e.what());
  }
  return result;
}

outcome compare(const qarith::const_any_view& observed,
                const std::function<void(const qarith::any_view&)>& replay,
                const on_difference& then) {
  if (observed.empty()) return {verdict::skipped, "its output is empty with these inputs"};
  buffer memory(observed.type(), observed.shape());
  const qarith::any_view expected = memory.view();
  replay(expected);
  if (std::memcmp(expected.data(), observed.data(), size_in_bytes(observed)) == 0)
    return agreement(observed);

  std::vector<double> gaps = numbers(expected);
  std::ranges::transform(gaps, numbers(observed), gaps.begin(), gap_between);
  const auto differing = std::ranges::count_if(gaps, [](double gap) { return gap > 0; });
  if (differing == 0) return agreement(observed);

  outcome result{verdict::differs, fmt::format("{} of {} values differ, by up to {:.4g}", differing,
                                               gaps.size(), std::ranges::max(gaps))};
  if (then.leeway.amounts && std::ranges::equal(gaps, then.leeway.amounts(), std::less_equal())) {
    result.verdict = verdict::close;
    result.summary += fmt::format(", {}", then.leeway.reason);
  }
  return then.audit ? explained(result, then.audit) : result;
}

}  // namespace check
