// The sources of rows for weights in blocks: each block of each row has its own scale. All rows are
// usually readied before any product starts, so that an error leaves y untouched, and so that
// threads which share a row do not each quantize it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../../convert/staging.hpp"
#include "../../core/parallel.hpp"
#include "../../core/parameters.hpp"
#include "../../kernels/block_contract.hpp"
#include "../../platform/float_state.hpp"
#include "../parts.hpp"
#include "../product.hpp"

namespace qarith::detail::inline QARITH_BUILD {

QARITH_IF_USED
class block_rows final : public row_source {
 public:
  // With room for `rows` rows of x: all of them, unless only quantize_strip is called.
  block_rows(const product& p, const block_plan& plan, std::size_t rows, arena& memory)
      : p_(p),
        plan_(plan),
        stride_(plan.row_bytes()),
        blocks_(plan.weights.blocks),
        count_(rows * plan.bytes_per_code),
        codes_(memory.take<std::uint8_t>((count_ + spare_block_rows) * stride_)),
        terms_(memory.take<block_term>((count_ + spare_block_rows) * blocks_)) {
    cost = 64;
  }

  // What a thread needs to quantize a row.
  float* take_spare(arena& memory) const {
    return memory.take<float>(p_.k + (plan_.order != nullptr ? plan_.weights.depth : 0));
  }

  // A row with NaN or infinity gets NaN for a result if `spreads_nan`, and is an error if not.
  void quantize(const tensor& x, bool spreads_nan, const context& ctx) const {
    std::atomic<bool> finite = true;
    for_each_row(
        ctx, [&](arena& memory) { return take_spare(memory); },
        [&](float* spare, std::size_t i) {
          if (!quantize_row(x, i, i, spare, ctx)) finite = false;
        });
    if (!finite) settle_bad_scales(spreads_nan);
  }

  // The same on this thread, for the rows of x from `first` on. NaN spreads.
  void quantize_strip(const tensor& x, std::size_t first, float* spare, const context& ctx) const {
    clear_spare_rows();
    bool finite = true;
    for (std::size_t i = 0; i * plan_.bytes_per_code < count_; ++i) {
      if (!quantize_row(x, first + i, i, spare, ctx)) finite = false;
      finish_rows(i);
    }
    if (!finite) settle_bad_scales(true);
  }

  // For an x that is quantized already, in the weights' blocks.
  void take_codes(const encoded_tensor& x, const context& ctx) const {
    const parameters& e = x.encoding;
    const std::size_t size = plan_.weights.block_size;
    const bool same_blocks = check_parameters(p_.operation, e, x.dims()) + 1 == x.rank() &&
                             (e.block_size == size || least(e.block_size, size) >= p_.k);
    if (plan_.order != nullptr) {
      fail(p_.operation,
           {"these weights take floats, not codes: their g_idx or group size rearranges K"});
    }
    if (x.type != dtype::int8 || (e.count != 1 && !same_blocks) || !e.same_zero_points ||
        (e.count != 0 && *e.zero_points != 0)) {
      fail(p_.operation, {"4-bit and blocked weights take floats, not codes, except "
                          "those that dynamic_quantize_blocks gives for blocks of ",
                          size});
    }
    const auto make = [&](arena& memory) { return memory.take<std::byte>(p_.k); };
    for_each_row(ctx, make, [&](std::byte* spare, std::size_t i) {
      const block_row to = row(i);
      std::memcpy(to.codes, read_plain(x, i * p_.k, p_.k, spare), p_.k);
      std::memset(to.codes + p_.k, 0, round_up(p_.k, cache_line) - p_.k);
      for (std::size_t g = 0; g < blocks_; ++g)
        to.terms[g].scale = e.scales[e.count == 1 ? 0 : i * blocks_ + g];
    });
  }

  lhs_rows fetch(const region& strip, std::byte* /*scratch*/) const override {
    const std::size_t first = (strip.batch * p_.m + strip.rows.begin) * plan_.bytes_per_code;
    return {.codes = codes_ + first * stride_,
            .type = dtype::int8,
            .row_stride = stride_,
            .column_stride = 1,
            .terms = terms_ + first * blocks_};
  }

 private:
  [[nodiscard]] block_row row(std::size_t i) const {
    return {codes_ + i * stride_ + plan_.kernels.arranged_bytes, terms_ + i * blocks_};
  }

  // `fill` writes the codes and scales of one row of x, and this adds what follows from them.
  template <class Make, class Fill>
  void for_each_row(const context& ctx, const Make& make, const Fill& fill) const {
    if (p_.k == 0) return;
    clear_spare_rows();
    const std::size_t rows = p_.batches * p_.m;
    const std::size_t parts =
        count_parts(ctx, static_cast<double>(rows * p_.k), elements_worth_a_thread / 8);
    run_workers(ctx, least(parts, most(rows, 1)), make, [&](auto spare, std::size_t part) {
      const default_float_state state;
      const interval mine = share(rows, 1, part, least(parts, most(rows, 1)));
      for (std::size_t i = mine.begin; i < mine.end; ++i) {
        fill(spare, i);
        finish_rows(i);
      }
    });
  }

  // A scale that was left in this memory might be subnormal, and so slow.
  void clear_spare_rows() const {
    std::memset(terms_ + count_ * blocks_, 0, spare_block_rows * blocks_ * sizeof(block_term));
  }

  // Row `source` of x becomes row i here. Returns whether it is finite.
  bool quantize_row(const tensor& x, std::size_t source, std::size_t i, float* spare,
                    const context& ctx) const {
    const float* values = read_floats(x, source * p_.k, p_.k, spare, ctx);
    if (plan_.order != nullptr) values = reordered(values, spare + p_.k);
    const std::size_t first = i * plan_.bytes_per_code;
    const block_row low = row(first + 1);
    return plan_.row_kernels.quantize(values, plan_.weights, row(first),
                                      plan_.bytes_per_code == 2 ? &low : nullptr);
  }

  void settle_bad_scales(bool spreads_nan) const {
    for (std::size_t i = 0; i < count_ * blocks_; ++i) {
      float& scale = terms_[i].scale;
      if (is_finite(scale)) continue;
      if (!spreads_nan) {
        fail(p_.operation, {"row ", i / blocks_ / plan_.bytes_per_code, " holds ",
                            is_nan(scale) ? "NaN" : "infinity", ": a scale needs a finite range"});
      }
      std::memcpy(&scale, &nan_bits, sizeof scale);
    }
  }

  // With 16-bit activations, each row of x is two here.
  void finish_rows(std::size_t i) const {
    for (std::size_t j = 0; j < plan_.bytes_per_code; ++j) finish_row(i * plan_.bytes_per_code + j);
  }

  void finish_row(std::size_t i) const {
    const block_kernels& kernels = plan_.kernels;
    std::uint8_t* const start = codes_ + i * stride_;
    plan_.row_kernels.add_up(row(i), plan_.weights,
                             plan_.weights.zero_point - kernels.weight_offset,
                             reinterpret_cast<std::int16_t*>(start + plan_.sub_sums_at()));
    if (kernels.arrange != nullptr)
      kernels.arrange(row(i).codes, 0, start, round_up(plan_.weights.depth, plan_.weights.step));
  }

  const float* reordered(const float* x, float* to) const {
    for (std::size_t i = 0; i < plan_.weights.depth; ++i)
      to[i] = plan_.order[i] < p_.k ? x[plan_.order[i]] : 0;
    return to;
  }

  const product& p_;
  const block_plan& plan_;
  std::size_t stride_, blocks_, count_;
  std::uint8_t* codes_;
  block_term* terms_;
};

// The same a strip at a time, for floats with too many rows to hold. No row may be an error.
QARITH_IF_USED
class block_strips final : public row_source {
 public:
  static bool suits(const product& p, const block_plan& plan) {
    const std::size_t rows = p.batches * p.m;
    return p.k != 0 && rows >= 1024 && rows > (std::size_t{2} << 20) / plan.row_bytes();
  }

  block_strips(const product& p, const block_plan& plan, const tensor& x, const context& ctx)
      : p_(p), plan_(plan), x_(x), ctx_(ctx) {
    cost = 64;
  }

  [[nodiscard]] std::size_t scratch_bytes(const tiling& sizes) const override {
    arena memory;
    block_rows(p_, plan_, sizes.rows, memory).take_spare(memory);
    return memory.used();
  }

  lhs_rows fetch(const region& strip, std::byte* scratch) const override {
    arena memory(scratch);
    const block_rows rows(p_, plan_, strip.rows.size(), memory);
    rows.quantize_strip(x_, strip.batch * p_.m + strip.rows.begin, rows.take_spare(memory), ctx_);
    return rows.fetch({}, nullptr);
  }

 private:
  const product& p_;
  const block_plan& plan_;
  const tensor& x_;
  const context& ctx_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
