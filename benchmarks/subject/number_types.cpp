#include "subject/adapt.hpp"
#include "subject/subject.hpp"

namespace bench::subject {
namespace {

template <class F>
contender with_reals(const tensor& t, F f) {
  if (t.type() == dtype::f16) return f(view_of<qarith::float16>(t));
  return t.type() == dtype::bf16 ? f(view_of<qarith::bfloat16>(t)) : f(view_of<float>(t));
}

template <class F>
contender with_codes(const tensor& t, F f) {
  const auto as = [&]<class Code>(Code) { return f(view_of<Code>(t), qarith::encoding<Code>{}); };
  if (t.type() == dtype::s2)
    return f(qarith::view_as<qarith::int2>(t.data(), t.dims()), qarith::encoding<qarith::int2>{});
  if (t.type() == dtype::e4m3fn) return as(qarith::float8_e4m3fn{});
  return t.type() == dtype::e5m2 ? as(qarith::float8_e5m2{}) : as(std::int8_t{});
}

}  // namespace

contender convert(const tensor& from, float scale, const tensor& to) {
  const bool quantizes =
      from.type() == dtype::f32 || from.type() == dtype::f16 || from.type() == dtype::bf16;
  return with_reals(quantizes ? from : to, [&](auto x) {
    return with_codes(quantizes ? to : from, [&]<class Encoding>(const auto& q, Encoding) {
      return writing_to(to, "qarith", [from, quantizes, x, q, e = Encoding{scale}] {
        quantizes ? qarith::quantize_linear(x, e, q, context())
                  : qarith::dequantize_linear(q, e, x, context());
      });
    });
  });
}

contender quantize_float16(const tensor& x, float scale, dtype precision, const tensor& codes) {
  const qarith::quantize_options options{
      .precision = precision == dtype::f16 ? qarith::dtype::float16 : qarith::dtype::float32};
  return writing_to(codes, "qarith",
                    [x, options, values = view_of<qarith::float16>(x),
                     e = qarith::encoding<std::int8_t>{scale}, y = view_of<std::int8_t>(codes)] {
                      qarith::quantize_linear(values, e, y, options, context());
                    });
}

contender run_layer(const layer_problem& p, const tensor& x, const tensor& y) {
  const auto weights = qarith::quantized(view_of<const std::int8_t>(p.b.values.codes),
                                         qarith::per_axis<std::int8_t>(1, p.b.scales.as<float>()));
  const qarith::linear layer(weights, {.bias = p.bias.as<float>()}, context());
  return with_reals(x, [&](auto in) {
    return with_reals(y, [&](const auto& out) {
      return writing_to(y, "qarith", [p, x, layer, in, out] {
        layer(in, out, {qarith::granularity::per_row}, context());
      });
    });
  });
}

}  // namespace bench::subject
