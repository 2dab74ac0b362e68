/// @file
/// Add, multiply, tables and changes of encoding on codes, and the residual that a layer can add.
///
/// Each has the bits of dequantize_linear(), the binary32 operation, and quantize_linear(). Tensors
/// may have any rank and strides. The output may be exactly one of the inputs, and must not overlap
/// them in any other way. 8-bit codes with one scale each are the fast case. A shape, a run-time
/// type or an encoding that does not fit is an error, which leaves the output untouched.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "context.hpp"
#include "detail/entry.hpp"
#include "linear.hpp"
#include "options.hpp"
#include "quantized.hpp"

#if defined(QARITH_HAS_DEFINITIONS)
#include "detail/between/entries.hpp"
#endif

namespace qarith::inline QARITH_RELEASE {

namespace detail::inline QARITH_BUILD {

// The types for which a call on these encodings compiles the general path: none, if each is known
// to be one scale for 8-bit codes.
template <bool General, class... Code>
constexpr dtype_set possible_among() {
  dtype_set types = 0;
  ((types |= possible_if<General, Code>), ...);
  return types;
}
template <class... Encoding>
inline constexpr dtype_set general_types =
    possible_among<!(one_of<Encoding, encoding<std::int8_t>, encoding<std::uint8_t>> && ...),
                   typename Encoding::code...>();

}  // namespace detail::inline QARITH_BUILD

/// The options of qlinear_add() and qlinear_mul().
struct elementwise_options {
  qarith::activation activation = {};  ///< Applied to the real result, before it is quantized.
};

inline namespace QARITH_BUILD {

/// The shape that two shapes broadcast to, by NumPy's rules.
/// @throws error if they do not.
template <class = void>
shape broadcast_shape(const shape& a, const shape& b) {
  return detail::entry::broadcast_shapes(a, b);
}

/// `y = activation(a + b)`, where a and b broadcast. Codes may have any types and encodings, except
/// that y's are not int32.
template <class A, class AEncoding, class B, class BEncoding, class Y, class YEncoding>
void qlinear_add(const quantized_view<A, AEncoding>& a, const quantized_view<B, BEncoding>& b,
                 const quantized_view<Y, YEncoding>& y, const elementwise_options& options = {},
                 const context& ctx = {}) {
  constexpr const char* operation = "qlinear_add";
  detail::entry::add_codes<detail::general_types<AEncoding, BEncoding, YEncoding>>(
      detail::input(operation, a.codes, a.encoding), detail::input(operation, b.codes, b.encoding),
      detail::quantize_output(operation, y.codes, y.encoding),
      detail::access::state(options.activation), ctx);
}

/// The same with no options.
template <class A, class B, class Y, std::same_as<context> Context = context>
void qlinear_add(const A& a, const B& b, const Y& y, const Context& ctx) {
  qlinear_add(a, b, y, {}, ctx);
}

/// `y = activation(a * b)`, on all that qlinear_add() takes.
template <class A, class AEncoding, class B, class BEncoding, class Y, class YEncoding>
void qlinear_mul(const quantized_view<A, AEncoding>& a, const quantized_view<B, BEncoding>& b,
                 const quantized_view<Y, YEncoding>& y, const elementwise_options& options = {},
                 const context& ctx = {}) {
  constexpr const char* operation = "qlinear_mul";
  detail::entry::multiply_codes<detail::general_types<AEncoding, BEncoding, YEncoding>>(
      detail::input(operation, a.codes, a.encoding), detail::input(operation, b.codes, b.encoding),
      detail::quantize_output(operation, y.codes, y.encoding),
      detail::access::state(options.activation), ctx);
}

/// The same with no options.
template <class A, class B, class Y, std::same_as<context> Context = context>
void qlinear_mul(const A& a, const B& b, const Y& y, const Context& ctx) {
  qlinear_mul(a, b, y, {}, ctx);
}

/// The real values of x in the encoding of y, which has x's shape.
template <class X, class XEncoding, class Y, class YEncoding>
void requantize(const quantized_view<X, XEncoding>& x, const quantized_view<Y, YEncoding>& y,
                const context& ctx = {}) {
  constexpr const char* operation = "requantize";
  detail::entry::recode<detail::general_types<XEncoding, YEncoding>>(
      detail::input(operation, x.codes, x.encoding),
      detail::quantize_output(operation, y.codes, y.encoding), ctx);
}

/// A residual for a layer whose output is codes. The layer's own result takes the encoding
/// `middle`, and y is then qlinear_add() of that and r, with the activation `after`. r has y's
/// shape, and may be y itself. All codes have 8 bits.
/// @throws error unless r and `middle` have one scale each.
template <class R, class REncoding, encoding_like Middle>
residual_view residual(const quantized_view<R, REncoding>& r, const Middle& middle,
                       const activation& after = {}) {
  constexpr const char* operation = "residual";
  detail::require_byte_codes<typename Middle::code>(operation, middle.type());
  const detail::encoded_tensor codes = detail::byte_input(operation, r);
  const detail::parameters own = detail::parameters_of(middle);
  if (codes.encoding.count != 1 || own.count != 1) {
    detail::fail(operation, {"the encodings have ", codes.encoding.count, " and ", own.count,
                             " scales but need one each"});
  }
  return detail::access::make<residual_view>(
      detail::residual_state{&detail::entry::run_with_residual<detail::possible<std::uint8_t>>,
                             codes.data, codes.type, middle.type(), *codes.layout,
                             detail::get_entry(codes.encoding), detail::get_entry(own),
                             detail::access::state(after)},
      detail::access::state(r.codes).owner);
}

/// A residual for a layer whose output is floats or halves: `y = after(result + r)`, in binary32. r
/// has y's shape and type, and may be y itself.
template <tensor_like R>
residual_view residual(R&& r, const activation& after = {}) {
  const auto v = detail::kept(std::forward<R>(r));
  const detail::tensor values = detail::reals("residual", v);
  return detail::access::make<residual_view>(
      detail::residual_state{
          &detail::entry::run_with_residual<detail::possible_reals<detail::element_of<R>>>,
          values.data,
          values.type,
          dtype::float32,
          *values.layout,
          {1, 0},
          {1, 0},
          detail::access::state(after)},
      detail::access::state(v).owner);
}
QARITH_FOR_BORROWED_TENSORS(QARITH_FORWARDING_OVERLOAD, residual, (const activation& after = {}),
                            (after))

}  // namespace QARITH_BUILD

/// Any function of one value, on int8 or uint8 codes. It holds the result for each of the 256 codes
/// and never changes, so any number of threads may call it at once.
class lookup_table {
 public:
  /// Empty. Calling it is an error.
  QARITH_INLINE lookup_table() noexcept = default;

  /// Calls `f` once on the real value of each code of `x`, in the default floating-point modes, and
  /// quantizes the results to `y`. NaN gives the least code.
  /// @throws error unless each encoding has one scale, or if y's is 0.
  template <encoding_like XEncoding, encoding_like YEncoding, std::invocable<float> Function>
  QARITH_INLINE lookup_table(const XEncoding& x, const YEncoding& y, Function f) {
    detail::require_byte_codes<typename XEncoding::code>(operation, x.type());
    detail::require_byte_codes<typename YEncoding::code>(operation, y.type());
    state_.x_type = x.type();
    state_.y_type = y.type();
    detail::entry::fill_table(
        state_, detail::parameters_of(x), detail::parameters_of(y),
        [](void* function, float real) {
          return static_cast<float>((*static_cast<Function*>(function))(real));
        },
        &f);
  }

  /// Maps plain codes to codes of the same shape.
  /// @throws error unless their types are those of the table's encodings.
  template <tensor_like X, tensor_like Y>
  QARITH_INLINE void operator()(const X& x, Y&& y, const context& ctx = {}) const {
    const auto& in = detail::as_view(x);
    const auto& out = detail::as_view(y);
    detail::require_byte_codes<detail::element_of<const X>>(operation, in.type());
    detail::require_byte_codes<detail::element_of<Y>>(operation, out.type());
    detail::entry::apply_table(state_, {detail::input(in), detail::parameters_in(state_.x)},
                               {detail::output(out), detail::parameters_in(state_.y)}, ctx);
  }

  /// The same for codes with their encodings.
  /// @throws error unless those are the table's.
  template <class X, class XEncoding, class Y, class YEncoding>
  QARITH_INLINE void operator()(const quantized_view<X, XEncoding>& x,
                                const quantized_view<Y, YEncoding>& y,
                                const context& ctx = {}) const {
    detail::entry::apply_table(state_, detail::byte_input(operation, x),
                               detail::results(operation, y), ctx);
  }

 private:
  static constexpr const char* operation = "lookup_table";
  detail::table_state state_;
};

}  // namespace qarith::inline QARITH_RELEASE
