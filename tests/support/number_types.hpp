// Tensors of any element type as their bits, and the oracle's rules for each type.
#pragma once

#include <bit>
#include <cstdint>
#include <qarith/qarith.hpp>
#include <random>
#include <vector>

#include "oracle/rounding.hpp"
#include "support/catch.hpp"

namespace test::number_types {

using oracle::small_float;
using words = std::vector<std::uint32_t>;

struct known_type {
  qarith::dtype type;
  std::size_t bits;
  small_float fields = {};
  std::int64_t low = 0, high = 0;  // of integer codes
};
inline constexpr known_type half_types[] = {{qarith::dtype::float16, 16, oracle::f16},
                                            {qarith::dtype::bfloat16, 16, oracle::bf16}};
inline constexpr known_type float_codes[] = {{qarith::dtype::float8_e4m3fn, 8, oracle::e4m3fn},
                                             {qarith::dtype::float8_e4m3fnuz, 8, oracle::e4m3fnuz},
                                             {qarith::dtype::float8_e5m2, 8, oracle::e5m2},
                                             {qarith::dtype::float8_e5m2fnuz, 8, oracle::e5m2fnuz},
                                             {qarith::dtype::float4_e2m1, 4, oracle::e2m1}};
inline constexpr known_type integer_codes[] = {{qarith::dtype::int2, 2, {}, -2, 1},
                                               {qarith::dtype::uint2, 2, {}, 0, 3},
                                               {qarith::dtype::int4, 4, {}, -8, 7},
                                               {qarith::dtype::uint8, 8, {}, 0, 255},
                                               {qarith::dtype::int16, 16, {}, -32768, 32767}};
inline constexpr known_type single{qarith::dtype::float32, 32};

// A tensor of any type, whose elements are `step` apart, read and written as their bits.
struct packed {
  packed(const known_type& of, const qarith::shape& its_dims, std::size_t its_step = 1)
      : t(of), dims(its_dims), strides(its_dims), step(its_step) {
    for (std::size_t i = dims.rank(); i-- > 0; size *= dims[i]) strides[i] = size * step;
    memory.resize((size * step * t.bits + 31) / 32);
  }
  std::uint32_t mask() const { return UINT32_MAX >> (32 - t.bits); }
  std::uint32_t operator[](std::size_t i) const {
    return memory[i * step * t.bits / 32] >> i * step * t.bits % 32 & mask();
  }
  void set(std::size_t i, std::uint32_t bits) {
    memory[i * step * t.bits / 32] |= bits << i * step * t.bits % 32;
  }
  qarith::any_view operator()() {
    return view(static_cast<void*>(memory.data()), t.type, dims, strides);
  }

  known_type t;
  qarith::shape dims, strides;
  std::size_t step, size = 1;
  words memory;
};

inline std::uint32_t bits(float x) { return std::bit_cast<std::uint32_t>(x); }
inline float real(std::uint32_t x) { return std::bit_cast<float>(x); }
inline float value(const packed& x, std::size_t i) {
  return x.t.bits == 32 ? real(x[i]) : oracle::widen(x[i], x.t.fields);
}
inline std::uint32_t rounded(float x, const known_type& t) {
  return t.bits == 32 ? bits(x) : oracle::narrow(x, t.fields, false);
}

// With `reals`, all NaNs are equal.
inline void require_bits(const packed& x, const words& expected, bool reals = false) {
  for (std::size_t i = 0; i < x.size; ++i) {
    if (x[i] == expected[i]) continue;
    const float wanted =
        x.t.bits == 32 || !reals ? real(expected[i]) : oracle::widen(expected[i], x.t.fields);
    if (reals && oracle::is_nan(value(x, i)) && oracle::is_nan(wanted)) continue;
    CAPTURE(name(x.t.type), i);
    REQUIRE(x[i] == expected[i]);
  }
}

// Every value, every tie, and the floats on either side of both.
inline std::vector<float> edges_of(const small_float& t) {
  words sizes{0x7F7FFFFE, 0x7F800000, 0x7FFFFFFE};
  const small_float unbounded{t.exponent_bits, t.fraction_bits + 1, t.bias, small_float::finite};
  for (std::uint32_t code = 1; code < unbounded.sign(); ++code) {
    const std::uint32_t size = bits(oracle::widen(code, unbounded));
    if (size < 0x7F800000) sizes.push_back(size);
  }
  sizes.push_back(1);
  std::vector<float> all;
  for (const std::uint32_t size : sizes) {
    for (const std::uint32_t near : {size - 1, size, size + 1})
      all.insert(all.end(), {real(near), real(near | 0x80000000)});
  }
  return all;
}

inline packed random_reals(const known_type& t, const qarith::shape& dims, std::size_t step = 1) {
  std::mt19937 random(7);
  packed x(t, dims, step);
  for (std::size_t i = 0; i < x.size; ++i)
    x.set(i, rounded(static_cast<float>(random() % 40001) / 1000 - 20, t));
  return x;
}

inline packed as_floats(const packed& x) {
  packed y(single, x.dims);
  for (std::size_t i = 0; i < x.size; ++i) y.set(i, bits(value(x, i)));
  return y;
}

inline std::uint32_t code_of(float quotient, const known_type& t, std::int64_t zero,
                             bool saturate) {
  if (t.low != t.high) {
    const std::int64_t code = oracle::round_half_even(quotient, t.low - zero, t.high - zero) + zero;
    return static_cast<std::uint32_t>(code) % (1U << t.bits);
  }
  return oracle::narrow(t.bits == 4 ? oracle::add(quotient, 0.0F) : quotient, t.fields, saturate);
}

}  // namespace test::number_types
