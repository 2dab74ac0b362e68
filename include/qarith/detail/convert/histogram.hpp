// Fills an observer's histogram, and works out ranges from it.
//
// Floats are counted in bins by their top 16 bits: the sign, the exponent and 7 bits of fraction.
// Such bins cover every magnitude, and those of normal floats are under 1% wide, so they never have
// to be merged or moved when a later batch has a wider range.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "../platform/ieee.hpp"
#include "calibrator.hpp"
#include "histogram_state.hpp"
#include "staging.hpp"

namespace qarith::detail {

inline namespace QARITH_BUILD {

// The bins of positive values come first, then those of negative ones, each by rising magnitude.
inline constexpr std::uint32_t bin_shift = 16, bins_for_each_sign = 1U << 15;

// Attention masks are made of infinities, or of the largest finite value of their type. These are
// the bits of that value as a float.
inline std::uint32_t least_mask(dtype type) {
  return type == dtype::float32 ? infinity_bits - 1
                                : widened_bits(fields_of(type).largest, fields_of(type));
}

// Both ranges hold 0. It compares bits because flush-to-zero would take subnormal ends for 0.
inline void widen_to_hold(real_range& range, const real_range& other) {
  if (magnitude_bits(other.low) > magnitude_bits(range.low)) range.low = other.low;
  if (magnitude_bits(other.high) > magnitude_bits(range.high)) range.high = other.high;
}

template <dtype_set X>
void add_to_histogram(histogram& h, const tensor& given, const context& ctx) {
  const layout sorted = axis_order(*given.layout)(*given.layout);
  const tensor x{given.data, given.type, &sorted};
  // Whatever can fail comes first, so that a refused batch changes nothing.
  const real_range batch = range_of(select_range_kernels<X>(x.type, ctx), x, ctx);
  if (is_nan(batch.low) || is_nan(batch.high)) refuse_range("observe", batch.low, batch.high, 0, 1);
  h.bins.resize(std::size_t{2} * bins_for_each_sign);

  const auto is_mask = [limit = least_mask(x.type)](std::uint32_t bits) {
    return (bits & ~sign_bit) >= limit;
  };
  // A mask hides the true end of the batch's range, which must then be found value by value.
  const bool has_masks = is_mask(bits_of(batch.low)) || is_mask(bits_of(batch.high));
  if (!has_masks) widen_to_hold(h.range, batch);
  std::size_t kept = has_masks ? 0 : x.size();
  float spare[staging_chunk];
  for_each_float_chunk<X>(x, {0, x.size()}, spare, ctx,
                          [&](const float* floats, interval elements) {
                            std::uint64_t* const bins = h.bins.data();
                            const auto keep = [bins](std::uint32_t bits) {
                              bins[bits >> bin_shift] += (bits & ~sign_bit) != 0 ? 1U : 0U;
                            };
                            if (!has_masks) {
                              for (std::size_t i = 0; i < elements.size(); ++i)
                                keep(bits_of(floats[i]));
                              return;
                            }
                            // As integers, these two maxima give the ends of the range: see
                            // range_arrays.
                            std::uint32_t low = sign_bit;
                            std::int32_t high = 0;
                            for (std::size_t i = 0; i < elements.size(); ++i) {
                              const std::uint32_t bits = bits_of(floats[i]);
                              if (is_mask(bits)) continue;
                              keep(bits);
                              ++kept;
                              low = most(low, bits);
                              high = most(high, static_cast<std::int32_t>(bits));
                            }
                            widen_to_hold(h.range, range_at({&low, &high}, 0));
                          });
  h.count += kept;
  h.mask_count += x.size() - kept;
}

// A bin's value of largest magnitude, but none beyond `end`, the furthest value seen of that sign.
inline float outer_edge(std::uint32_t bin, float end) {
  const std::uint32_t edge = (bin << bin_shift) | ((1U << bin_shift) - 1);
  return float_of((edge & sign_bit) | least(edge & ~sign_bit, magnitude_bits(end)));
}

// Finds each end by walking inwards from the extreme bin, and leaving bins out for as long as their
// total stays within what `percent` allows. An end is 0 if all values of its sign can be left out.
QARITH_IF_USED
real_range percentile_range(const histogram& h, double percent) {
  const default_float_state state;
  // -ffast-math lets comparisons ignore NaN, so the bits are tested first.
  const float rough = ieee::narrow(percent);
  if (!is_finite(rough) || percent < 50 || percent > 100) {
    fail("percentile", {percent, " is outside [50, 100]"});
  }
  const auto allowed = static_cast<std::uint64_t>(ieee::divide(
      ieee::multiply(static_cast<double>(h.count), ieee::add(100.0, -percent)), 100.0));
  const auto end = [&](std::uint32_t first_bin, float extreme) {
    std::uint64_t outside = 0;
    for (std::uint32_t i = bins_for_each_sign; i-- > 0;) {
      outside += h.bins[first_bin + i];
      if (outside > allowed) return outer_edge(first_bin + i, extreme);
    }
    return 0.0F;
  };
  return {end(bins_for_each_sign, h.range.low), end(0, h.range.high)};
}

// Estimates the squared error that calibrating to a range would give the values of a histogram,
// taking each bin's values to be spread evenly over it. The result is three times the error, which
// serves as well for comparing ranges.
QARITH_IF_USED
class error_model {
 public:
  error_model(const histogram& h, const calibrator& choose)
      : choose_(choose), bins_(make_buffer<filled_bin>(h.bins.size())) {
    for (std::uint32_t bin = 0; bin < h.bins.size(); ++bin) {
      if (h.bins[bin] == 0) continue;
      const bool negative = bin >= bins_for_each_sign;
      const float outer = outer_edge(bin, negative ? h.range.low : h.range.high);
      bins_[bin_count_++] = {ieee::widen(float_of(bin << bin_shift & ~sign_bit)),
                             ieee::widen(float_of(magnitude_bits(outer))),
                             static_cast<double>(h.bins[bin]), negative};
    }
  }

  double operator()(real_range range) const {
    const scale_and_zero e = choose_(range);
    const double scale = ieee::widen(e.scale);
    const auto zero = static_cast<double>(e.zero_point);
    double total = 0;
    for (std::size_t i = 0; i < bin_count_; ++i) {
      const filled_bin& b = bins_[i];
      // These count steps of the scale away from 0. Values beyond `last` are clipped to it.
      const double last = b.negative ? zero - choose_.codes().low : choose_.codes().high - zero;
      const double inner = ieee::divide(b.inner, scale);
      const double outer = ieee::divide(b.outer, scale);
      const position from = locate(inner, last);
      const position to = locate(outer, last);
      // Three times the mean of d^2 over the bin, where d is the distance to the nearest code. If
      // one code serves the whole bin, d runs evenly from a to b, which gives a^2 + ab + b^2. The
      // difference of integrals would lose that to cancellation.
      const double mean =
          from.code == to.code
              ? ieee::add(ieee::multiply(from.d, ieee::add(from.d, to.d)),
                          ieee::multiply(to.d, to.d))
              : ieee::divide(ieee::add(integral(to), -integral(from)), ieee::add(outer, -inner));
      total = ieee::add(total, ieee::multiply(mean, b.count));
    }
    return ieee::multiply(total, ieee::multiply(scale, scale));
  }

 private:
  struct filled_bin {
    double inner, outer;  // the magnitudes of its edges
    double count;
    bool negative;
  };
  struct position {
    double code, d;  // the nearest code, and the signed distance from it, both in steps
  };

  static position locate(double quotient, double last_code) {
    const auto code = static_cast<double>(ieee::round(least(quotient, last_code)));
    return {code, ieee::add(quotient, -code)};
  }
  // Three times the integral of d^2 from 0 to p. Each whole step adds 1/12 to the integral.
  static double integral(position p) {
    return ieee::add(p.code / 4, ieee::multiply(p.d, ieee::multiply(p.d, p.d)));
  }

  const calibrator& choose_;
  buffer<filled_bin> bins_;
  std::size_t bin_count_ = 0;
};

// Tries ranges within the one seen, and keeps the best. Equal steps in a float's bits are nearly
// equal ratios of its value, so stepping the bits searches many octaves evenly.
QARITH_IF_USED
real_range least_error_range(const histogram& h, dtype type, scheme how, code_range codes) {
  const calibrator choose("least_squared_error", type, how, codes);
  const default_float_state state;
  const error_model error_of(h, choose);
  real_range best = h.range;
  double best_error = error_of(best);
  // Moves the low end, the high end or both through the magnitudes top, top - step, and so on.
  const auto search = [&](bool low, bool high, std::uint32_t top, std::uint32_t step,
                          std::uint32_t tries) {
    const real_range start = best;
    for (std::uint32_t i = 0; i < tries && i * step < top; ++i) {
      const std::uint32_t magnitude = top - i * step;
      real_range range = start;
      if (low) range.low = float_of(sign_bit | least(magnitude, magnitude_bits(h.range.low)));
      if (high) range.high = float_of(least(magnitude, magnitude_bits(h.range.high)));
      if (const double error = error_of(range); error < best_error) {
        best = range;
        best_error = error;
      }
    }
  };
  // A coarse search of 16 octaves, then a fine one around its result.
  const auto fit = [&](bool low, bool high) {
    const auto magnitude = [&](real_range r) {
      return most(low ? magnitude_bits(r.low) : 0, high ? magnitude_bits(r.high) : 0);
    };
    constexpr std::uint32_t quarter_octave = 1U << 21;
    search(low, high, magnitude(h.range), quarter_octave, 64);
    search(low, high, magnitude(best) + quarter_octave, quarter_octave / 16, 32);
  };
  fit(true, true);
  // The best place for one end depends on the other, so each has two turns.
  for (int round = 0; how == scheme::asymmetric && round < 2; ++round) {
    fit(true, false);
    fit(false, true);
  }
  return best;
}

}  // namespace QARITH_BUILD
}  // namespace qarith::detail
