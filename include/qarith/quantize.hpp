/// @file
/// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.
///
/// Tensors may have any rank and strides. The output has the input's shape, and must not overlap
/// it. A shape, a run-time type or an encoding that does not fit is an error.
#pragma once

#include <concepts>
#include <cstdint>

#include "context.hpp"
#include "detail/entry.hpp"
#include "quantized.hpp"

#if defined(QARITH_HAS_DEFINITIONS)
#include "detail/convert/entries.hpp"
#endif

namespace qarith::inline QARITH_RELEASE {
inline namespace QARITH_BUILD {

/// `y = clamp(round(x / scale) + zero_point)`, with ties to even. x is floats, halves or int32
/// values, and y is codes of 2, 4, 8 or 16 bits. NaN gives the least integer code. Float codes are
/// the nearest to `x / scale`. By default the division is in the type of the scales.
/// @throws error if a scale is 0, or the precision is not a float or a half.
template <tensor_like X, encoding_like Encoding, tensor_like Y>
void quantize_linear(const X& x, const Encoding& encoding, Y&& y, const quantize_options& options,
                     const context& ctx = {}) {
  constexpr const char* operation = "quantize_linear";
  using value = detail::element_of<const X>;
  using code = detail::code_in<detail::element_of<Y>, Encoding>;
  const auto& in = detail::as_view(x);
  const detail::tensor values = detail::quantize_input(operation, in);
  detail::entry::quantize<detail::possible<value>, detail::possible<code>>(
      values, detail::quantize_output(operation, detail::as_view(y), encoding), options, ctx);
}

/// The same with no options.
template <tensor_like X, encoding_like Encoding, tensor_like Y,
          std::same_as<context> Context = context>
void quantize_linear(const X& x, const Encoding& encoding, Y&& y, const Context& ctx = {}) {
  quantize_linear(x, encoding, y, quantize_options{}, ctx);
}

/// The same, with the codes and their encoding as one argument.
template <tensor_like X, class T, class Encoding>
void quantize_linear(const X& x, const quantized_view<T, Encoding>& y,
                     const quantize_options& options, const context& ctx = {}) {
  quantize_linear(x, y.encoding, y.codes, options, ctx);
}
/// The same with no options.
template <tensor_like X, class T, class Encoding, std::same_as<context> Context = context>
void quantize_linear(const X& x, const quantized_view<T, Encoding>& y, const Context& ctx = {}) {
  quantize_linear(x, y.encoding, y.codes, ctx);
}

/// `y = (x - zero_point) * scale`. x is codes of any type, and y is floats or halves.
template <tensor_like X, encoding_like Encoding, tensor_like Y>
void dequantize_linear(const X& x, const Encoding& encoding, Y&& y, const context& ctx = {}) {
  constexpr const char* operation = "dequantize_linear";
  const auto& out = detail::as_view(y);
  detail::require_dequantize_output<detail::element_of<Y>>(operation, out.type());
  detail::entry::dequantize<
      detail::possible<detail::code_in<detail::element_of<const X>, Encoding>>,
      detail::possible_reals<detail::element_of<Y>>>(
      detail::input(operation, detail::as_view(x), encoding), detail::output(out), ctx);
}

/// The same, with the codes and their encoding as one argument.
template <class T, class Encoding, tensor_like Y>
void dequantize_linear(const quantized_view<T, Encoding>& x, Y&& y, const context& ctx = {}) {
  dequantize_linear(x.codes, x.encoding, y, ctx);
}

/// Fills codes with real zero, which is the zero point and seldom the code 0. Use it for padding.
template <class T, class Encoding>
void fill_zero(const quantized_view<T, Encoding>& y, const context& ctx = {}) {
  detail::entry::fill_with_zero<detail::possible<detail::code_in<T, Encoding>>>(
      detail::output("fill_zero", y.codes, y.encoding), ctx);
}

/// Quantizes floats to uint8 codes over their own range, widened to hold 0.
/// @return The encoding of the codes.
/// @throws error if x holds NaN or infinity, or its range is wider than the largest float.
template <tensor_like X, tensor_like Y>
encoding<std::uint8_t> dynamic_quantize_linear(const X& x, Y&& y, const context& ctx = {}) {
  constexpr const char* operation = "dynamic_quantize_linear";
  const detail::scale_and_zero found =
      detail::entry::quantize_dynamically<detail::possible_reals<detail::element_of<const X>>>(
          detail::reals(operation, detail::as_view(x)),
          detail::dynamic_codes(operation, detail::as_view(y)), ctx);
  return {found.scale, found.zero_point};
}

/// The same for each row by itself. A row is one index of all axes but the last.
/// @return An entry for each row: along axis 0 for a matrix, and for higher ranks in blocks that
/// are one row long.
template <tensor_like X, tensor_like Y>
axis_encoding<std::uint8_t> dynamic_quantize_rows(const X& x, Y&& y, const context& ctx = {}) {
  constexpr const char* operation = "dynamic_quantize_rows";
  return detail::access::make<axis_encoding<std::uint8_t>>(
      dtype::uint8,
      detail::entry::quantize_each_row<detail::possible_reals<detail::element_of<const X>>>(
          detail::reals(operation, detail::as_view(x)),
          detail::dynamic_codes(operation, detail::as_view(y)), ctx));
}

}  // namespace QARITH_BUILD
}  // namespace qarith::inline QARITH_RELEASE
