// The tests' vocabulary. Code types are run-time values, so a test loops over them without
// templates, and without the cost of including the operators.
#pragma once

#include <array>
#include <cstdint>
#include <qarith/types.hpp>
#include <stdexcept>

#include "oracle/tensor.hpp"

namespace test {

using oracle::dimensions;
using oracle::element_count;
using oracle::floats;
using oracle::integers;
using oracle::parameters;
using oracle::scalar;

// A code type is known by its range.
using code_type = oracle::code_range;
inline constexpr code_type u8{0, UINT8_MAX};
inline constexpr code_type s8{INT8_MIN, INT8_MAX};
inline constexpr code_type s32{INT32_MIN, INT32_MAX};
inline constexpr code_type u4{0, 15};
inline constexpr code_type s4{-8, 7};
inline constexpr code_type u16{0, UINT16_MAX};
inline constexpr code_type s16{INT16_MIN, INT16_MAX};
inline constexpr std::array byte_types{u8, s8};
inline constexpr std::array weight_types{u4, s4, u8, s8};
inline constexpr std::array quantized_types{u4, s4, u8, s8, u16, s16};

// Calls body with a value of the C++ type of an 8-bit code type.
template <class Body>
void with_byte_type(code_type type, Body body) {
  if (type == u8) return body(std::uint8_t{});
  if (type == s8) return body(std::int8_t{});
  throw std::logic_error("not an 8-bit code type");
}

// Likewise for the types of weights.
template <class Body>
void with_weight_type(code_type type, Body body) {
  if (type == u4) return body(qarith::uint4{});
  if (type == s4) return body(qarith::int4{});
  with_byte_type(type, body);
}

// For those that quantize_linear gives.
template <class Body>
void with_quantized_type(code_type type, Body body) {
  if (type == u16) return body(std::uint16_t{});
  if (type == s16) return body(std::int16_t{});
  with_weight_type(type, body);
}

// For any code type.
template <class Body>
void with_code_type(code_type type, Body body) {
  if (type == s32) return body(std::int32_t{});
  with_quantized_type(type, body);
}

inline integers filled(const dimensions& shape, std::int64_t value) {
  return {shape, std::vector<std::int64_t>(element_count(shape), value)};
}

}  // namespace test
