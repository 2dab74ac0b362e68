// Numbers that callers cast to an enumeration, or pass as a window attribute.
#include <qarith/qarith.hpp>
#include <string>
#include <vector>

#include "support/errors.hpp"

namespace test {
namespace {

using namespace qarith;
using bytes = std::vector<std::uint8_t>;
using reals = std::vector<float>;

constexpr encoding<std::uint8_t> unit{};

TEST_CASE("enumerations: a dtype has ONNX's number") {
  const char* const names[] = {"other",
                               "float",
                               "uint8",
                               "int8",
                               "uint16",
                               "int16",
                               "int32",
                               "other",
                               "other",
                               "other",
                               "float16",
                               "other",
                               "other",
                               "other",
                               "other",
                               "other",
                               "bfloat16",
                               "float8_e4m3fn",
                               "float8_e4m3fnuz",
                               "float8_e5m2",
                               "float8_e5m2fnuz",
                               "uint4",
                               "int4",
                               "float4_e2m1",
                               "float8_e8m0",
                               "uint2",
                               "int2"};
  for (const char* const& expected : names)
    CHECK(name(static_cast<dtype>(&expected - names)) == std::string(expected));

  const bytes code{200};
  reals y(1);
  dequantize_linear(view(code, static_cast<dtype>(2), {1}), any_encoding(static_cast<dtype>(2), 1),
                    y);
  CHECK(y[0] == 200);
  for (const int number : {7, 11, 27, 34, 258, -1}) {
    const auto type = static_cast<dtype>(number);
    const std::string text = "dtype " + std::to_string(number);
    require_error({text.c_str()}, [&] { view(code, type, {1}); });
    require_error({text.c_str()}, [&] { return any_encoding(type, 1); });
    require_error({text.c_str()}, [&] { per_axis(type, 0, y); });
    require_error({text.c_str()}, [&] { calibrate(type, scheme::symmetric, y); });
    require_error({text.c_str()}, [&] { quantize_weights(type, y); });
    require_error({"precision", text.c_str()},
                  [&] { quantize_linear(y, unit, bytes(1), {.precision = type}); });
  }
}

TEST_CASE("enumerations: a number without an enumerator is an error that names the argument") {
  const auto image = quantized(view(bytes{1}, {1, 1, 1}), unit);
  const auto matrix = quantized(view(bytes{1}, {1, 1}), unit);
  const auto out = quantized(bytes(1), unit);
  const reals x{1};
  reals y(1);
  std::vector<std::int32_t> sums(1);
  range_observer observer;
  observer.observe(x);
  for (const int number : {9, 256, -1}) {
    const auto require_named = [&](const std::string& argument, const auto& call) {
      require_error({(argument + " is " + std::to_string(number)).c_str()}, call);
    };
    const auto padding = static_cast<auto_pad>(number);
    require_named("auto_pad", [&] { return conv(image, {.auto_pad = padding}); });
    require_named("auto_pad", [&] { qlinear_conv(image, image, out, {.auto_pad = padding}); });
    require_named("auto_pad",
                  [&] { max_pool(image, out, {.kernel_shape = {1}, .auto_pad = padding}); });
    const auto on_overflow = static_cast<overflow>(number);
    require_named("on_overflow",
                  [&] { matmul_integer(matrix, matrix, sums, {.on_overflow = on_overflow}); });
    require_named("on_overflow",
                  [&] { conv_integer(image, image, sums, {}, {.on_overflow = on_overflow}); });
    require_named("on_overflow",
                  [&] { qlinear_matmul(matrix, matrix, out, {.on_overflow = on_overflow}); });
    require_named("on_overflow", [&] { return linear(matrix, {.on_overflow = on_overflow}); });
    const auto dynamic = static_cast<granularity>(number);
    require_named("dynamic", [&] { linear{matrix}(x, y, {.dynamic = dynamic}); });
    require_named("dynamic", [&] { conv{image}(view(x, {1, 1, 1}), y, {.dynamic = dynamic}); });
    require_named("dynamic", [&] { audit(x, matrix, y, {.dynamic = dynamic}); });
    const auto how = static_cast<scheme>(number);
    require_named("scheme", [&] { calibrate(dtype::int8, how, x); });
    require_named("scheme", [&] { quantize_weights(x, {.scheme = how}); });
    require_named("scheme", [&] { return observer.least_squared_error<std::int8_t>(how); });
    require_named("max_isa",
                  [&] { quantize_linear(x, out, context{.max_isa = static_cast<isa>(number)}); });
  }
}

TEST_CASE("window attributes: a negative entry is an error that names the attribute") {
  const std::vector<std::int64_t> list{1, -2};
  require_error({"pads: ", "-1"}, [] { return conv_geometry{.pads = {0, -1}}; });
  require_error({"pads: ", "-2"}, [&] { return pool_geometry{.pads = list}; });
  require_error({"strides: ", "-2"}, [&] { return conv_geometry{.strides = list}; });
  require_error({"dilations: ", "-2"}, [&] { conv_geometry().dilations = list; });
  require_error({"kernel_shape: ", "-3"}, [] { pool_geometry().kernel_shape.push_back(-3); });
  const shape pads = conv_geometry{.pads = shape{1, 2}}.pads;
  CHECK(pads == shape{1, 2});
}

}  // namespace
}  // namespace test
