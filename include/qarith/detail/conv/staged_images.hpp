// Channels-last copies of the images of a tile, for those that have another layout or are floats.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../convert/driver.hpp"
#include "../convert/relayout.hpp"
#include "image.hpp"
#include "image_tiling.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// A tensor itself, or room for a copy of it.
class staged_image {
 public:
  staged_image(const tensor& given, bool usable, dtype type, arena& memory)
      : given_(given), staged_(given) {
    if (usable) return;
    layout_ = dense_channels_last(given.dims());
    staged_ = {memory.take<std::byte>(bytes_for(given.size(), type)), type, &layout_};
  }
  staged_image(const staged_image&) = delete;
  staged_image& operator=(const staged_image&) = delete;

  const tensor& operator*() const { return staged_; }
  const tensor* operator->() const { return &staged_; }

  void copy_in(const context& ctx) const {
    if (staged_.layout == &layout_) relayout(given_, staged_, ctx);
  }
  void copy_out(const context& ctx) const {
    if (staged_.layout == &layout_) relayout(staged_, given_, ctx);
  }

 private:
  const tensor& given_;
  tensor staged_;
  layout layout_ = empty_layout;
};

// Whether an image's pixels can be the rows of a product.
inline bool has_even_rows(const layout& l) {
  return has_adjacent_channels(l) && pixel_stride(l) != 0;
}

// The operands of one tile of a convolution.
class staged_images {
 public:
  staged_images(const tensor& given_x, const tensor& given_y, arena& memory)
      : x(given_x, !needs_input_copy(given_x), is_real(given_x.type) ? dtype::uint8 : given_x.type,
          memory),
        y(given_y, has_even_rows(*given_y.layout), given_y.type, memory),
        given_x_(given_x),
        channels_first_codes_(needs_channels_first_codes(given_x)
                                  ? memory.take<std::byte>(given_x.size())
                                  : nullptr) {}

  static staging_cost get_cost(const tensor& given_x, const tensor& given_y) {
    return {needs_channels_first_codes(given_x) ? 2U
            : needs_input_copy(given_x)         ? 1U
                                                : 0U,
            has_even_rows(*given_y.layout) ? 0 : plain_size(given_y.type)};
  }

  // Fills x from floats, which it reads in the order of their memory. `values` has one entry, or
  // one for each of the tile's images.
  void quantize(const elementwise_kernels& kernels, const parameters& values, const context& ctx) {
    const bool transposes = channels_first_codes_ != nullptr;
    const layout from = transposes ? *given_x_.layout : channels_innermost(*given_x_.layout);
    const layout to = row_major(from.dims);
    const tensor floats{given_x_.data, given_x_.type, &from};
    const tensor codes{transposes ? channels_first_codes_ : x->data, dtype::uint8, &to};
    run_elementwise({kernels, floats, codes, values, 0, format_of(dtype::uint8)}, ctx);
    if (transposes) relayout(codes, *x, ctx);
  }

  staged_image x, y;

 private:
  static bool needs_input_copy(const tensor& given) {
    return is_real(given.type) || !has_adjacent_channels(*given.layout);
  }
  static bool needs_channels_first_codes(const tensor& given) {
    return is_real(given.type) && !has_adjacent_channels(*given.layout);
  }

  const tensor& given_x_;
  std::byte* channels_first_codes_;  // of channels-first floats, before they are transposed
};

}  // namespace qarith::detail::inline QARITH_BUILD
