// The weight format for accumulators that the caller has already computed, which are bound as p.a.
// Its `multiply` only copies them, so that any epilogue can be applied to them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../convert/staging.hpp"
#include "../parts.hpp"
#include "../product.hpp"

namespace qarith::detail::inline QARITH_BUILD {

QARITH_IF_USED
class stored_sums final : public weight_format {
 public:
  explicit stored_sums(const product& p) : p_(p) {
    tile_rows = p.y.strides.column == 1 && p.a.strides.column == 1 ? 8 : 16;  // 16 to transpose
    sizes = {p.m, least(p.n, p.m == 1 ? few_row_columns : max_slab_columns), p.k,
             least(tile_rows, p.m)};
    product_cost = 0.5;
  }

  void multiply(const lhs_rows& /*a*/, const region& band, const sum_tile& out,
                std::byte* /*scratch*/) const override {
    const auto* const stored =
        reinterpret_cast<const std::int32_t*>(p_.a.data) +
        p_.offset(p_.a.strides, band.batch, band.rows.begin, band.columns.begin);
    copy_matrix(out.data, {out.stride, 1}, stored, {p_.a.strides.row, p_.a.strides.column},
                band.rows.size(), band.columns.size(), sizeof(std::int32_t));
  }

 private:
  const product& p_;
};

// The source of rows that goes with it.
QARITH_IF_USED
class no_rows final : public row_source {
 public:
  lhs_rows fetch(const region& /*strip*/, std::byte* /*scratch*/) const override { return {}; }
};

}  // namespace qarith::detail::inline QARITH_BUILD
