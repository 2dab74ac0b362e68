#include "leeway.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "tensor.hpp"

namespace check {
namespace {

// The greatest distance between neighbouring floats, as a share of their size.
double epsilon_of(qarith::dtype type) {
  if (type == qarith::dtype::float16) return 0x1p-10;
  return type == qarith::dtype::bfloat16 ? 0x1p-7 : 0x1p-23;
}

double largest_finite(std::span<const double> values) {
  double largest = 0;
  for (const double v : values) {
    if (std::isfinite(v)) largest = std::max(largest, std::abs(v));
  }
  return largest;
}

// The leeway that a column of weights gives its output, if the largest input is 1.
double column_leeway(std::span<const float> column, std::size_t input_bits) {
  double squares = 0, largest = 0;
  for (const double w : column) {
    squares += w * w;
    largest = std::max(largest, std::abs(w));
  }
  // Rounding errors of 16-bit inputs add up as noise, and this is seven standard deviations of it.
  const double noise = 2 * std::sqrt(squares) / 32512;
  // An 8-bit input that rounds the other way moves by a whole step. Few in a row are at a tie.
  constexpr double ties_in_a_row = 3;
  return input_bits == 8 ? noise + ties_in_a_row * largest / 127 : noise;
}

}  // namespace

leeway near_ties(const operand& observed, const code_writer& replay) {
  const auto codes_with_scale_times = [=](float factor) {
    const qarith::any_encoding& e = observed.encoding;
    buffer y(e.type(), observed.codes.shape());
    replay({y.view(), qarith::any_encoding(e.type(), e.scales()[0] * factor, e.zero_points()[0])});
    return numbers(y.view());
  };
  // A result is next to a tie if a slightly different scale changes its code.
  const auto amounts = [=] {
    constexpr float nudge = 0x1p-12f;
    std::vector<double> changes = codes_with_scale_times(1 - nudge);
    std::ranges::transform(changes, codes_with_scale_times(1 + nudge), changes.begin(),
                           [](double a, double b) { return std::abs(a - b); });
    return changes;
  };
  return {amounts, "all next to a rounding tie"};
}

leeway last_bits(const qarith::const_any_view& observed) {
  const auto amounts = [=] {
    const double last_bit = epsilon_of(observed.type()) * largest_finite(numbers(observed));
    return std::vector(observed.size(), 2 * last_bit);
  };
  return {amounts, "within float rounding"};
}

leeway input_rounding(const qarith::const_any_view& x, const qarith::block_weights& w,
                      std::size_t input_bits, const qarith::const_any_view& observed) {
  const auto amounts = [=] {
    const std::size_t k = w.rows(), n = w.columns();
    std::vector<double> by_column(n);
    std::vector<float> column(k);
    for (std::size_t j = 0; j < n; ++j) {
      qarith::dequantize_column(w, j, column);
      by_column[j] = column_leeway(column, input_bits);
    }
    const std::vector<double> inputs = numbers(x);
    const double epsilon = epsilon_of(observed.type());
    std::vector<double> result = numbers(observed);
    for (std::size_t row = 0; row < result.size() / n; ++row) {
      const double largest = largest_finite(std::span(inputs).subspan(row * k, k));
      for (std::size_t j = 0; j < n; ++j) {
        double& y = result[row * n + j];
        y = largest * by_column[j] + (std::isfinite(y) ? 2 * epsilon * std::abs(y) : 0);
      }
    }
    return result;
  };
  return {amounts, input_bits == 8 ? "within the rounding of 8-bit inputs at ties"
                                   : "within the rounding of qarith's 16-bit inputs"};
}

}  // namespace check
