#include "oracle/weights.hpp"

#include <algorithm>
#include <boost/multiprecision/cpp_int.hpp>
#include <cmath>

#include "oracle/layers.hpp"
#include "oracle/operators.hpp"
#include "oracle/rounding.hpp"

namespace oracle {
namespace {

using boost::multiprecision::cpp_int;

float largest_magnitude(const std::vector<float>& values) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

// Every float is a whole multiple of 2^-149.
cpp_int in_least_units(float value) { return cpp_int(std::ldexp(to_double(value), 149)); }

// Exact, in units of 2^-298.
cpp_int squared_error(const std::vector<float>& values, float scale) {
  const parameters encoding{{scale}};
  const floats restored =
      dequantize(quantize(floats{{values.size()}, values}, encoding, {-8, 7}), encoding);
  cpp_int total = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const cpp_int error = in_least_units(values[i]) - in_least_units(restored.values[i]);
    total += error * error;
  }
  return total;
}

// v / -8, for the value v of largest magnitude. Where two values qualify, the lesser error decides,
// and after that the positive scale.
float sixteen_code_scale(const std::vector<float>& values) {
  const float largest = largest_magnitude(values);
  const float scale = divide(largest, 8.0f);
  if (scale == 0 || std::ranges::count(values, largest) == 0) return scale;
  if (std::ranges::count(values, -largest) == 0) return -scale;
  return squared_error(values, -scale) < squared_error(values, scale) ? -scale : scale;
}

}  // namespace

parameters weight_encoding(const floats& w, code_range type, code_range codes, bool symmetric,
                           parameters groups) {
  const auto values = groups_of(w, groups);
  parameters e = symmetric ? symmetric_encoding(w, codes, std::move(groups))
                           : asymmetric_encoding(w, codes, std::move(groups));
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (symmetric && codes == type && type.max - type.min == 15) {
      e.scales[i] = sixteen_code_scale(values[i]);
    } else if (e.scales[i] == 1 && largest_magnitude(values[i]) < 0.25f) {
      // Values this small cannot span a step of 1, so calibration put it in place of a 0.
      e.scales[i] = 0;
    }
  }
  const float largest = largest_magnitude(e.scales);
  std::ranges::replace(e.scales, 0.0f, largest == 0 ? 1.0f : largest);
  return e;
}

}  // namespace oracle
