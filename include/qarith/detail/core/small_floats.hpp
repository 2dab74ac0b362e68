// Floats of under 32 bits, each described by its fields, and their conversion to and from binary32.
// It is all integer arithmetic, so no floating-point mode affects it.
#pragma once

#include <cstdint>

#include "../platform/ieee.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// A sign bit, then the exponent, then the fraction. An exponent of 0 marks a subnormal.
struct float_fields {
  int exponent_bits, fraction_bits, bias;
  std::uint32_t largest;          // the bits of the largest finite value
  bool has_infinity;              // whose bits then follow those; any others above them are NaN
  bool has_negative_zero = true;  // if not, its bits are the only NaN

  [[nodiscard]] constexpr std::uint32_t sign() const {
    return 1U << (exponent_bits + fraction_bits);
  }
  [[nodiscard]] constexpr bool has_nan() const {
    return !has_negative_zero || largest != sign() - 1;
  }
  // The magnitude that an overflow gives. Without saturation it follows the largest, in every type.
  [[nodiscard]] constexpr std::uint32_t overflow(bool saturate) const {
    return saturate || !has_nan() ? largest : largest + 1;
  }
  // What every NaN is narrowed to, so that no CPU's choice of sign or payload shows. A type
  // without NaN takes its largest value.
  [[nodiscard]] constexpr std::uint32_t nan() const {
    if (!has_negative_zero) return sign();
    return has_infinity ? largest + 1 + (1U << (fraction_bits - 1)) : sign() - 1;
  }
};

inline constexpr float_fields float16_fields{5, 10, 15, 0x7BFF, true};
inline constexpr float_fields bfloat16_fields{8, 7, 127, 0x7F7F, true};
inline constexpr float_fields e4m3fn_fields{4, 3, 7, 0x7E, false};
inline constexpr float_fields e4m3fnuz_fields{4, 3, 8, 0x7F, false, false};
inline constexpr float_fields e5m2_fields{5, 2, 15, 0x7B, true};
inline constexpr float_fields e5m2fnuz_fields{5, 2, 16, 0x7F, false, false};
inline constexpr float_fields e2m1_fields{2, 1, 1, 7, false};

// The bits of the binary32 that has the same value.
constexpr std::uint32_t widened_bits(std::uint32_t bits, const float_fields& f) {
  const std::uint32_t sign = (bits & f.sign()) != 0 ? sign_bit : 0;
  const std::uint32_t magnitude = bits & (f.sign() - 1);
  if (magnitude > f.largest)
    return sign | (f.has_infinity && magnitude == f.largest + 1 ? infinity_bits : nan_bits);
  if (magnitude == 0) return sign != 0 && !f.has_negative_zero ? nan_bits : sign;
  // A subnormal is shifted until its leading 1 reaches the exponent, if binary32 has room for that.
  int shift = 0;
  while (f.bias != 127 && magnitude << shift >> f.fraction_bits == 0) ++shift;
  return sign | ((magnitude << (23 - f.fraction_bits + shift)) +
                 (static_cast<std::uint32_t>(127 - f.bias - shift) << 23));
}

// The bits, without a sign, of the nearest value to a binary32 that is not NaN, ties to even. They
// are above `largest` where it overflows.
constexpr std::uint32_t narrowed_magnitude(std::uint32_t bits, const float_fields& f) {
  const std::uint32_t magnitude = bits & ~sign_bit;
  const int exponent = magnitude >> 23 == 0 ? 1 : static_cast<int>(magnitude >> 23);
  const int least_normal = 128 - f.bias;  // as an exponent of binary32
  const int below = exponent < least_normal ? least_normal - exponent : 0;
  const int dropped = 23 - f.fraction_bits + below;
  if (dropped > 24) return 0;
  const std::uint32_t wide =
      magnitude - (static_cast<std::uint32_t>(least_normal - below - 1) << 23);
  return (wide + (1U << (dropped - 1)) - 1 + (wide >> dropped & 1)) >> dropped;
}

// The same with the sign, for any binary32. What overflows becomes the largest value if `saturate`
// is set or the type has nothing beyond that, and otherwise infinity or NaN.
constexpr std::uint32_t narrowed_bits(std::uint32_t bits, const float_fields& f, bool saturate) {
  if ((bits & ~sign_bit) > infinity_bits) return f.nan();
  const std::uint32_t limit = f.overflow(saturate);
  const std::uint32_t magnitude = narrowed_magnitude(bits, f);
  if (magnitude == 0 && !f.has_negative_zero) return 0;
  return (magnitude < limit ? magnitude : limit) | ((bits & sign_bit) != 0 ? f.sign() : 0);
}

// e8m0 is an exponent alone, with no sign, zero or subnormals, so fields do not describe it.
constexpr std::uint32_t widened_e8m0(std::uint32_t bits) {
  return bits == 0xFF ? nan_bits : bits == 0 ? 1U << 22 : bits << 23;
}

}  // namespace qarith::detail::inline QARITH_BUILD
