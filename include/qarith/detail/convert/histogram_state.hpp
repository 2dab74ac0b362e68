// What a range_observer holds. histogram.hpp says what the bins are.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "../../options.hpp"

namespace qarith::detail {

struct histogram {
  QARITH_INLINE histogram() = default;
  QARITH_INLINE histogram(const histogram&) = default;
  QARITH_INLINE histogram& operator=(const histogram&) = default;
  QARITH_INLINE ~histogram() = default;

  // The compiler's own moves would take the bins but leave the totals that describe them.
  QARITH_INLINE histogram(histogram&& other) noexcept { *this = std::move(other); }
  QARITH_INLINE histogram& operator=(histogram&& other) noexcept {
    if (this == &other) return *this;
    bins = std::move(other.bins);
    count = other.count;
    mask_count = other.mask_count;
    range = other.range;
    other.bins.clear();
    other.count = other.mask_count = 0;
    other.range = {};
    return *this;
  }

  // Empty until the first batch. Zeros are in `count` but in no bin: every range holds them and
  // every encoding has them exactly, whereas a bin would pass them off as small values.
  std::vector<std::uint64_t> bins;
  std::uint64_t count = 0;       // of the values kept
  std::uint64_t mask_count = 0;  // of those left out
  real_range range = {};         // of the values kept, widened to hold 0
};

QARITH_INLINE const histogram& validate_not_empty(const char* operation, const histogram& seen) {
  if (seen.count == 0) {
    fail(operation, {"the observer has seen no values, beside ", seen.mask_count,
                     " masks: call observe() on sample data before calibrating"});
  }
  return seen;  // NOLINT(bugprone-return-const-ref-from-parameter): the observer holds it
}

}  // namespace qarith::detail
