// The epilogue that adds a residual. scaled_epilogue writes each band to scratch, and the kernel of
// qlinear_add takes it from there, so the bits are those of the separate steps.
#pragma once

#include <cstddef>

#include "../../between/broadcast.hpp"
#include "../../between/rules.hpp"
#include "../../conv/image.hpp"
#include "../../convert/relayout.hpp"
#include "../../core/slice.hpp"
#include "residual_site.hpp"
#include "scaled_epilogue.hpp"

namespace qarith::detail::inline QARITH_BUILD {

QARITH_IF_USED
class residual_epilogue final : public epilogue {
 public:
  // Throws if the residual does not suit the layer's output.
  residual_epilogue(const residual_state& r, const residual_site& site, binary_kernel add)
      : p_(site.p),
        size_(plain_size(p_.y.type)),
        own_size_(plain_size(r.middle_type)),
        add_(add),
        rule_(checked_rule(r, site)),
        own_(own_product(r, p_)),
        scaled_(own_, site.options, parameters_in(r.middle), site.kernels),
        y_(p_.operation, site.y, site.result,
           site.images != nullptr && is_channels_last_image(r.layout)),
        written_(site.images != nullptr ? site.images->y : y_),
        layout_(checked_layout(r, site, y_)),
        whole_{static_cast<std::byte*>(r.data), r.type, &layout_},
        tile_(whole_, site.images != nullptr ? site.images->origin : site.result, written_.dims()),
        dense_(site.images != nullptr ? dense_channels_last(tile_.dims())
                                      : row_major(tile_.dims())),
        has_output_strides_(has_strides_of(tile_, written_)),
        copy_(site.ctx, scratch_use::results,
              has_output_strides_ || has_strides_of(tile_, {nullptr, r.type, &dense_})
                  ? 0
                  : tile_.size() * size_),
        residual_(copy_.data() != nullptr ? copy_.data() : tile_.data) {
    check_apart_or_same(p_.operation, y_, whole_, "the residual");
    if (copy_.data() != nullptr) relayout(tile_, {copy_.data(), r.type, &dense_}, site.ctx);
  }

  // What scaled_epilogue needs, then a band of the layer's own results and a spare row.
  [[nodiscard]] std::size_t scratch_bytes(const tiling& sizes) const override {
    return round_up(sizes.columns, kernel_step) * own_size_ * (sizes.band + 1) +
           scaled_.scratch_bytes(sizes);
  }

  void begin(const region& slab, std::byte* scratch) const override {
    scaled_.begin(slab, scratch);
  }

  void finish(const region& band, const sum_tile& sums, std::byte* scratch) const override {
    const std::size_t rows = band.rows.size();
    const std::size_t columns = band.columns.size();
    const std::size_t depth = sums.type == sum_type::int64 ? 0 : p_.k;  // whether K had slices
    std::byte* const own = scratch + scaled_.scratch_bytes({rows, columns, depth, rows});
    scaled_.finish_into(band, sums, scratch, own, columns);
    const matrix_strides& s = p_.y.strides;
    const std::size_t at = p_.offset(s, band.batch, band.rows.begin, band.columns.begin) * size_;
    const std::size_t stride = s.row * size_;
    // The dense order is [batches, M, N], however the product has merged its batches into rows.
    const std::size_t dense_at =
        ((band.batch * p_.m + band.rows.begin) * p_.n + band.columns.begin) * size_;
    const std::byte* const residual = residual_ + (has_output_strides_ ? at : dense_at);
    const std::size_t residual_stride = has_output_strides_ ? stride : p_.n * size_;
    if (s.column == 1) {
      const bool one_run = s.row == columns && residual_stride == stride;
      return add_(
          {own, residual, p_.y.data + at, one_run ? 1 : rows, one_run ? rows * columns : columns,
           columns * own_size_, residual_stride, stride},
          rule_);
    }
    std::byte* const spare = own + rows * columns * own_size_;
    for (std::size_t r = 0; r < rows; ++r) {
      copy_strided(spare, 1, residual + r * residual_stride, has_output_strides_ ? s.column : 1,
                   columns, size_);
      add_({own + r * columns * own_size_, spare, spare, 1, columns}, rule_);
      copy_strided(p_.y.data + at + r * stride, s.column, spare, 1, columns, size_);
    }
  }

 private:
  static binary_rule checked_rule(const residual_state& r, const residual_site& site) {
    const char* const operation = site.p.operation;
    const bool floats = is_real(site.y.type);
    if (floats != is_real(r.type)) {
      fail(operation, {floats ? "a float output takes residual(floats)"
                              : "output codes take residual(quantized(codes, encoding), middle)"});
    }
    if (floats && r.type != site.y.type) {
      fail(operation, {"the residual must have the output's type, ", name(site.y.type), ", not ",
                       name(r.type)});
    }
    check_activation(operation, r.limits);
    if (floats) return float_rule(r.limits);
    return code_rule<false>(operation, byte_encoding_of(r.middle_type, parameters_in(r.middle)),
                            byte_encoding_of(r.type, parameters_in(r.encoding)), site.y, r.limits);
  }

  static layout checked_layout(const residual_state& r, const residual_site& site,
                               const tensor& y) {
    if (r.layout.dims == site.result) return r.layout;
    if (!takes_shape(r.layout, site.result)) {
      fail(site.p.operation, {"the residual has shape ", r.layout.dims.dims(),
                              " but the result has shape ", site.result.dims()});
    }
    if (site.images != nullptr &&
        (site.images->x_is_channels_last || is_channels_last_image(*y.layout))) {
      validate_plain_range_order(site.p.operation, "the residual", site.result);
    }
    return spaced(site.result, row_major(site.result).strides,
                  r.layout.dense ? 1 : r.layout.strides[0]);
  }

  // The product as scaled_epilogue sees it.
  static product own_product(const residual_state& r, product p) {
    p.y = {nullptr, r.middle_type, matrix_strides(0, 1)};
    return p;
  }

  const product& p_;
  std::size_t size_, own_size_;  // the two differ for halves, which are rounded after the add
  binary_kernel add_;
  binary_rule rule_;
  product own_;
  scaled_epilogue scaled_;
  checked_output y_;
  const tensor& written_;
  layout layout_;
  tensor whole_;
  tensor_slice tile_;
  // The residual is read with the output's strides if it has them, and otherwise in this layout,
  // from a copy if need be.
  layout dense_;
  bool has_output_strides_;
  scratch copy_;
  const std::byte* residual_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
