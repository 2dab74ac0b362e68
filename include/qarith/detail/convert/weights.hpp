// The work of quantize_weights, with the types erased so that one copy serves every code type.
#pragma once

#include <cstddef>
#include <cstdint>

#include "calibrator.hpp"
#include "driver.hpp"
#include "relayout.hpp"
#include "sixteen_codes.hpp"
#include "staging.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

// Ties are settled by reading rows, so a tensor that is not row-major is copied first.
template <dtype_set X>
// NOLINTNEXTLINE(readability-non-const-parameter): the tie breaker writes the scales
void settle_sign_ties(const tensor& w, float* scales, const group_ranges& ranges, grouping groups,
                      const context& ctx) {
  const layout dense = row_major(w.dims());
  const auto copy = make_buffer<std::byte>(w.layout->dense ? 0 : bytes_for(w.size(), w.type));
  const tensor rows{w.layout->dense ? w.data : copy.get(), w.type, &dense};
  if (!w.layout->dense) relayout(w, rows, ctx);
  sign_tie_breaker<X>(rows, ranges, scales, ctx).run(groups);
}

// Gives each group of zeros the largest magnitude among the other scales. Any scale would represent
// the zeros, but the column's int32 bias is counted in multiples of it: a scale of 1 would round
// most biases to 0, and a tiny one would make them overflow.
QARITH_SETUP inline void replace_zero_scales(float* scales, std::size_t count) {
  std::uint32_t largest = 0;
  for (std::size_t i = 0; i < count; ++i) largest = most(largest, magnitude_bits(scales[i]));
  const float replacement = largest != 0 ? float_of(largest) : 1;
  for (std::size_t i = 0; i < count; ++i) {
    if (is_zero(scales[i])) scales[i] = replacement;
  }
}

// `kernels` quantize one of X to `type`, which has 4 bits only if MayHaveFourBits.
template <dtype_set X, bool MayHaveFourBits>
owned_codes quantize_to_weights(dtype type, const tensor& weights, const weight_options& options,
                                const elementwise_kernels& kernels, const context& ctx) {
  constexpr const char* operation = "quantize_weights";
  const calibrator choose(operation, type, options.scheme, options.codes);
  const grouping groups = options.groups;
  const bool sixteen_codes = MayHaveFourBits && options.scheme == scheme::symmetric &&
                             facts(type).bits == 4 &&
                             choose.codes().high - choose.codes().low == 15;
  const bool four_codes = options.scheme == scheme::symmetric && facts(type).bits == 2 &&
                          choose.codes().high - choose.codes().low == 3;
  const group_ranges ranges(operation, select_range_kernels<X>(weights.type, ctx), weights, groups,
                            ctx);
  const auto fill = [&](float* scales, std::int32_t* zero_points, std::size_t count) {
    const default_float_state state;
    bool any_tie = false;
    bool any_zero = false;
    for (std::size_t i = 0; i < count; ++i) {
      const real_range range = choose.checked(ranges[i], i, count);
      const scale_and_zero e =
          sixteen_codes || four_codes
              ? scale_and_zero{sixteen_code_scale(range, four_codes ? 0.5F : 0.125F),
                               choose.middle()}
              : choose.fit(range);
      scales[i] = e.scale;
      zero_points[i] = e.zero_point;
      any_tie |= sixteen_codes && sign_tie_breaker<X>::is_tied(range, e.scale);
      any_zero |= is_zero(e.scale);
    }
    if constexpr (MayHaveFourBits) {
      if (any_tie) settle_sign_ties<X>(weights, scales, ranges, groups, ctx);
    }
    if (any_zero) replace_zero_scales(scales, count);
  };
  owned_codes made{
      allocate_shared(bytes_for(weights.size(), type)).memory, type, weights.dims(),
      make_parameters(operation, groups.axis(), groups.block_size(), ranges.dims(), fill)};
  code_format format = format_of(type);
  format.low = choose.codes().low - format.origin;
  format.high = choose.codes().high - format.origin;
  const layout dense = row_major(made.dims);
  run_elementwise({kernels,
                   weights,
                   {static_cast<std::byte*>(made.codes.get()), type, &dense},
                   *made.encoding,
                   ranges.axis(),
                   format},
                  ctx);
  return made;
}

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
