// The rules for one scale and one zero point, and the formulas for one value.
#pragma once

#include <concepts>
#include <cstdint>
#include <utility>

#include "../../types.hpp"
#include "../platform/ieee.hpp"
#include "../platform/linkage.hpp"

#if defined(QARITH_HAS_DEFINITIONS)
#include "../platform/float_state.hpp"
#endif

namespace qarith::detail {

struct scale_and_zero {
  float scale;
  std::int32_t zero_point;
  dtype precision = dtype::float32;  // the type that quantizing divides in: that of the scale
};

inline namespace QARITH_BUILD {

// An integer of any type, without wrapping: what does not fit stays out of every code range.
template <std::integral Integer>
constexpr std::int64_t saturated(Integer n) {
  return std::cmp_greater(+n, INT64_MAX) ? INT64_MAX : static_cast<std::int64_t>(n);
}

constexpr std::int32_t checked_zero_point(const char* operation, dtype type, std::int64_t z) {
  const dtype_facts& t = facts(type);
  if ((type == dtype::int32 || is_float_code(type)) && z != 0) {
    fail(operation, {"zero point ", z, " must be 0 for ", t.name, " codes"});
  }
  if (z < t.min || z > t.max) {
    fail(operation,
         {"zero point ", z, " is outside the range of ", t.name, ", [", t.min, ", ", t.max, "]"});
  }
  return static_cast<std::int32_t>(z);
}

constexpr float checked_scale(const char* operation, float scale) {
  if (!is_finite(scale)) fail(operation, {"scale ", double{scale}, " must be finite"});
  return scale;
}

constexpr void check_divisor(const char* operation, float scale) {
  if (is_zero(scale))
    fail(operation, {"scale 0 cannot divide: it is only valid for reading codes"});
}

// The bits of a binary32, rounded to float16 or bfloat16 and widened again, or else unchanged.
constexpr std::uint32_t round_bits_to(dtype precision, std::uint32_t bits) {
  if (!is_half(precision)) return bits;
  return widened_bits(narrowed_bits(bits, fields_of(precision), false), fields_of(precision));
}

// The bits of `x / e.scale` at e.precision, for an x that is not NaN. A quotient above 2^40, which
// every code type saturates on, is infinite. At run time it needs a default_float_state.
constexpr std::uint32_t divide_by_scale(const float& x, const scale_and_zero& e) {
  const std::uint32_t dividend = round_bits_to(e.precision, bits_of(x));
  const std::uint32_t sign = (dividend ^ bits_of(e.scale)) & sign_bit;
  if ((dividend & ~sign_bit) == infinity_bits) return sign | infinity_bits;
  const double quotient = ieee::divide(ieee::widen(float_of(dividend)), ieee::widen(e.scale));
  if (quotient > 0x1p40 || quotient < -0x1p40) return sign | infinity_bits;
  return round_bits_to(e.precision, sign | magnitude_bits(ieee::narrow(quotient)));
}

// QuantizeLinear of one value. At run time it needs a default_float_state.
constexpr std::int32_t quantize_value(float x, const scale_and_zero& e, dtype type) {
  const dtype_facts& t = facts(type);
  if (is_nan(x)) return t.min;
  const std::uint32_t quotient = divide_by_scale(x, e);
  const std::int32_t end = (quotient & sign_bit) == 0 ? t.max : t.min;
  if ((quotient & ~sign_bit) == infinity_bits) return end;
  const std::int64_t code = ieee::round(ieee::widen(float_of(quotient))) + e.zero_point;
  return code < t.min || code > t.max ? end : static_cast<std::int32_t>(code);
}

// DequantizeLinear of one code. At run time it needs a default_float_state.
constexpr float dequantize_value(std::int32_t code, float scale, std::int32_t zero_point) {
  return ieee::multiply(static_cast<float>(ieee::pinned(code - zero_point)), scale);
}

// Those two for float codes, which are passed as their bits. They saturate.
constexpr std::uint8_t quantize_to_float_code(const float& x, const scale_and_zero& e, dtype type) {
  const float_fields& f = fields_of(type);
  if (is_nan(x)) return static_cast<std::uint8_t>(f.nan());
  const std::uint32_t bits = divide_by_scale(x, e);
  // ONNX adds float4's zero point, which turns -0 into 0.
  if (type == dtype::float4_e2m1 && bits == sign_bit) return 0;
  return static_cast<std::uint8_t>(narrowed_bits(bits, f, true));
}
constexpr float dequantize_float_code(std::uint8_t code, float scale, dtype type) {
  return ieee::multiply(float_of(widened_bits(code, fields_of(type))), scale);
}

}  // namespace QARITH_BUILD

// quantize_value and dequantize_value for a caller in any floating-point mode. They are entry
// points, like those of entry.hpp, because setting the mode takes assembly.
namespace entry::inline QARITH_ENTRIES {

template <class = void>
std::int32_t quantize_one(float x, scale_and_zero e, dtype type);
template <class = void>
float dequantize_one(std::int32_t code, scale_and_zero e) noexcept;
template <class = void>
std::uint8_t quantize_one_float(const float& x, scale_and_zero e, dtype type);
template <class = void>
float dequantize_one_float(std::uint8_t code, float scale, dtype type) noexcept;

#if defined(QARITH_HAS_DEFINITIONS)
template <class>
std::int32_t quantize_one(float x, scale_and_zero e, dtype type) {
  const default_float_state state;
  return quantize_value(x, e, type);
}
QARITH_EMIT(quantize_one);

template <class>
float dequantize_one(std::int32_t code, scale_and_zero e) noexcept {
  const default_float_state state;
  return dequantize_value(code, e.scale, e.zero_point);
}
QARITH_EMIT(dequantize_one);

template <class>
std::uint8_t quantize_one_float(const float& x, scale_and_zero e, dtype type) {
  const default_float_state state;
  return quantize_to_float_code(x, e, type);
}
QARITH_EMIT(quantize_one_float);

template <class>
float dequantize_one_float(std::uint8_t code, float scale, dtype type) noexcept {
  const default_float_state state;
  return dequantize_float_code(code, scale, type);
}
QARITH_EMIT(dequantize_one_float);
#endif

}  // namespace entry::inline QARITH_ENTRIES
}  // namespace qarith::detail
