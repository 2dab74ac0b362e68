#include "support/layout.hpp"

#include <algorithm>
#include <numeric>

namespace test {
namespace {

dimensions strides_for(const dimensions& shape, layout arrangement) {
  std::vector<std::size_t> innermost_first(shape.size());
  std::iota(innermost_first.rbegin(), innermost_first.rend(), std::size_t{0});
  if (arrangement == layout::transposed && shape.size() >= 2) {
    std::swap(innermost_first[0], innermost_first[1]);
  }
  if (arrangement == layout::channels_last || arrangement == layout::some_channels) {
    std::erase(innermost_first, 1);
    innermost_first.insert(innermost_first.begin(), 1);
  }
  if (arrangement == layout::reversed) std::ranges::reverse(innermost_first);
  dimensions strides(shape.size());
  std::size_t stride = arrangement == layout::spaced ? 2 : 1;
  for (const std::size_t axis : innermost_first) {
    strides[axis] = stride;
    stride *= shape[axis];
    if (arrangement == layout::padded_rows || (arrangement == layout::some_channels && axis == 1))
      stride += 3;
  }
  return strides;
}

}  // namespace

placement::placement(const dimensions& shape, layout arrangement)
    : strides(strides_for(shape, arrangement)), offsets{0} {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::vector<std::size_t> finer;
    for (const std::size_t start : offsets) {
      for (std::size_t i = 0; i < shape[axis]; ++i) finer.push_back(start + i * strides[axis]);
    }
    offsets = std::move(finer);
  }
  extent = offsets.empty() ? 0 : offsets.back() + 1;
}

}  // namespace test
