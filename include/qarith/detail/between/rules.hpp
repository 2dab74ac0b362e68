// Turns encodings into the constants of kernels/arithmetic.inl, and picks those kernels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../kernels/between_contract.hpp"
#include "../product/epilogues/output_rules.hpp"
#include "../simd/dispatch.hpp"

namespace qarith::detail::inline QARITH_BUILD {

template <bool Multiplies, bool Floats>
binary_kernel select_binary_kernel(const context& ctx) {
  return on_backend(ctx, [](auto tag) { return arithmetic_kernel<Multiplies, Floats>(tag); });
}

template <class Unused = void>
table_kernel select_table_kernel(const context& ctx) {
  return on_backend(ctx, [](auto tag) { return lookup_kernel<Unused>(tag); });
}

inline byte_encoding byte_encoding_of(dtype type, const parameters& e) {
  return {*e.scales, *e.zero_points - facts(type).min, -facts(type).min};
}

inline binary_rule float_rule(const clip_limits& limits) {
  binary_rule rule{};
  rule.low_bits = limits.low_bits;
  rule.high_bits = limits.high_bits;
  return rule;
}

// With larger ratios than this allows, too many vectors would need the float steps as well.
inline sum_estimate estimate_of_sum(const binary_rule& rule, double ra, double rb) {
  const double both = __builtin_fabs(ra) + __builtin_fabs(rb);
  sum_estimate e{};
  if (both * 8 > 125) return e;
  // The top digits' sizes add up to 126 at most, which leaves room for the carry from the others.
  e.places = 7;
  while (both * (1 << e.places) > 125) --e.places;
  const std::int32_t unit = 128 << e.places;
  double constant = (rule.y.zero + 0.5) * unit + 0.5;
  double error = (both + 3) * unit * 0x1p-16 + 0.5;
  std::int64_t least_low = -255;  // a bound on what the two low digits give
  for (const bool is_a : {false, true}) {
    const double scaled = (is_a ? ra : rb) * unit;
    std::int64_t fixed = ieee::round(scaled * 128);
    const double left_out = scaled - static_cast<double>(fixed) / 128;
    constant += 127.5 * left_out - scaled * (is_a ? rule.a : rule.b).zero;
    error += 127.5 * __builtin_fabs(left_out);
    for (std::size_t d = 0; d < 3; ++d) {
      const std::int64_t digit = d == 2 ? fixed : ((fixed + 64) & 127) - 64;
      fixed = (fixed - digit) / 128;
      e.digits[d] = static_cast<std::uint16_t>(e.digits[d] << 8 | (digit & 255));
      if (d == 1 && digit < 0) least_low += 255 * digit;
    }
  }
  const std::int64_t offset = ieee::round(constant + error + 0.5);
  e.window = static_cast<std::int32_t>(offset - ieee::round(constant - error - 0.5));
  e.whole_offset = static_cast<std::int32_t>((offset + least_low) >> (e.places + 7));
  e.low_offset = static_cast<std::int32_t>(offset - std::int64_t{e.whole_offset} * unit);
  return e;
}

// The rule for 8-bit codes. Throws unless y has one scale, which can divide.
template <bool Multiplies>
binary_rule code_rule(const char* operation, byte_encoding a, byte_encoding b,
                      const encoded_tensor& y, const clip_limits& limits) {
  const default_float_state state;
  binary_rule rule = float_rule(limits);
  rule.format = checked_code_output(operation, y.encoding, y.type, limits).format;
  rule.a = a;
  rule.b = b;
  rule.y = byte_encoding_of(y.type, y.encoding);
  const double sa = ieee::widen(a.scale);
  const double sb = ieee::widen(b.scale);
  const double sy = ieee::widen(rule.y.scale);
  if (most(__builtin_fabs(sa), __builtin_fabs(sb)) > 0x1p118) return rule;
  if (is_half(rule.format.precision)) return rule;
  if constexpr (Multiplies) {
    // Rounding to a subnormal can double a value, which these bounds allow for.
    const double unit = ieee::multiply(sa, sb);
    rule.bounded =
        __builtin_fabs(unit) <= 0x1p110 && __builtin_fabs(ieee::divide(unit, sy)) <= 0x1p12;
  } else {
    const double ra = ieee::divide(sa, sy);
    const double rb = ieee::divide(sb, sy);
    rule.bounded = __builtin_fabs(ra) + __builtin_fabs(rb) <= 0x1p20;
    if (rule.bounded) rule.sum = estimate_of_sum(rule, ra, rb);
  }
  return rule;
}

// The code of y for each byte of x, which is x + 0 for all 256. Returns whether any byte changes.
QARITH_IF_USED
bool fill_recoding_table(const char* operation, const encoded_tensor& x, const encoded_tensor& y,
                         std::uint8_t* table, const context& ctx) {
  const default_float_state state;
  std::uint8_t bytes[256];
  for (std::size_t i = 0; i < 256; ++i) bytes[i] = static_cast<std::uint8_t>(i);
  const auto* const all = reinterpret_cast<const std::byte*>(bytes);
  select_binary_kernel<false, false>(ctx)(
      {all, all, reinterpret_cast<std::byte*>(table), 1, 256},
      code_rule<false>(operation, byte_encoding_of(x.type, x.encoding), {}, y, {}));
  return std::memcmp(bytes, table, 256) != 0;
}

}  // namespace qarith::detail::inline QARITH_BUILD
