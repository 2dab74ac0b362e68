// Finds the range of each group of a float tensor's values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../core/parallel.hpp"
#include "../core/scratch.hpp"
#include "../core/tensor.hpp"
#include "../kernels/layer_contract.hpp"
#include "../platform/float_state.hpp"
#include "../platform/ieee.hpp"
#include "segments.hpp"
#include "staging.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

// How a tensor's values are grouped, each group with one entry. The fields are as in `parameters`.
struct value_groups {
  std::size_t axis = 0, block_size = 0, count = 1;
};

// One group for each row: each index of all axes but the last.
inline value_groups row_groups(const shape& dims) {
  if (dims.rank() == 0) return {};
  const std::size_t last = dims.rank() - 1;
  value_groups rows{last, most(dims[last], 1), 1};
  for (std::size_t i = 0; i < last; ++i) rows.count *= dims[i];
  return rows;
}

inline range_arrays lay_out_ranges(arena& memory, std::size_t count) {
  const std::size_t padded = round_up(count, range_padding);
  return {memory.take<std::uint32_t>(padded), memory.take<std::int32_t>(padded)};
}

inline void clear_ranges(range_arrays ranges, std::size_t count) {
  for (std::size_t i = 0; i < count; i += range_padding) {
    QARITH_UNROLL for (std::size_t j = i; j < i + range_padding; j += portable::lanes) {
      portable::store(ranges.lows + j, portable::splat<portable::u32v>(sign_bit));
      portable::store(ranges.highs + j, portable::i32v{});
    }
  }
}

// Widens the ranges by `elements`, whose values are at x and have `size` bytes each.
inline void widen_ranges(const range_kernels& kernels, const segmenter& segments,
                         const std::byte* x, std::size_t size, interval elements,
                         range_arrays ranges) {
  for (std::size_t e = elements.begin; e < elements.end;) {
    const segment s = segments.at(e);
    for (const std::size_t end = least(s.end, elements.end); e < end;) {
      const std::size_t entry = (e - s.begin) / s.repeat % s.period;
      const std::size_t phase = (e - s.begin) % s.repeat;
      // One kernel call takes as much as it can from e on: `count` runs of `length` elements with
      // an entry for each run or, if repeat is 1, `count` rows with an entry for each column.
      std::size_t length = least(s.repeat - phase, end - e);
      std::size_t count = length == s.repeat ? least(s.period - entry, (end - e) / length) : 1;
      auto* widen = kernels.widen_by_runs;
      if (s.repeat == 1) {
        length = count;
        count = length == s.period ? (end - e) / length : 1;
        widen = kernels.widen_by_rows;
      }
      widen(x + (e - elements.begin) * size, length, count, ranges + (s.first + entry));
      e += length * count;
    }
  }
}

[[gnu::noinline]] inline void find_ranges_in_order(const range_kernels& kernels, const tensor& x,
                                                   const value_groups& groups, range_arrays out,
                                                   const context& ctx) {
  clear_ranges(out, groups.count);
  if (x.size() == 0) return;
  // Several threads may see values of one group. So each thread but the first fills ranges of its
  // own, which are merged at the end.
  const auto work = static_cast<double>(x.size());
  const std::size_t parts = count_parts(
      ctx, work, most(0.75 * elements_worth_a_thread, 16 * static_cast<double>(groups.count)));
  if (parts == 1 && groups.count == 1 && is_plain(x))
    return kernels.widen_by_runs(x.data, x.size(), 1, out);
  const segmenter segments(x.dims(), groups.axis, groups.block_size, groups.count);
  arena sizing;
  lay_out_ranges(sizing, parts > 1 ? groups.count : 0);
  const std::size_t spare_at = sizing.used();
  sizing.take<float>(is_plain(x) ? 0 : staging_chunk);
  const scratch memory(ctx, scratch_use::threads, parts * sizing.used());
  const auto ranges_of = [&](std::size_t part) {
    arena own(memory.data() + part * sizing.used());
    return part == 0 ? out : lay_out_ranges(own, groups.count);
  };
  run_parts(ctx, parts, [&](std::size_t part) {
    const range_arrays ranges = ranges_of(part);
    if (part != 0) clear_ranges(ranges, groups.count);
    for_each_chunk(x, share(x.size(), staging_chunk, part, parts),
                   memory.data() + part * sizing.used() + spare_at,
                   [&](const std::byte* values, interval elements) {
                     widen_ranges(kernels, segments, values, plain_size(x.type), elements, ranges);
                   });
  });
  for (std::size_t part = 1; part < parts; ++part) {
    const range_arrays other = ranges_of(part);
    for (std::size_t i = 0; i < groups.count; ++i) {
      out.lows[i] = most(out.lows[i], other.lows[i]);
      out.highs[i] = most(out.highs[i], other.highs[i]);
    }
  }
}

// Reads x in the order of its memory.
[[gnu::noinline]] inline void find_ranges(const range_kernels& kernels, const tensor& x,
                                          const value_groups& groups, range_arrays out,
                                          const context& ctx) {
  if (x.layout->dense) return find_ranges_in_order(kernels, x, groups, out, ctx);
  const axis_order order(*x.layout);
  const layout sorted = order(*x.layout);
  const layout entries = entries_in_order(order, x.dims(), groups.axis, groups.block_size);
  const std::size_t padded = round_up(groups.count, range_padding);
  const scratch memory(ctx, scratch_use::results, entries.dense ? 0 : padded * 8);
  arena place(memory.data());
  find_ranges_in_order(kernels, {x.data, x.type, &sorted},
                       {order.place_of(groups.axis), groups.block_size, groups.count},
                       entries.dense ? out : lay_out_ranges(place, groups.count), ctx);
  if (entries.dense) return;
  clear_ranges(out + (padded - range_padding), range_padding);
  write_plain({reinterpret_cast<std::byte*>(out.lows), dtype::int32, &entries}, 0, groups.count,
              memory.data());
  write_plain({reinterpret_cast<std::byte*>(out.highs), dtype::int32, &entries}, 0, groups.count,
              memory.data() + padded * 4);
}

// Throws for the range of number `group` of `groups`. The message names it only if there are
// several.
[[noreturn]] QARITH_SETUP inline void refuse_range(const char* operation, float low, float high,
                                                   std::size_t group, std::size_t groups) {
  const char* const problem = is_nan(low) || is_nan(high) ? " holds NaN"
                              : !is_finite(low) || !is_finite(high)
                                  ? " holds infinity"
                                  : " has a range that overflows a float";
  const char* const rule = ": a scale needs a finite range";
  if (groups == 1) fail(operation, {"the data", problem, rule});
  fail(operation, {"group ", group, " of ", groups, problem, rule,
                   ". A group is the row, column, block or image that shares a scale"});
}

// Needs a default_float_state.
inline bool has_finite_width(float low, float high) {
  return is_finite(low) && is_finite(high) &&
         is_finite(ieee::add(high, float_of(bits_of(low) ^ sign_bit)));
}

// DynamicQuantizeLinear's encoding of each group, in memory from an arena.
class dynamic_parameters {
 public:
  dynamic_parameters(const value_groups& groups, arena& memory)
      : groups_(groups),
        ranges_(lay_out_ranges(memory, groups.count)),
        scales_(memory.take<float>(round_up(groups.count, range_padding))),
        zero_points_(memory.take<std::int32_t>(round_up(groups.count, range_padding))) {}

  // With `spreads_nan`, a group that holds NaN or infinity, or whose range is wider than the
  // largest float, gets the scale NaN, which makes every float result of its codes NaN. Otherwise
  // it is an error.
  parameters find(const char* operation, const range_kernels& kernels, const tensor& x,
                  bool spreads_nan, const context& ctx) {
    find_ranges(kernels, x, groups_, ranges_, ctx);
    const default_float_state state;
    if (!kernels.dynamic_encodings(ranges_, groups_.count, scales_, zero_points_))
      settle_bad_ranges(operation, spreads_nan);
    return {.scales = scales_,
            .zero_points = zero_points_,
            .count = groups_.count,
            .axis = static_cast<int>(groups_.axis),
            .block_size = groups_.block_size,
            .whole_tensor = groups_.count == 1,
            .same_zero_points = groups_.count == 1};
  }

 private:
  [[gnu::cold]] void settle_bad_ranges(const char* operation, bool spreads_nan) const {
    for (std::size_t i = 0; i < groups_.count; ++i) {
      const float low = float_of(ranges_.lows[i]);
      const float high = float_of(static_cast<std::uint32_t>(ranges_.highs[i]));
      if (has_finite_width(low, high)) continue;
      if (!spreads_nan) refuse_range(operation, low, high, i, groups_.count);
      std::memcpy(scales_ + i, &nan_bits, sizeof(float));
      zero_points_[i] = 0;
    }
  }

  value_groups groups_;
  range_arrays ranges_;
  float* scales_;
  std::int32_t* zero_points_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
