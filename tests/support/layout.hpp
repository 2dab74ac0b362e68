// The ways in which tests arrange a tensor in memory.
#pragma once

#include <array>

#include "support/types.hpp"

namespace test {

enum class layout {
  dense,          // ends at a guard page, as do the strided layouts
  after_guard,    // dense, and starts at a guard page
  padded_rows,    // a gap after each row
  transposed,     // the last two axes swapped
  spaced,         // a gap after each element
  channels_last,  // axis 1 innermost
  some_channels,  // the same, with a gap after each pixel
  reversed,       // the first axis innermost
};

inline constexpr std::array all_layouts{layout::dense, layout::after_guard, layout::padded_rows,
                                        layout::transposed, layout::spaced};

// Strides and offsets count elements.
struct placement {
  placement(const dimensions& shape, layout arrangement);

  dimensions strides;
  std::vector<std::size_t> offsets;  // of each element, in row-major order
  std::size_t extent;                // from the first element to just past the last
};

}  // namespace test
