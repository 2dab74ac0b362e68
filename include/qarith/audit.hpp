/// @file
/// Says whether another implementation's output is exact, at which stage it is not, and which known
/// mistakes fit it.
///
/// Operands are those of the operator that is audited: matmul_integer(), conv_integer(), a `linear`
/// from floats, qlinear_add() or qlinear_mul(). What was observed has the result's shape, with any
/// strides, or is a plain range of as many values. A shape, a run-time type or an option that does
/// not fit is an error.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <utility>

#include "audit_report.hpp"
#include "detail/entry.hpp"
#include "options.hpp"
#include "quantized.hpp"

#if defined(QARITH_HAS_DEFINITIONS)
#include "detail/audit/entries.hpp"
#endif

namespace qarith::inline QARITH_RELEASE {

class block_weights;

/// The floats that an operand was quantized from, in its shape. It refers to them, or keeps them
/// alive if they are a temporary container.
class original_floats {
 public:
  /// None.
  QARITH_INLINE original_floats() noexcept = default;
  /// From a view or a container.
  template <tensor_like X>
  QARITH_INLINE original_floats(X&& x) {  // NOLINT(*-explicit-constructor, *-reference-overload)
    assign(detail::kept(std::forward<X>(x)));
  }
  QARITH_FOR_BORROWED_TENSORS(QARITH_ASSIGNING_CONSTRUCTOR, original_floats, std::is_void_v)

 private:
  friend detail::access;

  template <class T>
  QARITH_INLINE void assign(const tensor_view<T>& v) {
    detail::reals("audit", v);
    state_ = v;
  }

  const_any_view state_;  // of type dtype::other if there are none
};

/// What the other implementation was asked to do beside multiplying, for trace().
struct trace_options {
  /// Observed accumulators are taken to include an int32 bias, but no float one.
  bias_view bias = {};
  /// It applies to real results and output codes.
  qarith::activation activation = {};
  /// Which values of a layer's float input share an encoding, as in linear_call_options. ONNX's
  /// DynamicQuantizeLinear is granularity::per_tensor.
  granularity dynamic = granularity::per_row;
  /// The bits that a blocked layer quantizes its input to, as in linear_call_options.
  std::size_t input_bits = 8;
};

/// The same for audit(), with the floats that let it report the representation error too.
struct audit_options {
  bias_view bias = {};                         ///< As in trace_options.
  qarith::activation activation = {};          ///< As in trace_options.
  original_floats original_a = {};             ///< What a was quantized from.
  original_floats original_b = {};             ///< What b was quantized from.
  granularity dynamic = granularity::per_row;  ///< As in trace_options.
  std::size_t input_bits = 8;                  ///< As in trace_options.

  /// Lets one set of options serve an audit and its traces.
  QARITH_INLINE operator trace_options() const noexcept {  // NOLINT(google-explicit-constructor)
    return {bias, activation, dynamic, input_bits};
  }
};

namespace detail::inline QARITH_BUILD {

QARITH_INLINE audited_options erased(const trace_options& o) {
  return {access::state(o.bias), access::state(o.activation), o.dynamic, o.input_bits};
}
QARITH_IF_USED
audited_options erased(const audit_options& o) {
  return {access::state(o.bias),
          access::state(o.activation),
          o.dynamic,
          o.input_bits,
          input(access::state(o.original_a)),
          input(access::state(o.original_b))};
}

template <class T>
encoded_tensor observed_values(const tensor_view<T>& y) {
  require_observed<T>("audit", y.type());
  return {input(y), {}};
}
template <class T, class Encoding>
encoded_tensor observed_codes(const quantized_view<T, Encoding>& y) {
  require_output_codes<T>("audit", y.codes.type());
  return input("audit", y.codes, y.encoding);
}
template <class Encoding>
parameters traced_encoding(const Encoding& y) {
  require_output_codes<typename Encoding::code>("trace", y.type());
  return parameters_of(y);
}

template <class A, class B>
audited_product factors(const char* operation, const A& a, const B& b,
                        const conv_geometry* geometry = nullptr) {
  return {factor(operation, a), factor(operation, b), geometry};
}

template <class X, class W, class Encoding>
audited_layer layer_operands(const char* operation, const tensor_view<X>& x,
                             const quantized_view<W, Encoding>& w) {
  require_weights<code_in<W, Encoding>>(operation, w.codes.type());
  return {float_input(operation, x), input(operation, w.codes, w.encoding)};
}
template <class X, std::same_as<block_weights> Weights>
audited_layer layer_operands(const char* operation, const tensor_view<X>& x, const Weights& w) {
  return {float_input(operation, x), {}, &access::state(w)};
}

// What a `linear` can be made from: imported weights, or codes with their encoding.
template <class Weights>
concept layer_weights =
    std::same_as<Weights, block_weights> || requires(const Weights& w) { w.encoding; };

template <class T, class Encoding>
encoded_tensor integer_codes(const char* operation, const quantized_view<T, Encoding>& x) {
  require_audited_codes<T>(operation, x.codes.type());
  return input(operation, x.codes, x.encoding);
}

}  // namespace detail::inline QARITH_BUILD

inline namespace QARITH_BUILD {

/// Audits another implementation's int32 accumulators, or its real results, for a times b.
/// Halves are compared with the exact result rounded to their type.
template <class A, class AEncoding, class B, class BEncoding, tensor_like Y>
audit_report audit(const quantized_view<A, AEncoding>& a, const quantized_view<B, BEncoding>& b,
                   const Y& observed, const audit_options& options = {}) {
  return detail::entry::audit_product(detail::factors("audit", a, b),
                                      detail::observed_values(detail::as_view(observed)),
                                      detail::erased(options));
}

/// Audits its output codes, which are int8 or uint8 with one scale.
template <class A, class AEncoding, class B, class BEncoding, class Y, class YEncoding>
audit_report audit(const quantized_view<A, AEncoding>& a, const quantized_view<B, BEncoding>& b,
                   const quantized_view<Y, YEncoding>& observed,
                   const audit_options& options = {}) {
  return detail::entry::audit_product(detail::factors("audit", a, b),
                                      detail::observed_codes(observed), detail::erased(options));
}

/// Audits the int32 accumulators, or the real results, of a convolution of x with w.
template <class X, class XEncoding, class W, class WEncoding, tensor_like Y>
audit_report audit(const quantized_view<X, XEncoding>& x, const quantized_view<W, WEncoding>& w,
                   const conv_geometry& geometry, const Y& observed,
                   const audit_options& options = {}) {
  return detail::entry::audit_product(detail::factors("audit", x, w, &geometry),
                                      detail::observed_values(detail::as_view(observed)),
                                      detail::erased(options));
}

/// Audits a convolution's output codes, which are int8 or uint8 with one scale.
template <class X, class XEncoding, class W, class WEncoding, class Y, class YEncoding>
audit_report audit(const quantized_view<X, XEncoding>& x, const quantized_view<W, WEncoding>& w,
                   const conv_geometry& geometry, const quantized_view<Y, YEncoding>& observed,
                   const audit_options& options = {}) {
  return detail::entry::audit_product(detail::factors("audit", x, w, &geometry),
                                      detail::observed_codes(observed), detail::erased(options));
}

/// Audits the real results of a layer from the floats x. The weights are any that a `linear` takes:
/// 8-bit, 4-bit or blocked codes with their encoding, or imported ones. x is its own original, so
/// the report always has a representation error.
/// @throws error where the layer would, and if `options.original_a` is given.
template <tensor_like X, detail::layer_weights Weights, tensor_like Y>
audit_report audit(const X& x, const Weights& weights, const Y& observed,
                   const audit_options& options = {}) {
  const auto& y = detail::as_view(observed);
  detail::require_real_output<detail::element_of<const Y>>("audit", y.type());
  return detail::entry::audit_layer(detail::layer_operands("audit", detail::as_view(x), weights),
                                    {detail::input(y), {}}, detail::erased(options));
}

/// Audits such a layer's output codes, which are int8 or uint8 with one scale.
template <tensor_like X, detail::layer_weights Weights, class Y, class YEncoding>
audit_report audit(const X& x, const Weights& weights, const quantized_view<Y, YEncoding>& observed,
                   const audit_options& options = {}) {
  return detail::entry::audit_layer(detail::layer_operands("audit", detail::as_view(x), weights),
                                    detail::observed_codes(observed), detail::erased(options));
}

/// Audits the codes of a + b or a * b, where a and b broadcast. All codes are integers of 4, 8 or
/// 16 bits, and the observed ones have one scale.
/// @throws error if there is a bias.
template <class A, class AEncoding, class B, class BEncoding, std::same_as<binary_op> Op, class Y,
          class YEncoding>
audit_report audit(const quantized_view<A, AEncoding>& a, const quantized_view<B, BEncoding>& b,
                   Op op, const quantized_view<Y, YEncoding>& observed,
                   const audit_options& options = {}) {
  return detail::entry::audit_binary(
      {detail::integer_codes("audit", a), detail::integer_codes("audit", b), op},
      detail::integer_codes("audit", observed), detail::erased(options));
}

/// Audits the codes, of 4, 8 or 16 bits, that it quantized floats or int32 values to.
template <tensor_like X, class Y, class YEncoding>
audit_report audit(const X& x, const quantized_view<Y, YEncoding>& observed) {
  const auto& given = detail::as_view(x);
  const detail::tensor values = detail::quantize_input("audit", given);
  return detail::entry::audit_codes(values, detail::integer_codes("audit", observed));
}

/// One output of a times b, stage by stage.
/// @throws error if `index` lies outside the result.
template <class A, class AEncoding, class B, class BEncoding>
output_stages trace(const quantized_view<A, AEncoding>& a, const quantized_view<B, BEncoding>& b,
                    const shape& index, const trace_options& options = {}) {
  return detail::entry::trace_product(detail::factors("trace", a, b), {index},
                                      detail::erased(options));
}

/// The same, on to its int8 or uint8 code in the encoding `y`.
template <class A, class AEncoding, class B, class BEncoding, encoding_like YEncoding>
output_stages trace(const quantized_view<A, AEncoding>& a, const quantized_view<B, BEncoding>& b,
                    const YEncoding& y, const shape& index, const trace_options& options = {}) {
  const detail::parameters values = detail::traced_encoding(y);
  return detail::entry::trace_product(detail::factors("trace", a, b), {index, &values, y.type()},
                                      detail::erased(options));
}

/// One output of a convolution, at the index [n, m, ...], which is a shape or a range of integers.
/// Padding counts as the code za.
/// @throws error if `index` lies outside the result.
template <class X, class XEncoding, class W, class WEncoding, std::convertible_to<shape> Index>
output_stages trace(const quantized_view<X, XEncoding>& x, const quantized_view<W, WEncoding>& w,
                    const conv_geometry& geometry, const Index& index,
                    const trace_options& options = {}) {
  return detail::entry::trace_product(detail::factors("trace", x, w, &geometry), {shape(index)},
                                      detail::erased(options));
}

/// The same for an index in braces. They are not taken as a shape, because a product's
/// `trace(a, b, {}, {})` would then fit a convolution too.
template <class X, class XEncoding, class W, class WEncoding, std::size_t Rank>
output_stages trace(const quantized_view<X, XEncoding>& x, const quantized_view<W, WEncoding>& w,
                    const conv_geometry& geometry, const detail::extent (&index)[Rank],
                    const trace_options& options = {}) {
  shape given;
  for (const detail::extent& number : index) given.push_back(number.value);
  return trace(x, w, geometry, given, options);
}

/// The same, on to its int8 or uint8 code in the encoding `y`.
template <class X, class XEncoding, class W, class WEncoding, encoding_like YEncoding>
output_stages trace(const quantized_view<X, XEncoding>& x, const quantized_view<W, WEncoding>& w,
                    const conv_geometry& geometry, const YEncoding& y, const shape& index,
                    const trace_options& options = {}) {
  const detail::parameters values = detail::traced_encoding(y);
  return detail::entry::trace_product(detail::factors("trace", x, w, &geometry),
                                      {index, &values, y.type()}, detail::erased(options));
}

/// One output of a layer from floats. Its sums are those of the codes that x is quantized to.
/// @throws error if `index` lies outside the result.
template <tensor_like X, detail::layer_weights Weights>
output_stages trace(const X& x, const Weights& weights, const shape& index,
                    const trace_options& options = {}) {
  return detail::entry::trace_layer(detail::layer_operands("trace", detail::as_view(x), weights),
                                    {index}, detail::erased(options));
}

/// The same, on to its int8 or uint8 code in the encoding `y`.
template <tensor_like X, detail::layer_weights Weights, encoding_like YEncoding>
output_stages trace(const X& x, const Weights& weights, const YEncoding& y, const shape& index,
                    const trace_options& options = {}) {
  const detail::parameters values = detail::traced_encoding(y);
  return detail::entry::trace_layer(detail::layer_operands("trace", detail::as_view(x), weights),
                                    {index, &values, y.type()}, detail::erased(options));
}

/// One output of a + b or a * b: the two real values, and their result.
/// @throws error if `index` lies outside the result.
template <class A, class AEncoding, class B, class BEncoding, std::same_as<binary_op> Op>
output_stages trace(const quantized_view<A, AEncoding>& a, const quantized_view<B, BEncoding>& b,
                    Op op, const shape& index, const trace_options& options = {}) {
  return detail::entry::trace_binary(
      {detail::integer_codes("trace", a), detail::integer_codes("trace", b), op}, {index},
      detail::erased(options));
}

/// The same, on to its code, of 4, 8 or 16 bits, in the encoding `y`.
template <class A, class AEncoding, class B, class BEncoding, std::same_as<binary_op> Op,
          encoding_like YEncoding>
output_stages trace(const quantized_view<A, AEncoding>& a, const quantized_view<B, BEncoding>& b,
                    Op op, const YEncoding& y, const shape& index,
                    const trace_options& options = {}) {
  detail::require_audited_codes<typename YEncoding::code>("trace", y.type());
  const detail::parameters values = detail::parameters_of(y);
  return detail::entry::trace_binary(
      {detail::integer_codes("trace", a), detail::integer_codes("trace", b), op},
      {index, &values, y.type()}, detail::erased(options));
}

/// One output's stages as a line of text, without a newline.
template <class = void>
std::string to_string(const output_stages& stages) {
  return detail::entry::describe_stages(stages);
}

/// The report as lines of text for a person to read. The wording may change between releases.
template <class = void>
std::string to_string(const audit_report& report) {
  return detail::entry::describe_report(report);
}

/// Writes `to_string(stages)`.
template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             const output_stages& stages) {
  return out << to_string(stages);
}

/// Writes `to_string(report)`.
template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out,
                                             const audit_report& report) {
  return out << to_string(report);
}

}  // namespace QARITH_BUILD
}  // namespace qarith::inline QARITH_RELEASE
