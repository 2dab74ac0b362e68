/// @file
/// Max and average pooling of int8 or uint8 codes, with one scale for x and one for y.
///
/// Shapes are ONNX's: [N, C] and then one to three spatial axes. Any strides will do, and
/// channels_last() images are the fastest. The output must not overlap x. A shape, an attribute or
/// an encoding that does not fit is an error, which leaves the output untouched.
#pragma once

#include "context.hpp"
#include "detail/entry.hpp"
#include "options.hpp"
#include "quantized.hpp"

#if defined(QARITH_HAS_DEFINITIONS)
#include "detail/between/pool_entries.hpp"
#endif

namespace qarith::inline QARITH_RELEASE {
inline namespace QARITH_BUILD {

/// The shape [N, C, ...] that pooling gives for images of shape `x`.
/// @throws error if the attributes do not fit each other or that shape.
template <class = void>
shape pool_output_shape(const shape& x, const pool_geometry& geometry) {
  return detail::entry::pooled_shape(x, geometry);
}

/// The greatest real value of each window, quantized. Padding never wins.
/// @throws error if a window holds only padding, or `count_include_pad` is set.
template <class X, class XEncoding, class Y, class YEncoding>
void max_pool(const quantized_view<X, XEncoding>& x, const quantized_view<Y, YEncoding>& y,
              const pool_geometry& geometry, const context& ctx = {}) {
  constexpr const char* operation = "max_pool";
  detail::entry::pool_maxima(operation, detail::byte_input(operation, x),
                             detail::results(operation, y), &geometry, ctx);
}

/// `y = clamp(round(f32(sum (x - zx)) * m) + zy)` over each window of n cells, with
/// `m = f32(sx / f32(sy * n))`.
/// @throws error if a window has more than 2^23 cells, or none that count.
template <class X, class XEncoding, class Y, class YEncoding>
void average_pool(const quantized_view<X, XEncoding>& x, const quantized_view<Y, YEncoding>& y,
                  const pool_geometry& geometry, const context& ctx = {}) {
  constexpr const char* operation = "average_pool";
  detail::entry::pool_averages(operation, detail::byte_input(operation, x),
                               detail::results(operation, y), &geometry, ctx);
}

/// max_pool() of each whole image. y is [N, C, 1, ...].
template <class X, class XEncoding, class Y, class YEncoding>
void global_max_pool(const quantized_view<X, XEncoding>& x, const quantized_view<Y, YEncoding>& y,
                     const context& ctx = {}) {
  constexpr const char* operation = "global_max_pool";
  detail::entry::pool_maxima(operation, detail::byte_input(operation, x),
                             detail::results(operation, y), nullptr, ctx);
}

/// average_pool() of each whole image. y is [N, C, 1, ...].
template <class X, class XEncoding, class Y, class YEncoding>
void global_average_pool(const quantized_view<X, XEncoding>& x,
                         const quantized_view<Y, YEncoding>& y, const context& ctx = {}) {
  constexpr const char* operation = "global_average_pool";
  detail::entry::pool_averages(operation, detail::byte_input(operation, x),
                               detail::results(operation, y), nullptr, ctx);
}

}  // namespace QARITH_BUILD
}  // namespace qarith::inline QARITH_RELEASE
