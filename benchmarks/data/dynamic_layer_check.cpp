#include "data/dynamic_layer_check.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

namespace bench {
namespace {

// In units of the scale. The excess over 0.5 allows a multiplication by the scale's reciprocal.
constexpr double max_quantization_error = 0.501;
// Covers the roundings of the two scales, of their products with the accumulator, and of the sum.
constexpr double relative_tolerance = 4 * std::numeric_limits<float>::epsilon();

double compute_row_scale(std::span<const float> x) {
  const auto [min, max] = std::ranges::minmax(x);
  return (double{std::max(max, 0.0f)} - std::min(min, 0.0f)) / 255;
}

// Returns nothing unless `dequantized` is a nearest 8-bit quantization of `x` with this scale.
std::optional<operand> recover_codes(std::span<const float> x, std::span<const float> dequantized,
                                     double scale) {
  operand row{{dtype::u8, {1, x.size()}}, 0};
  if (scale == 0) return row;
  const double zero_point = -std::rint(std::min(std::ranges::min(dequantized), 0.0f) / scale);
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double centered = std::rint(dequantized[i] / scale);
    const bool is_nearest = std::abs(centered - x[i] / scale) <= max_quantization_error;
    if (!is_nearest || centered + zero_point > 255) return std::nullopt;
    row.codes.as<std::uint8_t>()[i] = static_cast<std::uint8_t>(centered + zero_point);
  }
  row.zero_point = static_cast<int>(zero_point);
  return row;
}

}  // namespace

bool has_exact_accumulators(const layer_problem& p, const tensor& dequantized_x, const tensor& y) {
  const std::size_t k = p.x.columns(), n = y.columns();
  for (std::size_t row = 0; row < p.x.rows(); ++row) {
    const auto x = p.x.as<const float>().subspan(row * k, k);
    const double scale = compute_row_scale(x);
    const auto codes = recover_codes(x, dequantized_x.as<const float>().subspan(row * k, k), scale);
    if (!codes) return false;
    const tensor accumulators = reference_product({*codes, p.b.values});
    for (std::size_t column = 0; column < n; ++column) {
      const double scaled =
          accumulators.as<std::int32_t>()[column] * scale * p.b.scales.as<float>()[column];
      const double bias = p.bias.as<float>()[column];
      const double error = std::abs(y.as<float>()[row * n + column] - (scaled + bias));
      if (std::isnan(error) || error > relative_tolerance * (std::abs(scaled) + std::abs(bias))) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace bench
