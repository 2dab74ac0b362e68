// Copies a few bytes without calling memcpy, which would make a kernel spill its registers.
#pragma once

#include <cstddef>
#include <cstring>

#include "../platform/compiler.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// For fewer than Limit bytes, at most 64.
template <std::size_t Limit>
QARITH_INLINE void copy_short(void* to, const void* from, std::size_t bytes) {
  QARITH_UNROLL for (int power = 5; power >= 0; --power) {
    const std::size_t piece = std::size_t{1} << power;
    const std::size_t at = bytes & (Limit - 1) & ~(2 * piece - 1);
    if (piece < Limit && (bytes & piece) != 0) {
      std::memcpy(static_cast<char*>(to) + at, static_cast<const char*>(from) + at, piece);
    }
  }
}

}  // namespace qarith::detail::inline QARITH_BUILD
