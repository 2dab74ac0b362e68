// What a `conv` holds.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>

#include "../entry.hpp"
#include "../product/epilogues/output_rules.hpp"
#include "../simd/dispatch.hpp"
#include "filters.hpp"

namespace qarith::detail::inline QARITH_BUILD {

inline constexpr const char* conv_name = "conv";

inline void check_conv_bias(const conv_plan& plan, const bias_values& bias) {
  check_bias_size(plan.operation, bias, plan.filters(), " output channels");
}

// A form of the weights that the first call to want it makes. If two threads do, one keeps the
// other's.
template <class T>
class made_on_use {
 public:
  made_on_use() = default;
  made_on_use(const made_on_use&) = delete;
  made_on_use& operator=(const made_on_use&) = delete;
  ~made_on_use() {
    if (memory_ != nullptr) release{}(memory_);
  }

  // `make(size)` returns memory that starts with a T, and sets its size, which is added to `total`.
  template <class Make>
  const T* get(std::atomic<std::size_t>& total, const Make& make) const {
    std::byte* known = memory_.load(std::memory_order_acquire);
    if (known == nullptr) [[unlikely]] {
      std::size_t size = 0;
      buffer<std::byte> made = make(size);
      if (memory_.compare_exchange_strong(known, made.get())) {
        total += size;
        known = made.release();
      }
    }
    return reinterpret_cast<const T*>(known);
  }

 private:
  mutable std::atomic<std::byte*> memory_ = nullptr;
};

// The panels of each group, and then their codes: w - zw as int16, with a pair of K in each quad.
QARITH_IF_USED
buffer<std::byte> make_word_panels(const conv_plan& plan, const std::int16_t* centred,
                                   std::size_t& size) {
  const std::size_t depth = 2 * plan.depth();  // in bytes
  const std::size_t group_bytes = divide_up(plan.outputs, panel_columns) * panel_bytes(depth);
  const std::size_t codes_at = round_up(plan.groups * sizeof(panels), cache_line);
  buffer<std::byte> memory = make_buffer<std::byte>(size = codes_at + plan.groups * group_bytes);
  std::memset(memory.get(), 0, size);
  for (std::size_t g = 0; g < plan.groups; ++g) {
    const panels& b = *new (memory.get() + g * sizeof(panels)) panels{
        .codes = reinterpret_cast<std::uint8_t*>(memory.get()) + codes_at + g * group_bytes,
        .depth = depth,
        .columns = plan.outputs};
    for (std::size_t j = 0; j < plan.outputs; ++j) {
      std::uint8_t* const column = portable::column_codes(b, j);
      for (std::size_t k = 0; k < depth; k += 2)
        std::memcpy(column + k / 4 * quad_bytes + k % 4, centred++, 2);
    }
  }
  return memory;
}

QARITH_IF_USED
class conv_layer final : public conv_summary, public filter_bank {
 public:
  conv_layer(const encoded_tensor& w, const conv_geometry& attributes, const output_options& given,
             const context& ctx)
      : conv_summary{w.dims(), attributes, w.type}, plan(conv_name, dims, geometry) {
    check_conv_bias(plan, access::state(given.bias));
    options = kept_options(conv_name, given, plan.filters());
    checked_filter_encoding(conv_name, w);
    parameters_ = make_parameters(
        conv_name, 0, 0, {w.encoding.count},
        [&](float* scales, std::int32_t* zero_points, std::size_t count) {
          std::memcpy(scales, w.encoding.scales, 4 * count);
          std::memcpy(zero_points, w.encoding.zero_points, 4 * count);
        },
        w.encoding.precision);
    encoding = checked_filter_encoding(conv_name, {w, *parameters_});
    bytes = sizeof *this + 8 * parameters_->count + 4 * access::state(given.bias).size;
    arranged_ = make_buffer<std::byte>(size());
    arrange_filters(plan, w, encoding, arranged_.get(), ctx);
    plan.depthwise ? make_table() : pack(ctx);
    note_bias(access::state(options.bias));
  }

  void multiply(product& p, std::size_t group, const row_source& rows, const epilogue& out,
                const context& ctx) const override {
    run_product(p, rows, packed_format(p, groups_[group].panels, select_gemm_kernels(ctx), ctx),
                out, ctx);
  }

  // These weights are eight times as large, and only an image tells whether they pay.
  [[nodiscard]] const winograd_weights* transformed(const window& w,
                                                    double pair_cost) const override {
    if (!winograd_pays(w, plan.inputs, plan.outputs, pair_cost, 0)) return nullptr;
    return transformed_.get(bytes, [&](std::size_t& made_bytes) {
      const buffer<std::int16_t> centred = centre(unpack_filters().get());
      const winograd_weights u = plan_passes(centred.get(), plan.groups, plan.outputs, plan.inputs);
      buffer<std::byte> memory = make_buffer<std::byte>(made_bytes = u.bytes);
      transform_weights(u, centred.get(), plan.groups, plan.outputs, plan.inputs, memory.get());
      return memory;
    });
  }

  [[nodiscard]] const panels* code_panels(bool words) const override {
    const std::size_t depth = plan.depth();
    if (depth == 0 || depth > always_safe_depth || (bias.large && depth > 256)) return nullptr;
    if (!words)
      return encoding.zero_point_step == 0 && byte_panels_[0].zero_point == 128 ? byte_panels_.get()
                                                                                : nullptr;
    // Beyond these sizes, AVX2's other loops repay the time that they take to plan each tile.
    if (plan.outputs > 32 && depth > (plan.outputs > 64 ? 28 : 64)) return nullptr;
    return word_panels_.get(bytes, [&](std::size_t& made_bytes) {
      return make_word_panels(plan, centre(unpack_filters().get()).get(), made_bytes);
    });
  }

  [[nodiscard]] QARITH_SETUP owned_codes unpack() const {
    const layout l = row_major(dims);
    const shared_storage codes = allocate_shared(l.size);
    copy_filters(plan, {static_cast<std::byte*>(codes.memory.get()), type, &l},
                 plan.depthwise ? arranged_.get() : unpack_filters().get(), false, {});
    return {codes.memory, type, dims, parameters_};
  }

  const conv_plan plan;
  output_options options;

 private:
  struct packed_group {
    packed_panels panels;
    shared_storage storage;
  };

  [[nodiscard]] std::size_t size() const { return plan.filters() * plan.depth(); }

  void pack(const context& ctx) {
    const std::size_t count = plan.filters() == 0 ? 0 : plan.groups;
    groups_ = std::make_unique<packed_group[]>(count);
    byte_panels_ = make_buffer<panels>(count);
    for (std::size_t g = 0; g < count; ++g) {
      product p(conv_name);
      bind_filters(p, plan, arranged_.get(), encoding, g);
      groups_[g].panels = pack_panels(p, select_gemm_kernels(ctx), select_column_packer(ctx),
                                      groups_[g].storage, ctx);
      bytes += groups_[g].storage.bytes;
      new (&byte_panels_[g]) panels(*groups_[g].panels.slices);
    }
    arranged_.reset();
  }

  void note_bias(const bias_values& given) {
    if (given.type != dtype::int32) return;
    bias.values = static_cast<const std::int32_t*>(given.data);
    const auto room =
        INT32_MAX -
        static_cast<std::int64_t>(least(plan.depth(), always_safe_depth + 1)) * 255 * 255;
    for (std::size_t m = 0; m < plan.filters(); ++m) {
      bias.large = bias.large || bias.values[m] > room || bias.values[m] < -room;
    }
  }

  void make_table() {
    const std::size_t table_bytes = depthwise_table_bytes(plan.filters(), plan.taps);
    table_ = make_buffer<std::byte>(table_bytes);
    table = fill_depthwise_table(table_.get(), centre(arranged_.get()).get(), encoding.scales,
                                 encoding.scale_step, access::state(options.bias), plan.filters(),
                                 plan.taps);
    bytes += size() + table_bytes;
  }

  [[nodiscard]] buffer<std::int16_t> centre(const std::byte* arranged) const {
    buffer<std::int16_t> centred = make_buffer<std::int16_t>(size());
    centre_filters(plan, arranged, encoding, centred.get());
    return centred;
  }

  [[nodiscard]] buffer<std::byte> unpack_filters() const {
    buffer<std::byte> arranged = make_buffer<std::byte>(size());
    const layout l = strided({plan.depth(), plan.outputs}, {1, plan.depth()});
    for (std::size_t g = 0; l.size != 0 && g < plan.groups; ++g) {
      unpack_panels(groups_[g].panels, {arranged.get() + g * l.size, type, &l});
    }
    return arranged;
  }

  shared_parameters parameters_;
  std::unique_ptr<packed_group[]> groups_;
  buffer<std::byte> arranged_, table_;  // kept only by a depthwise layer
  buffer<panels> byte_panels_;          // each group's first slice
  made_on_use<winograd_weights> transformed_;
  made_on_use<panels> word_panels_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
