// Float8 and 2-bit codes against int8's time, and halves against floats'.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "data/synthetic.hpp"
#include "peers/ort_node.hpp"
#include "subject/subject.hpp"
#include "suites/suites.hpp"

namespace bench::suites {
namespace {

using size = std::pair<const char*, std::size_t>;
constexpr std::array sizes{size{"64Ki", 256}, size{"1Mi", 1024}, size{"16Mi", 4096}};

// The reference for small floats. It has no NaN or infinity, and neither has the data.
struct small_float {
  int bits, fraction_bits, bias;
  float largest;

  unsigned encode(float x) const {
    const float magnitude = std::min(std::abs(x), largest);
    const int exponent = std::max(std::ilogb(magnitude), 1 - bias);
    const auto steps = static_cast<int>(std::rint(std::ldexp(magnitude, fraction_bits - exponent)));
    return static_cast<unsigned>((std::signbit(x) << (bits - 1)) +
                                 ((exponent + bias - 1) << fraction_bits) + steps);
  }
  float decode(int code) const {
    const int magnitude = code & ((1 << (bits - 1)) - 1);
    const int binade = std::max((magnitude >> fraction_bits) - 1, 0);
    const float x = std::ldexp(static_cast<float>(magnitude - (binade << fraction_bits)),
                               binade + 1 - bias - fraction_bits);
    return code == magnitude ? x : -x;
  }
};

small_float format_of(dtype type) {
  if (type == dtype::f16) return {16, 10, 15, 65504};
  if (type == dtype::bf16) return {16, 7, 127, 0x1.FEp127f};
  return type == dtype::e4m3fn ? small_float{8, 3, 7, 448} : small_float{8, 2, 15, 57344};
}

// The floats, each divided by the scale and rounded to the type; and what that stands for.
std::pair<tensor, tensor> rounded(const tensor& x, dtype type, float scale = 1) {
  const tensor codes(type, x.dims()), reals(dtype::f32, x.dims());
  const auto bytes = codes.as<std::uint8_t>();
  const small_float format = format_of(type);
  for (std::size_t i = 0; i < x.size(); ++i) {
    float value = x.as<float>()[i] / scale;
    if (type == dtype::s8 || type == dtype::s2) {
      const int limit = type == dtype::s8 ? 128 : 2;
      const int code = std::clamp(static_cast<int>(std::rint(value)), -limit, limit - 1);
      if (type == dtype::s8) bytes[i] = static_cast<std::uint8_t>(code);
      if (type == dtype::s2) bytes[i / 4] |= static_cast<std::uint8_t>((code & 3) << (i % 4 * 2));
      value = static_cast<float>(code);
    } else {
      const auto code = static_cast<std::uint16_t>(format.encode(value));
      if (format.bits == 8) bytes[i] = static_cast<std::uint8_t>(code);
      if (format.bits == 16) codes.as<std::uint16_t>()[i] = code;
      value = format.decode(code);
    }
    reals.as<float>()[i] = value * scale;
  }
  return {codes, reals};
}

tensor gaussian(const shape& dims) { return random_quantization(dims, std::nullopt).input; }

// One that suits the range of the codes.
float scale_for(const tensor& x, dtype type) {
  const float largest = type == dtype::s8 ? 127 : type == dtype::s2 ? 2 : format_of(type).largest;
  return std::ranges::max(x.as<float>()) / largest;
}

contender named(contender c, const char* label) {
  c.name = label;
  return c;
}

race conversion_of(const tensor& from, float scale, const tensor& expected, contender yardstick) {
  return {.subject = subject::convert(from, scale, {expected.type(), expected.dims()}),
          .peers = {},
          .yardsticks = {std::move(yardstick)},
          .expected = expected,
          .work = static_cast<double>(from.size()),
          .unit = "Gelem/s"};
}

contender int8_yardstick(const tensor& x, bool quantizes, const char* label) {
  const float scale = scale_for(x, dtype::s8);
  const auto [codes, reals] = rounded(x, dtype::s8, scale);
  return named(subject::convert(quantizes ? x : codes, scale, quantizes ? codes : reals), label);
}

race code_race(dtype type, std::size_t side, bool quantizes) {
  const tensor x = gaussian({side, side});
  const float scale = scale_for(x, type);
  const auto [codes, reals] = rounded(x, type, scale);
  const tensor& from = quantizes ? x : codes;
  race result =
      conversion_of(from, scale, quantizes ? codes : reals, int8_yardstick(x, quantizes, "int8"));
  result.peers.push_back(ort::make_contender(
      "ORT",
      {.op_type = quantizes ? "QuantizeLinear" : "DequantizeLinear",
       .opset = type == dtype::s2 ? 25 : 21,
       .inputs = {{from}, ort::constant(filled(dtype::f32, {}, scale)), ort::constant({type, {}})},
       .outputs = {{result.expected.type(), x.dims()}}}));
  return result;
}

race half_race(dtype type, std::size_t side, bool quantizes) {
  const auto [halves, x] = rounded(gaussian({side, side}), type);
  const float scale = scale_for(x, dtype::s8);
  const auto [codes, reals] = rounded(x, dtype::s8, scale);
  return conversion_of(quantizes ? halves : codes, scale,
                       quantizes ? codes : rounded(reals, type).first,
                       int8_yardstick(x, quantizes, "float"));
}

// Quantizes float16 with a float16 scale. `precision`, f16 or f32, is the type of the division.
race make_float16_scale_race(dtype precision, std::size_t side) {
  const auto [x_f16, x] = rounded(gaussian({side, side}), dtype::f16);
  const auto [scale_f16, scale_f32] =
      rounded(filled(dtype::f32, {}, scale_for(x, dtype::s8)), dtype::f16);
  const float scale = scale_f32.as<float>()[0];
  tensor quotients(dtype::f32, x.dims());
  std::ranges::transform(x.as<float>(), quotients.as<float>().begin(),
                         [=](float value) { return value / scale; });
  if (precision == dtype::f16) quotients = rounded(quotients, dtype::f16).second;

  const auto quantize_at = [&](dtype type) {
    return subject::quantize_float16(x_f16, scale, type, {dtype::s8, x.dims()});
  };
  return {
      .subject = quantize_at(precision),
      .peers = {ort::make_contender(
          "ORT", {.op_type = "QuantizeLinear",
                  .opset = 21,
                  .inputs = {{x_f16}, ort::constant(scale_f16), ort::constant({dtype::s8, {}})},
                  .outputs = {{dtype::s8, x.dims()}}})},
      .yardsticks = {precision == dtype::f16 ? named(quantize_at(dtype::f32), "binary32 division")
                                             : int8_yardstick(x, true, "float")},
      .expected = rounded(quotients, dtype::s8).first,
      .work = static_cast<double>(x.size()),
      .unit = "Gelem/s"};
}

race half_layer_race(dtype type, std::size_t rows, std::size_t width) {
  const auto [halves, x] = rounded(gaussian({rows, width}), type);
  const layer_problem p =
      make_layer_problem({x, gaussian({width, width}), gaussian({width})}, layer_form::per_row);
  return {.subject = subject::run_layer(p, halves, {type, x.dims()}),
          .peers = {},
          .yardsticks = {named(subject::run_layer(p), "float")},
          .expected = rounded(reference_layer(p), type).first,
          .work = 2 * static_cast<double>(rows * width * width),
          .unit = "GOPS"};
}

case_list conversions(const char* suite, std::initializer_list<dtype> types,
                      race (*make)(dtype, std::size_t, bool)) {
  case_list cases;
  for (const bool quantizes : {true, false}) {
    const char* const group = quantizes ? "quantize" : "dequantize";
    for (const dtype type : types) {
      for (const auto& [label, side] : sizes) {
        cases.push_back({fmt::format("{}/{}/{}/{}", suite, group, name(type), label), group,
                         [=, n = side] { return make(type, n, quantizes); }});
      }
    }
  }
  return cases;
}

}  // namespace

case_list small_codes() {
  return conversions("small_codes", {dtype::e4m3fn, dtype::e5m2, dtype::s2}, code_race);
}

case_list halves() {
  case_list cases = conversions("halves", {dtype::f16, dtype::bf16}, half_race);
  for (const dtype precision : {dtype::f16, dtype::f32}) {
    const std::string group = fmt::format("f16_scale/divide_in_{}", name(precision));
    for (const auto& [label, side] : sizes) {
      cases.push_back({fmt::format("halves/{}/{}", group, label), group,
                       [=, n = side] { return make_float16_scale_race(precision, n); }});
    }
  }
  for (const dtype type : {dtype::f16, dtype::bf16}) {
    for (const shape& s : {shape{64, 256, 256}, shape{512, 1024, 1024}}) {
      cases.push_back({fmt::format("halves/linear/{}/{}", name(type), name(s)), "linear",
                       [=] { return half_layer_race(type, s[0], s[1]); }});
    }
  }
  return cases;
}

}  // namespace bench::suites
