// Hands a product's sums to another epilogue as some of that one's columns. Each group of a
// convolution reaches its own output channels this way.
#pragma once

#include <cstddef>

#include "../parts.hpp"

namespace qarith::detail::inline QARITH_BUILD {

QARITH_IF_USED
class group_epilogue final : public epilogue {
 public:
  group_epilogue(const epilogue& whole, std::size_t first_column)
      : whole_(whole), first_(first_column) {}

  [[nodiscard]] std::size_t scratch_bytes(const tiling& sizes) const override {
    return whole_.scratch_bytes(sizes);
  }
  void begin(const region& slab, std::byte* scratch) const override {
    whole_.begin(shifted(slab), scratch);
  }
  [[nodiscard]] sum_tile offer(const region& band) const override {
    return whole_.offer(shifted(band));
  }
  void finish(const region& band, const sum_tile& sums, std::byte* scratch) const override {
    whole_.finish(shifted(band), sums, scratch);
  }

 private:
  [[nodiscard]] region shifted(region r) const {
    r.columns = {first_ + r.columns.begin, first_ + r.columns.end};
    return r;
  }

  const epilogue& whole_;
  std::size_t first_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
