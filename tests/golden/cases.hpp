// The inputs behind the golden hashes. They are made from integers alone, so no compiler flag or
// floating-point mode changes them. Each case calls `operators`: the library's or the oracle's.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <random>
#include <vector>

#include "oracle/between_layers.hpp"
#include "oracle/layers.hpp"
#include "oracle/rounding.hpp"
#include "support/weight_files.hpp"

namespace golden {

using oracle::dimensions;
using oracle::floats;
using oracle::integers;
using oracle::parameters;

// FNV-1a over 32-bit words.
struct hash {
  std::uint64_t value = 0xCBF29CE484222325;

  void add(std::uint32_t word) { value = (value ^ word) * 0x100000001B3; }
  void add(const integers& x) {
    for (const std::int64_t n : x.values) add(static_cast<std::uint32_t>(n));
  }
  void add(const floats& x) {
    for (const float& real : x.values) add(std::bit_cast<std::uint32_t>(real));
  }
  void add(const parameters& e) {
    add(floats{{}, e.scales});
    add(integers{{}, e.zero_points});
  }
};

class source {
 public:
  std::size_t size(std::size_t low, std::size_t high) { return low + word() % (high - low + 1); }

  // Of either sign, with a biased exponent in this range. Exponent 0 is the subnormals.
  floats reals(const dimensions& shape, std::uint32_t low, std::uint32_t high) {
    floats x{shape, std::vector<float>(oracle::element_count(shape))};
    for (float& real : x.values) {
      const auto exponent = static_cast<std::uint32_t>(size(low, high));
      real = std::bit_cast<float>((word() & 0x807FFFFF) | exponent << 23 | (exponent == 0 ? 1 : 0));
    }
    return x;
  }

  // The full range shifted right, with a few at full size.
  integers codes(const dimensions& shape, oracle::code_range range, std::size_t shift = 0) {
    integers q{shape, std::vector<std::int64_t>(oracle::element_count(shape))};
    const std::int64_t count = range.max - range.min + 1;
    for (std::int64_t& code : q.values) {
      const std::int64_t offset = word() % count - count / 2;
      code = range.min + count / 2 + (word() % 64 == 0 ? offset : offset >> shift);
    }
    return q;
  }

  parameters encoding(oracle::code_range range, std::size_t entries, int axis,
                      std::uint32_t exponent) {
    return {reals({entries}, exponent, exponent + 1).values, codes({entries}, range).values, axis};
  }

 private:
  std::uint32_t word() { return static_cast<std::uint32_t>(engine_()); }
  std::mt19937 engine_{2027};
};

inline constexpr oracle::code_range u8{0, 255}, s8{-128, 127}, s4{-8, 7};

// Codes are uint8 on the left and int8 on the right and in outputs.
struct layer {
  integers b;
  parameters b_encoding;
  oracle::output_rule output;
};

template <class Operators>
void conversions(const Operators& operators, source& random, hash& h) {
  // Ordinary scales, subnormal ones, and huge ones.
  for (const std::uint32_t exponent : {120U, 0U, 240U}) {
    for (const dimensions& shape : {dimensions{3, 5, 71}, {40, 7, 3}}) {
      for (std::size_t axis = 0; axis < 4; ++axis) {
        const parameters e =
            random.encoding(s8, axis < 3 ? shape[axis] : 1, static_cast<int>(axis % 3), exponent);
        floats x = random.reals(shape, exponent, exponent + 8);
        std::size_t at = 0;
        for (const std::uint32_t bits :
             {0x7F800000U, 0xFF800000U, 0x7FC00000U, 0xFF800001U, 0x80000000U}) {
          x.values[at += 97] = std::bit_cast<float>(bits);
        }
        h.add(operators.quantize(x, e));
        h.add(operators.dequantize(random.codes(shape, s8), e));
      }
    }
  }
  // A reciprocal gives 16 for the first, and binary64 gives 3 for the second.
  h.add(operators.quantize(floats{{2}, {1.55f, 0.35f}}, {{0.1f}, {0}}));
  h.add(operators.quantize_int32(random.codes({999}, {-(1 << 30), (1 << 30) - 1}),
                                 {{0x1.8p22f}, {5}}));
}

template <class Operators>
void calibration(const Operators& operators, source& random, hash& h) {
  for (const std::uint32_t exponent : {120U, 0U, 240U}) {
    const floats x = random.reals({37, 53}, exponent, exponent + 4);
    h.add(operators.calibrate_columns(x, true));
    h.add(operators.calibrate_columns(x, false));
    h.add(operators.dynamic_rows(x));
  }
}

template <class Operators>
void products(const Operators& operators, source& random, hash& h) {
  const auto one = [&](std::size_t m, std::size_t k, std::size_t n) {
    const integers a = random.codes({m, k}, u8, random.size(0, 5));
    const integers b = random.codes({k, n}, s8, random.size(0, 2));
    const integers za = random.codes({m}, u8);
    h.add(operators.matmul(a, za, b, random.codes({m % 2 == 0 ? n : 1}, s8), m % 3 != 0));
  };
  for (std::size_t m = 1; m <= 26; ++m) {
    const std::size_t k = random.size(1, 200);
    one(m, k, random.size(1, 150));
  }
  one(41, 400, 300);  // enough for two threads
}

template <class Operators>
void layers(const Operators& operators, source& random, hash& h) {
  for (const std::uint32_t exponent : {118U, 0U}) {
    for (const std::size_t n : dimensions{7, 64, 131}) {
      layer l{random.codes({70, n}, s8), random.encoding(s8, n, 1, exponent), {}};
      const std::uint32_t result = exponent == 0 ? 0 : 122;
      if (n != 64) l.output.bias = random.reals({n}, result, result + 4).values;
      if (n == 131) l.output.low = 0;
      const floats x = random.reals({9, 70}, 120, 127);
      const integers a = random.codes({9, 70}, u8);
      const parameters a_encoding = random.encoding(u8, 1, 0, 118);
      h.add(operators.layer_on_floats(x, l));
      h.add(operators.layer_on_codes(a, a_encoding, l, random.encoding(s8, 1, 0, result)));
    }
  }
  const layer large{random.codes({400, 300}, s8), random.encoding(s8, 300, 1, 118), {}};
  h.add(operators.layer_on_floats(random.reals({41, 400}, 120, 127), large));
}

template <class Operators>
void blocks(const Operators& operators, source& random, hash& h) {
  for (std::size_t m = 1; m <= 8; ++m) {
    const std::size_t block_size = std::size_t{16} << m % 3;
    const std::size_t k = random.size(65, 150);
    const std::size_t n = random.size(1, 90);
    const oracle::code_range range = m % 4 == 0 ? s8 : s4;
    layer l{random.codes({k, n}, range),
            random.encoding(range, (k + block_size - 1) / block_size * n, 0, m == 3 ? 0 : 118),
            {}};
    l.b_encoding.block_size = block_size;
    if (m % 2 == 0) l.output.bias = random.reals({n}, 122, 126).values;
    const floats x = random.reals({m, k}, m == 5 ? 0 : 120, m == 5 ? 1 : 127);
    h.add(operators.blocked_layer(x, l, range == s4));
    if (range == s4) h.add(operators.round_trip_int4(random.reals({k, n}, 117, 122), l.b_encoding));
  }
}

// Sums that leave int32, through their bias or through the length of K.
template <class Operators>
void large_sums(const Operators& operators, source& random, hash& h) {
  for (const std::size_t k : dimensions{70, 700, 34'000}) {
    constexpr std::size_t n = 5;
    layer l{random.codes({k, n}, {-128, -100}), random.encoding(s8, n, 1, 90), {}};
    l.b_encoding.zero_points.assign(n, 127);
    l.output.integer_bias = {INT32_MIN, INT32_MAX, -2'147'483'000, 12'345, -(1 << 30) - 129};
    // Drawn apart from the codes, since compilers evaluate arguments in different orders.
    parameters y = random.encoding(s8, 1, 0, 115);
    h.add(operators.layer_on_codes(random.codes({2, k}, {240, 255}), {{0.5f}, {0}}, l, y));
    h.add(operators.layer_to_floats(random.codes({2, k}, {240, 255}), {{0.5f}, {0}}, l));
    // In units of the scales, these would be far beyond int32.
    l.output = {random.reals({n}, 120, 123).values};
    y = random.encoding(s8, 1, 0, 118);
    h.add(operators.layer_on_codes(random.codes({2, k}, u8), {{0.5f}, {0}}, l, y));
  }
}

// Symmetric 4-bit weights, with blocks of zeros and blocks whose largest magnitude has both signs.
template <class Operators>
void weights(const Operators& operators, source& random, hash& h) {
  for (const std::uint32_t exponent : {120U, 0U, 240U}) {
    floats w = random.reals({9, 64}, exponent, exponent + 2);
    for (std::size_t i = 0; i < w.values.size(); ++i) {
      const auto coarse = std::bit_cast<std::uint32_t>(w.values[i]) & 0xFFE00000;
      if (i / 32 % 3 == 0) w.values[i] = std::bit_cast<float>(i < 32 ? 0 : coarse);
    }
    h.add(operators.int4_weight_blocks(w, 32));
  }
}

// Windows at stride 2, Winograd's transform, and depthwise. Each also runs with a residual.
template <class Operators>
void convolutions(const Operators& operators, source& random, hash& h) {
  constexpr std::size_t c = 32;
  for (std::size_t path = 0; path < 3; ++path) {
    const std::size_t stride = path == 0 ? 2 : 1;
    const oracle::geometry g{{stride, stride}, {1, 1, 1, 1}, {1, 1}, path == 2 ? c : 1};
    const layer l{random.codes({c, c / g.group, 3, 3}, s8, 1),
                  {random.reals({c}, 118, 119).values, std::vector<std::int64_t>(c)},
                  {}};
    const integers x = random.codes({1, c, 16, 16}, u8);
    const parameters e = random.encoding(u8, 1, 0, 118);
    const parameters y = random.encoding(s8, 1, 0, path == 2 ? 117 : 119);
    const integers r = random.codes({1, c, 16 / stride, 16 / stride}, s8);
    h.add(operators.conv(x, e, l, g, y, nullptr));
    h.add(operators.conv(x, e, l, g, y, &r));
  }
}

template <class Operators>
void between_layers(const Operators& operators, source& random, hash& h) {
  for (const std::uint32_t exponent : {120U, 0U, 245U}) {
    const integers a = random.codes({1, 37, 9, 8}, u8);
    const integers b = random.codes({37, 1, 8}, s8);
    const parameters ea = random.encoding(u8, 1, 0, exponent);
    const parameters eb = random.encoding(s8, 1, 0, exponent);
    const parameters y = random.encoding(s8, 1, 0, exponent + 1);
    h.add(operators.combine(a, ea, b, eb, y, false));
    h.add(operators.combine(a, ea, b, random.encoding(s8, 1, 0, 120), y, true));
    h.add(operators.recode(a, ea, y, false));
    h.add(operators.recode(a, ea, y, true));
    for (const bool averages : {false, true}) {
      h.add(operators.pool(a, ea, {{3, 3}, {2, 2}, {1, 1, 1, 1}, {1, 1}}, averages, y));
    }
  }
}

// bfloat16 to float8 and on to float16, through the subnormals and the overflow of each.
template <class Operators>
void small_floats(const Operators& operators, source& random, hash& h) {
  for (const bool saturate : {true, false}) {
    const floats x = random.reals({40, 37}, 108, 138);
    const floats scales = random.reals({37}, 118, 134);
    h.add(operators.through_float8(x, scales.values, saturate));
  }
}

// The weights, and products with 8-bit and 16-bit activations.
template <class Operators>
void imported(const Operators& operators, source& random, hash& h, const test::file_form& form) {
  const std::size_t n =
      form.format == oracle::file_format::awq ? 8 * random.size(1, 5) : random.size(1, 40);
  const oracle::weight_file file = test::random_file(random, form, form.usual_k(), n);
  const std::size_t m = random.size(1, 7);
  for (const floats& result : operators.imported(file, random.reals({m, file.k}, 120, 127)))
    h.add(result);
}

template <class Operators>
void gguf(const Operators& operators, source& random, hash& h) {
  for (const test::file_form& form : test::gguf_forms()) imported(operators, random, h, form);
}

template <class Operators>
void groups(const Operators& operators, source& random, hash& h) {
  for (const test::file_form& form : test::grouped_forms()) imported(operators, random, h, form);
}

template <class Operators>
struct named_case {
  const char* name;
  void (*run)(const Operators&, source&, hash&);
  std::uint64_t expected;

  std::uint64_t hash_with(const Operators& operators) const {
    source random;
    hash h;
    run(operators, random, h);
    return h.value;
  }
};

// The oracle made these hashes, and a test checks that it still does.
template <class Operators>
inline constexpr std::array cases{
    named_case<Operators>{"conversions", conversions, 0xf66b899a0d5d174d},
    named_case<Operators>{"calibration", calibration, 0xc47433babcd4ee15},
    named_case<Operators>{"products", products, 0x5386975ce2a29025},
    named_case<Operators>{"layers", layers, 0x4d46b9ad57a5e548},
    named_case<Operators>{"blocks", blocks, 0xd97a93d908afe6aa},
    named_case<Operators>{"large sums", large_sums, 0x76c38de158d59eb4},
    named_case<Operators>{"weights", weights, 0xa6803c8d094d4df6},
    named_case<Operators>{"convolutions", convolutions, 0xe6a7a14e56be6c9a},
    named_case<Operators>{"between layers", between_layers, 0x27d4b32b4586cdc5},
    named_case<Operators>{"small floats", small_floats, 0x4cc11059616aea56},
    named_case<Operators>{"GGUF", gguf, 0xadf164f457cf3ce0},
    named_case<Operators>{"GPTQ, AWQ and MatMulNBits", groups, 0x4029869bf715a3b0},
};

}  // namespace golden
