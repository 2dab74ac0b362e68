// The tests' plain operands and options as the library's, in guarded memory.
#pragma once

#include "support/buffer.hpp"
#include "support/checked.hpp"
#include "support/encodings.hpp"

namespace test {

// Calls body with quantized(codes, encoding).
template <class Body>
void with_operand(const coded& x, Body body) {
  CAPTURE(x.codes.shape, x.type.min, x.encoding.scales.size(), x.encoding.block_size, x.memory);
  with_byte_type(x.type, [&]<class Code>(Code) {
    const buffer<Code> codes(x.codes, x.memory);
    body(qarith::quantized(codes.view(), axis_encoding_of<Code>(x.encoding)));
  });
}

// The library's options, with the bias against a guard page.
class typed_options {
 public:
  explicit typed_options(const oracle::output_rule& rule)
      : bias_(floats{{rule.bias.size()}, rule.bias}),
        integer_bias_(integers{{rule.integer_bias.size()}, rule.integer_bias}) {
    if (!rule.bias.empty()) value.bias = bias_.view();
    if (!rule.integer_bias.empty()) value.bias = integer_bias_.view();
    value.activation = qarith::clip(rule.low, rule.high);
  }

  qarith::output_options value;

 private:
  buffer<float> bias_;
  buffer<std::int32_t> integer_bias_;
};

// Calls body(y, consume) with a quantized output, and the check that it holds `expected`.
template <class Body>
void with_code_output(code_type type, const parameters& encoding, const integers& expected,
                      layout memory, Body body) {
  with_byte_type(type, [&]<class Code>(Code) {
    buffer<Code> output(expected.shape, memory);
    const qarith::encoding<Code> e(encoding.scales.at(0), encoding.zero_points.at(0));
    body(qarith::quantized(output.view(), e), [&] { output.consume(expected); });
  });
}

}  // namespace test
