#include "support/checked_conv.hpp"

#include "support/backends.hpp"
#include "support/typed_operands.hpp"

namespace test {
namespace {

qarith::conv_geometry attributes_of(const geometry& g) {
  return {g.strides, g.pads, g.dilations, g.group};
}

// Also requires that the layer gives its weights back.
qarith::conv make_conv(const coded& w, const geometry& g, const typed_options& options,
                       const qarith::context& context) {
  qarith::conv layer;
  with_byte_type(w.type, [&]<class Code>(Code) {
    const buffer<Code> codes(w.codes, w.memory);
    layer = qarith::conv(qarith::quantized(codes.view(), axis_encoding_of<Code>(w.encoding)),
                         attributes_of(g), options.value, context);
    const auto stored = layer.weights<Code>();
    require_identical(contents(stored.codes), w.codes);
    require_identical(stored.encoding, w.encoding);
  });
  return layer;
}

}  // namespace

integers checked_conv_integer(const coded& x, const coded& w, const geometry& g, layout output) {
  CAPTURE(g.strides, g.pads, g.dilations, g.group, output);
  integers expected =
      oracle::channels_first(oracle::scaled_conv(x.codes, x.encoding, w.codes, w.encoding, g).sums);
  REQUIRE(qarith::conv_output_shape(x.codes.shape, w.codes.shape, attributes_of(g)) ==
          qarith::shape(expected.shape));
  buffer<std::int32_t> y(expected.shape, output);
  with_operand(x, [&](const auto& images) {
    with_operand(w, [&](const auto& filters) {
      on_every_backend([&](const qarith::context& context) {
        qarith::conv_integer(images, filters, y.view(), attributes_of(g), context);
        y.consume(expected);
      });
      if (images.encoding.size() != 1) return;
      qarith::conv_integer(
          images.codes, filters.codes, y.view(), attributes_of(g),
          {images.encoding.zero_points()[0], qarith::per_channel(filters.encoding.zero_points())});
      y.consume(expected);
    });
  });
  return expected;
}

integers checked_conv(const coded& x, const coded& w, const geometry& g, code_type type,
                      const parameters& y_encoding, const layer_options& options) {
  CAPTURE(g.strides, g.pads, g.dilations, g.group, options.memory, w.codes.shape);
  const oracle::product exact = oracle::scaled_conv(x.codes, x.encoding, w.codes, w.encoding, g);
  integers codes =
      oracle::channels_first(oracle::requantize(exact, options.output, y_encoding, type));
  const floats reals = oracle::channels_first(oracle::real_results(exact, options.output));
  const typed_options typed(options.output);
  buffer<float> real_output(reals.shape, options.memory);
  with_code_output(type, y_encoding, codes, options.memory, [&](const auto& y, auto consume) {
    with_operand(x, [&](const auto& images) {
      on_every_backend([&](const qarith::context& context) {
        const qarith::conv layer = make_conv(w, g, typed, context);
        layer(images, y, context);
        consume();
        layer(images, real_output.view(), context);
        real_output.consume(reals);
        with_operand(w, [&](const auto& filters) {
          qarith::qlinear_conv(images, filters, y, attributes_of(g), typed.value, context);
          consume();
        });
      });
    });
  });
  return codes;
}

void check_dynamic_conv(const floats& x, layout memory, bool per_image, const coded& w,
                        const geometry& g, const layer_options& options) {
  CAPTURE(x.shape, w.codes.shape, memory, per_image, g.strides, g.pads, g.dilations, g.group,
          options.memory);
  const parameters e =
      oracle::dynamic_encoding(x, {std::vector<float>(per_image ? x.shape[0] : 1)});
  const floats reals = oracle::channels_first(oracle::real_results(
      oracle::scaled_conv(oracle::quantize(x, e, u8), e, w.codes, w.encoding, g), options.output));
  const parameters y_encoding = oracle::asymmetric_encoding(reals, s8, {{0}});
  const typed_options typed(options.output);
  const buffer<float> images(x, memory);
  buffer<float> real_output(reals.shape, options.memory);
  const qarith::granularity dynamic =
      per_image ? qarith::granularity::per_row : qarith::granularity::per_tensor;
  with_code_output(s8, y_encoding, oracle::quantize(reals, y_encoding, s8), options.memory,
                   [&](const auto& y, auto consume) {
                     on_every_backend([&](const qarith::context& context) {
                       const qarith::conv layer = make_conv(w, g, typed, context);
                       layer(images.view(), real_output.view(), {dynamic}, context);
                       real_output.consume(reals);
                       layer(images.view(), y, {dynamic}, context);
                       consume();
                     });
                   });
}

}  // namespace test
