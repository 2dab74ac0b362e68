// The source of rows for an `a` that is codes already. They stay where they are.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../parts.hpp"
#include "../product.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

class code_rows final : public row_source {
 public:
  QARITH_INLINE explicit code_rows(const product& p) : p_(p) {}

  [[nodiscard]] std::size_t scratch_bytes(const tiling& sizes) const override {
    return sizes.rows * sizeof(std::int32_t);
  }

  lhs_rows fetch(const region& strip, std::byte* scratch) const override {
    const matrix_strides& s = p_.a.strides;
    const std::size_t at =
        p_.k == 0 ? 0 : p_.offset(s, strip.batch, strip.rows.begin, strip.depth.begin);
    lhs_rows rows{p_.a.data + at, p_.a.type, s.row, s.column, p_.a_parameters.zero_point};
    if (p_.a_parameters.zero_points.data != nullptr) {
      auto* const zero_points = reinterpret_cast<std::int32_t*>(scratch);
      read_zero_points(p_, p_.a_parameters, strip.batch, strip.rows.begin, 0, strip.rows.size(), 0,
                       zero_points);
      rows.zero_points = zero_points;
    }
    return rows;
  }

 private:
  const product& p_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
