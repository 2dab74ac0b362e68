// Tries the mistakes of a layer from floats whose bits depend on a runtime's order of summing.
//
// If no term of a sum passes through more than n roundings, the sum is off by at most
// n * u / (1 - n * u) times the sum of the terms' magnitudes, where u = 2^-24, whatever the order.
// Such a mistake fits if every observed value is that near to one computed here in any one order.
// What follows the sum never reverses an order, so the ends of that interval bound the output too.
//
// For a long K the bound exceeds what quantizing x loses, and proves little alone. So a mistake is
// named only if the observed values are also much nearer to it than that loss.
#pragma once

#include <cstddef>
#include <cstdint>

#include "diagnosis.hpp"
#include "exact_output.hpp"
#include "operands.hpp"
#include "values.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// Every row of x times every column of w, in row-major order.
QARITH_IF_USED
value_list float_product(const lines<float>& x, const lines<float>& w) {
  value_list y(x.count() * w.count());
  // So many rows stay in cache while the weights pass.
  constexpr std::size_t strip = 16;
  for (std::size_t first = 0; first < x.count(); first += strip) {
    for (std::size_t j = 0; j < w.count(); ++j) {
      for (std::size_t i = first; i < least(first + strip, x.count()); ++i)
        y[i * w.count() + j] = dot(x, i, w, j);
    }
  }
  return y;
}

QARITH_IF_USED
float largest_magnitude(const float* values, std::size_t count) {
  std::uint32_t bits = 0;
  for (std::size_t k = 0; k < count; ++k) bits = most(bits, magnitude_bits(values[k]));
  return float_of(bits);
}

QARITH_IF_USED
class rounding_bounds {
 public:
  // `w` is the dequantized weights, and `unquantized` the float product of x and w.
  rounding_bounds(diagnosis& d, const exact_output& output, const lines<float>& x,
                  const lines<float>& w, std::size_t block_size, const value_list& unquantized,
                  const value_list& expected, const value_list& observed)
      : d_(d),
        output_(output),
        unquantized_(unquantized),
        expected_(expected),
        observed_(observed),
        depth_(x.depth()),
        columns_(w.count()),
        blocks_(divide_up(depth_, block_size)),
        magnitudes_(
            float_product(per_block(x, block_size, true), per_block(w, block_size, false))) {
    loss_ = distance(expected, [&](std::size_t i) { return result(unquantized[i], i, 0); });
    double squares = 0;
    for (const double m : magnitudes_) squares += is_finite(ieee::narrow(m)) ? m * m : 0;
    one_rounding_ = unit * __builtin_sqrt(squares);
  }

  // A term of the runtime's has at most K + 8 roundings, and one of ours K / 16 + 8.
  void consider_unquantized_input() {
    if (is_near([&](std::size_t i) { return expected_[i]; })) return;
    consider(cause::input_not_quantized, "x times the dequantized weights, summed in any order",
             unquantized_, depth_ + depth_ / 16 + 16, 1);
  }

  // `sums` are the layer's results before their bias. Each side may add two terms for each block,
  // as it does when it applies the zero points apart. Those terms are at most three times as large
  // as the weights, if no zero point times its scale exceeds the block's largest weight.
  // Returns whether it fits.
  bool consider_other_order(const char* detail, const value_list& sums) {
    if (is_near([&](std::size_t i) { return result(unquantized_[i], i, 0); })) return false;
    return consider(cause::other_order, detail, sums, 4 * blocks_ + 16, 3);
  }

 private:
  static constexpr double unit = 0x1p-24;
  static constexpr double much_nearer = 16;

  // For each block, the largest magnitude. With `summed` it is the sum of the magnitudes instead,
  // each with the half step that quantizing can add to it.
  static lines<float> per_block(const lines<float>& all, std::size_t size, bool summed) {
    return all.remade(divide_up(all.depth(), size),
                      [&all, size, summed](const float* line, std::size_t, std::size_t block) {
                        const float* const values = line + block * size;
                        const std::size_t count = least(size, all.depth() - block * size);
                        const double largest = ieee::widen(largest_magnitude(values, count));
                        double sum = largest * static_cast<double>(count) / 254;
                        for (std::size_t k = 0; summed && k < count; ++k)
                          sum += double{__builtin_fabsf(values[k])};
                        return ieee::narrow(summed ? sum : largest);
                      });
  }

  [[nodiscard]] double bias(std::size_t i) const {
    return ieee::widen(output_.float_bias({0, 0, i % columns_}));
  }

  // What output i is if its sum, with its bias, is off by `error`.
  [[nodiscard]] double result(double sum, std::size_t i, double error) const {
    return output_.finished(ieee::narrow(ieee::add(ieee::add(sum, bias(i)), error)));
  }

  // The Euclidean distance between two sets of outputs, in real units, where both are finite.
  [[nodiscard]] double distance(const value_list& from, by_element<double> to) const {
    double squares = 0;
    for (std::size_t i = 0; i < from.size(); ++i) {
      const double gap = ieee::add(output_.real_value(from[i]), -output_.real_value(to(i)));
      if (is_finite(ieee::narrow(gap))) squares += gap * gap;
    }
    return __builtin_sqrt(squares);
  }

  // One rounding is added, so that nothing is near where x is quantized without loss.
  [[nodiscard]] bool is_near(by_element<double> outputs) const {
    return much_nearer * (distance(observed_, outputs) + one_rounding_) < loss_;
  }

  // `growth` is how much larger than magnitudes_ the terms may be.
  bool consider(cause what, const char* detail, const value_list& sums, std::size_t roundings,
                double growth) {
    const auto n = static_cast<double>(roundings);
    if (n * unit >= 0.5) return false;
    double widest = 0;
    const bool fits = d_.fits_every_value([&](std::size_t i) {
      // The last term allows for products that underflow.
      const double bound =
          n * unit / (1 - n * unit) * (growth * magnitudes_[i] + __builtin_fabs(bias(i))) +
          n * 0x1p-149;
      if (!is_finite(ieee::narrow(bound)) || !is_finite(ieee::narrow(sums[i])) ||
          is_nan(ieee::narrow(observed_[i])))
        return result(sums[i], i, 0);
      widest = most(widest, bound);
      const double one = result(sums[i], i, -bound);
      const double other = result(sums[i], i, bound);
      return least(most(observed_[i], least(one, other)), most(one, other));
    });
    if (!fits) return false;
    const bool is_close = is_near([&](std::size_t i) { return result(sums[i], i, 0); });
    d_.add_fit(what, {detail, ", to within ", {widest, 2}},
               is_close ? evidence::within_bound : evidence::within_loose_bound);
    return true;
  }

  diagnosis& d_;
  const exact_output& output_;
  const value_list& unquantized_;
  const value_list& expected_;
  const value_list& observed_;
  std::size_t depth_, columns_, blocks_;
  value_list magnitudes_;    // for each output, at least sum |x * w|
  double loss_ = 0;          // the distance that quantizing x puts between the outputs
  double one_rounding_ = 0;  // the distance that rounding each of magnitudes_ once could make
};

}  // namespace qarith::detail::inline QARITH_BUILD
