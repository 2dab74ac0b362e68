// IEEE 754 operations worked in unbounded integers and rounded once, to nearest with ties to even.
// Floats only carry bits in and out, so no compiler flag or floating-point mode changes a result.
#pragma once

#include <cstdint>

namespace oracle {

float multiply(float a, float b);
float add(float a, float b);
float divide(float a, float b);
double add(double a, double b);
double divide(double a, double b);

float to_float(std::int64_t value);
float to_float(double value);
double to_double(std::int64_t value);
double to_double(float value);

bool is_nan(float value);

// The nearest integer, ties to even, clamped to [low, high]. NaN gives `low`.
std::int64_t round_half_even(float value, std::int64_t low, std::int64_t high);
std::int64_t round_half_even(double value, std::int64_t low, std::int64_t high);

// A float of under 32 bits, as ONNX's documents describe it.
struct small_float {
  enum kind { ieee, fn, fnuz, finite };  // which patterns are not numbers
  int exponent_bits, fraction_bits, bias;
  kind specials;

  std::uint32_t sign() const { return 1U << (exponent_bits + fraction_bits); }
};
inline constexpr small_float f16{5, 10, 15, small_float::ieee}, bf16{8, 7, 127, small_float::ieee},
    e4m3fn{4, 3, 7, small_float::fn}, e4m3fnuz{4, 3, 8, small_float::fnuz},
    e5m2{5, 2, 15, small_float::ieee}, e5m2fnuz{5, 2, 16, small_float::fnuz},
    e2m1{2, 1, 1, small_float::finite};

float widen(std::uint32_t bits, const small_float& type);
std::uint32_t narrow(float value, const small_float& type, bool saturate);

}  // namespace oracle
