// Checks a bias, an activation and an output's encoding against a product.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../../options.hpp"
#include "../../convert/staging.hpp"
#include "../../core/outputs.hpp"
#include "../../kernels/layer_contract.hpp"
#include "../product.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

inline void check_bias_size(const char* operation, const bias_values& bias, std::size_t count,
                            const char* of = " columns") {
  if (bias.type != dtype::other && bias.size != count) {
    fail(operation, {"the bias has ", bias.size, " values but needs one for each of ", count, of});
  }
}

// For a bias that the caller holds: y must not overlap it.
inline void check_bias_apart(const char* operation, const tensor& y, const bias_values& bias) {
  if (bias.size == 0) return;
  const layout l = strided({bias.size}, {bias.step});
  check_apart(operation, y, {static_cast<std::byte*>(const_cast<void*>(bias.data)), bias.type, &l},
              "the bias");
}

// A float's bits as an integer in the same order, which no floating-point mode can flush.
constexpr std::int64_t ordinal(std::uint32_t bits) {
  const std::int64_t magnitude = bits & ~sign_bit;
  return (bits & sign_bit) != 0 ? -magnitude : magnitude;
}

inline void check_activation(const char* operation, const clip_limits& limits) {
  const std::int64_t low = ordinal(limits.low_bits);
  const std::int64_t high = ordinal(limits.high_bits);
  if (low < -std::int64_t{infinity_bits} || low > high || high > infinity_bits) {
    fail(operation, {"the activation's limits [", float_of(limits.low_bits), ", ",
                     float_of(limits.high_bits), "] must be in order"});
  }
}

// A layer's own copy of its options, checked for so many columns.
QARITH_SETUP inline output_options kept_options(const char* operation, const output_options& given,
                                                std::size_t columns) {
  const bias_values& bias = access::state(given.bias);
  check_bias_size(operation, bias, columns,
                  " columns: weights are [K, N], so transpose any that are [N, K]");
  check_activation(operation, access::state(given.activation));
  validate_overflow(operation, given.on_overflow);
  output_options kept{{}, given.activation, given.on_overflow};
  if (bias.size == 0) return kept;
  const shared_storage copy = allocate_shared(bias.size * 4);
  copy_strided(copy.memory.get(), 1, bias.data, bias.step, bias.size, 4);
  kept.bias =
      access::make<bias_view>(bias_values{copy.memory.get(), bias.size, 1, bias.type}, copy.memory);
  return kept;
}

constexpr bool clips(const clip_limits& limits) {
  return limits.low_bits != clip_limits{}.low_bits || limits.high_bits != clip_limits{}.high_bits;
}

// The encoding of output codes, with their range narrowed to the codes of the limits. Quantizing
// keeps order, so clipping the codes is clipping the real results.
[[gnu::noinline]] inline code_output checked_code_output(const char* operation, const parameters& y,
                                                         dtype type, const clip_limits& limits) {
  if (y.count != 1) fail(operation, {"the output has ", y.count, " scales but must have one"});
  check_divisor(operation, *y.scales);
  code_output e{*y.scales, *y.zero_points, format_of(type)};
  e.format.precision = y.precision;
  if (!clips(limits)) return e;
  const auto distance = [&](std::uint32_t limit) {
    return entry::quantize_one(float_of(hidden(limit)), get_entry(y), type) - e.format.origin;
  };
  const std::int32_t one = distance(limits.low_bits);
  const std::int32_t other = distance(limits.high_bits);
  e.format.low = least(one, other);
  e.format.high = most(one, other);
  return e;
}

// An int32 bias counts steps of a_scale * b_scale, so each column needs a single such product.
inline bool has_one_unit(const product& p) {
  std::size_t varies = p.a_parameters.scale_strides.row;
  for (std::size_t i = 0; i < p.batch_rank; ++i) {
    varies |= p.a_parameters.scale_strides.batch[i] | p.b_parameters.scale_strides.batch[i];
  }
  return varies == 0 && !is_real(p.a.type);
}

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
