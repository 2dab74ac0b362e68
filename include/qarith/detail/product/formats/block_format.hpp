// The weight format for codes whose scales vary along K, and for all codes of under 8 bits. Its
// sums are real results already, since each block has its own scales.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../kernels/block_contract.hpp"
#include "../../simd/portable.hpp"
#include "../parts.hpp"
#include "../product.hpp"

namespace qarith::detail::inline QARITH_BUILD {

QARITH_IF_USED
class block_format final : public weight_format {
 public:
  block_format(const product_shape& p, const block_plan& plan, bool wraps)
      : plan_(plan),
        long_(!wraps && plan.kernels.multiply_long != nullptr),
        unfolds_(plan.kernels.unfold != nullptr && !long_ &&
                 p.m * plan.bytes_per_code >= 4 * plan.kernels.tile_rows),
        pitch_(unfolds_ ? plan.weights.panel_pitch / plan.weights.bits * 8
                        : plan.weights.panel_pitch) {
    // An unfolded slab is also written, so it is kept smaller.
    const std::size_t unit = (unfolds_ ? 1 : 4) * panel_columns;
    tile_rows = plan.kernels.tile_rows / plan.bytes_per_code;
    const std::size_t fitting = p.m <= tile_rows ? p.n
                                                 : (unfolds_ ? slab_bytes / 2 : slab_bytes) *
                                                       panel_columns / most(pitch_, 1);
    const std::size_t columns = most(round_down(least(fitting, max_slab_columns), unit), unit);
    sizes = {round_up(256, tile_rows), least(columns, p.n), p.k, tile_rows};
    sums = sum_type::float32;
    column_step = panel_columns;
    product_cost = plan.kernels.product_cost * static_cast<double>(plan.bytes_per_code);
    // The corner of the slab, a tile for the results of high and low bytes, and any unfolded codes.
    unfolded_at_ = cache_line + (plan.bytes_per_code - 1) * plan.kernels.tile_rows *
                                    max_slab_columns * sizeof(float);
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return unfolded_at_ + (unfolds_ ? divide_up(sizes.columns, panel_columns) * pitch_ : 0);
  }

  void begin(const lhs_rows& /*a*/, const region& slab, const slab_visit& visit,
             std::byte* scratch) const override {
    *reinterpret_cast<corner*>(scratch) = {slab.rows.begin, slab.columns.begin};
    if (!unfolds_ || !visit.new_columns) return;
    plan_.kernels.unfold(columns_of(plan_.weights, slab.columns.begin, slab.columns.size()),
                         reinterpret_cast<std::uint8_t*>(scratch + unfolded_at_));
  }

  void multiply(const lhs_rows& a, const region& band, const sum_tile& out,
                std::byte* scratch) const override {
    const corner& first = *reinterpret_cast<const corner*>(scratch);
    const std::size_t row = (band.rows.begin - first.row) * plan_.bytes_per_code;
    block_panels b = columns_of(plan_.weights, band.columns.begin, band.columns.size());
    auto kernel = long_ ? plan_.kernels.multiply_long : plan_.kernels.multiply;
    if (unfolds_ && band.rows.size() == tile_rows) {
      kernel = plan_.kernels.multiply_unfolded;
      b.panel_pitch = pitch_;
      b.codes = reinterpret_cast<std::uint8_t*>(scratch + unfolded_at_) +
                (band.columns.begin - first.column) / panel_columns * pitch_;
    }
    auto* const y = static_cast<float*>(out.data);
    blocked_rows rows{static_cast<const std::uint8_t*>(a.codes) + row * a.row_stride,
                      a.row_stride,
                      plan_.sub_sums_at(),
                      a.terms + row * b.blocks,
                      band.rows.size() * plan_.bytes_per_code,
                      y,
                      out.stride};
    if (plan_.bytes_per_code == 1) return kernel(rows, b);
    rows.out = reinterpret_cast<float*>(scratch + cache_line);
    rows.out_stride = max_slab_columns;
    kernel(rows, b);
    for (std::size_t r = 0; r < band.rows.size(); ++r) {
      using namespace portable;
      const float* const high = rows.out + 2 * r * max_slab_columns;
      for (std::size_t j = 0; j < b.columns; j += lanes) {
        store(y + r * out.stride + j,
              add(load<f32v>(high + j), load<f32v>(high + max_slab_columns + j)));
      }
    }
  }

 private:
  struct corner {
    std::size_t row, column;
  };

  const block_plan& plan_;
  bool long_, unfolds_;
  std::size_t pitch_;  // of the panels that a whole tile of rows reads
  std::size_t unfolded_at_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
