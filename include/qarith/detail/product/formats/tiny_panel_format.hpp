// The weight format for packed weights in a product so small that arranging its rows for a back
// end's kernels would take longer than one plain loop over the panels does.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../simd/portable.hpp"
#include "../parts.hpp"
#include "../product.hpp"
#include "packed_panels.hpp"

namespace qarith::detail::inline QARITH_BUILD {

QARITH_IF_USED
class tiny_panel_format final : public weight_format {
 public:
  // Whether this is quicker than the back end's kernels. A step multiplies 16 codes of one row by
  // four columns, and subtracting the zero point from those codes counts as one more.
  static bool suits(const product& p, const gemm_kernels& otherwise) {
    const bool adjacent = p.a.strides.column == 1 || p.k == 1;
    if ((p.m | p.k | p.n) >= longest || p.k == 0 || !adjacent) return false;
    const std::size_t steps = p.m * divide_up(p.k, chunk) * (divide_up(p.n, portable::lanes) + 1);
    return steps <= otherwise.tiny_steps;
  }

  tiny_panel_format(const product& p, const packed_panels& weights) : b_(*weights.slices) {
    sizes = {p.m, p.n, p.k, p.m};
    product_cost = 10;
  }

  // With zero points za and zb, it uses
  //   sum (a - za)(b - zb) = sum (a - za) b - zb * sum (a - za)
  void multiply(const lhs_rows& strip, const region& band, const sum_tile& out,
                std::byte* /*scratch*/) const override {
    using namespace portable;
    const lhs_rows a = strip;  // copies, which the compiler knows that no store changes
    const panels b = columns_of(b_, band.columns.begin, band.columns.size());
    const std::int32_t shift = sign_shift(a.type, false);
    const std::size_t rows = band.rows.size(), stride = out.stride;
    auto* const first = static_cast<std::int32_t*>(out.data);
    for (std::size_t r = 0; r < rows; ++r) {
      i16v row[longest / chunk][2];
      const i16v row_sum = centre_row(a, r, shift, b.depth, row);
      for (std::size_t j = 0; j < b.columns; j += lanes) {
        const i32v zero_points =
            b.zero_points != nullptr ? load<i32v>(b.zero_points + j) : splat<i32v>(b.zero_point);
        u32v totals = -multiply_add_pairs(as<i16v>(zero_points), row_sum);
        const std::uint8_t* codes = column_codes(b, j);
        for (std::size_t c = 0; c * chunk < b.depth; ++c, codes += chunk * panel_columns) {
          totals += (quad_products<0>(row[c], codes) + quad_products<1>(row[c], codes)) +
                    (quad_products<2>(row[c], codes) + quad_products<3>(row[c], codes));
        }
        store_first(first + r * stride + j, totals, (b.columns - j) * sizeof(std::int32_t));
      }
    }
  }

 private:
  static constexpr std::size_t chunk = portable::vector_bytes;  // codes of K, as panels are padded
  // M, K and N are less than this power of two, so a row's sum fits in 16 bits.
  static constexpr std::size_t longest = 128;

  // Writes row r of `a` less its zero point, padded with zeros: for each chunk, its even-numbered
  // codes and then its odd-numbered ones. Returns their sum, in the low half of each 32-bit lane.
  // `shift` makes the codes unsigned.
  QARITH_INLINE static portable::i16v centre_row(const lhs_rows& a, std::size_t r,
                                                 std::int32_t shift, std::size_t depth,
                                                 portable::i16v (*row)[2]) {
    using namespace portable;
    const auto* const from = static_cast<const std::uint8_t*>(a.codes) + r * a.row_stride;
    const i16v zero =
        splat<i16v>((a.zero_points != nullptr ? a.zero_points[r] : a.zero_point) + shift);
    i16v total = {};
    for (std::size_t k = 0; k < depth; k += chunk, ++row) {
      const std::size_t count = least(depth - k, chunk);
      const u16v codes = as<u16v>(load_first(from + k, count) ^ splat<u8v>(shift));
      const i16v left = splat<i16v>(count) - iota<i16v>() * 2;
      (*row)[0] = (as<i16v>(codes & 0xFF) - zero) & (left > 0);
      (*row)[1] = (as<i16v>(codes >> 8) - zero) & (left > 1);
      total += (*row)[0] + (*row)[1];
    }
    return as<i16v>(splat<u32v>(reduce<fold::sum>(multiply_add_pairs(total, splat<i16v>(1)))));
  }

  template <std::size_t Quad>
  struct quad_pattern {
    static constexpr std::size_t source(std::size_t /*i*/, std::size_t /*n*/) { return Quad; }
  };

  // One quad of a chunk of the row, times four columns.
  template <std::size_t Quad>
  QARITH_INLINE static portable::u32v quad_products(const portable::i16v (&row)[2],
                                                    const std::uint8_t* codes) {
    using namespace portable;
    const u16v b = load<u16v>(codes + Quad * quad_bytes);
    const u32v even = shuffle<quad_pattern<Quad>>(as<u32v>(row[0]), u32v{});
    const u32v odd = shuffle<quad_pattern<Quad>>(as<u32v>(row[1]), u32v{});
    return multiply_add_pairs(as<i16v>(even), as<i16v>(b & 0xFF)) +
           multiply_add_pairs(as<i16v>(odd), as<i16v>(b >> 8));
  }

  const panels& b_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
