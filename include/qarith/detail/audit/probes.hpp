// Made-up inputs on which different mistakes give different values: see diagnosis.hpp. Each depends
// only on its number, so that an audit always gives the same report.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../types.hpp"
#include "../platform/ieee.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// Enough to reach both sides of every boundary between 8-bit codes many times.
inline constexpr std::size_t rounding_probes = 16384;

// Random-looking bits from a number: SplitMix64.
inline std::uint64_t scrambled(std::uint64_t x) {
  x += 0x9E3779B97F4A7C15;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

// A series of random choices.
class probe_source {
 public:
  explicit probe_source(std::uint64_t seed) : state_(seed) {}

  // Both bounds are included.
  std::int64_t integer(std::int64_t low, std::int64_t high) {
    state_ = scrambled(state_);
    return low + static_cast<std::int64_t>(state_ % static_cast<std::uint64_t>(high - low + 1));
  }

  // Half of the codes lie at the ends of the range, where sums saturate and subtractions wrap.
  std::int64_t code(dtype type) {
    const dtype_facts& t = facts(type);
    const std::int64_t choice = integer(0, 3);
    return choice == 0 ? t.min : choice == 1 ? t.max : integer(t.min, t.max);
  }

  // A real value over its scale. Most lie half way between two codes, where roundings disagree.
  // The others lie anywhere in and around the codes' range, to show how it is clamped.
  double code_steps(dtype type, std::int32_t zero_point) {
    const std::int64_t low = facts(type).min - zero_point;
    const std::int64_t high = facts(type).max - zero_point;
    if (integer(0, 3) != 0) return static_cast<double>(integer(low - 1, high)) + 0.5;
    return static_cast<double>(integer((2 * low - high) * 64, (2 * high - low) * 64)) / 64;
  }

  // One of the two integers around x, which is within +-2^51.
  std::int64_t integer_near(double x) {
    return static_cast<std::int64_t>(__builtin_floor(x)) + integer(0, 1);
  }

  // x, or a float up to two places from it.
  float float_near(const float& x) {
    const std::uint32_t moved = bits_of(x) + static_cast<std::uint32_t>(integer(-2, 2));
    return (moved & ~sign_bit) < infinity_bits ? float_of(moved) : x;
  }

 private:
  std::uint64_t state_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
