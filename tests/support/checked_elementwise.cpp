#include "oracle/operators.hpp"
#include "support/backends.hpp"
#include "support/buffer.hpp"
#include "support/checked.hpp"
#include "support/encodings.hpp"

namespace test {
namespace {

template <class In, class Value>
integers quantize_from(const oracle::tensor<Value>& x, const parameters& encoding, code_type type,
                       layouts memory) {
  CAPTURE(x.shape, encoding.axis, type.min, memory.input, memory.output);
  integers expected = oracle::quantize(x, encoding, type);
  const buffer<In> input(x, memory.input);
  with_quantized_type(type, [&]<class Code>(Code) {
    buffer<Code> output(x.shape, memory.output);
    with_encoding<Code>(encoding, [&](const auto& typed) {
      on_every_backend([&](const qarith::context& context) {
        qarith::quantize_linear(input.view(), typed, output.view(), context);
        output.consume(expected);
      });
    });
  });
  return expected;
}

}  // namespace

integers checked_quantize(const floats& x, const parameters& encoding, code_type type,
                          layouts memory) {
  return quantize_from<float>(x, encoding, type, memory);
}

integers checked_quantize(const integers& x, const parameters& encoding, code_type type,
                          layouts memory) {
  return quantize_from<std::int32_t>(x, encoding, type, memory);
}

floats checked_dequantize(const integers& codes, const parameters& encoding, code_type type,
                          layouts memory) {
  CAPTURE(codes.shape, encoding.axis, type.min, memory.input, memory.output);
  floats expected = oracle::dequantize(codes, encoding);
  buffer<float> output(codes.shape, memory.output);
  with_code_type(type, [&]<class Code>(Code) {
    const buffer<Code> input(codes, memory.input);
    with_encoding<Code>(encoding, [&](const auto& typed) {
      on_every_backend([&](const qarith::context& context) {
        qarith::dequantize_linear(input.view(), typed, output.view(), context);
        output.consume(expected);
      });
    });
  });
  return expected;
}

}  // namespace test
