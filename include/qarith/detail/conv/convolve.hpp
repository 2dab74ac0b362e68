// Chooses the path for each tile of a convolution, and runs it. All paths give the same bits.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../product/epilogues/group_epilogue.hpp"
#include "../product/sources/code_rows.hpp"
#include "../product/sources/window_rows.hpp"
#include "conv_call.hpp"
#include "filters.hpp"
#include "staged_images.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// One tile of a call, with x ready. As a product, it has an image for each batch, a row for each
// output pixel and a column for each output channel of every group. That is what epilogues see.
QARITH_IF_USED
class convolution {
 public:
  [[gnu::noinline]] convolution(const conv_call<>& call, const image_tile& tile, const context& ctx)
      : whole(call.plan.operation),
        plan_(call.plan),
        window_(tile.window),
        ctx_(ctx),
        x_(call.x, tile.x_origin, tile.x_dims),
        y_(call.y, tile.y_origin, tile.y_dims),
        images_(ctx, scratch_use::images, x_, y_) {
    whole.m = pixel_count(window_);
    whole.k = plan_.depth();
    whole.n = plan_.filters();
    whole.add_batch_axis(x_.dims()[0]);
    whole.a.type = x_.type;
    whole.y = rows_of(*images_->y);
    parameters encoding = call.x.encoding;
    const bool per_image = encoding.count > 1;
    if (per_image) {
      encoding.scales += tile.x_origin[0];
      encoding.zero_points += tile.x_origin[0];
      encoding.count = x_.dims()[0];
    }
    is_real(x_.type) ? images_->quantize(call.quantizer, encoding, ctx) : images_->x.copy_in(ctx);
    bind_x(encoding, per_image);
  }

  // What the product writes: the tile of y, or its channels-last copy.
  [[nodiscard]] const tensor& written() { return *images_->y; }
  [[nodiscard]] bool empty() const { return y_.size() == 0; }

  // Settles the path. It may turn the product's batches into rows, so epilogues are made after it.
  void choose_path(const filter_bank& filters, const conv_kernels& kernels) {
    whole.b_parameters.scales = filters.encoding.scales;
    whole.b_parameters.scale_strides.column = filters.encoding.scale_step;
    if (empty() || plan_.depthwise) return;
    transformed_ = filters.transformed(window_, kernels.winograd.pair_cost);
    if (transformed_ != nullptr) return;
    pointwise_ = whole.k == 0 || (is_pointwise(window_) && has_even_rows(*images_->x->layout));
    if (pointwise_) whole.a.strides = rows_of(*images_->x).strides;
    if (whole.a_parameters.scale_strides.batch[0] == 0) fold_batches_into_rows(whole);
  }

  // Where `codes` is given, a kernel that can may requantize to them in place of `out`.
  [[gnu::noinline]] void run(const filter_bank& filters, const conv_kernels& kernels,
                             const epilogue& out, const code_output* codes) {
    if (empty()) return;
    const image_batch x = images_of(*images_->x);
    if (plan_.depthwise) {
      return depthwise_run(whole, x, window_, filters.table, kernels, out,
                           whole.k <= 256 ? codes : nullptr)
          .run(ctx_);
    }
    const bool fuses = codes != nullptr && kernels.to_codes.multiply != nullptr &&
                       transformed_ == nullptr && whole.a_parameters.zero_points.data == nullptr;
    const panels* const code_panels = fuses ? filters.code_panels(kernels.to_codes.words) : nullptr;
    const gemm_kernels& gemm = select_gemm_kernels(ctx_);
    product part = whole;
    part.n = plan_.outputs;
    part.a.type = x.type;
    for (std::size_t g = 0; g < plan_.groups; ++g) {
      image_batch channels = x;
      channels.data += images_->x->size() == 0 ? 0 : g * plan_.inputs;
      channels.channels = plan_.inputs;
      part.a.data = channels.data;
      const group_epilogue shifted(out, g * plan_.outputs);
      const epilogue& mine = g == 0 ? out : shifted;
      if (transformed_ != nullptr) {
        const patch_layout patches(window_, *transformed_);
        run_product(
            part, winograd_rows(part, channels, window_, patches, kernels.winograd),
            winograd_format(part, *transformed_, g, patches, kernels.winograd, gemm.product_cost),
            mine, ctx_);
        continue;
      }
      const code_rows pixels(part);
      const window_rows windows(part, channels, window_, kernels.copy_run,
                                code_panels != nullptr ? nullptr : &gemm);
      const row_source& rows = pointwise_ ? static_cast<const row_source&>(pixels) : windows;
      if (code_panels == nullptr) {
        filters.multiply(part, g, rows, mine, ctx_);
        continue;
      }
      const std::size_t first = g * plan_.outputs;
      part.y.data = whole.y.data + first;
      part.b_parameters.scales = filters.encoding.scales + first * filters.encoding.scale_step;
      const integer_bias bias{
          filters.bias.values != nullptr ? filters.bias.values + first : nullptr,
          filters.bias.large};
      run_product(part, rows,
                  requantizing_format(part, code_panels[g], bias, *codes, kernels.to_codes,
                                      gemm.product_cost),
                  idle_epilogue(), ctx_);
    }
  }

  // Called once nothing can fail.
  void store() { images_->y.copy_out(ctx_); }

  product whole;

 private:
  static matrix_operand rows_of(const tensor& images) {
    matrix_operand rows{images.data, images.type, {pixel_stride(*images.layout), 1}};
    rows.strides.batch[0] = images.layout->strides[0];
    return rows;
  }

  void bind_x(const parameters& encoding, bool per_image) {
    if (encoding.count == 0) return;
    operand_parameters& bound = whole.a_parameters;
    bound.scales = encoding.scales;
    bound.zero_point = encoding.zero_points[0];
    if (!per_image) return;
    bound.zero_points = integers_at<std::int32_t>(encoding.zero_points);
    bound.scale_strides.batch[0] = bound.zero_point_strides.batch[0] = 1;
  }

  const conv_plan& plan_;
  const window& window_;
  const context& ctx_;
  tensor_slice x_, y_;
  in_scratch<staged_images> images_;
  const winograd_weights* transformed_ = nullptr;
  bool pointwise_ =
      false;  // whether each window is one pixel, so that x is the left operand as it lies
};

// Calls `body(convolution, tile)` for each tile, and stores its result. The first tile's epilogue
// validates the options, before any output is written.
template <class Body>
void for_each_conv_tile(const conv_call<>& call, staging_cost cost, const context& ctx,
                        const Body& body) {
  // Winograd's path buffers whole rows. A tile of part of a row is then copied to y.
  constexpr std::size_t max_winograd_width = 512;
  if (call.window.axes[2].output > 2 * max_winograd_width && !call.plan.depthwise &&
      is_winograd_applicable(call.window, call.plan.inputs)) {
    cost.max_width = max_winograd_width;
    cost.output_bytes = most(cost.output_bytes, plain_size(call.y.type));
  }
  const image_tiling<> tiling(call.x.dims(), call.y.dims(), call.window, cost, false, ctx);
  for (std::size_t i = 0; i < tiling.count(); ++i) {
    const image_tile tile = tiling.get_tile(i);
    convolution<> part(call, tile, ctx);
    body(part, tile);
    part.store();
  }
}

}  // namespace qarith::detail::inline QARITH_BUILD
