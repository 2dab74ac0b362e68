// The scales of symmetric 4-bit weights, which use all 16 codes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

#include "../simd/portable.hpp"
#include "calibrator.hpp"
#include "staging.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// Symmetric 4-bit codes reach 8 steps below the zero point but only 7 above it. This scale gives
// the 8 steps to the longer side of the range. It is positive if the sides are equal.
// 2-bit codes likewise reach 2 steps and 1, and `step` is 1/2 for those.
inline float sixteen_code_scale(real_range range, float step = 0.125F) {
  const std::uint32_t below = magnitude_bits(range.low);
  const std::uint32_t above = magnitude_bits(range.high);
  // The difference wraps round, and so sets the sign, where above > below. A branch on that would
  // be mispredicted for half of all groups.
  const std::uint32_t sign = (below - above) & sign_bit;
  return ieee::multiply(float_of(sign | most(below, above)), step);
}

// Finds which sign of a 4-bit scale gives a group the lesser squared error.
//
// The sign matters only to values that round to 8 steps or more: on one side of 0 they get 8 steps,
// and on the other they are clipped to 7. If those dequantize to the magnitudes d8 and d7, clipping
// a value of magnitude m adds
//   (m - d7)^2 - (m - d8)^2 = (d8 - d7) * (2m - d7 - d8)
// to the error. The first factor is the same for every value, so it is enough to sum the second for
// each side. That is done in integers, so it neither rounds, overflows nor underflows.
//
// Values are taken a vector at a time. The lanes may all serve one group, or a group each.
class sign_choice {
  using u32v = portable::u32v;
  using i32v = portable::i32v;

 public:
  static constexpr std::size_t lanes = portable::lanes;

  // Sets up `group_lanes` to serve a group whose `scale` is positive. Needs a default_float_state.
  void assign(interval group_lanes, float scale) {
    // Finds the least magnitude that rounds to 8 steps. A quotient of 7.5 does, and a float
    // division rounds up to 7.5 from half a unit in the last place below it. The product is
    // exact in binary64.
    const double edge = ieee::multiply(ieee::widen(scale), 7.5 - 0x1p-22);
    const float nearest = ieee::narrow(edge);
    const std::uint32_t least_clipped = bits_of(nearest) + (ieee::widen(nearest) < edge ? 1U : 0U);
    const std::uint32_t d7 = bits_of(ieee::multiply(scale, 7.0F));
    const std::uint32_t d8 = bits_of(ieee::multiply(scale, 8.0F));
    // Subnormal floats, of exponent 0, are as far apart as those of exponent 1.
    const std::uint32_t doubling = (most(d7 >> 23, 1) + 1) << 23;
    for (std::size_t lane = group_lanes.begin; lane < group_lanes.end; ++lane) {
      least_clipped_[lane] = static_cast<std::int32_t>(least_clipped);
      spacing_doubles_at_[lane] = static_cast<std::int32_t>(doubling);
      d7_[lane] = static_cast<std::int32_t>(d7);
      d8_[lane] = static_cast<std::int32_t>(d8);
    }
  }

  // Takes `count` floats (at most `lanes`) from each of `rows` rows, `pitch` floats apart.
  void add_rows(const std::byte* floats, std::size_t count, std::size_t rows, std::size_t pitch) {
    if (count == lanes) return add_vectors(floats, rows, pitch);
    for (std::size_t row = 0; row < rows; ++row) {
      // The other lanes get zeros, which are never clipped.
      const auto padded = portable::load_lanes<u32v>(floats + row * pitch * sizeof(float), count);
      add_vectors(reinterpret_cast<const std::byte*>(&padded), 1, 0);
    }
  }

  // Takes `count` adjacent floats, for a group that has all the lanes.
  void add_run(const std::byte* floats, std::size_t count) {
    const std::size_t whole = round_down(count, lanes);
    add_vectors(floats, whole / lanes, lanes);
    if (whole != count) add_rows(floats + whole * sizeof(float), count - whole, 1, 0);
  }

  // A positive scale clips the positive values, and a negative one the negative values. Returns
  // whether the negative scale gives strictly less error.
  [[nodiscard]] bool negative_is_better(interval group_lanes) const {
    std::int64_t balance = 0;
    for (std::size_t lane = group_lanes.begin; lane < group_lanes.end; ++lane) {
      balance += balances_[lane];
    }
    return balance > 0;
  }

 private:
  void add_vectors(const std::byte* floats, std::size_t vectors, std::size_t pitch) {
    using portable::as;
    const u32v d7_plus_d8 = linear(d7_) + linear(d8_);
    for (std::size_t v = 0; v < vectors;) {
      u32v sums = {};
      // Each cost is below 2^22, so 256 of them fit a lane.
      for (const std::size_t end = least(v + 256, vectors); v < end; ++v) {
        const auto bits = portable::load<i32v>(floats + v * pitch * sizeof(float));
        const i32v m = bits & INT32_MAX;
        const u32v cost = (2 * linear(m) - d7_plus_d8) & ~as<u32v>(m < least_clipped_);
        const u32v negative = as<u32v>(bits >> 31);  // all ones, or all zeros
        sums += (cost ^ negative) - negative;
      }
      QARITH_UNROLL for (std::size_t lane = 0; lane < lanes; ++lane) {
        balances_[lane] += static_cast<std::int32_t>(sums[lane]);
      }
    }
  }

  // Maps the bits of a magnitude m >= d7 to its value in units of the floats' spacing at d7, plus a
  // constant that cancels in 2m - d7 - d8. Consecutive floats are one unit apart up to the next
  // power of two, spacing_doubles_at_, and two units apart above it. A group's values never reach
  // the power of two after that.
  [[nodiscard]] QARITH_INLINE u32v linear(i32v m) const {
    return portable::as<u32v>(m) + portable::as<u32v>(portable::lane_max(m, spacing_doubles_at_));
  }

  // The bits of magnitudes.
  i32v least_clipped_ = {}, spacing_doubles_at_ = {}, d7_ = {}, d8_ = {};
  // The cost of clipping the positive values, less that of clipping the negative ones.
  std::int64_t balances_[lanes] = {};
};

// A group is tied if it holds both +v and -v, where v is its largest magnitude, so that its range
// does not decide the sign of its scale. This reads each tied group again, and negates its
// sixteen_code_scale if that lessens the error. Ties are usually few, so it skips other groups
// wherever it can.
template <dtype_set X>  // the types that x can have
class sign_tie_breaker {
 public:
  sign_tie_breaker(const tensor& x, const group_ranges& ranges, float* scales, const context& ctx)
      : x_(x),
        ctx_(ctx),
        ranges_(ranges),
        scales_(scales),
        ties_(make_buffer<tie>(ties_at_once)),
        spare_(make_buffer<float>(
            is_plain(x) && x.type == dtype::float32 ? 0 : rows_per_pass * staging_chunk)) {}

  static bool is_tied(real_range range, const float& scale) {
    return magnitude_bits(range.low) == magnitude_bits(range.high) && !is_zero(scale);
  }

  // For a tensor that is not empty. Needs a default_float_state.
  void run(grouping groups) {
    if (groups.whole()) return settle({0, 0, 1, 1, x_.size()});
    // The tensor as [outer, extent, inner], with the grouping's axis in the middle.
    const std::size_t extent = x_.dims()[ranges_.axis()];
    std::size_t outer = 1;
    for (std::size_t i = 0; i < ranges_.axis(); ++i) outer *= x_.dims()[i];
    const std::size_t inner = x_.size() / outer / extent;
    if (groups.block_size() == 0) return settle({0, 0, outer, extent, inner});
    for (std::size_t outer_index = 0, group = 0; outer_index < outer; ++outer_index) {
      for (std::size_t k = 0; k < extent; group += inner) {
        const std::size_t length = least(groups.block_size(), extent - k);
        const std::size_t first = (outer_index * extent + k) * inner;
        settle(inner == 1 ? section{first, group, 1, 1, length}
                          : section{first, group, length, inner, 1});
        k += length;
      }
    }
  }

 private:
  // Adjacent elements that hold whole groups. In the shape [rows, groups, run], the middle index
  // is the group.
  struct section {
    std::size_t first_element, first_group;
    std::size_t rows, groups, run;
  };
  // One tied group. But where `run` is 1, neighbouring elements belong to different groups, and
  // this is up to `lanes` adjacent groups of which at least one is tied.
  struct tie {
    interval groups;  // within the section
    sign_choice choice;

    [[nodiscard]] interval lanes_of(std::size_t group) const {
      if (groups.size() == 1) return {0, sign_choice::lanes};
      return {group - groups.begin, group - groups.begin + 1};
    }
  };

  // Neighbouring groups share cache lines, so many ties are read together, a few rows at a time.
  // For a tensor that is not plain, `spare_` holds those rows.
  static constexpr std::size_t rows_per_pass = 8;
  static constexpr std::size_t ties_at_once = staging_chunk / sign_choice::lanes;

  void settle(const section& s) {
    float* const scales = scales_ + s.first_group;
    const auto tied = [&](std::size_t g) { return is_tied(ranges_[s.first_group + g], scales[g]); };
    const std::size_t width = s.run == 1 ? sign_choice::lanes : 1;
    for (std::size_t next = 0; next < s.groups;) {
      tie* end = ties_.get();
      for (std::size_t tries = 0; tries < ties_at_once && next < s.groups; ++tries, next += width) {
        const interval groups{next, least(next + width, s.groups)};
        tie* t = nullptr;
        for (std::size_t g = groups.begin; g < groups.end; ++g) {
          if (!tied(g)) continue;
          if (t == nullptr) t = new (end++) tie{groups, {}};
          t->choice.assign(t->lanes_of(g), scales[g]);
        }
      }
      if (end == ties_.get()) continue;
      s.run == 1 ? read_columns(s, end) : read_runs(s, end);
      for (const tie* t = ties_.get(); t != end; ++t) {
        for (std::size_t g = t->groups.begin; g < t->groups.end; ++g) {
          if (!tied(g)) continue;
          const std::uint32_t sign = t->choice.negative_is_better(t->lanes_of(g)) ? sign_bit : 0;
          scales[g] = float_of(bits_of(scales[g]) | sign);
        }
      }
    }
  }

  // read_columns and read_runs pass all the values of each tie in [ties_, end) to its sign_choice.
  void read_columns(const section& s, tie* end) {
    const std::size_t from = ties_[0].groups.begin;
    const std::size_t width = end[-1].groups.end - from;
    const bool in_place = is_plain(x_) && x_.type == dtype::float32;
    for (std::size_t top = 0; top < s.rows; top += rows_per_pass) {
      const std::size_t rows = least(rows_per_pass, s.rows - top);
      const std::size_t corner = s.first_element + top * s.groups + from;
      for (std::size_t row = 0; !in_place && row < rows; ++row) {
        read_floats<X>(x_, corner + row * s.groups, width, spare_.get() + row * width, ctx_);
      }
      const std::byte* const floats = in_place ? x_.data + corner * sizeof(float)
                                               : reinterpret_cast<const std::byte*>(spare_.get());
      for (tie* t = ties_.get(); t != end; ++t) {
        t->choice.add_rows(floats + (t->groups.begin - from) * sizeof(float), t->groups.size(),
                           rows, in_place ? s.groups : width);
      }
    }
  }
  void read_runs(const section& s, tie* end) {
    for (std::size_t row = 0; row < s.rows; ++row) {
      for (tie* t = ties_.get(); t != end; ++t) {
        const std::size_t start = s.first_element + (row * s.groups + t->groups.begin) * s.run;
        for_each_float_chunk<X>(x_, {start, start + s.run}, spare_.get(), ctx_,
                                [&](const float* floats, interval part) {
                                  t->choice.add_run(reinterpret_cast<const std::byte*>(floats),
                                                    part.size());
                                });
      }
    }
  }

  const tensor& x_;
  const context& ctx_;
  const group_ranges& ranges_;
  float* scales_;
  buffer<tie> ties_;
  buffer<float> spare_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
