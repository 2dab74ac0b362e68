// The epilogue of matmul_integer, which stores accumulators as they are.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../convert/staging.hpp"
#include "../parts.hpp"
#include "../product.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

// One that does not fit in int32 keeps its low 32 bits.
QARITH_IF_USED
class int32_epilogue final : public epilogue {
 public:
  QARITH_INLINE explicit int32_epilogue(const product& p) : p_(p) {}

  [[nodiscard]] sum_tile offer(const region& band) const override {
    return {p_.y.strides.column == 1 ? output_at(band) : nullptr, p_.y.strides.row};
  }

  void finish(const region& band, const sum_tile& sums, std::byte* /*scratch*/) const override {
    std::int32_t* const out = output_at(band);
    if (sums.data == out) return;
    // The low half of a 64-bit sum comes first in memory.
    const std::size_t step = sums.type == sum_type::int64 ? 2 : 1;
    copy_matrix(out, {p_.y.strides.row, p_.y.strides.column}, sums.data, {sums.stride * step, step},
                band.rows.size(), band.columns.size(), sizeof(std::int32_t));
  }

 private:
  [[nodiscard]] std::int32_t* output_at(const region& band) const {
    return reinterpret_cast<std::int32_t*>(p_.y.data) +
           p_.offset(p_.y.strides, band.batch, band.rows.begin, band.columns.begin);
  }

  const product& p_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
