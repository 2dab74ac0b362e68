// QuantizeLinear and DequantizeLinear.
#include <limits>
#include <numeric>
#include <optional>

#include "support/catch.hpp"
#include "support/checked.hpp"
#include "support/comparison.hpp"
#include "support/random.hpp"

namespace test {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr float least_float = std::numeric_limits<float>::denorm_min();

// Numbers of copies that put a known case in the tail alone, and in the vector loop too.
constexpr std::array<std::size_t, 2> copy_counts{1, 131};

template <class Value>
oracle::tensor<Value> repeated(const std::vector<Value>& values, std::size_t copies) {
  oracle::tensor<Value> result{{copies, values.size()}, {}};
  for (std::size_t i = 0; i < copies; ++i) {
    result.values.insert(result.values.end(), values.begin(), values.end());
  }
  return result;
}

template <class Value = float>
void require_codes(const std::vector<Value>& x, const parameters& encoding, code_type type,
                   const std::vector<std::int64_t>& codes) {
  for (const std::size_t copies : copy_counts) {
    require_identical(checked_quantize(repeated(x, copies), encoding, type),
                      repeated(codes, copies));
  }
}

void require_reals(const std::vector<std::int64_t>& codes, const parameters& encoding,
                   code_type type, const std::vector<float>& x) {
  for (const std::size_t copies : copy_counts) {
    require_identical(checked_dequantize(repeated(codes, copies), encoding, type),
                      repeated(x, copies));
  }
}

// Both operators on random data, for every type. Without an axis, the encoding is per tensor.
void check_random(generator& random, const dimensions& shape, std::optional<int> axis = {},
                  layouts memory = {}) {
  const std::size_t entries = axis ? (*axis < 0 ? shape.end() : shape.begin())[*axis] : 1;
  for (const code_type type : byte_types) {
    const parameters encoding = random.encoding(type, entries, axis.value_or(0));
    checked_quantize(random.reals(shape, encoding), encoding, type, memory);
    checked_dequantize(random.codes(type, shape), encoding, type, memory);
    checked_quantize(random.codes({-2000, 2000}, shape), encoding, type, memory);
  }
  const parameters encoding = random.encoding(s32, entries, axis.value_or(0));
  checked_dequantize(random.codes(s32, shape), encoding, s32, memory);
}

TEST_CASE("quantize_linear: divides in binary32 and never by a reciprocal") {
  require_codes({1.55f, 0.35f}, {{0.1f}}, s8, {15, 4});
  require_codes({1.55f, 0.35f}, {{0.1f, 0.1f}, {}, 1}, u8, {15, 4});
}

TEST_CASE("quantize_linear: rounds ties to even before adding the zero point") {
  require_codes({1, 3, 5}, {{2}, {7}}, u8, {7, 9, 9});
  require_codes({-1, -3, -5}, {{2}, {7}}, s8, {7, 5, 5});
}

TEST_CASE("quantize_linear: saturates huge values and sends NaN to the lowest code") {
  const std::vector x{infinity, -infinity, 3e9f, -3e9f, not_a_number};
  require_codes(x, {{0.5f}, {10}}, u8, {255, 0, 255, 0, 0});
  require_codes(x, {{-0.5f}, {10}}, s8, {-128, 127, -128, 127, -128});
}

TEST_CASE("quantize_linear: takes scales whose reciprocal overflows or is subnormal") {
  require_codes({0, 3 * least_float, -5 * least_float, 1}, {{2 * least_float}}, s8,
                {0, 2, -2, 127});
  require_codes({3e38f, 1.5e38f, -1.6e38f}, {{3e38f}}, s8, {1, 0, -1});
}

TEST_CASE("quantize_linear: divides int32 input in binary64") {
  // As a float, the first value would be a tie, and round down.
  require_codes<std::int64_t>({(5 << 23) + 1, 5 << 23, s32.max, s32.min}, {{0x1p24f}}, s8,
                              {3, 2, 127, -128});
  generator random(2);
  for (int trial = 0; trial < 20; ++trial) {
    const auto half_step = random.integer(1 << 20, 1 << 23);
    integers x = random.codes({-127, 127}, {200});
    for (std::int64_t& value : x.values)
      value = (2 * value + 1) * half_step + random.integer(-1, 1);
    checked_quantize(x, {{static_cast<float>(2 * half_step)}, {128}}, u8);
  }
}

TEST_CASE("quantize_linear: a negative axis counts from the last") {
  const floats x{{2, 2}, {6, 6, 6, 6}};
  require_identical(checked_quantize(x, {{1, 3}, {}, -1}, u8), {{2, 2}, {6, 2, 6, 2}});
  require_identical(checked_quantize(x, {{1, 3}, {}, -2}, u8), {{2, 2}, {6, 6, 2, 2}});
}

TEST_CASE("quantize_linear: is exact at and beside rounding ties for many scales") {
  generator random(3);
  for (int trial = 0; trial < 200; ++trial) {
    const code_type type = random.pick(byte_types);
    const parameters encoding = random.encoding(type);
    checked_quantize(random.reals({500}, encoding), encoding, type);
  }
}

TEST_CASE("dequantize_linear: subtracts the zero point without wrapping") {
  require_reals({0, 255}, {{0.5f}, {255}}, u8, {-127.5f, 0});
  require_reals({-128, 127}, {{0.5f}, {-128}}, s8, {0, 127.5f});
}

TEST_CASE("dequantize_linear: rounds an int32 code to float before scaling") {
  require_reals({16777217}, {{3}}, s32, {50331648.0f});
}

TEST_CASE("dequantize_linear: takes zero and negative and subnormal scales") {
  require_reals({-1, 0, 1}, {{0}}, s8, {-0.0f, 0, 0});
  require_reals({-1, 0, 1}, {{-2}}, s8, {2, -0.0f, -2});
  require_reals({-1, 0, 3}, {{least_float}}, s8, {-least_float, 0, 3 * least_float});
}

TEST_CASE("quantize and dequantize: every code survives the round trip") {
  for (const code_type type : byte_types) {
    integers codes = filled({256}, 0);
    std::iota(codes.values.begin(), codes.values.end(), type.min);
    const parameters encoding{{0.0137f}, {type.min + 77}};
    require_identical(checked_quantize(checked_dequantize(codes, encoding, type), encoding, type),
                      codes);
  }
}

TEST_CASE("quantize and dequantize: every length up to 140 stays inside its buffers") {
  generator random(4);
  for (std::size_t length = 0; length <= 140; ++length) {
    check_random(random, {length});
    check_random(random, {length}, {}, {layout::after_guard, layout::after_guard});
  }
}

TEST_CASE("quantize and dequantize: per axis with short and long runs of one scale") {
  generator random(5);
  for (const std::size_t run : dimensions{1, 2, 3, 4, 7, 8, 9, 16, 31, 33, 64, 65, 255, 256, 257}) {
    for (const std::size_t entries : dimensions{2, 5}) check_random(random, {3, entries, run}, 1);
  }
  for (const std::size_t entries : dimensions{3, 8, 31, 64, 65, 257}) {
    for (const std::size_t run : dimensions{1, 3}) check_random(random, {5, entries, run}, 1);
  }
}

TEST_CASE("quantize and dequantize: per axis across thousands of entries or repeats") {
  generator random(6);
  check_random(random, {2, 4099}, 1);
  check_random(random, {1500, 3}, 0);
  check_random(random, {1500, 3}, 1);
}

TEST_CASE("quantize and dequantize: any axis of any rank from 0 to 8") {
  generator random(7);
  dimensions shape;
  for (int rank = 0; rank <= 8; ++rank) {
    check_random(random, shape);
    for (int axis = -rank; axis < rank; ++axis) check_random(random, shape, axis);
    shape.push_back(random.size(1, 3));
  }
}

TEST_CASE("quantize and dequantize: empty tensors are valid") {
  generator random(8);
  check_random(random, {0, 3}, 1);
  check_random(random, {3, 0}, 0);
  check_random(random, {3, 0, 2});
}

TEST_CASE("quantize and dequantize: inputs and outputs may be strided or transposed") {
  generator random(9);
  for (const layout input : all_layouts) {
    for (const layout output : all_layouts) {
      check_random(random, {2, 3, 37}, {}, {input, output});
      for (const int axis : {0, 1, 2}) check_random(random, {2, 3, 37}, axis, {input, output});
    }
  }
  check_random(random, {2, 4099}, 0, {layout::spaced, layout::transposed});
  check_random(random, {2, 4099}, 1, {layout::transposed, layout::spaced});
}

}  // namespace
}  // namespace test
