// The weight format for a product so small that packing would take longer than plain loops do.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../simd/portable.hpp"
#include "../parts.hpp"
#include "../product.hpp"

namespace qarith::detail::inline QARITH_BUILD {

QARITH_IF_USED
class tiny_format final : public weight_format {
 public:
  static bool suits(const product& p) {
    return (p.m | p.k | p.n) < longest && p.k != 0 &&
           p.m * p.n * (p.k + 2) <= most_products * speed(p);
  }

  explicit tiny_format(const product& p) : p_(p) {
    sizes = {p.m, p.n, p.k, p.m};
    product_cost = 200.0 / static_cast<double>(speed(p));
  }

  void multiply(const lhs_rows& a, const region& band, const sum_tile& out,
                std::byte* /*scratch*/) const override {
    const matrix_strides& s = p_.b.strides;
    const auto* const right = reinterpret_cast<const std::uint8_t*>(p_.b.data) +
                              p_.offset(s, band.batch, 0, band.columns.begin);
    const std::int32_t b_shift = sign_shift(p_.b.type, false);
    const std::size_t depth = p_.k;
    const std::size_t width = band.columns.size();
    std::int32_t b_zeros[longest];
    read_zero_points(p_, p_.b_parameters, band.batch, 0, band.columns.begin, width, b_shift,
                     b_zeros);
    for (std::size_t r = 0; r < band.rows.size(); ++r) {
      std::int16_t row[longest];
      centre_row(a, r, row);
      std::int32_t* const totals = static_cast<std::int32_t*>(out.data) + r * out.stride;
      if (by_eights(p_, width)) {
        for (std::size_t next = 0; next < width; next += 8) {
          const std::size_t j = least(next, width - 8);  // the last eight may overlap the others
          sum_eight_columns(row, right + j, b_shift, b_zeros + j, totals + j);
        }
        continue;
      }
      for (std::size_t j = 0; j < width; ++j) {
        std::int32_t sum = 0;
        for (std::size_t k = 0; k < depth; ++k)
          sum += row[k] * ((right[k * s.row + j * s.column] ^ b_shift) - b_zeros[j]);
        totals[j] = sum;
      }
    }
  }

 private:
  static constexpr std::size_t longest = 128;        // M, K and N are less than this power of two
  static constexpr std::size_t most_products = 128;  // counting each output as two more

  static bool by_eights(const product& p, std::size_t width) {
    return p.b.strides.column == 1 && width >= 8;
  }

  // How many times as fast the products are as one at a time.
  static std::size_t speed(const product& p) { return by_eights(p, p.n) ? 10 : 1; }

  // Eight codes in the low half of a vector, made unsigned by `shift`.
  QARITH_INLINE static portable::u8v load_eight(const std::uint8_t* codes, std::int32_t shift) {
    using namespace portable;
    return as<u8v>(two_words{load<std::uint64_t>(codes), 0}) ^ splat<u8v>(shift);
  }

  // Row r of `a` less its zero point, and then a 0, which completes the last pair.
  QARITH_INLINE void centre_row(const lhs_rows& a, std::size_t r, std::int16_t* row) const {
    using namespace portable;
    const auto* const codes = static_cast<const std::uint8_t*>(a.codes) + r * a.row_stride;
    const std::int32_t shift = sign_shift(a.type, false);
    const std::int32_t zero = (a.zero_points != nullptr ? a.zero_points[r] : a.zero_point) + shift;
    std::size_t k = 0;
    for (; a.column_stride == 1 && k + 8 <= p_.k; k += 8)
      store(row + k, (as<i16v>(load_as_words(codes + k)) ^ splat<i16v>(shift)) - splat<i16v>(zero));
    for (; k < p_.k; ++k)
      row[k] = static_cast<std::int16_t>((codes[k * a.column_stride] ^ shift) - zero);
    row[k] = 0;
  }

  // Takes two rows of b at a time, so that each 32-bit lane has a pair of codes from one column.
  QARITH_INLINE void sum_eight_columns(const std::int16_t* row, const std::uint8_t* b,
                                       std::int32_t shift, const std::int32_t* zero_points,
                                       std::int32_t* out) const {
    using namespace portable;
    const std::size_t stride = p_.b.strides.row;
    i16v zeros[2];
    QARITH_UNROLL for (std::size_t h = 0; h < 2; ++h) {
      const u32v four = load<u32v>(zero_points + h * lanes);
      zeros[h] = as<i16v>(four | four << 16);
    }
    u32v totals[2] = {};
    for (std::size_t k = 0; k < p_.k; k += 2) {
      const u8v pairs = zip<0>(load_eight(b + k * stride, shift),
                               load_eight(b + least(k + 1, p_.k - 1) * stride, shift));
      const i16v left = broadcast<i16v>(row + k);
      totals[0] = add_pair_products(totals[0], left, as<i16v>(zip<0>(pairs, u8v{})) - zeros[0]);
      totals[1] = add_pair_products(totals[1], left, as<i16v>(zip<1>(pairs, u8v{})) - zeros[1]);
    }
    store(out, totals[0]);
    store(out + lanes, totals[1]);
  }

  const product& p_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
