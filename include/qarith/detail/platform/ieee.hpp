// Scalar float operations that round once each, whatever the compiler's flags. At run time they
// need a default_float_state. Floats are classified by their bits, which -ffast-math cannot assume.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "compiler.hpp"

namespace qarith::detail::inline QARITH_BUILD {

inline constexpr std::uint32_t sign_bit = 0x80000000;
inline constexpr std::uint32_t infinity_bits = 0x7F800000;
inline constexpr std::uint32_t nan_bits = 0x7FC00000;

// Clang turns tests of a float's bits back into comparisons, which flush-to-zero then changes.
QARITH_INLINE std::uint32_t hidden(std::uint32_t bits) {
#if defined(QARITH_HAS_DEFINITIONS)
  asm("" : "+r"(bits));
  return bits;
#else
  const volatile std::uint32_t stored = bits;
  return stored;
#endif
}

// By reference, because under -ffast-math Clang takes an infinite argument for undefined behaviour.
constexpr std::uint32_t bits_of(const float& x) {
  const auto bits = QARITH_BIT_CAST(std::uint32_t, x);
  return QARITH_IS_CONSTANT_EVALUATED() ? bits : hidden(bits);
}
constexpr float float_of(std::uint32_t bits) { return QARITH_BIT_CAST(float, bits); }
constexpr std::uint32_t magnitude_bits(const float& x) { return bits_of(x) & ~sign_bit; }
constexpr bool is_finite(const float& x) { return magnitude_bits(x) < infinity_bits; }
constexpr bool is_nan(const float& x) { return magnitude_bits(x) > infinity_bits; }
constexpr bool is_zero(const float& x) { return magnitude_bits(x) == 0; }
constexpr bool is_negative(const float& x) { return (bits_of(x) & sign_bit) != 0; }

namespace ieee {

template <class T>
T through_memory(T x) {
  const volatile T stored = x;
  return stored;
}

// Hides a value from the optimiser, so that nothing is fused, reordered or moved across it.
template <class T>
constexpr T pinned(T x) {
  return QARITH_IS_CONSTANT_EVALUATED() ? x : through_memory(x);
}

constexpr double widen(float x) { return pinned(static_cast<double>(pinned(x))); }
constexpr float narrow(double x) { return pinned(static_cast<float>(pinned(x))); }

// For some 32-bit Arm cores Clang computes even a single float with NEON, which always flushes
// subnormals. NEON has no doubles there, so computing in double avoids it. The comment on `divide`
// says why the result is the same.
#if defined(__arm__)
inline constexpr bool floats_may_flush = true;
#else
inline constexpr bool floats_may_flush = false;
#endif

template <class T>
constexpr T multiply(T a, T b) {
  if constexpr (floats_may_flush && std::is_same_v<T, float>) {
    return narrow(multiply(widen(a), widen(b)));
  } else {
    return pinned(pinned(a) * pinned(b));
  }
}

template <class T>
constexpr T add(T a, T b) {
  if constexpr (floats_may_flush && std::is_same_v<T, float>) {
    return narrow(add(widen(a), widen(b)));
  } else {
    return pinned(pinned(a) + pinned(b));
  }
}

constexpr double divide(double a, double b) { return pinned(pinned(a) / pinned(b)); }

// Rounding a binary64 quotient again gives the binary32 one, because 53 >= 2 * 24 + 2. Unlike a
// float division, it is never replaced by a reciprocal estimate.
constexpr float divide(float a, float b) { return narrow(divide(widen(a), widen(b))); }

// a * b + c with one rounding, which -ffast-math would not keep. The product is exact in binary64.
// A sum that was inexact there is made odd, so that narrowing it cannot round a second time.
inline float fused(float a, float b, float c) {
  const double product = multiply(widen(a), widen(b));
  const double sum = add(product, widen(c));
  const double from_c = add(sum, -product);
  const double lost = add(add(product, -add(sum, -from_c)), add(widen(c), -from_c));
  auto bits = QARITH_BIT_CAST(std::uint64_t, sum);
  if (is_finite(narrow(sum)) && lost != 0 && bits % 2 == 0) {
    (lost > 0) == (sum > 0) ? ++bits : --bits;
  }
  return narrow(QARITH_BIT_CAST(double, bits));
}

// Added to |x| < 2^51, this leaves no bits for a fraction, and the rounded x in the low ones.
inline constexpr double rounding_shift = 0x1.8p52;

// To nearest, ties to even, for |x| < 2^51.
constexpr std::int64_t round(double x) {
  // From version 13, GCC works constants out in the x87's 64 bits, so here every step is exact.
  if (QARITH_IS_CONSTANT_EVALUATED()) {
    const auto whole = static_cast<std::int64_t>(x);
    const double rest = x - static_cast<double>(whole);
    const double distance = rest < 0 ? -rest : rest;
    const bool away = distance > 0.5 || (distance == 0.5 && whole % 2 != 0);
    return away ? whole + (rest < 0 ? -1 : 1) : whole;
  }
  return QARITH_BIT_CAST(std::int64_t, add(x, rounding_shift)) -
         QARITH_BIT_CAST(std::int64_t, rounding_shift);
}

}  // namespace ieee
}  // namespace qarith::detail::inline QARITH_BUILD
