// A convolution's weights in the forms that its three paths read. A filter is the weights of one
// output channel. Arranged, it is [taps][inputs], which is the order of a channels-last window.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../convert/relayout.hpp"
#include "../product/driver.hpp"
#include "../product/formats/requantizing_format.hpp"
#include "../product/formats/unpacked_format.hpp"
#include "depthwise.hpp"
#include "plan.hpp"
#include "winograd.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// The encoding of the weights: one entry, or one for each filter.
struct filter_encoding {
  dtype type;
  const float* scales;
  std::size_t scale_step;
  const std::int32_t* zero_points;
  std::size_t zero_point_step;
};

inline filter_encoding checked_filter_encoding(const char* operation, const encoded_tensor& w) {
  const parameters& e = w.encoding;
  // One scale along a kernel axis of length 1 is what quantize_weights gives by default, by
  // mistake.
  const std::size_t axis = check_parameters(operation, e, w.dims());
  if (e.count == 1 ? axis >= 2 : axis != 0 || e.block_size != 0) {
    fail(operation,
         {"w needs one scale, or one for each output channel, but its encoding lies along axis ",
          e.axis, ": use per_axis(0, ...), or {.groups = by_axis(0)} in quantize_weights"});
  }
  return {w.type, e.scales, e.count == 1 ? 0U : 1U, e.zero_points, e.same_zero_points ? 0U : 1U};
}

// Copies between w and its arranged filters, in either direction.
QARITH_IF_USED
[[gnu::noinline]] void copy_filters(const conv_plan& plan, const tensor& w, std::byte* arranged,
                                    bool from_w, const context& ctx) {
  // Axis 0 is split into [groups, ONNX's groups within one, filters of one].
  const std::size_t each = plan.outputs / plan.merged;
  const std::size_t step = w.layout->strides[0];
  shape dims{plan.groups, plan.merged, each, w.dims()[1]};
  shape in_w{plan.outputs * step, each * step, step, w.layout->strides[1]};
  shape in_filters{plan.outputs * plan.depth(), each * plan.depth() + w.dims()[1], plan.depth(), 1};
  const layout taps = row_major(plan.kernel);
  for (std::size_t i = 0; i < plan.kernel.rank(); ++i) {
    dims.push_back(plan.kernel[i]);
    in_w.push_back(w.layout->strides[2 + i]);
    in_filters.push_back(taps.strides[i] * plan.inputs);
  }
  const layout layouts[] = {strided(dims, in_w), strided(dims, in_filters)};
  const tensor ends[] = {{w.data, w.type, &layouts[0]}, {arranged, w.type, &layouts[1]}};
  relayout(ends[from_w ? 0 : 1], ends[from_w ? 1 : 0], ctx);
}

QARITH_IF_USED
void arrange_filters(const conv_plan& plan, const tensor& w, const filter_encoding& e,
                     std::byte* arranged, const context& ctx) {
  for (std::size_t m = 0; plan.merged > 1 && plan.depth() != 0 && m < plan.filters(); ++m) {
    std::memset(arranged + m * plan.depth(), e.zero_points[m * e.zero_point_step], plan.depth());
  }
  copy_filters(plan, w, arranged, true, ctx);
}

// w - zw, from arranged filters.
[[gnu::noinline]] inline void centre_filters(const conv_plan& plan, const std::byte* arranged,
                                             const filter_encoding& e, std::int16_t* centred) {
  const std::int32_t flip = sign_shift(e.type, false);
  const std::size_t depth = plan.depth();
  for (std::size_t m = 0; m < plan.filters(); ++m, arranged += depth, centred += depth) {
    const std::int32_t zero_point = e.zero_points[m * e.zero_point_step] + flip;
    std::size_t k = 0;
    for (; k + 8 <= depth; k += 8) {
      using namespace portable;
      const u16v codes = load_as_words(reinterpret_cast<const std::uint8_t*>(arranged) + k);
      store(centred + k, (codes ^ splat<u16v>(flip)) - splat<u16v>(zero_point));
    }
    for (; k < depth; ++k) {
      centred[k] =
          static_cast<std::int16_t>((static_cast<std::int32_t>(arranged[k]) ^ flip) - zero_point);
    }
  }
}

// Makes one group's arranged filters the b of its product.
inline void bind_filters(product& p, const conv_plan& plan, const std::byte* arranged,
                         const filter_encoding& e, std::size_t group) {
  const std::size_t first = group * plan.outputs;
  p.k = plan.depth();
  p.n = plan.outputs;
  p.b = {const_cast<std::byte*>(arranged) + first * p.k, e.type, matrix_strides(1, p.k)};
  p.b_parameters.zero_point = e.zero_points[0];
  if (e.zero_point_step == 0) return;
  p.b_parameters.zero_points = integers_at<std::int32_t>(e.zero_points + first);
  p.b_parameters.zero_point_strides.column = 1;
}

class filter_bank {
 public:
  // The direct path: runs one group's product.
  virtual void multiply(product& p, std::size_t group, const row_source& rows, const epilogue& out,
                        const context& ctx) const = 0;
  // Winograd's path. Null where that would be no faster.
  [[nodiscard]] virtual const winograd_weights* transformed(const window& w,
                                                            double pair_cost) const = 0;

  // The direct path where its kernel requantizes: each group's panels, with `words` as int16.
  // Null where that kernel does not suit the weights, or would be no faster.
  [[nodiscard]] virtual const panels* code_panels(bool /*words*/) const { return nullptr; }

  integer_bias bias = {};  // for that kernel
  filter_encoding encoding = {};
  depthwise_table table;  // the depthwise path

 protected:
  ~filter_bank() = default;
};

// The weights of a single call, which are readied in scratch memory.
QARITH_IF_USED
class given_filters final : public filter_bank {
 public:
  given_filters(const conv_plan& plan, const tensor& w, const filter_encoding& e,
                const bias_values& given_bias, const window& at, std::size_t images,
                double pair_cost, const context& ctx)
      : plan_(plan),
        transforms_(winograd_pays(at, plan.inputs, plan.outputs, pair_cost, images)),
        memory_(ctx, scratch_use::filters, lay_out(nullptr)),
        passes_(prepare(w, e, given_bias, ctx)),
        winograd_memory_(ctx, scratch_use::results, passes_.bytes) {
    if (!transforms_) return;
    transformed_ = transform_weights(passes_, centred_, plan.groups, plan.outputs, plan.inputs,
                                     winograd_memory_.data());
  }

  void multiply(product& p, std::size_t group, const row_source& rows, const epilogue& out,
                const context& ctx) const override {
    bind_filters(p, plan_, arranged_, encoding, group);
    run_product(p, rows, unpacked_format(p, select_gemm_kernels(ctx)), out, ctx);
  }

  [[nodiscard]] const winograd_weights* transformed(const window& /*w*/,
                                                    double /*pair_cost*/) const override {
    return transformed_;
  }

 private:
  std::size_t lay_out(std::byte* place) {
    arena memory(place);
    const std::size_t size = plan_.filters() * plan_.depth();
    arranged_ = memory.take<std::byte>(size);
    centred_ = memory.take<std::int16_t>(plan_.depthwise || transforms_ ? size : 0);
    table_ = memory.take<std::byte>(
        plan_.depthwise ? depthwise_table_bytes(plan_.filters(), plan_.taps) : 0);
    return memory.used();
  }

  winograd_weights prepare(const tensor& w, const filter_encoding& e, const bias_values& given_bias,
                           const context& ctx) {
    encoding = e;
    lay_out(memory_.data());
    arrange_filters(plan_, w, e, arranged_, ctx);
    if (plan_.depthwise || transforms_) centre_filters(plan_, arranged_, e, centred_);
    if (plan_.depthwise) {
      table = fill_depthwise_table(table_, centred_, e.scales, e.scale_step, given_bias,
                                   plan_.filters(), plan_.taps);
    }
    return transforms_ ? plan_passes(centred_, plan_.groups, plan_.outputs, plan_.inputs)
                       : winograd_weights{};
  }

  const conv_plan& plan_;
  bool transforms_;
  std::byte* arranged_ = nullptr;
  std::int16_t* centred_ = nullptr;
  std::byte* table_ = nullptr;
  const winograd_weights* transformed_ = nullptr;
  scratch memory_;
  winograd_weights passes_;
  scratch winograd_memory_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
