// What a `linear` holds. Each kind of weights joins its own source of rows and weight format to the
// driver, so a program compiles only the kinds that it makes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../convert/ranges.hpp"
#include "../entry.hpp"
#include "../simd/dispatch.hpp"
#include "binding.hpp"
#include "driver.hpp"
#include "epilogues/residual_site.hpp"
#include "epilogues/scaled_epilogue.hpp"
#include "formats/block_format.hpp"
#include "formats/encoded_blocks.hpp"
#include "formats/panel_format.hpp"
#include "sources/block_rows.hpp"
#include "sources/code_rows.hpp"
#include "sources/float_rows.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail {

// One call of a layer. It brings the kernels that depend on the types of x and y, so that those are
// compiled only for the calls that a program makes.
struct layer_call {
  const encoded_tensor& x;
  const encoded_tensor& y;
  granularity dynamic;
  std::size_t input_bits;
  const residual_state* residual;  // or null
  output_kernels output;
  decltype(gemm_kernels::pack_rows) pack_rows;  // set only if x is codes
  // These two are set only if x is floats.
  range_kernels ranges;
  row_quantizer quantizer;
};

class layer_state : public weights_summary {
 public:
  virtual void run(const layer_call& call, const context& ctx) const = 0;

  const packed_blocks* blocks = nullptr;  // null in a panel_layer
  given_encoding given = {};              // of the weights

 protected:
  QARITH_INLINE layer_state() : weights_summary{} {}
  QARITH_INLINE ~layer_state() = default;
};

inline namespace QARITH_BUILD {

inline constexpr const char* linear_name = "linear";

struct layer_product : product {
  layer_product() : product(linear_name) { in_layer = true; }
};

// What every kind of layer has beside its codes: the bias and the activation.
class basic_layer : public layer_state {
 protected:
  QARITH_SETUP basic_layer(const product& p, const output_options& options)
      : options_(kept_options(linear_name, options, p.n)) {
    layout = row_major({p.k, p.n});
    type = p.b.type;
    bytes = sizeof *this + access::state(options.bias).size * 4;
  }
  ~basic_layer() = default;

  void bind(product& p, const layer_call& call) const {
    bind_operands(p, call.x, tensor{nullptr, type, &layout}, call.y);
  }

  // Runs the product with the epilogue that the call needs.
  QARITH_INLINE void finish(const product& p, const row_source& rows, const weight_format& weights,
                            const layer_call& call, const context& ctx) const {
    if (call.residual != nullptr) [[unlikely]]
      return finish_with_residual(p, rows, weights, call, ctx);
    run_product(p, rows, weights, scaled_epilogue(p, options_, call.y.encoding, call.output), ctx);
  }

  [[gnu::noinline]] void finish_with_residual(const product& p, const row_source& rows,
                                              const weight_format& weights, const layer_call& call,
                                              const context& ctx) const {
    shape result = call.x.dims();
    result[result.rank() - 1] = p.n;
    with_residual(*call.residual, {p, options_, call.output, call.y, result, nullptr, ctx},
                  [&](const epilogue& out) { run_product(p, rows, weights, out, ctx); });
  }

  // Whether a row of x that holds NaN or infinity can give a row of NaN, and so is no error.
  static bool spreads_nan(const layer_call& call) {
    return call.dynamic == granularity::per_row && is_real(call.y.type);
  }

  output_options options_;
};

// 8-bit weights with one scale, or one for each column.
QARITH_IF_USED
class panel_layer final : public basic_layer {
 public:
  QARITH_SETUP panel_layer(const product& p, dtype precision, const output_options& options,
                           const context& ctx)
      : basic_layer(p, options),
        weights_(pack_panels(p, select_gemm_kernels<false>(ctx), select_column_packer(ctx),
                             storage_, ctx)),
        scale_step_(p.b_parameters.scale_strides.column) {
    given.precision = precision;
    const std::size_t count = scale_step_ == 0 ? 1 : p.n;
    scale_storage_ = allocate_shared(count * sizeof(float));
    copy_strided(scale_storage_.memory.get(), 1, p.b_parameters.scales, 1, count, sizeof(float));
    bytes += storage_.bytes + scale_storage_.bytes;
  }

  void run(const layer_call& call, const context& ctx) const override {
    if (call.input_bits != 8)
      fail(linear_name, {"only 4-bit and blocked weights take an input_bits other than 8"});
    layer_product p;
    bind(p, call);
    p.b_parameters.scales = own_scales();
    p.b_parameters.scale_strides.column = scale_step_;
    if (!is_real(call.x.type)) {
      bind_encoding(p, along::rows, call.x.dims(), call.x.encoding);
      return multiply(p, code_rows(p), call, ctx);
    }
    // Every range is found before any product starts, so that an error leaves y untouched.
    const bool per_row = call.dynamic == granularity::per_row && p.k != 0;
    in_scratch<dynamic_parameters> found(ctx, scratch_use::operands,
                                         per_row ? row_groups(call.x.dims()) : value_groups{});
    bind_encoding(p, along::rows, call.x.dims(),
                  found->find(linear_name, call.ranges, call.x, spreads_nan(call), ctx));
    multiply(p, float_rows(p, call.quantizer), call, ctx);
  }

  // Writes the row-major [K, N] codes, and returns their encoding.
  [[nodiscard]] QARITH_SETUP shared_parameters unpack(const tensor& codes) const {
    unpack_panels(weights_, codes);
    const bool single = scale_step_ == 0 && weights_.slices->zero_points == nullptr;
    return make_parameters(
        linear_name, 1, 0, {single ? 1 : layout.dims[1]},
        [&](float* scales, std::int32_t* zero_points, std::size_t count) {
          for (std::size_t j = 0; j < count; ++j) {
            scales[j] = own_scales()[j * scale_step_];
            zero_points[j] = unpack_zero_point(weights_, type, j);
          }
        },
        given.precision);
  }

  // Writes up to a multiple of four values. It needs a default_float_state.
  void dequantize_column(std::size_t j, float* out) const {
    using namespace portable;
    const std::int32_t zero_point = unpack_zero_point(weights_, type, j) + sign_shift(type, false);
    const f32v scale = broadcast<f32v>(&own_scales()[j * scale_step_]);
    const panels* from = weights_.slices;
    for (std::size_t done = 0; done < layout.dims[0]; done += from++->depth) {
      const std::uint8_t* const codes = column_codes(*from, j);
      for (std::size_t k = 0; k < from->depth; k += 4) {
        store(out + done + k,
              portable::multiply(to_float(load_widened(codes + k * panel_columns) - zero_point),
                                 scale));
      }
    }
  }

 private:
  [[nodiscard]] const float* own_scales() const {
    return static_cast<const float*>(scale_storage_.memory.get());
  }

  [[gnu::noinline]] void multiply(product& p, const row_source& rows, const layer_call& call,
                                  const context& ctx) const {
    fold_batches_into_rows(p);
    gemm_kernels kernels = select_gemm_kernels<false>(ctx);
    kernels.pack_rows = call.pack_rows;
    finish(p, rows, packed_format(p, weights_, kernels, ctx), call, ctx);
  }

  shared_storage storage_;
  packed_panels weights_;
  std::size_t scale_step_;  // 0 where the columns share one scale
  shared_storage scale_storage_;
};

// Weights in blocks along K, or weights of under 8 bits that are one block. They are one of Kinds.
template <unsigned Kinds>
class block_layer final : public basic_layer {
 public:
  block_layer(const product& p, packed_blocks weights, const given_encoding& encoding,
              const output_options& options)
      : basic_layer(p, options), weights_(std::move(weights)) {
    if (access::state(options.bias).type == dtype::int32) {
      fail(linear_name, {"4-bit and blocked weights take a float bias, not an int32 bias"});
    }
    bytes += weights_.storage.bytes;
    block_size = weights_.panels.block_size;
    blocks = &weights_;
    given = encoding;
  }

  void run(const layer_call& call, const context& ctx) const override {
    if (call.dynamic != granularity::per_row) {
      fail(linear_name,
           {"4-bit and blocked weights quantize each block of each row, never per_tensor"});
    }
    if (call.input_bits != 8 && call.input_bits != 16)
      fail(linear_name, {"input_bits is ", call.input_bits, " but must be 8 or 16"});
    layer_product p;
    bind(p, call);
    if (call.x.size() == 0 && call.y.size() == 0) return;  // their other axes may be huge
    fold_batches_into_rows(p);
    block_panels b = weights_.panels;
    if (p.k == 0) b.blocks = 0;
    const block_plan plan{b, weights_.order, select_block_kernels<Kinds>(b, ctx),
                          select_block_row_kernels(ctx), call.input_bits / 8};
    const block_format format(p, plan, options_.on_overflow == overflow::wrap);
    const bool from_codes = facts(call.x.type).bits == 8;
    p.a.type = dtype::float32;  // output codes are the float output, quantized, whatever x was
    if (!from_codes && spreads_nan(call) && block_strips<>::suits(p, plan)) {
      return finish(p, block_strips(p, plan, call.x, ctx), format, call, ctx);
    }
    in_scratch<block_rows<>> rows(ctx, scratch_use::operands, p, plan, p.batches * p.m);
    from_codes ? rows->take_codes(call.x, ctx) : rows->quantize(call.x, spreads_nan(call), ctx);
    finish(p, *rows, format, call, ctx);
  }

 private:
  packed_blocks weights_;
};

template <unsigned Kinds>
shared_weights make_block_layer(const product& p, const encoded_tensor& w,
                                const output_options& options, const context& ctx) {
  const block_shape blocks = checked_blocks(linear_name, w);
  const encoded_reader reader(w);
  return std::make_shared<block_layer<Kinds>>(
      p,
      pack_blocks(plan_block_panels(blocks, reader.form(), p.n), nullptr, reader,
                  select_column_packer(ctx), ctx),
      given_encoding{w.encoding.block_size, w.encoding.count, w.encoding.precision}, options);
}

}  // namespace QARITH_BUILD
}  // namespace qarith::detail
QARITH_SIMPLE_END
