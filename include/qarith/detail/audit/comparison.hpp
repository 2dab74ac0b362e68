// Compares observed values with exact ones, and judges how much they can tell of a cause.
#pragma once

#include <cstddef>

#include "../../audit_report.hpp"
#include "values.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// The lowest and the highest value that an output can have.
struct value_limits {
  double low, high;
};

// What a diagnosis needs to know of the observed values.
struct comparison {
  static constexpr std::size_t enough_values = 3;

  bool worth_diagnosing = false;
  std::size_t first_differing = 0;
  // How many different values there are, up to enough_values. The limits and 0 do not count, since
  // any large error ends at a limit, and an output that was never written is often 0.
  std::size_t telling_values = 0;
};

QARITH_IF_USED
bool is_constant(const value_list& all) {
  for (const double& value : all) {
    if (!same_value(value, all.front())) return false;
  }
  return all.size() > 1;
}

// Fills in the report's counts, its first and worst differences, and whether it is constant.
QARITH_IF_USED
comparison compare(audit_report& report, const value_list& expected, const value_list& observed,
                   const value_limits& limits) {
  comparison result;
  report.compared = observed.size();
  value_list telling;
  double largest = -1;
  for (std::size_t i = 0; i < observed.size(); ++i) {
    if (same_value(observed[i], limits.low) || same_value(observed[i], limits.high)) {
      ++report.saturated;
    } else if (telling.size() < comparison::enough_values && !same_value(observed[i], 0)) {
      bool is_new = true;
      for (const double& seen : telling) is_new = is_new && !same_value(seen, observed[i]);
      if (is_new) telling.push_back(observed[i]);
    }

    if (same_value(expected[i], observed[i])) continue;
    const auto here = [&] {
      return difference{index_of(i, report.observed.dims), expected[i], observed[i]};
    };
    if (report.differing++ == 0) {
      report.first = here();
      result.first_differing = i;
    }
    // A NaN or an infinity is worse than any finite gap.
    const double gap = __builtin_fabs(expected[i] - observed[i]);
    const double size = is_finite(static_cast<float>(gap)) ? gap : 0x1p1000;
    if (size > largest) report.worst = here();
    largest = most(largest, size);
  }
  result.telling_values = telling.size();
  if (is_constant(observed)) report.constant = observed.front();
  // If the observed values are constant and the exact ones are not, almost any gross mistake would
  // fit, so listing causes would only mislead.
  result.worth_diagnosing = !report.ok() && (!report.constant || is_constant(expected));
  return result;
}

}  // namespace qarith::detail::inline QARITH_BUILD
