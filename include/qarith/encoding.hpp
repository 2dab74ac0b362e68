/// @file
/// Scales and zero points. The code q stands for the real value `scale * (q - zero_point)`.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "detail/core/parameters.hpp"
#include "detail/core/scalar.hpp"
#include "view.hpp"

namespace qarith::inline QARITH_RELEASE {

/// One scale and one zero point for a whole tensor of codes of type T.
template <class T>
class encoding {
  static_assert(code_type<T> && !std::is_const_v<T>,
                "qarith: codes are int4, uint4, int8_t, uint8_t, int16_t, uint16_t, int32_t, int2, "
                "uint2, float8 or float4");

 public:
  /// T.
  using code = T;

  /// Scale 1 and zero point 0: each code stands for itself.
  QARITH_INLINE constexpr encoding() noexcept : state_{1, 0} {}

  /// `scale` is the real distance between neighbouring codes. It may be negative or subnormal, and
  /// 0 if codes are only read. `zero_point` is the code of real zero.
  /// @throws error if the scale is not finite, or the zero point is no code of type T. For int32
  /// and float codes it must be 0.
  template <std::integral Integer = int>
  QARITH_INLINE constexpr encoding(float scale, Integer zero_point = 0)
      : state_{detail::checked_scale("encoding", scale),
               detail::checked_zero_point("encoding", dtype_of<T>, detail::saturated(zero_point))} {
  }
  /// The same for a float16 or bfloat16 scale. As in ONNX, quantizing then divides in that type.
  template <half_type Half, std::integral Integer = int>
  QARITH_INLINE constexpr encoding(Half scale, Integer zero_point = 0)
      : encoding(static_cast<float>(scale), zero_point) {
    state_.precision = dtype_of<Half>;
  }

  /// The type of the codes.
  [[nodiscard]] QARITH_INLINE constexpr dtype type() const noexcept { return dtype_of<T>; }
  /// The real distance between neighbouring codes.
  [[nodiscard]] QARITH_INLINE constexpr float scale() const noexcept { return state_.scale; }
  /// The type that quantizing divides in: that of a float16 or bfloat16 scale, or else float32.
  [[nodiscard]] QARITH_INLINE constexpr dtype precision() const noexcept {
    return state_.precision;
  }
  /// The code of real zero.
  [[nodiscard]] QARITH_INLINE constexpr code_value<T> zero_point() const noexcept {
    if constexpr (float_code<T>) {
      return {};
    } else {
      return static_cast<code_value<T>>(state_.zero_point);
    }
  }

  /// The code of one value, as quantize_linear() gives it.
  /// @throws error if the scale is 0.
  [[nodiscard]] QARITH_INLINE constexpr code_value<T> quantize(float x) const {
    detail::check_divisor("quantize", state_.scale);
    if constexpr (float_code<T>) {
      const std::uint8_t bits = QARITH_IS_CONSTANT_EVALUATED()
                                    ? detail::quantize_to_float_code(x, state_, dtype_of<T>)
                                    : detail::entry::quantize_one_float(x, state_, dtype_of<T>);
      return QARITH_BIT_CAST(code_value<T>, bits);
    } else {
      return static_cast<code_value<T>>(QARITH_IS_CONSTANT_EVALUATED()
                                            ? detail::quantize_value(x, state_, dtype_of<T>)
                                            : detail::entry::quantize_one(x, state_, dtype_of<T>));
    }
  }
  /// The real value of one code, as dequantize_linear() gives it.
  [[nodiscard]] QARITH_INLINE constexpr float dequantize(code_value<T> q) const noexcept {
    if constexpr (float_code<T>) {
      const auto bits = QARITH_BIT_CAST(std::uint8_t, q);
      return QARITH_IS_CONSTANT_EVALUATED()
                 ? detail::dequantize_float_code(bits, state_.scale, dtype_of<T>)
                 : detail::entry::dequantize_one_float(bits, state_.scale, dtype_of<T>);
    } else {
      return QARITH_IS_CONSTANT_EVALUATED()
                 ? detail::dequantize_value(q, state_.scale, state_.zero_point)
                 : detail::entry::dequantize_one(q, state_);
    }
  }

  /// Whether the scales have the same bits, and the zero points and the precisions are equal.
  QARITH_INLINE constexpr bool operator==(const encoding& other) const noexcept {
    return detail::bits_of(state_.scale) == detail::bits_of(other.state_.scale) &&
           state_.zero_point == other.state_.zero_point && precision() == other.precision();
  }

 private:
  friend detail::access;
  detail::scale_and_zero state_;
};

/// What axis_encoding and any_encoding have in common: a table of entries, each a scale and a zero
/// point. It owns them and never changes, so copies share them. One that is default-constructed or
/// moved from is empty, and fits no tensor that has elements.
class encoding_table {
 public:
  /// The axis that the entries lie along. A negative one counts from the back.
  [[nodiscard]] QARITH_INLINE int axis() const noexcept { return values().axis; }
  /// How many indices of that axis share an entry, or 0 if the encoding is not blocked.
  [[nodiscard]] QARITH_INLINE std::size_t block_size() const noexcept {
    return values().block_size;
  }
  /// The type that quantizing divides in: that of float16 or bfloat16 scales, or else float32.
  [[nodiscard]] QARITH_INLINE dtype precision() const noexcept { return values().precision; }
  /// How many entries there are.
  [[nodiscard]] QARITH_INLINE std::size_t size() const noexcept { return values().count; }
  /// Whether there are none.
  [[nodiscard]] QARITH_INLINE bool empty() const noexcept { return size() == 0; }

  /// The scales in row-major order, for as long as this object lives.
  [[nodiscard]] QARITH_INLINE std::span<const float> scales() const& noexcept QARITH_LIFETIMEBOUND {
    return {values().scales, size()};
  }
  /// The same as a copy, which outlives a temporary encoding.
  [[nodiscard]] QARITH_INLINE std::vector<float> scales() const&& {
    return {values().scales, values().scales + size()};
  }
  /// The zero points in row-major order, for as long as this object lives.
  [[nodiscard]] QARITH_INLINE std::span<const std::int32_t> zero_points() const& noexcept
      QARITH_LIFETIMEBOUND {
    return {values().zero_points, size()};
  }
  /// The same as a copy, which outlives a temporary encoding.
  [[nodiscard]] QARITH_INLINE std::vector<std::int32_t> zero_points() const&& {
    return {values().zero_points, values().zero_points + size()};
  }

 private:
  friend detail::access;
  friend class any_encoding;
  template <class>
  friend class axis_encoding;

  QARITH_INLINE encoding_table() noexcept = default;
  QARITH_INLINE explicit encoding_table(detail::encoding_state state) noexcept
      : state_(std::move(state)) {}
  [[nodiscard]] QARITH_INLINE detail::parameters values() const noexcept {
    return detail::parameters_in(state_);
  }

  detail::encoding_state state_;
};

/// Scales and zero points that vary along an axis, for codes of type T. per_axis(), blocked() and
/// calibration make them.
template <class T>
class axis_encoding : public encoding_table {
 public:
  /// T.
  using code = typename encoding<T>::code;

  /// Empty.
  QARITH_INLINE axis_encoding() noexcept = default;

  /// The type of the codes.
  [[nodiscard]] QARITH_INLINE dtype type() const noexcept { return dtype_of<T>; }

  /// One entry, counted in row-major order.
  /// @throws error unless `i` is below size().
  QARITH_INLINE encoding<T> operator[](std::size_t i) const {
    if (i >= size()) detail::fail("axis_encoding", {"index ", i, " is not below ", size()});
    encoding<T> entry;
    detail::access::state_to_change(entry) = detail::get_entry(values(), i);
    return entry;
  }

 private:
  friend detail::access;
  QARITH_INLINE axis_encoding(dtype /*type*/, detail::shared_parameters table) noexcept
      : encoding_table({std::move(table)}) {}
};

/// An encoding of any kind, for codes whose type is known only at run time. For one with several
/// entries, pass a dtype to per_axis(), blocked() or calibrate().
class any_encoding : public encoding_table {
 public:
  /// any_type.
  using code = any_type;

  /// Empty, of type dtype::other.
  QARITH_INLINE any_encoding() noexcept = default;

  /// One scale and zero point for a whole tensor. It allocates nothing.
  /// @throws error as encoding's constructor does, and if `type` is no type of codes.
  template <std::integral Integer = int>
  QARITH_INLINE any_encoding(dtype type, float scale, Integer zero_point = 0) : type_(type) {
    detail::require_codes<any_type>("encoding", type);
    state_ = {nullptr,
              true,
              {detail::checked_scale("encoding", scale),
               detail::checked_zero_point("encoding", type, detail::saturated(zero_point))}};
  }
  /// The same for a float16 or bfloat16 scale. As in ONNX, quantizing then divides in that type.
  template <half_type Half, std::integral Integer = int>
  QARITH_INLINE any_encoding(dtype type, Half scale, Integer zero_point = 0)
      : any_encoding(type, static_cast<float>(scale), zero_point) {
    state_.single.precision = dtype_of<Half>;
  }

  /// Makes the type a run-time one.
  template <class T>
  QARITH_INLINE any_encoding(const encoding<T>& e) noexcept  // NOLINT: loses nothing
      : encoding_table({nullptr, true, detail::access::state(e)}), type_(dtype_of<T>) {}
  /// Makes the type a run-time one.
  template <class T>
  QARITH_INLINE any_encoding(const axis_encoding<T>& e) noexcept  // NOLINT: loses nothing
      : encoding_table(e), type_(dtype_of<T>) {}

  /// The type of the codes.
  [[nodiscard]] QARITH_INLINE dtype type() const noexcept { return type_; }

 private:
  friend detail::access;
  QARITH_INLINE any_encoding(dtype type, detail::shared_parameters table) noexcept
      : encoding_table({std::move(table)}), type_(type) {}

  dtype type_ = dtype::other;
};

/// An encoding, an axis_encoding or an any_encoding.
template <class E>
concept encoding_like =
    std::same_as<E, any_encoding> || std::same_as<E, axis_encoding<typename E::code>> ||
    std::same_as<E, encoding<typename E::code>>;

/// The type of an encoding with several entries for codes of type T. It is axis_encoding<T>, or
/// any_encoding if T is any_type.
template <class T>
using table_encoding = std::conditional_t<detail::is_any<T>, any_encoding, axis_encoding<T>>;

namespace detail::inline QARITH_BUILD {

template <class T>
parameters parameters_of(const encoding<T>& e) noexcept {
  return parameters_in(access::state(e));
}
inline parameters parameters_of(const encoding_table& e) noexcept {
  return parameters_in(access::state(e));
}

template <class T, class Scales, class... ZeroPoints>
table_encoding<T> copy_encoding(const char* operation, dtype type, int axis, std::size_t block_size,
                                const Scales& scales, const ZeroPoints&... zero_points) {
  static_assert(sizeof...(ZeroPoints) <= 1,
                "qarith: one tensor of zero points may follow the scales");
  if constexpr (is_any<T>) require_codes<T>(operation, type);
  const auto& given = as_view(scales);
  require_encoding_scales<element_of<const Scales>>(operation, given.type());
  if constexpr (sizeof...(ZeroPoints) == 1 && (is_any<element_of<const ZeroPoints>> && ...)) {
    if (((as_view(zero_points).type() == dtype::other) && ...)) {
      return copy_encoding<T>(operation, type, axis, block_size, scales);
    }
  }
  const zero_point_array zeros[] = {zero_points_in(operation, as_view(zero_points))..., {}};
  const auto copy = [&](const tensor& floats) {
    return access::make<table_encoding<T>>(
        type, copy_parameters(operation, type, axis, block_size, floats,
                              is_half(given.type()) ? given.type() : dtype::float32,
                              sizeof...(ZeroPoints) == 0 ? nullptr : zeros));
  };
  if constexpr (!one_of<element_of<const Scales>, float>) {
    if (given.type() != dtype::float32) return copy(input(widened_copy(given)));
  }
  return copy(input(given));
}

}  // namespace detail::inline QARITH_BUILD

inline namespace QARITH_BUILD {

/// One entry for each index of `axis`, or a single one for the whole tensor. It copies the
/// `scales`, which are floats, halves or float8_e8m0, and the `zero_points`, which are as many
/// integers of any type. If no zero points are given, they are all 0. A default-constructed
/// any_view counts as none, like an optional input that a model leaves out. As in ONNX, quantizing
/// by float16 or bfloat16 scales divides in that type.
/// @throws error if a scale is not finite, if the scales or the zero points do not all lie along
/// one axis, or if a zero point is no code of type T.
template <class T, tensor_like Scales, tensor_like... ZeroPoints>
axis_encoding<T> per_axis(int axis, const Scales& scales, const ZeroPoints&... zero_points) {
  return detail::copy_encoding<T>("per_axis", dtype_of<T>, axis, 0, scales, zero_points...);
}

/// The same for codes whose type is known only at run time.
template <tensor_like Scales, tensor_like... ZeroPoints>
any_encoding per_axis(dtype type, int axis, const Scales& scales,
                      const ZeroPoints&... zero_points) {
  return detail::copy_encoding<any_type>("per_axis", type, axis, 0, scales, zero_points...);
}

/// One entry for each `block_size` indices of `axis`, at each index of the other axes. So the
/// scales have the tensor's shape, but with `ceil(D / block_size)` on that axis: [K / 32, N] for
/// [K, N] weights in blocks of 32 on axis 0. A flat range is read in that shape, row-major; for
/// scales stored as [N, K / 32], pass `transposed(view(scales, {n, k / 32}))`. In all other ways
/// it works as per_axis() does.
template <class T, tensor_like Scales, tensor_like... ZeroPoints>
axis_encoding<T> blocked(int axis, std::integral auto block_size, const Scales& scales,
                         const ZeroPoints&... zero_points) {
  return detail::copy_encoding<T>("blocked", dtype_of<T>, axis,
                                  detail::checked_block_size(block_size), scales, zero_points...);
}

/// The same for codes whose type is known only at run time.
template <tensor_like Scales, tensor_like... ZeroPoints>
any_encoding blocked(dtype type, int axis, std::integral auto block_size, const Scales& scales,
                     const ZeroPoints&... zero_points) {
  return detail::copy_encoding<any_type>(
      "blocked", type, axis, detail::checked_block_size(block_size), scales, zero_points...);
}

}  // namespace QARITH_BUILD
}  // namespace qarith::inline QARITH_RELEASE
