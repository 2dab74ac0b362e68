// The epilogue that applies the scales, the bias and the activation, and stores floats or codes.
// kernels/epilogues.inl has the arithmetic; this gathers what that needs for each tile.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../../convert/staging.hpp"
#include "../../kernels/layer_contract.hpp"
#include "../parts.hpp"
#include "../product.hpp"
#include "output_rules.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

class scaled_epilogue final : public epilogue {
 public:
  // Throws if the options do not suit the product, whose operands may be swapped only afterwards.
  // `y_encoding` is read only if y is codes.
  [[gnu::noinline]] scaled_epilogue(const product& p, const output_options& options,
                                    const parameters& y_encoding, const output_kernels& kernels)
      : p_(p), bias_(access::state(options.bias)), wraps_(options.on_overflow == overflow::wrap) {
    const clip_limits& limits = access::state(options.activation);
    check_bias_size(p.operation, bias_, p.n);
    check_activation(p.operation, limits);
    validate_overflow(p.operation, options.on_overflow);
    if (bias_.type == dtype::int32 && !has_one_unit(p)) {
      fail(p.operation,
           {"an int32 bias needs input codes with one scale, and weights whose scales vary only by "
            "column; give the bias as floats"});
    }
    rule_ = {clips(limits), limits.low_bits, limits.high_bits, {}, 0};
    if (bias_.type == dtype::int32 && !wraps_) {
      // Stored accumulators may have any value.
      const std::uint64_t largest =
          p.a.type == dtype::int32 ? UINT32_MAX : std::uint64_t{p.k} * 255 * 255;
      rule_.largest_sum = static_cast<std::uint32_t>(least<std::uint64_t>(largest, 1U << 31));
    }
    if (is_real(p.y.type)) {
      write_ = p.y.type == dtype::float32 ? kernels.to_floats : kernels.to_halves;
    } else if (is_real(p.a.type) || bias_.type == dtype::float32) {
      write_ = kernels.to_quantized_floats;
      rule_.codes = checked_code_output(p.operation, y_encoding, p.y.type, {});
    } else {
      write_ = kernels.to_requantized_codes;
      requantizes_ = true;
      rule_.codes = checked_code_output(p.operation, y_encoding, p.y.type, limits);
    }
  }

  // The output codes, if they come from the accumulators with one multiplier. Otherwise null.
  [[nodiscard]] const code_output* requantized_codes() const {
    return requantizes_ ? &rule_.codes : nullptr;
  }

  [[nodiscard]] std::size_t scratch_bytes(const tiling& sizes) const override {
    const std::size_t width = round_up(sizes.columns, kernel_step);
    const bool needs_spare = p_.y.strides.column != 1 || sizes.depth < p_.k;
    return (2 + (needs_spare ? 2 * sizes.band : 0)) * width * sizeof(float);
  }

  void begin(const region& slab, std::byte* scratch) const override {
    const arrays to = arrays_in(scratch, slab);
    const std::size_t first = slab.columns.begin;
    const std::size_t count = slab.columns.size();
    const matrix_strides& s = p_.b_parameters.scale_strides;
    gather(to.scales, p_.b_parameters.scales + p_.offset(s, slab.batch, 0, first), s.column, count);
    if (bias_.size == 0) return;
    // With the operands swapped, the bias of the only column serves a whole row.
    const std::size_t step = p_.swapped ? 0 : bias_.step;
    gather(to.bias, static_cast<const std::byte*>(bias_.data) + first * step * 4, step, count);
  }

  // Floats are as wide as sums, and the kernel reads whole panels of them.
  [[nodiscard]] sum_tile offer(const region& band) const override {
    const bool fits = p_.y.type == dtype::float32 && p_.y.strides.column == 1 &&
                      band.columns.size() % panel_columns == 0;
    return {fits ? output_at(band) : nullptr, p_.y.strides.row};
  }

  void finish(const region& band, const sum_tile& sums, std::byte* scratch) const override {
    finish_into(band, sums, scratch, output_at(band), p_.y.strides.row);
  }

  // The same, to rows that start at `out` and are `stride` elements apart.
  void finish_into(const region& band, const sum_tile& sums, std::byte* scratch, std::byte* out,
                   std::size_t stride) const {
    const arrays in = arrays_in(scratch, band);
    const matrix_strides& s = p_.a_parameters.scale_strides;
    finished_tile t{
        sums.data,
        sums.stride,
        sums.type == sum_type::float32 ? tile_contents::scaled_sums : tile_contents::accumulators,
        band.rows.size(),
        band.columns.size(),
        p_.a_parameters.scales + p_.offset(s, band.batch, band.rows.begin, 0),
        s.row,
        in.scales,
        bias_.type == dtype::int32 ? static_cast<const std::int32_t*>(in.bias) : nullptr,
        bias_.type == dtype::float32 ? static_cast<const float*>(in.bias) : nullptr,
        out,
        stride};
    if (sums.type == sum_type::int64) round_long_sums(sums, t, in);
    if (p_.y.strides.column == 1) return write_(t, rule_);
    write_scattered(t, in);
  }

 private:
  // An entry for each column of a slab, padded to a multiple of kernel_step, then two spare tiles.
  struct arrays {
    std::size_t width;
    float* scales;
    void* bias;
    float* spare;
  };

  static arrays arrays_in(std::byte* scratch, const region& slab) {
    const std::size_t width = round_up(slab.columns.size(), kernel_step);
    auto* const floats = reinterpret_cast<float*>(scratch);
    return {width, floats, floats + width, floats + 2 * width};
  }

  [[nodiscard]] std::byte* output_at(const region& band) const {
    return p_.y.data + p_.offset(p_.y.strides, band.batch, band.rows.begin, band.columns.begin) *
                           plain_size(p_.y.type);
  }

  // Copies 4-byte entries, and pads them with zeros. Whatever lies past a tile's last column then
  // comes out as 0, which takes no kernel down a slow path.
  [[gnu::noinline]] static void gather(void* to, const void* from, std::size_t step,
                                       std::size_t count) {
    auto* const out = static_cast<std::byte*>(to);
    if (step != 0) {
      copy_strided(out, 1, from, step, count, 4);
    } else {
      std::uint32_t entries[16];
      for (std::uint32_t& entry : entries) std::memcpy(&entry, from, 4);
      for (std::size_t j = 0; j < count; j += 16) std::memcpy(out + 4 * j, entries, sizeof entries);
    }
    if (count % kernel_step == 0) return;
    std::memset(out + 4 * count, 0, 4 * (kernel_step - count % kernel_step));
  }

  // Replaces 64-bit sums by f32(sum + bias). A double holds that integer exactly.
  [[gnu::noinline]] void round_long_sums(const sum_tile& sums, finished_tile& t,
                                         const arrays& in) const {
    for (std::size_t r = 0; r < t.rows; ++r) {
      for (std::size_t j = 0; j < in.width; ++j) {
        std::int64_t sum = j < t.columns ? sums.accumulator(r, j) : 0;
        if (t.integer_bias != nullptr) sum += t.integer_bias[j];
        if (wraps_) sum = static_cast<std::int32_t>(sum);
        in.spare[r * in.width + j] = ieee::narrow(static_cast<double>(sum));
      }
    }
    t.holds = tile_contents::biased_sums;
    t.sums = in.spare;
    t.stride = in.width;
  }

  // For an output whose columns are not adjacent.
  [[gnu::noinline]] void write_scattered(finished_tile t, const arrays& in) const {
    const std::size_t size = plain_size(p_.y.type);
    auto* const out = static_cast<std::byte*>(t.out);
    auto* const spare = reinterpret_cast<std::byte*>(in.spare + t.rows * in.width);
    t.out = spare;
    t.out_stride = in.width;
    write_(t, rule_);
    copy_matrix(out, {p_.y.strides.row, p_.y.strides.column}, spare, {in.width, 1}, t.rows,
                t.columns, size);
  }

  const product& p_;
  const bias_values& bias_;
  bool wraps_;
  bool requantizes_ = false;
  output_rule rule_;
  output_kernel write_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
