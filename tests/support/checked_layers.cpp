#include <optional>

#include "support/backends.hpp"
#include "support/checked.hpp"
#include "support/typed_operands.hpp"

namespace test {
namespace {

// Also requires that the layer gives its weights back.
qarith::linear make_layer(const coded& b, const typed_options& options,
                          const qarith::context& context) {
  CAPTURE(b.codes.shape, b.type.min, b.encoding.scales.size(), b.encoding.block_size, b.memory);
  std::optional<qarith::linear> layer;
  with_weight_type(b.type, [&]<class Code>(Code) {
    const buffer<Code> codes(b.codes, b.memory);
    layer.emplace(qarith::quantized(codes.view(), axis_encoding_of<Code>(b.encoding)),
                  options.value, context);
    const auto stored = layer->weights<Code>();
    require_identical(contents(stored.codes), b.codes);
    require_identical(stored.encoding, b.encoding);
  });
  return layer.value();
}

// Hands `steps` the library's accumulators, once they are checked, and `fused` the layer.
template <class Steps, class Fused>
void for_each_route(const coded& a, const coded& b, const integers& sums,
                    const layer_options& options, Steps steps, Fused fused) {
  const typed_options typed(options.output);
  const buffer<std::int32_t> stored(sums, options.memory);
  buffer<std::int32_t> computed(sums.shape);
  on_every_backend([&](const qarith::context& context) {
    with_operand(a, [&](const auto& left) {
      with_operand(b, [&](const auto& right) {
        qarith::matmul_integer(left, right, computed.view(), {}, context);
        computed.consume(sums);
        steps(left, right, stored.view(), typed.value, context);
      });
      INFO("linear");
      if (b.codes.shape.size() == 2) fused(make_layer(b, typed, context), left, context);
    });
  });
}

// Requires `expected` of a layer on floats, and its codes when the output is quantized.
void require_of_floats(const floats& x, layout memory, bool per_row, const coded& b,
                       const layer_options& options, const floats& expected) {
  CAPTURE(x.shape, memory, per_row, options.memory);
  const typed_options typed(options.output);
  const buffer<float> input(x, memory);
  const qarith::linear_call_options call{per_row ? qarith::granularity::per_row
                                                 : qarith::granularity::per_tensor};
  const code_type type = b.type.min < 0 ? s8 : u8;
  const parameters y_encoding = oracle::asymmetric_encoding(expected, type, {{0}});
  buffer<float> reals(expected.shape, options.memory);
  with_code_output(type, y_encoding, oracle::quantize(expected, y_encoding, type), options.memory,
                   [&](const auto& y, auto consume) {
                     on_every_backend([&](const qarith::context& context) {
                       const qarith::linear layer = make_layer(b, typed, context);
                       layer(input.view(), reals.view(), call, context);
                       reals.consume(expected);
                       layer(input.view(), y, call, context);
                       consume();
                     });
                   });
}

}  // namespace

floats checked_layer(const coded& a, const coded& b, const layer_options& options) {
  const oracle::product exact = oracle::scaled_matmul(a.codes, a.encoding, b.codes, b.encoding);
  floats expected = oracle::real_results(exact, options.output);
  buffer<float> y(expected.shape, options.memory);
  for_each_route(
      a, b, exact.sums, options,
      [&](const auto& left, const auto& right, const auto& sums, const auto& typed,
          const auto& context) {
        qarith::dequantize_accumulators(sums, left.encoding, right.encoding, y.view(), typed,
                                        context);
        y.consume(expected);
      },
      [&](const qarith::linear& layer, const auto& left, const auto& context) {
        layer(left, y.view(), {}, context);
        y.consume(expected);
      });
  return expected;
}

integers checked_layer(const coded& a, const coded& b, code_type type, const parameters& y_encoding,
                       const layer_options& options) {
  const oracle::product exact = oracle::scaled_matmul(a.codes, a.encoding, b.codes, b.encoding);
  integers expected = oracle::requantize(exact, options.output, y_encoding, type);
  with_code_output(type, y_encoding, expected, options.memory, [&](const auto& y, auto consume) {
    for_each_route(
        a, b, exact.sums, options,
        [&](const auto& left, const auto& right, const auto& sums, const auto& typed,
            const auto& context) {
          qarith::requantize(sums, left.encoding, right.encoding, y, typed, context);
          consume();
          INFO("qlinear_matmul");
          qarith::qlinear_matmul(left, right, y, typed, context);
          consume();
        },
        [&](const qarith::linear& layer, const auto& left, const auto& context) {
          layer(left, y, {}, context);
          consume();
        });
  });
  return expected;
}

floats checked_dynamic_layer(const floats& x, layout memory, bool per_row, const coded& b,
                             const layer_options& options) {
  const coded a = checked_dynamic_quantize(x, per_row);
  floats expected = oracle::real_results(
      oracle::scaled_matmul(a.codes, a.encoding, b.codes, b.encoding), options.output);
  require_of_floats(x, memory, per_row, b, options, expected);
  return expected;
}

floats checked_blocked_layer(const floats& x, layout memory, const coded& b,
                             const layer_options& options) {
  floats expected =
      oracle::biased_and_clipped(oracle::blocked_matmul(x, b.codes, b.encoding), options.output);
  require_of_floats(x, memory, true, b, options, expected);
  return expected;
}

}  // namespace test
