// A view with its type erased, and the rules on which types each argument may have.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "../../view.hpp"
#include "../platform/linkage.hpp"
#include "memory.hpp"

namespace qarith::detail {

// Valid while the view that it was made from lives. Only outputs are written through `data`.
struct tensor {
  std::byte* data;
  dtype type;
  const detail::layout* layout;

  [[nodiscard]] QARITH_INLINE const shape& dims() const { return layout->dims; }
  [[nodiscard]] QARITH_INLINE std::size_t rank() const { return layout->dims.rank(); }
  [[nodiscard]] QARITH_INLINE std::size_t size() const { return layout->size; }
  [[nodiscard]] QARITH_INLINE std::size_t bits() const { return facts(type).bits; }
};

// A set of dtypes, with a bit for each.
using dtype_set = unsigned;

QARITH_INLINE constexpr dtype_set only(dtype type) { return 1U << static_cast<unsigned>(type); }

template <class... T>
inline constexpr dtype_set set_of = (only(dtype_of<T>) | ...);

inline constexpr dtype_set float_type = set_of<float>;
inline constexpr dtype_set int32_type = set_of<std::int32_t>;
inline constexpr dtype_set nibble_types = set_of<int4, uint4>;
inline constexpr dtype_set byte_types = set_of<std::int8_t, std::uint8_t>;
inline constexpr dtype_set word_types = set_of<std::int16_t, std::uint16_t>;
inline constexpr dtype_set half_types = set_of<float16, bfloat16>;
inline constexpr dtype_set real_types = float_type | half_types;
inline constexpr dtype_set two_bit_types = set_of<int2, uint2>;
inline constexpr dtype_set float_code_types =
    set_of<float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e5m2fnuz, float4_e2m1>;
inline constexpr dtype_set integer_code_types =
    two_bit_types | nibble_types | byte_types | word_types | int32_type;
inline constexpr dtype_set code_types = integer_code_types | float_code_types;
inline constexpr dtype_set every_dtype = code_types | real_types | set_of<float8_e8m0>;

// Defines a function that checks an argument's type against a rule. A type that is known when
// compiling is checked then, and any other when the call is made, in the same words.
// NOLINTBEGIN(bugprone-macro-parentheses): `rule` is joined to another string literal
#define QARITH_TYPE_RULE(function, allowed, rule)                                      \
  template <class T>                                                                   \
  void function([[maybe_unused]] const char* operation, [[maybe_unused]] dtype type) { \
    static_assert(is_any<T> || (set_of<T> & (allowed)) != 0, "qarith: " rule);         \
    if constexpr (is_any<T>) {                                                         \
      if (!is_element_type(type) || (only(type) & (allowed)) == 0)                     \
        reject_type(operation, rule, type);                                            \
    }                                                                                  \
  }
// NOLINTEND(bugprone-macro-parentheses)

inline namespace QARITH_BUILD {

[[noreturn]] inline void reject_type(const char* operation, const char* rule, dtype type) {
  if (type == dtype::other) fail(operation, {rule, ", not something empty"});
  if (is_element_type(type)) fail(operation, {rule, ", not ", name(type)});
  fail(operation, {rule, ", not dtype ", static_cast<int>(type)});
}

QARITH_TYPE_RULE(require_codes, code_types,
                 "codes are int4, uint4, int8_t, uint8_t, int16_t, uint16_t, int32_t, int2, uint2, "
                 "float8 or float4")
QARITH_TYPE_RULE(require_integer_codes, integer_code_types,
                 "the error is modelled for integer codes")
QARITH_TYPE_RULE(require_encoding_scales, real_types | set_of<float8_e8m0>,
                 "scales are floats, halves or float8_e8m0")
QARITH_TYPE_RULE(require_reals, real_types, "real values are floats, float16 or bfloat16")
QARITH_TYPE_RULE(require_bias, real_types | int32_type,
                 "a bias is floats, halves or int32_t values")
QARITH_TYPE_RULE(require_quantize_input, real_types | int32_type,
                 "quantizing takes float or int32_t values, or halves")
QARITH_TYPE_RULE(require_audited_codes, nibble_types | byte_types | word_types,
                 "audit takes integer codes of 4, 8 or 16 bits")
QARITH_TYPE_RULE(require_quantize_output, code_types & ~int32_type,
                 "quantizing gives codes of 2, 4, 8 or 16 bits")
QARITH_TYPE_RULE(require_dequantize_output, real_types, "dequantizing gives floats or halves")
QARITH_TYPE_RULE(require_dynamic_codes, set_of<std::uint8_t>,
                 "dynamic quantization gives uint8_t codes")
QARITH_TYPE_RULE(require_factor, byte_types,
                 "a product or a convolution takes int8_t or uint8_t codes")
QARITH_TYPE_RULE(require_accumulators, int32_type, "accumulators are int32_t")
QARITH_TYPE_RULE(require_integer_bias, int32_type, "quantize_bias gives int32_t values")
QARITH_TYPE_RULE(require_weights, nibble_types | byte_types,
                 "a layer's weights have 4 or 8 bits, as integer codes")
QARITH_TYPE_RULE(require_layer_input, real_types,
                 "a layer takes floats or halves, or quantized(codes, encoding) for codes")
QARITH_TYPE_RULE(require_real_output, real_types,
                 "the output is floats or halves, or quantized(codes, encoding) for codes")
QARITH_TYPE_RULE(require_output_codes, byte_types, "output codes are int8_t or uint8_t")
QARITH_TYPE_RULE(require_byte_codes, byte_types,
                 "pools, tables and residuals take int8_t or uint8_t codes")
QARITH_TYPE_RULE(require_bytes, byte_types, "packed codes and zero points come as bytes")
QARITH_TYPE_RULE(require_block_scales, real_types,
                 "imported scales are floats, float16 or bfloat16")
QARITH_TYPE_RULE(require_group_indices, int32_type, "g_idx is int32_t values")
QARITH_TYPE_RULE(require_block_codes, set_of<std::int8_t>, "blocks are quantized to int8_t codes")
QARITH_TYPE_RULE(require_observed, real_types | int32_type,
                 "audit takes int32_t accumulators, floats, or quantized(codes, encoding)")
#undef QARITH_TYPE_RULE

// Two types that must agree, of which either may be any_type.
template <class Codes, class Encoded>
void require_same_type([[maybe_unused]] const char* operation, [[maybe_unused]] dtype codes,
                       [[maybe_unused]] dtype encoded) {
  if constexpr (is_any<Codes> || is_any<Encoded>) {
    if (codes == dtype::other) fail(operation, {"the view of the codes is empty: it has no type"});
    if (encoded == dtype::other) fail(operation, {"the encoding is empty: it has no type"});
    if (codes != encoded) {
      fail(operation, {"codes and their encoding must have the same type, not ", name(codes),
                       " and ", name(encoded)});
    }
  } else {
    static_assert(one_of<Codes, std::remove_const_t<Encoded>>,
                  "qarith: codes and their encoding must have the same type");
  }
}

template <class T>
tensor input(const tensor_view<T>& v) {
  const view_state& state = access::state(v);
  return {static_cast<std::byte*>(state.data), state.type, &state.layout};
}

template <class T>
tensor output(const tensor_view<T>& v) {
  static_assert(!std::is_const_v<T>, "qarith: an output must not be const");
  return input(v);
}

// Element `index` in memory of an array of floats, halves or e8m0 scales, as a float's bits.
QARITH_IF_USED
std::uint32_t real_bits_at(const void* data, dtype type, std::size_t index) {
  const std::size_t size = facts(type).bits / 8;
  const auto* const at = static_cast<const std::uint8_t*>(data) + index * size;
  if (size == 1) return widened_e8m0(*at);
  std::uint32_t whole = 0;
  std::uint16_t half = 0;
  size == 4 ? std::memcpy(&whole, at, 4) : std::memcpy(&half, at, 2);
  return size == 4 ? whole : widened_bits(half, fields_of(type));
}

// Scales or a bias as row-major floats, in a view that owns them.
template <class T>
tensor_view<const float> widened_copy(const tensor_view<T>& v) {
  const shared_storage copy = allocate_shared(v.size() * sizeof(float));
  auto* const floats = static_cast<float*>(copy.memory.get());
  for_each_line(layout_in(v), 0, v.size(),
                [&](std::size_t done, std::size_t at, std::size_t step, std::size_t n) {
                  for (std::size_t i = 0; i < n; ++i) {
                    const std::uint32_t bits = real_bits_at(v.data(), v.type(), at + i * step);
                    std::memcpy(floats + done + i, &bits, sizeof bits);
                  }
                });
  return view_at<const float>(floats, row_major(v.shape()), copy.memory);
}

// These apply a rule and then erase the type.
template <class T>
tensor reals(const char* operation, const tensor_view<T>& v) {
  require_reals<T>(operation, v.type());
  return input(v);
}
template <class T>
tensor quantize_input(const char* operation, const tensor_view<T>& v) {
  require_quantize_input<T>(operation, v.type());
  return input(v);
}

template <class T>
tensor dynamic_codes(const char* operation, const tensor_view<T>& v) {
  require_dynamic_codes<T>(operation, v.type());
  return output(v);
}
template <class T>
tensor accumulator_input(const char* operation, const tensor_view<T>& v) {
  require_accumulators<T>(operation, v.type());
  return input(v);
}
template <class T>
tensor accumulator_output(const char* operation, const tensor_view<T>& v) {
  require_accumulators<T>(operation, v.type());
  return output(v);
}
template <class T>
tensor raw_bytes([[maybe_unused]] const char* operation, const tensor_view<T>& v) {
  if constexpr (!byte_storage<T>) {
    if (!is_any<T> || !v.empty()) require_bytes<T>(operation, v.type());
  }
  return input(v);
}

// The dtypes that an argument of type T can have. An entry compiles kernels for those alone, unless
// it is compiled once for all callers.
template <bool Reachable, class T>
inline constexpr dtype_set possible_if =
#if defined(QARITH_SEPARATE_COMPILATION)
    every_dtype;
#else
    !Reachable  ? 0
    : is_any<T> ? every_dtype
                : set_of<T>;
#endif

template <class T>
inline constexpr dtype_set possible = possible_if<true, T>;

// The same for an argument that has been checked to be floats or halves.
template <class T>
inline constexpr dtype_set possible_reals =
#if defined(QARITH_SEPARATE_COMPILATION)
    every_dtype;
#else
    possible<T> & real_types;
#endif

}  // namespace QARITH_BUILD
}  // namespace qarith::detail
