// The source of rows for an `a` of reals, which it quantizes straight into packed rows. Their
// uint8 encodings have been found beforehand, and are bound to the product as a's.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../convert/staging.hpp"
#include "../../kernels/layer_contract.hpp"
#include "../parts.hpp"
#include "../product.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

class float_rows final : public row_source {
 public:
  float_rows(const product& p, const row_quantizer& kernel) : p_(p), kernel_(kernel) { cost = 64; }

  [[nodiscard]] std::size_t scratch_bytes(const tiling& sizes) const override {
    arena memory;
    lay_out_rows(memory, sizes.rows, sizes.depth);
    memory.take<float>(has_gaps() ? sizes.rows * sizes.depth : 0);
    return memory.used();
  }

  lhs_rows fetch(const region& strip, std::byte* scratch) const override {
    arena memory(scratch);
    const packed_rows out = lay_out_rows(memory, strip.rows.size(), strip.depth.size());
    const operand_parameters& values = p_.a_parameters;
    const std::size_t entry = p_.offset(values.scale_strides, strip.batch, strip.rows.begin, 0);
    const auto* const zero_points = static_cast<const std::int32_t*>(values.zero_points.data);
    const matrix_strides& s = p_.a.strides;
    const std::size_t at =
        p_.k == 0 ? 0 : p_.offset(s, strip.batch, strip.rows.begin, strip.depth.begin);
    const std::size_t size = plain_size(p_.a.type);
    const std::byte* const first = p_.a.data + at * size;
    float_matrix x{first, s.row, values.scales + entry,
                   zero_points != nullptr ? zero_points + entry : &values.zero_point,
                   values.scale_strides.row};
    if (has_gaps()) {
      auto* const gathered = memory.take<std::byte>(out.rows * out.depth * size);
      copy_matrix(gathered, {out.depth, 1}, first, {s.row, s.column}, out.rows, out.depth, size);
      x.data = gathered;
      x.stride = out.depth;
    }
    kernel_.quantize(x, out);
    return {out.codes, kernel_.type, out.stride, 1, 0, out.zero_points, out.sums};
  }

 private:
  [[nodiscard]] bool has_gaps() const { return p_.a.strides.column != 1 && p_.k > 1; }

  const product& p_;
  row_quantizer kernel_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
