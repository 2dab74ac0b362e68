/// @file
/// Convolution of 8-bit codes, as single operators and as a layer that packs its weights once.
///
/// Shapes are ONNX's, with one to three spatial axes: x is [N, C, ...], w is [M, C / group, ...]
/// and y is [N, M, ...]. Any strides will do, and channels_last() images are the fastest. Padding
/// is real zero. The encoding of w has one entry, or one for each output channel on axis 0. That of
/// x has one, or one for each image. The output must not overlap an input. A shape, an attribute or
/// an encoding that does not fit is an error, which leaves the output untouched.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "context.hpp"
#include "detail/entry.hpp"
#include "linear.hpp"
#include "matmul.hpp"
#include "options.hpp"
#include "quantized.hpp"

#if defined(QARITH_HAS_DEFINITIONS)
#include "detail/conv/entries.hpp"
#endif

namespace qarith::inline QARITH_RELEASE {

/// The options of conv_integer() for plain codes.
struct conv_options {
  std::int64_t x_zero_point = 0;           ///< Subtracted from x's codes, and the code of padding.
  column_zero_points w_zero_point = 0;     ///< An integer, or what per_channel() returns.
  overflow on_overflow = overflow::error;  ///< What an accumulator beyond int32 does.
};

inline namespace QARITH_BUILD {

/// A zero point for each output channel of w: integers of any type. It refers to them, or keeps
/// them alive if they are a temporary container.
template <tensor_like Values>
column_zero_points per_channel(Values&& values) {
  return detail::access::make<column_zero_points>("per_channel",
                                                  detail::kept(std::forward<Values>(values)));
}
QARITH_FOR_BORROWED_TENSORS(QARITH_FORWARDING_OVERLOAD, per_channel, (), ())

/// The shape [N, M, ...] of the convolution of images of shape `x` with weights of shape `w`.
/// @throws error where the convolution itself would.
template <class = void>
shape conv_output_shape(const shape& x, const shape& w, const conv_geometry& geometry = {}) {
  return detail::entry::convolved_shape(x, w, geometry);
}

/// ConvInteger: `y = sum (x - x_zero_point) * (w - w_zero_point)`, as int32 accumulators.
/// @throws error if a zero point is no code of its operand's type, or if an accumulator does not
/// fit in int32, which takes a window of more than 33025 codes.
template <tensor_like X, tensor_like W, tensor_like Y>
void conv_integer(const X& x, const W& w, Y&& y, const conv_geometry& geometry = {},
                  const conv_options& options = {}, const context& ctx = {}) {
  constexpr const char* operation = "conv_integer";
  const auto& images = detail::as_view(x);
  const detail::tensor codes = detail::factor(operation, images);
  const detail::scale_and_zero e{
      1, detail::checked_zero_point(operation, codes.type, options.x_zero_point)};
  detail::entry::convolve_to_int32({codes, detail::parameters_in(e)},
                                   {detail::factor(operation, detail::as_view(w)), {}},
                                   &detail::access::state(options.w_zero_point),
                                   detail::accumulator_output(operation, detail::as_view(y)),
                                   geometry, options.on_overflow, ctx);
}

/// The same with the zero points of both operands' encodings.
template <class X, class XEncoding, class W, class WEncoding, tensor_like Y>
void conv_integer(const quantized_view<X, XEncoding>& x, const quantized_view<W, WEncoding>& w,
                  Y&& y, const conv_geometry& geometry = {},
                  const encoded_matmul_options& options = {}, const context& ctx = {}) {
  constexpr const char* operation = "conv_integer";
  detail::entry::convolve_to_int32(detail::factor(operation, x), detail::factor(operation, w),
                                   nullptr,
                                   detail::accumulator_output(operation, detail::as_view(y)),
                                   geometry, options.on_overflow, ctx);
}

/// Either of those with no options.
template <class X, class W, class Y, std::same_as<context> Context = context>
void conv_integer(const X& x, const W& w, Y&& y, const conv_geometry& geometry,
                  const Context& ctx) {
  conv_integer(x, w, y, geometry, {}, ctx);
}

/// QLinearConv: the accumulators, with any bias and activation, requantized to y's one entry. It
/// readies the weights on every call; a conv layer does that once.
template <class X, class XEncoding, class W, class WEncoding, class Y, class YEncoding>
void qlinear_conv(const quantized_view<X, XEncoding>& x, const quantized_view<W, WEncoding>& w,
                  const quantized_view<Y, YEncoding>& y, const conv_geometry& geometry = {},
                  const output_options& options = {}, const context& ctx = {}) {
  constexpr const char* operation = "qlinear_conv";
  detail::entry::convolve_to_codes(detail::factor(operation, x), detail::factor(operation, w),
                                   detail::results(operation, y), geometry, options, ctx);
}

/// The same with no options.
template <class X, class W, class Y, std::same_as<context> Context = context>
void qlinear_conv(const X& x, const W& w, const Y& y, const conv_geometry& geometry,
                  const Context& ctx) {
  qlinear_conv(x, w, y, geometry, {}, ctx);
}

}  // namespace QARITH_BUILD

/// `y = activation(convolution(x, weights) + bias)`, with the output rules of `linear`.
///
/// It copies all that it is given and its results never change, so copies share it and any number
/// of threads may call it at once, on images of any size. One that is default-constructed or moved
/// from is empty, and calling it is an error.
///
/// In every call, x and y are each floats, or `quantized(codes, encoding)` with int8 or uint8
/// codes.
class conv {
 public:
  /// Empty.
  QARITH_INLINE conv() noexcept = default;

  /// Packs int8 or uint8 weights [M, C / group, ...]. It runs fastest on the back end of `ctx`.
  /// @throws error if the weights and attributes disagree, a bias does not have M values, or the
  /// activation's limits are out of order.
  template <class T, class Encoding>
  QARITH_INLINE explicit conv(const quantized_view<T, Encoding>& w,
                              const conv_geometry& geometry = {},
                              const output_options& options = {}, const context& ctx = {})
      : state_(detail::entry::make_conv(detail::factor(operation, w), geometry, options, ctx)) {}
  /// The same with no options.
  template <class Weights, std::same_as<context> Context = context>
  QARITH_INLINE conv(const Weights& w, const conv_geometry& geometry, const Context& ctx)
      : conv(w, geometry, output_options{}, ctx) {}

  /// Floats to floats. By default each image is quantized by itself, and NaN, infinity or a
  /// range wider than the largest float makes all of that image's output NaN.
  /// @throws error for any of those with granularity::per_tensor.
  template <tensor_like X, tensor_like Y>
  QARITH_INLINE void operator()(const X& x, Y&& y, const linear_call_options& options = {},
                                const context& ctx = {}) const {
    run<detail::element_of<const X>, detail::element_of<Y>>(
        detail::float_input(operation, detail::as_view(x)),
        detail::results(operation, detail::as_view(y)), granularity_of(options), options.residual,
        ctx);
  }

  /// Floats to codes: the float output, quantized.
  /// @throws error if x holds NaN or infinity.
  template <tensor_like X, class Y, class YEncoding>
  QARITH_INLINE void operator()(const X& x, const quantized_view<Y, YEncoding>& y,
                                const linear_call_options& options = {},
                                const context& ctx = {}) const {
    run<detail::element_of<const X>, std::uint8_t>(
        detail::float_input(operation, detail::as_view(x)), detail::results(operation, y),
        granularity_of(options), options.residual, ctx);
  }

  /// Codes to floats. The encoding of x may change with every call.
  template <class X, class XEncoding, tensor_like Y>
  QARITH_INLINE void operator()(const quantized_view<X, XEncoding>& x, Y&& y,
                                const code_call_options& options = {},
                                const context& ctx = {}) const {
    run<std::uint8_t, detail::element_of<Y>>(detail::factor(operation, x),
                                             detail::results(operation, detail::as_view(y)), {},
                                             options.residual, ctx);
  }

  /// Codes to codes.
  template <class X, class XEncoding, class Y, class YEncoding>
  QARITH_INLINE void operator()(const quantized_view<X, XEncoding>& x,
                                const quantized_view<Y, YEncoding>& y,
                                const code_call_options& options = {},
                                const context& ctx = {}) const {
    run<std::uint8_t, std::uint8_t>(detail::factor(operation, x), detail::results(operation, y), {},
                                    options.residual, ctx);
  }

  /// Any of those with no options.
  template <class X, class Y, std::same_as<context> Context = context>
  QARITH_INLINE void operator()(const X& x, Y&& y, const Context& ctx) const {
    (*this)(x, y, {}, ctx);
  }

  /// The shape of y for an x of this shape.
  /// @throws error where a call would.
  template <class = void>
  [[nodiscard]] QARITH_INLINE shape output_shape(const shape& x) const {
    return detail::entry::layer_output_shape(state_, x);
  }

  /// Whether it holds no weights.
  [[nodiscard]] QARITH_INLINE bool empty() const noexcept { return state_ == nullptr; }
  /// C.
  [[nodiscard]] QARITH_INLINE std::size_t inputs() const noexcept {
    return summary().dims[1] * geometry().group;
  }
  /// M.
  [[nodiscard]] QARITH_INLINE std::size_t outputs() const noexcept { return summary().dims[0]; }
  /// The attributes that it was given, for as long as it holds these weights.
  [[nodiscard]] QARITH_INLINE const conv_geometry& geometry() const& noexcept QARITH_LIFETIMEBOUND {
    return summary().geometry;
  }
  /// The same as a copy, which outlives a temporary layer.
  [[nodiscard]] QARITH_INLINE conv_geometry geometry() const&& noexcept { return geometry(); }
  /// The type of the weights' codes.
  [[nodiscard]] QARITH_INLINE dtype weight_type() const noexcept { return summary().type; }
  /// The memory that it holds, in bytes. For a 3 x 3 kernel that grows once, on the first image for
  /// which Winograd's transform is faster.
  [[nodiscard]] QARITH_INLINE std::size_t size_bytes() const noexcept { return summary().bytes; }

  /// A copy of the codes and the encoding that the layer was made from. This is the form to store,
  /// since the packed one may change.
  /// @throws error unless T is weight_type() or any_type.
  template <class T = any_type>
  [[nodiscard]] QARITH_INLINE quantized_tensor<T> weights() const {
    return detail::access::make<quantized_tensor<T>>(
        detail::entry::unpack_conv(state_, dtype_of<T>));
  }

 private:
  static constexpr const char* operation = "conv";

  QARITH_INLINE static granularity granularity_of(const linear_call_options& options) {
    if (options.input_bits != 8) detail::fail(operation, {"input_bits must be 8"});
    return options.dynamic;
  }

  // Both types of 8-bit codes use the same kernels, so uint8_t stands for either.
  template <class X, class Y>
  QARITH_INLINE void run(const detail::encoded_tensor& x, const detail::encoded_tensor& y,
                         granularity dynamic, const residual_view& residual,
                         const context& ctx) const {
    detail::entry::run_conv<detail::layer_types<X>, detail::layer_types<Y>>(
        state_, x, y, dynamic, detail::access::state(residual).get(), ctx);
  }

  [[nodiscard]] QARITH_INLINE const detail::conv_summary& summary() const noexcept {
    return state_ != nullptr ? *state_ : detail::no_conv;
  }

  detail::shared_conv state_;
};

}  // namespace qarith::inline QARITH_RELEASE
