// From ranges of real values to scales and zero points.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "../../options.hpp"
#include "../core/parameters.hpp"
#include "../simd/dispatch.hpp"
#include "ranges.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

// Chooses the scale and zero point that map a range of real values onto a range of codes. The
// caller must hold a default_float_state while it asks for one.
class calibrator {
 public:
  QARITH_SETUP calibrator(const char* operation, dtype type, scheme how, code_range codes)
      : operation_(operation), symmetric_(how == scheme::symmetric), codes_(codes) {
    validate_enumerator(operation, "scheme", how, scheme::asymmetric);
    const dtype_facts& t = facts(type);
    const bool all_codes = codes.low == code_range{}.low && codes.high == code_range{}.high;
    if (is_float_code(type)) {
      if (!symmetric_ || !all_codes)
        fail(operation, {t.name, " codes are always symmetric, on their full range"});
      codes_ = {-t.largest, t.largest};
      return;
    }
    if (all_codes) codes_ = {t.min, t.max};
    if (codes_.low < t.min || codes_.high > t.max || codes_.low >= codes_.high) {
      fail(operation, {"codes [", codes.low, ", ", codes.high, "] must be two or more codes of ",
                       t.name, ", in order"});
    }
    if (type == dtype::int32 && !symmetric_) {
      fail(operation, {"int32 codes have zero point 0, so they are always symmetric"});
    }
    middle_ = t.min < 0 ? 0 : (codes_.low + codes_.high + 1) / 2;
    if (symmetric_ && (codes_.low >= middle_ || codes_.high <= middle_)) {
      fail(operation, {"codes [", codes.low, ", ", codes.high, "] must lie on both sides of ",
                       middle_, " to be symmetric"});
    }
  }

  [[nodiscard]] code_range codes() const { return codes_; }

  // The zero point of every symmetric encoding.
  [[nodiscard]] std::int32_t middle() const { return middle_; }

  // Refuses a range that no scale can cover, and widens any other to hold 0. An error names it as
  // number `group` of `groups`.
  [[nodiscard]] real_range checked(real_range range, std::size_t group, std::size_t groups) const {
    const bool finite = is_finite(range.low) && is_finite(range.high);
    if (finite && ieee::widen(range.low) > ieee::widen(range.high)) {
      fail(operation_, {"the range [", range.low, ", ", range.high, "] must not run backwards"});
    }
    const float low = is_negative(range.low) ? range.low : 0;
    const float high = is_negative(range.high) ? 0 : range.high;
    if (!finite || (!symmetric_ && !has_finite_width(low, high))) {
      refuse_range(operation_, range.low, range.high, group, groups);
    }
    return {low, high};
  }

  // For a checked range. The scale is 0 if the range is too narrow for any other, and the caller
  // must then replace it, because quantizing divides by it.
  [[nodiscard]] scale_and_zero fit(real_range range) const {
    return symmetric_ ? symmetric(range.low, range.high) : asymmetric(range.low, range.high);
  }

  // checked() and then fit(), with a scale of 0 replaced by 1.
  scale_and_zero operator()(real_range range, std::size_t group = 0, std::size_t groups = 1) const {
    const scale_and_zero e = fit(checked(range, group, groups));
    return {is_zero(e.scale) ? 1 : e.scale, e.zero_point};
  }

 private:
  [[nodiscard]] scale_and_zero symmetric(float low, float high) const {
    const float largest = float_of(most(magnitude_bits(low), magnitude_bits(high)));
    const auto codes_per_side =
        least(std::int64_t{codes_.high} - middle_, std::int64_t{middle_} - codes_.low);
    return {ieee::narrow(ieee::divide(ieee::widen(largest), static_cast<double>(codes_per_side))),
            middle_};
  }

  [[nodiscard]] scale_and_zero asymmetric(float low, float high) const {
    const double below = ieee::widen(float_of(magnitude_bits(low)));
    const double step = ieee::divide(ieee::add(ieee::widen(high), below),
                                     static_cast<double>(codes_.high - codes_.low));
    const float scale = ieee::narrow(step);
    if (is_zero(scale)) return {0, least(most(0, codes_.low), codes_.high)};
    return {scale, codes_.low + static_cast<std::int32_t>(ieee::round(ieee::divide(below, step)))};
  }

  const char* operation_;
  bool symmetric_;
  code_range codes_;
  std::int32_t middle_ = 0;
};

inline real_range range_at(range_arrays ranges, std::size_t i) {
  return {float_of(ranges.lows[i]), float_of(static_cast<std::uint32_t>(ranges.highs[i]))};
}

// The range of all of x, widened to hold 0. If x holds NaN, so does one end of the range.
inline real_range range_of(const range_kernels& kernels, const tensor& x, const context& ctx) {
  std::uint32_t lows[range_padding];
  std::int32_t highs[range_padding];
  find_ranges(kernels, x, {}, {lows, highs}, ctx);
  return range_at({lows, highs}, 0);
}

// The range of each group of a float tensor's values, in the order of the groups' scales.
class group_ranges {
 public:
  QARITH_SETUP group_ranges(const char* operation, const range_kernels& kernels, const tensor& x,
                            grouping groups, const context& ctx)
      : axis_(groups.whole() ? 0 : checked_axis(operation, groups.axis(), x.dims())),
        dims_(groups.block_size() != 0 ? blocked_shape(x.dims(), axis_, groups.block_size())
                                       : shape{groups.whole() ? 1 : x.dims()[axis_]}) {
    const std::size_t count = row_major(dims_).size;
    storage_ = allocate_shared([&](arena& memory) { ranges_ = lay_out_ranges(memory, count); });
    find_ranges(kernels, x, {axis_, groups.block_size(), count}, ranges_, ctx);
  }

  // The grouping's axis, counted from the front.
  [[nodiscard]] std::size_t axis() const { return axis_; }
  // The shape of the scales.
  [[nodiscard]] const shape& dims() const { return dims_; }
  real_range operator[](std::size_t group) const { return range_at(ranges_, group); }

 private:
  std::size_t axis_;
  shape dims_;
  shared_storage storage_;
  range_arrays ranges_{};
};

// An encoding whose scales have the shape `dims`. Entry i is calibrated to `range(i)`.
template <class Range>
shared_parameters calibrate_each(const char* operation, const calibrator& choose, grouping groups,
                                 const shape& dims, Range range) {
  return make_parameters(operation, groups.axis(), groups.block_size(), dims,
                         [&](float* scales, std::int32_t* zero_points, std::size_t count) {
                           const default_float_state state;
                           for (std::size_t i = 0; i < count; ++i) {
                             const scale_and_zero e = choose(range(i), i, count);
                             scales[i] = e.scale;
                             zero_points[i] = e.zero_point;
                           }
                         });
}

// An encoding is calibrated for later data, so no default scale can stand in for missing samples.
[[noreturn]] inline void reject_empty_data(const char* operation, const tensor& x) {
  fail(operation, {"the data of shape ", x.dims().dims(), " has no values to calibrate from"});
}

inline shared_parameters calibrate_groups(const char* operation, const calibrator& choose,
                                          const range_kernels& kernels, const tensor& x,
                                          grouping groups, const context& ctx) {
  const group_ranges ranges(operation, kernels, x, groups, ctx);
  if (x.size() == 0 && row_major(ranges.dims()).size != 0) reject_empty_data(operation, x);
  return calibrate_each(operation, choose, groups, ranges.dims(),
                        [&](std::size_t i) { return ranges[i]; });
}

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
