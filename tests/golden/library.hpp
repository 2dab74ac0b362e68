// The golden cases' operators, done by qarith.
#pragma once

#include <qarith/qarith.hpp>

#include "golden/cases.hpp"
#include "support/import_file.hpp"

namespace golden {

// A typed copy of a plain tensor, or an output that becomes one.
template <class T>
struct typed {
  explicit typed(const dimensions& dims) : shape(dims), values(oracle::element_count(dims)) {}
  explicit typed(const integers& x) : shape(x.shape), values(x.values.begin(), x.values.end()) {}

  auto view() { return qarith::view(values, shape); }
  integers codes() const { return {shape, {values.begin(), values.end()}}; }
  floats reals() const { return {shape, values}; }

  dimensions shape;
  std::vector<T> values;
};

struct by_library {
  qarith::context context;

  // Each code's bits, followed by those of its value unless that is NaN.
  integers through_float8(const floats& x, const std::vector<float>& scales, bool saturate) const {
    typed<qarith::bfloat16> in(x.shape);
    typed<qarith::float8_e4m3fn> q(x.shape);
    typed<qarith::float16> y(x.shape);
    for (std::size_t i = 0; i < x.values.size(); ++i)
      in.values[i] = qarith::round_to<qarith::bfloat16>(x.values[i]);
    const auto e = qarith::per_axis<qarith::float8_e4m3fn>(1, scales);
    qarith::quantize_linear(in.view(), e, q.view(), {.saturate = saturate}, context);
    qarith::dequantize_linear(q.view(), e, y.view(), context);
    integers bits;
    for (std::size_t i = 0; i < x.values.size(); ++i) {
      bits.values.push_back(q.values[i].bits);
      if (q.values[i].bits % 128 != 127) bits.values.push_back(y.values[i].bits);
    }
    return bits;
  }

  template <class Code>
  static qarith::axis_encoding<Code> encoding(const parameters& e) {
    if (e.block_size != 0)
      return qarith::blocked<Code>(e.axis, e.block_size, e.scales, e.zero_points);
    return qarith::per_axis<Code>(e.axis, e.scales, e.zero_points);
  }
  template <class Code>
  static parameters plain(const qarith::axis_encoding<Code>& e) {
    return {{e.scales().begin(), e.scales().end()},
            {e.zero_points().begin(), e.zero_points().end()}};
  }
  static auto view(const floats& x) { return qarith::view(x.values, x.shape); }

  // One scale is also tried a value at a time, and must agree.
  integers quantize(const floats& x, const parameters& e) const {
    typed<std::int8_t> y(x.shape);
    const auto scales = encoding<std::int8_t>(e);
    qarith::quantize_linear(view(x), scales, y.view(), context);
    for (std::size_t i = 0; scales.size() == 1 && i < x.values.size(); ++i) {
      if (scales[0].quantize(x.values[i]) != y.values[i]) return {};
    }
    return y.codes();
  }
  integers quantize_int32(const integers& x, const parameters& e) const {
    typed<std::int8_t> y(x.shape);
    qarith::quantize_linear(typed<std::int32_t>(x).view(), encoding<std::int8_t>(e), y.view(),
                            context);
    return y.codes();
  }
  floats dequantize(const integers& q, const parameters& e) const {
    typed<float> y(q.shape);
    typed<std::int8_t> codes(q);
    const auto scales = encoding<std::int8_t>(e);
    qarith::dequantize_linear(codes.view(), scales, y.view(), context);
    for (std::size_t i = 0; scales.size() == 1 && i < y.values.size(); i += 2) {
      y.values[i] = scales[0].dequantize(codes.values[i]);
    }
    return y.reals();
  }

  parameters calibrate_columns(const floats& x, bool symmetric) const {
    const qarith::grouping columns = qarith::by_axis(1);
    return plain(symmetric
                     ? qarith::calibrate_symmetric<std::int8_t>(view(x), columns, {}, context)
                     : qarith::calibrate_asymmetric<std::int8_t>(view(x), columns, {}, context));
  }
  parameters dynamic_rows(const floats& x) const {
    return plain(
        qarith::dynamic_quantize_rows(view(x), typed<std::uint8_t>(x.shape).view(), context));
  }

  integers matmul(const integers& a, const integers& za, const integers& b, const integers& zb,
                  bool packed) const {
    typed<std::uint8_t> left(a);
    typed<std::int8_t> right(b);
    typed<std::int32_t> y({a.shape[0], b.shape[1]});
    const auto rows = qarith::per_row(za.values);
    const auto columns = zb.values.size() == 1 ? qarith::column_zero_points(zb.values[0])
                                               : qarith::per_column(zb.values);
    if (packed) {
      qarith::matmul_integer(left.view(), qarith::packed_weights(right.view(), columns, context),
                             y.view(), {rows}, context);
    } else {
      qarith::matmul_integer(left.view(), right.view(), y.view(), {rows, columns}, context);
    }
    return y.codes();
  }

  qarith::linear make(const layer& l, bool four_bits = false) const {
    qarith::output_options options{.activation = qarith::clip(l.output.low, l.output.high)};
    if (!l.output.bias.empty()) options.bias = l.output.bias;
    const auto& whole = l.output.integer_bias;
    if (!whole.empty()) options.bias = std::vector<std::int32_t>(whole.begin(), whole.end());
    if (four_bits) {
      std::vector<std::uint8_t> bytes((l.b.values.size() + 1) / 2);
      for (std::size_t i = 0; i < l.b.values.size(); ++i) {
        bytes[i / 2] |= static_cast<std::uint8_t>((l.b.values[i] & 0x0F) << i % 2 * 4);
      }
      return qarith::linear(qarith::quantized(qarith::view_as<qarith::int4>(bytes, l.b.shape),
                                              encoding<qarith::int4>(l.b_encoding)),
                            options, context);
    }
    return qarith::linear(
        qarith::quantized(typed<std::int8_t>(l.b).view(), encoding<std::int8_t>(l.b_encoding)),
        options, context);
  }
  floats blocked_layer(const floats& x, const layer& l, bool four_bits) const {
    typed<float> y({x.shape[0], l.b.shape[1]});
    make(l, four_bits)(view(x), y.view(), {}, context);
    return y.reals();
  }
  floats layer_on_floats(const floats& x, const layer& l) const {
    return blocked_layer(x, l, false);
  }
  std::array<floats, 3> imported(const oracle::weight_file& file, const floats& x) const {
    const qarith::block_weights w =
        test::import_file(file, context, [](const auto& v) { return v.data(); });
    const qarith::linear layer(w);
    typed<float> weights({file.k, file.n}), y({x.shape[0], file.n}), finer(y.shape);
    qarith::dequantize_linear(w, weights.view(), context);
    layer(view(x), y.view(), context);
    layer(view(x), finer.view(), {.input_bits = 16}, context);
    return {weights.reals(), y.reals(), finer.reals()};
  }
  floats round_trip_int4(const floats& x, const parameters& e) const {
    std::vector<std::uint8_t> bytes((x.values.size() + 1) / 2);
    const auto codes =
        qarith::quantized(qarith::view_as<qarith::int4>(bytes, x.shape), encoding<qarith::int4>(e));
    typed<float> y(x.shape);
    qarith::quantize_linear(view(x), codes, context);
    qarith::dequantize_linear(codes, y.view(), context);
    return y.reals();
  }
  parameters int4_weight_blocks(const floats& w, std::size_t size) const {
    return plain(
        qarith::quantize_weights<qarith::int4>(view(w), {qarith::by_block(1, size)}, context)
            .encoding);
  }
  floats layer_to_floats(const integers& a, const parameters& e, const layer& l) const {
    typed<float> y({a.shape[0], l.b.shape[1]});
    make(l)(qarith::quantized(typed<std::uint8_t>(a).view(), encoding<std::uint8_t>(e)), y.view(),
            context);
    return y.reals();
  }
  integers layer_on_codes(const integers& a, const parameters& e, const layer& l,
                          const parameters& y_encoding) const {
    typed<std::int8_t> y({a.shape[0], l.b.shape[1]});
    make(l)(qarith::quantized(typed<std::uint8_t>(a).view(), encoding<std::uint8_t>(e)),
            qarith::quantized(y.view(), encoding<std::int8_t>(y_encoding)), {}, context);
    return y.codes();
  }

  // A copy of the codes, which the result owns.
  template <class Code>
  static auto coded(const integers& x, const parameters& e) {
    return qarith::quantized(qarith::view(typed<Code>(x).values, x.shape), encoding<Code>(e));
  }
  static auto output(typed<std::int8_t>& y, const parameters& e) {
    return qarith::quantized(y.view(), encoding<std::int8_t>(e));
  }
  static dimensions dims_of(const qarith::shape& s) { return {s.dims().begin(), s.dims().end()}; }

  // The residual, if there is one, and the layer's own result have y's encoding.
  integers conv(const integers& x, const parameters& e, const layer& l, const oracle::geometry& g,
                const parameters& ey, const integers* r) const {
    const qarith::conv filters(coded<std::int8_t>(l.b, l.b_encoding),
                               {g.strides, g.pads, g.dilations, g.group}, context);
    typed<std::int8_t> y(dims_of(filters.output_shape(x.shape)));
    qarith::code_call_options options;
    if (r != nullptr)
      options.residual = qarith::residual(coded<std::int8_t>(*r, ey), encoding<std::int8_t>(ey));
    filters(coded<std::uint8_t>(x, e), output(y, ey), options, context);
    return y.codes();
  }
  integers combine(const integers& a, const parameters& ea, const integers& b, const parameters& eb,
                   const parameters& ey, bool multiplies) const {
    typed<std::int8_t> y(a.shape);
    const auto left = coded<std::uint8_t>(a, ea);
    const auto right = coded<std::int8_t>(b, eb);
    multiplies ? qarith::qlinear_mul(left, right, output(y, ey), context)
               : qarith::qlinear_add(left, right, output(y, ey), context);
    return y.codes();
  }
  integers recode(const integers& x, const parameters& e, const parameters& ey,
                  bool by_table) const {
    typed<std::int8_t> y(x.shape);
    const auto in = coded<std::uint8_t>(x, e);
    const auto out = output(y, ey);
    const qarith::lookup_table same(in.encoding, out.encoding, [](float v) { return v; });
    by_table ? same(in, out, context) : qarith::requantize(in, out, context);
    return y.codes();
  }
  integers pool(const integers& x, const parameters& e, const oracle::pooling& g, bool averages,
                const parameters& ey) const {
    const qarith::pool_geometry given{g.kernel, g.strides, g.pads, g.dilations};
    typed<std::int8_t> y(dims_of(qarith::pool_output_shape(x.shape, given)));
    const auto in = coded<std::uint8_t>(x, e);
    averages ? qarith::average_pool(in, output(y, ey), given, context)
             : qarith::max_pool(in, output(y, ey), given, context);
    return y.codes();
  }
};

}  // namespace golden
