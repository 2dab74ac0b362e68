// Each bad argument throws a qarith::error that names the operation and the value, in release
// builds too, and before any output is written.
#include <array>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "support/buffer.hpp"
#include "support/errors.hpp"

namespace test {
namespace {

using qarith::dequantize_linear;
using qarith::encoding;
using qarith::matmul_integer;
using qarith::packed_weights;
using qarith::per_axis;
using qarith::per_column;
using qarith::per_row;
using qarith::quantize_linear;
using qarith::quantized;
using qarith::view;

static_assert(std::is_base_of_v<std::invalid_argument, qarith::error>);

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr encoding<std::uint8_t> unit{1.0f, 0};

// Valid inputs: x and a are [2, 3], and b is [3, 4].
struct operands {
  const std::array<float, 6> reals{};
  const std::array<std::uint8_t, 12> codes{};
  const qarith::tensor_view<const float> x = view(reals.data(), {2, 3});
  const qarith::tensor_view<const std::uint8_t> a = view(codes.data(), {2, 3});
  const qarith::tensor_view<const std::uint8_t> b = view(codes.data(), {3, 4});
};

// Gives the call an output of this shape, which it must leave alone.
template <class T, class Call>
void require_refusal(const dimensions& shape, std::initializer_list<const char*> phrases,
                     Call call) {
  buffer<T> output(shape);
  require_error(phrases, [&] { call(output.view()); });
  CHECK(output.is_untouched());
}

TEST_CASE("errors: a zero point outside the code range is refused and never wrapped") {
  require_error({"zero point", "128"}, [] { return encoding<std::int8_t>(1.0f, 128); });
  require_error({"zero point", "-129"}, [] { return encoding<std::int8_t>(1.0f, -129); });
  require_error({"zero point", "-1"}, [] { return encoding<std::uint8_t>(1.0f, -1); });
  require_error({"zero point", "256"}, [] {
    return per_axis<std::uint8_t>(0, std::array{1.0f, 1.0f}, std::array{0, 256});
  });
}

TEST_CASE("errors: int32 codes must have the zero point 0") {
  require_error({"zero point", "5"}, [] { return encoding<std::int32_t>(1.0f, 5); });
  require_error({"zero point", "5"},
                [] { return per_axis<std::int32_t>(0, std::array{1.0f, 1.0f}, std::array{0, 5}); });
}

TEST_CASE("errors: a scale must be finite") {
  for (const float scale : {infinity, -infinity, not_a_number}) {
    require_error({"scale"}, [&] { return encoding<std::int8_t>(scale, 0); });
    require_error({"scale"}, [&] { return per_axis<std::int8_t>(0, std::array{1.0f, scale}); });
  }
}

TEST_CASE("errors: scales and zero points along an axis must be equally many") {
  require_error({"2", "3"}, [] {
    return per_axis<std::int8_t>(0, std::array{1.0f, 1.0f}, std::array{0, 0, 0});
  });
}

TEST_CASE("errors: per_axis refuses the scales of blocks") {
  const std::vector<float> scales(6, 1);
  require_error({"per_axis", "[2, 3]", "one axis"},
                [&] { return per_axis<std::int8_t>(0, qarith::view(scales, {2, 3})); });
  CHECK(per_axis<std::int8_t>(0, qarith::view(scales, {6, 1})).size() == 6);
  const std::vector<std::int8_t> zero_points(6);
  require_error({"per_axis", "zero points", "[2, 3]", "one axis"}, [&] {
    return per_axis<std::int8_t>(0, scales, qarith::view(zero_points, {2, 3}));
  });
}

TEST_CASE("errors: floats that start at an odd byte of a file") {
  std::vector<float> file(4);
  auto* const odd = reinterpret_cast<float*>(reinterpret_cast<char*>(file.data()) + 1);
  require_error({"aligned", "float"}, [&] { return qarith::view(odd, {2}); });
  require_error({"aligned", "float"}, [&] { return qarith::view(odd, {2}, {2}); });
}

TEST_CASE_METHOD(operands, "errors: a scale of zero cannot quantize") {
  const encoding<std::uint8_t> zero{0.0f, 0};
  const auto last_is_zero = per_axis<std::uint8_t>(1, std::array{1.0f, 1.0f, -0.0f});
  require_error({"scale"}, [&] { return zero.quantize(1.0f); });
  require_refusal<std::uint8_t>({2, 3}, {"quantize_linear: ", "scale"},
                                [&](const auto& q) { quantize_linear(x, zero, q); });
  require_refusal<std::uint8_t>({2, 3}, {"quantize_linear: ", "scale"},
                                [&](const auto& q) { quantize_linear(x, last_is_zero, q); });
}

TEST_CASE_METHOD(operands, "errors: an axis must exist and have one entry for each index") {
  const auto refuse = [&](int axis, const char* phrase) {
    const auto e = per_axis<std::uint8_t>(axis, std::array{1.0f, 2.0f, 3.0f});
    require_refusal<std::uint8_t>({2, 3}, {"quantize_linear: ", phrase},
                                  [&](const auto& q) { quantize_linear(x, e, q); });
    require_refusal<float>({2, 3}, {"dequantize_linear: ", phrase},
                           [&](const auto& y) { dequantize_linear(a, e, y); });
    require_refusal<std::uint8_t>({2, 3}, {phrase},
                                  [&](const auto& q) { qarith::fill_zero(quantized(q, e)); });
  };
  refuse(2, "axis 2");
  refuse(-3, "axis -3");
  refuse(0, "3");
}

TEST_CASE_METHOD(operands, "errors: an output must have the shape of the result") {
  require_refusal<std::uint8_t>({3, 2}, {"quantize_linear: ", "[3, 2]"},
                                [&](const auto& q) { quantize_linear(x, unit, q); });
  require_refusal<float>({5}, {"dequantize_linear: ", "[5]"},
                         [&](const auto& y) { dequantize_linear(a, unit, y); });
  require_refusal<std::int32_t>({4, 2}, {"matmul_integer: ", "[4, 2]"},
                                [&](const auto& y) { matmul_integer(a, b, y); });
  require_refusal<std::int32_t>({2, 5}, {"matmul_integer: ", "[2, 5]"},
                                [&](const auto& y) { matmul_integer(a, packed_weights(b, 0), y); });
}

TEST_CASE_METHOD(operands, "errors: factors must agree in K and broadcast in their batches") {
  const std::uint8_t* data = codes.data();
  require_refusal<std::int32_t>({}, {"matmul_integer: ", "3", "2"}, [&](const auto& y) {
    matmul_integer(view(data, {3}), view(data, {2}), y);
  });
  require_refusal<std::int32_t>({3, 4}, {"matmul_integer: ", "3", "4"},
                                [&](const auto& y) { matmul_integer(b, packed_weights(b, 0), y); });
  require_refusal<std::int32_t>({3, 2, 2}, {"matmul_integer: ", "3", "2"}, [&](const auto& y) {
    matmul_integer(view(data, {3, 2, 2}), view(data, {2, 2, 2}), y);
  });
  require_refusal<std::int32_t>({}, {"matmul_integer: ", "rank"}, [&](const auto& y) {
    matmul_integer(view(data, {}), view(data, {}), y);
  });
}

TEST_CASE_METHOD(operands, "errors: zero points of a product must fit their type and shape") {
  const auto refuse = [&](const qarith::matmul_options& options, const char* phrase) {
    require_refusal<std::int32_t>({2, 4}, {"matmul_integer: ", phrase},
                                  [&](const auto& y) { matmul_integer(a, b, y, options); });
  };
  const std::array three{1, 2, 3};
  const std::array last_too_large{0, 0, 0, 256};
  const std::array<std::int64_t, 2> wraps_to_zero{0, 1LL << 32};
  refuse({.a_zero_point = 256}, "256");
  refuse({.b_zero_point = -1}, "-1");
  refuse({.a_zero_point = per_row(wraps_to_zero)}, "4294967296");
  refuse({.b_zero_point = per_column(last_too_large)}, "256");
  refuse({.a_zero_point = per_row(three)}, "3");
  refuse({.b_zero_point = per_column(three)}, "3");
  refuse({.a_zero_point = per_row(view(three, {1, 3}))}, "[1, 3]");
  refuse({.b_zero_point = per_column(view(three, {3, 1}))}, "[3, 1]");
  require_error({"packed_weights: ", "256"}, [&] { return packed_weights(b, 256); });
  require_error({"packed_weights: ", "3"}, [&] { return packed_weights(b, per_column(three)); });
}

TEST_CASE_METHOD(operands, "errors: a scale that varies along K cannot share one accumulator") {
  const std::array scales{0.125f, 0.25f, 0.5f};
  const auto along_rows = per_axis<std::uint8_t>(0, scales);
  const auto along_columns = per_axis<std::uint8_t>(1, scales);
  require_refusal<std::int32_t>({2, 4}, {"matmul_integer: ", "along K"}, [&](const auto& y) {
    matmul_integer(quantized(a, along_columns), quantized(b, unit), y);
  });
  require_refusal<std::int32_t>({2, 4}, {"matmul_integer: ", "along K"}, [&](const auto& y) {
    matmul_integer(quantized(a, unit), quantized(b, along_rows), y);
  });
  require_error({"packed_weights: ", "along K"},
                [&] { return packed_weights(quantized(b, along_rows)); });
}

TEST_CASE_METHOD(operands, "errors: a view must fit its range and size_t and rank 8") {
  const dimensions nine_axes(9, 1);
  constexpr std::size_t huge = std::numeric_limits<std::size_t>::max() / 2 + 1;
  require_error({"view: ", "[4, 2]"}, [&] { return view(reals, {4, 2}); });
  require_error({"view: ", "9"}, [&] { return view(reals.data(), std::span(nine_axes)); });
  require_error({"view: "}, [&] { return view(codes.data(), {huge, 2}); });
  require_error({"view: "}, [&] { return view(reals.data(), {huge / 2}); });
  require_error({"view: "}, [&] { return view(codes.data(), {3, 1}, {huge, 1}); });
}

TEST_CASE_METHOD(operands, "errors: an output may not overlap an input") {
  std::array<std::int32_t, 8> sums{1, 2, 3, 4, 5, 6, 7, 8};
  std::array<float, 6> y{1, 2, 3, 4, 5, 6};
  const auto sums_before = sums;
  const auto y_before = y;
  const auto last_six_bytes = [](auto& array) {
    return view(reinterpret_cast<std::uint8_t*>(array.data() + array.size()) - 6, {2, 3});
  };

  require_error({"quantize_linear: ", "overlap"},
                [&] { quantize_linear(view(y, {2, 3}), unit, last_six_bytes(y)); });
  require_error({"dequantize_linear: ", "overlap"},
                [&] { dequantize_linear(last_six_bytes(y), unit, view(y, {2, 3})); });
  require_error({"matmul_integer: ", "overlap"},
                [&] { matmul_integer(last_six_bytes(sums), b, view(sums, {2, 4})); });
  require_error({"matmul_integer: ", "overlap"}, [&] {
    matmul_integer(a, b, view(sums, {2, 4}), {.a_zero_point = per_row(view(sums.data(), {2}))});
  });
  CHECK(sums == sums_before);
  CHECK(y == y_before);
}

TEST_CASE("errors: a bias that is a matrix") {
  std::vector<float> x(4);
  require_error({"bias", "along one axis"},
                [&] { return qarith::bias_view(qarith::view(x, {2, 2})); });
}

}  // namespace
}  // namespace test
