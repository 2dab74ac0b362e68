#include "oracle/rounding.hpp"

#include <algorithm>
#include <bit>
#include <boost/multiprecision/cpp_int.hpp>
#include <cmath>
#include <limits>
#include <type_traits>

namespace oracle {
namespace {

using boost::multiprecision::cpp_int;

enum class category { finite, infinite, nan };

// When finite, the magnitude is numerator / denominator * 2^exponent. The fraction is never
// reduced, which makes it several times faster than cpp_rational.
struct exact {
  category kind = category::finite;
  bool negative = false;
  cpp_int numerator = 0;
  cpp_int denominator = 1;
  int exponent = 0;

  bool is_nan() const { return kind == category::nan; }
  bool is_infinite() const { return kind == category::infinite; }
  bool is_zero() const { return kind == category::finite && numerator == 0; }
};

template <class Float>
struct format {
  using bits = std::conditional_t<sizeof(Float) == 4, std::uint32_t, std::uint64_t>;
  static constexpr int fraction_bits = std::numeric_limits<Float>::digits - 1;
  // The weight of a subnormal's last bit.
  static constexpr int least_exponent =
      std::numeric_limits<Float>::min_exponent - 1 - fraction_bits;
  static constexpr bits hidden_bit = bits{1} << fraction_bits;
  static constexpr bits sign_bit = bits{1} << (8 * sizeof(Float) - 1);
  static constexpr bits infinity = sign_bit - hidden_bit;
};

template <class Float>
exact decode(Float value) {
  using f = format<Float>;
  const auto bits = std::bit_cast<typename f::bits>(value);
  const auto magnitude = bits & ~f::sign_bit;
  const bool negative = bits != magnitude;
  if (magnitude > f::infinity) return {category::nan};
  if (magnitude == f::infinity) return {category::infinite, negative};
  const int binade = std::max(static_cast<int>(magnitude >> f::fraction_bits) - 1, 0);
  const auto significand = magnitude - static_cast<typename f::bits>(binade) * f::hidden_bit;
  return {category::finite, negative, significand, 1, f::least_exponent + binade};
}

exact from_integer(const cpp_int& value) { return {category::finite, value < 0, abs(value)}; }

// The magnitude of x in units of 2^unit, as a fraction of integers.
std::pair<cpp_int, cpp_int> in_units(const exact& x, int unit) {
  const int shift = x.exponent - unit;
  return {x.numerator << std::max(shift, 0), x.denominator << std::max(-shift, 0)};
}

cpp_int round_to_units(const exact& x, int unit) {
  const auto [numerator, denominator] = in_units(x, unit);
  cpp_int whole;
  cpp_int rest;
  divide_qr(numerator, denominator, whole, rest);
  rest <<= 1;
  if (rest > denominator || (rest == denominator && bit_test(whole, 0))) ++whole;
  return whole;
}

int floor_log2(const exact& x) {
  const int estimate =
      static_cast<int>(msb(x.numerator)) - static_cast<int>(msb(x.denominator)) + x.exponent;
  if (x.denominator == 1) return estimate;
  const auto [numerator, denominator] = in_units(x, estimate);
  return numerator < denominator ? estimate - 1 : estimate;
}

template <class Float>
Float encode(const exact& x) {
  using f = format<Float>;
  if (x.is_nan()) return std::numeric_limits<Float>::quiet_NaN();
  cpp_int magnitude = 0;
  if (x.is_infinite()) {
    magnitude = f::infinity;
  } else if (!x.is_zero()) {
    // The hidden bit, and any carry from rounding, add into the exponent field by themselves.
    const int unit = std::max(floor_log2(x) - f::fraction_bits, f::least_exponent);
    magnitude = round_to_units(x, unit) + cpp_int(unit - f::least_exponent) * f::hidden_bit;
    if (magnitude > f::infinity) magnitude = f::infinity;
  }
  return std::bit_cast<Float>(magnitude.convert_to<typename f::bits>() |
                              (x.negative ? f::sign_bit : 0));
}

exact times(const exact& a, const exact& b) {
  const bool negative = a.negative != b.negative;
  if (a.is_nan() || b.is_nan()) return {category::nan};
  if (a.is_infinite() || b.is_infinite()) {
    return {a.is_zero() || b.is_zero() ? category::nan : category::infinite, negative};
  }
  return {category::finite, negative, a.numerator * b.numerator, a.denominator * b.denominator,
          a.exponent + b.exponent};
}

exact reciprocal(const exact& x) {
  if (x.is_nan()) return x;
  if (x.is_zero()) return {category::infinite, x.negative};
  if (x.is_infinite()) return {category::finite, x.negative};
  return {category::finite, x.negative, x.denominator, x.numerator, -x.exponent};
}

exact sum(const exact& a, const exact& b) {
  if (a.is_nan() || b.is_nan()) return {category::nan};
  if (a.is_infinite() && b.is_infinite() && a.negative != b.negative) return {category::nan};
  if (a.is_infinite()) return a;
  if (b.is_infinite()) return b;
  const int unit = std::min(a.exponent, b.exponent);
  const cpp_int total = in_units(a, unit).first * b.denominator * (a.negative ? -1 : 1) +
                        in_units(b, unit).first * a.denominator * (b.negative ? -1 : 1);
  // The only sum that gives -0 is -0 + -0.
  const bool negative = total < 0 || (a.negative && b.negative);
  return {category::finite, negative, abs(total), a.denominator * b.denominator, unit};
}

std::int64_t nearest_integer(const exact& x, std::int64_t low, std::int64_t high) {
  if (x.is_nan()) return low;
  if (x.is_infinite()) return x.negative ? low : high;
  const cpp_int nearest = round_to_units(x, 0) * (x.negative ? -1 : 1);
  return std::clamp<cpp_int>(nearest, low, high).convert_to<std::int64_t>();
}

}  // namespace

float multiply(float a, float b) { return encode<float>(times(decode(a), decode(b))); }
float add(float a, float b) { return encode<float>(sum(decode(a), decode(b))); }
double add(double a, double b) { return encode<double>(sum(decode(a), decode(b))); }
float divide(float a, float b) { return encode<float>(times(decode(a), reciprocal(decode(b)))); }
double divide(double a, double b) {
  return encode<double>(times(decode(a), reciprocal(decode(b))));
}

float to_float(std::int64_t value) { return encode<float>(from_integer(value)); }
float to_float(double value) { return encode<float>(decode(value)); }
double to_double(std::int64_t value) { return encode<double>(from_integer(value)); }
double to_double(float value) { return encode<double>(decode(value)); }

bool is_nan(float value) { return decode(value).is_nan(); }

std::int64_t round_half_even(float value, std::int64_t low, std::int64_t high) {
  return nearest_integer(decode(value), low, high);
}
std::int64_t round_half_even(double value, std::int64_t low, std::int64_t high) {
  return nearest_integer(decode(value), low, high);
}

namespace {

std::uint32_t largest_of(const small_float& t) {
  const std::uint32_t reserved = t.specials == small_float::ieee ? 1U << t.fraction_bits
                                 : t.specials == small_float::fn ? 1
                                                                 : 0;
  return t.sign() - 1 - reserved;
}

}  // namespace

float widen(std::uint32_t bits, const small_float& t) {
  const std::uint32_t magnitude = bits % t.sign();
  const std::uint32_t sign = bits == magnitude ? 0 : 0x80000000;
  if (t.specials == small_float::ieee && magnitude == largest_of(t) + 1)
    return std::bit_cast<float>(sign | 0x7F800000);
  if (magnitude > largest_of(t) || (t.specials == small_float::fnuz && bits == t.sign()))
    return std::bit_cast<float>(0x7FC00000);
  const int binade = std::max(static_cast<int>(magnitude >> t.fraction_bits) - 1, 0);
  const int units = static_cast<int>(magnitude) - (binade << t.fraction_bits);
  const float size = to_float(std::ldexp(units, binade + 1 - t.bias - t.fraction_bits));
  return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(size));
}

std::uint32_t narrow(float value, const small_float& t, bool saturate) {
  const exact x = decode(value);
  const std::uint32_t largest = largest_of(t);
  const std::uint32_t sign = x.negative ? t.sign() : 0;
  if (x.is_nan()) {
    if (t.specials == small_float::ieee) return largest + 1 + (1U << t.fraction_bits) / 2;
    return t.specials == small_float::fnuz ? t.sign() : t.sign() - 1;
  }
  std::uint32_t magnitude = x.is_infinite() ? UINT32_MAX : 0;
  if (!x.is_infinite() && !x.is_zero()) {
    const int binade = std::max(static_cast<int>(msb(x.numerator)) + x.exponent, 1 - t.bias);
    magnitude = static_cast<std::uint32_t>(round_to_units(x, binade - t.fraction_bits)) +
                static_cast<std::uint32_t>((binade - 1 + t.bias) << t.fraction_bits);
  }
  if (magnitude == 0 && t.specials == small_float::fnuz) return 0;
  if (magnitude <= largest) return sign | magnitude;
  if (saturate || t.specials == small_float::finite) return sign | largest;
  return t.specials == small_float::fnuz ? t.sign() : sign | (largest + 1);
}

}  // namespace oracle
