// The weight format whose kernel requantizes its sums itself. It writes y, so its epilogue is idle.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../../options.hpp"
#include "../../kernels/conv_contract.hpp"
#include "../../simd/portable.hpp"
#include "../parts.hpp"
#include "../product.hpp"
#include "panel_format.hpp"

namespace qarith::detail::inline QARITH_BUILD {

QARITH_IF_USED
class idle_epilogue final : public epilogue {
 public:
  void finish(const region& /*band*/, const sum_tile& /*sums*/,
              std::byte* /*scratch*/) const override {}
};

// An int32 bias, or none.
struct integer_bias {
  const std::int32_t* values;
  // Whether it and a sum might leave int32 together. The sums must then be below 2^24.
  bool large;
};

QARITH_IF_USED
class requantizing_format final : public weight_format {
 public:
  // p's scales of b, its y and `bias` all start at b's first column. A has one scale.
  requantizing_format(const product& p, const panels& b, const integer_bias& bias,
                      const code_output& codes, const code_product_kernels& kernels, double cost)
      : p_(p), b_(b), bias_(bias), codes_(codes), kernels_(kernels) {
    tile_rows = 6;
    product_shape in_bytes = p;
    in_bytes.k = b.depth;
    sizes = plan_panels(in_bytes, tile_rows, nullptr, true, false);
    sizes.depth = p.k;
    constexpr std::size_t widest_tile = 4 * panel_columns;
    sizes.columns = least(round_up(sizes.columns, widest_tile), p.n);
    sizes.band = least(sizes.rows, 16 * tile_rows);
    product_cost = cost;
    width_ = round_up(sizes.columns, panel_columns);
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    arena memory;
    lay_out(memory);
    return memory.used();
  }

  void begin(const lhs_rows& a, const region& slab, const slab_visit& visit,
             std::byte* scratch) const override {
    arena memory(scratch);
    const arrays own = lay_out(memory);
    const std::int32_t flip = sign_shift(a.type, false);
    if (visit.new_rows) ready_rows(a, slab.rows, flip, own);
    if (visit.new_columns)
      ready_columns(slab.columns, kernels_.words ? 0 : a.zero_point + flip, own);
  }

  void multiply(const lhs_rows& /*a*/, const region& band, const sum_tile& /*out*/,
                std::byte* scratch) const override {
    arena memory(scratch);
    const arrays own = lay_out(memory);
    panels b = b_;
    b.codes += band.columns.begin * padded_depth(b.depth);
    b.columns = band.columns.size();
    kernels_.multiply({own.rows->codes + (band.rows.begin - own.rows->first) * own.rows->stride,
                       own.rows->stride, band.rows.size(), b, own.starts, own.multipliers,
                       bias_.large ? own.large_bias : nullptr,
                       reinterpret_cast<std::uint8_t*>(p_.y.data) +
                           p_.offset(p_.y.strides, band.batch, band.rows.begin, band.columns.begin),
                       p_.y.strides.row, codes_});
  }

 private:
  struct strip {
    const std::uint8_t* codes;
    std::size_t stride, first;
  };
  struct arrays {
    strip* rows;
    std::int32_t* starts;
    float* multipliers;
    float* large_bias;
    std::uint8_t* copy;
  };

  [[nodiscard]] std::size_t copy_stride() const {
    return round_up(b_.depth, cache_line) | cache_line;
  }

  arrays lay_out(arena& memory) const {
    return {memory.take<strip>(1), memory.take<std::int32_t>(width_), memory.take<float>(width_),
            memory.take<float>(width_),
            memory.take<std::uint8_t>(sizes.rows * copy_stride() + cache_line)};
  }

  // A row's last quad is read whole. Its codes past K meet weights of 0, and must only be readable.
  void ready_rows(const lhs_rows& a, interval rows, std::int32_t flip, const arrays& own) const {
    const auto* const codes = static_cast<const std::uint8_t*>(a.codes);
    const std::size_t readable = a.padded ? round_up(p_.k, 16) : p_.k;
    if (!kernels_.words && flip == 0 && readable % 4 == 0) {
      *own.rows = {codes, a.row_stride, rows.begin};
      return;
    }
    const bool one_run = a.row_stride == p_.k;
    *own.rows = {own.copy, one_run ? b_.depth : copy_stride(), rows.begin};
    for (std::size_t r = 0; r < (one_run ? 1 : rows.size()); ++r) {
      kernels_.ready_codes(codes + r * a.row_stride, one_run ? rows.size() * p_.k : readable,
                           static_cast<std::uint8_t>(flip), a.zero_point + flip,
                           own.copy + r * copy_stride());
    }
  }

  // A large bias is split as in column_stages::biased_sums.
  void ready_columns(interval columns, std::int32_t zero_point, const arrays& own) const {
    using namespace portable;
    const std::size_t step = p_.b_parameters.scale_strides.column;
    for (std::size_t j = 0; j < round_up(columns.size(), panel_columns); j += lanes) {
      const std::size_t at = columns.begin + j;
      const std::size_t count = columns.end - least(at, columns.end);
      const i32v bias = bias_.values != nullptr && count != 0
                            ? load_lanes<i32v>(bias_.values + at, count)
                            : i32v{};
      const f32v scales =
          count != 0 ? load_parameters<f32v>(p_.b_parameters.scales, step, at, count) : f32v{};
      const u32v column_sums = zero_point != 0 ? load<u32v>(b_.sums + at) : u32v{};
      store(own.starts + j,
            as<u32v>(bias_.large ? bias & 255 : bias) - column_sums * splat<u32v>(zero_point));
      store(own.large_bias + j, to_float(bias & ~255));
      store(own.multipliers + j,
            divide(portable::multiply(broadcast<f32v>(p_.a_parameters.scales), scales),
                   splat<f32v>(codes_.scale)));
    }
  }

  const product& p_;
  const panels& b_;
  integer_bias bias_;
  const code_output& codes_;
  const code_product_kernels& kernels_;
  std::size_t width_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
