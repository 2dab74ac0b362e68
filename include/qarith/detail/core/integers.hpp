// A caller's array of zero points, whatever its integer type.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>

#include "scalar.hpp"
#include "tensor.hpp"

namespace qarith::detail {

struct integers {
  const void* data = nullptr;
  // Copies `count` entries, `step` apart, and refuses any that is no zero point of `type`.
  void (*copy)(const char* operation, dtype type, const void* data, std::size_t first,
               std::size_t step, std::size_t count, std::int32_t* out) = nullptr;
};

struct zero_point_array {
  integers values;
  std::size_t value_bits;
  detail::layout layout;
};

// The zero points of one operand of a product.
struct given_zero_points {
  QARITH_INLINE explicit given_zero_points(std::int64_t value) noexcept
      : is_array(false), single(value) {}
  QARITH_INLINE explicit given_zero_points(const zero_point_array& values) noexcept
      : is_array(true), array(values) {}

  bool is_array;
  union {
    std::int64_t single;
    zero_point_array array;
  };
};

inline namespace QARITH_BUILD {

inline std::int32_t nibble_at(const void* data, std::size_t index, dtype type) {
  const std::int32_t sign = -facts(type).min;
  return ((static_cast<const std::uint8_t*>(data)[index / 2] >> (index % 2 * 4) & 0x0F) ^ sign) -
         sign;
}

QARITH_IF_USED
std::int32_t two_bits_at(const void* data, std::size_t index, dtype type) {
  const std::int32_t sign = -facts(type).min;
  return ((static_cast<const std::uint8_t*>(data)[index / 4] >> (index % 4 * 2) & 3) ^ sign) - sign;
}

template <class Integer>
void copy_zero_points(const char* operation, dtype type, const void* data, std::size_t first,
                      std::size_t step, std::size_t count, std::int32_t* out) {
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t at = first + i * step;
    if constexpr (nibble_code<Integer>) {
      out[i] = checked_zero_point(operation, type, nibble_at(data, at, dtype_of<Integer>));
    } else if constexpr (float_code<Integer>) {
      const std::int32_t code = packed_code<Integer> ? nibble_at(data, at, dtype_of<Integer>)
                                                     : static_cast<const std::uint8_t*>(data)[at];
      const std::uint32_t bits =
          widened_bits(static_cast<std::uint32_t>(code), fields_of(dtype_of<Integer>));
      if ((bits & ~sign_bit) != 0) {
        fail(operation, {"a zero point of type ", name(dtype_of<Integer>), " must be 0"});
      }
      out[i] = 0;
    } else if constexpr (packed_code<Integer>) {
      out[i] = checked_zero_point(operation, type, two_bits_at(data, at, dtype_of<Integer>));
    } else {
      out[i] =
          checked_zero_point(operation, type, saturated(static_cast<const Integer*>(data)[at]));
    }
  }
}

template <class Integer>
integers integers_at(const void* data) {
  return {data, &copy_zero_points<std::remove_cv_t<Integer>>};
}

// integers_at for the one of Codes whose dtype is `type`.
template <class... Codes>
integers select_integers(const void* data, dtype type) {
  integers selected{nullptr, nullptr};
  ((selected = type == dtype_of<Codes> ? integers_at<Codes>(data) : selected), ...);
  return selected;
}

template <class T>
zero_point_array zero_points_in([[maybe_unused]] const char* operation, const tensor_view<T>& v) {
  if constexpr (is_any<T>) {
    const integers values =
        select_integers<int2, uint2, int4, uint4, std::int8_t, std::uint8_t, std::int16_t,
                        std::uint16_t, std::int32_t, float8_e4m3fn, float8_e4m3fnuz, float8_e5m2,
                        float8_e5m2fnuz, float4_e2m1>(v.data(), v.type());
    if (values.copy == nullptr) reject_type(operation, "zero points are integers", v.type());
    return {values, facts(v.type()).bits, layout_in(v)};
  } else {
    static_assert(std::integral<T> || code_type<T>, "qarith: zero points are integers");
    return {integers_at<T>(v.data()), packed_code<T> ? facts(dtype_of<T>).bits : 8 * sizeof(T),
            layout_in(v)};
  }
}

}  // namespace QARITH_BUILD
}  // namespace qarith::detail
