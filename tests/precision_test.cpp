// Quantizing divides in the type of the scale, through every call that quantizes.
#include <vector>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/number_types.hpp"

namespace test {
namespace {

using namespace qarith;
using namespace number_types;
using bytes = std::vector<std::uint8_t>;

float round_to_type(float x, const known_type& type) {
  return oracle::widen(rounded(x, type), type.fields);
}

// The oracle's code for a scale that is exact in `precision`.
std::uint32_t quantize_at(const known_type& precision, float x, float scale, const known_type& code,
                          std::int64_t zero_point, bool saturate = true) {
  return code_of(round_to_type(oracle::divide(round_to_type(x, precision), scale), precision), code,
                 zero_point, saturate);
}

TEST_CASE("precision: every form of a float16 scale divides in float16") {
  const std::vector x{round_to<float16>(0.77F), round_to<float16>(7.05F), round_to<float16>(8.25F)};
  constexpr float16 scale = round_to<float16>(0.1F);
  constexpr encoding<std::uint8_t> single_scale(scale);
  static_assert(single_scale.precision() == dtype::float16 && single_scale.quantize(8.25F) == 82);
  static_assert(single_scale != encoding<std::uint8_t>(float{scale}));
  const std::vector scales(3, scale);
  const auto weights =
      transposed(quantized(view(bytes(3), {3, 1}), per_axis<std::uint8_t>(0, scales)));
  const any_encoding encodings[] = {
      single_scale,
      {dtype::uint8, scale},
      per_axis<std::uint8_t>(-1, scales),
      per_axis<std::uint8_t>(-1, scales, bytes(3))[1],
      per_axis(dtype::uint8, -1, view(scales, dtype::float16, {3}), const_any_view()),
      blocked<std::uint8_t>(-1, 1, scales),
      weights.encoding,
      linear(weights).weights().encoding};
  for (const any_encoding& e : encodings) {
    CAPTURE(&e - encodings);
    CHECK(e.precision() == dtype::float16);
    bytes y(3);
    quantize_linear(view(x, {1, 3}), e, y);
    CHECK(y == bytes{8, 70, 82});
    CHECK(audit(view(x, {1, 3}), quantized(view(y, {1, 3}), e)).ok());
    quantize_linear(view(x, {1, 3}), e, y, {.precision = dtype::float32});
    CHECK(y == bytes{8, 71, 83});
    CHECK_FALSE(audit(view(x, {1, 3}), quantized(view(y, {1, 3}), e)).ok());
  }
  CHECK(per_axis<std::uint8_t>(0, std::vector{std::bit_cast<float8_e8m0>(std::uint8_t{127})})
            .precision() == dtype::float32);
}

TEST_CASE("precision: half scales match the oracle on the edge values of their type") {
  const known_type code_types[] = {integer_codes[2], integer_codes[3],
                                   integer_codes[4], {dtype::uint16, 16, {}, 0, 65535},
                                   float_codes[0],   float_codes[2]};
  for (const known_type& precision : half_types) {
    // A prime step samples every exponent, and every position relative to a tie.
    const std::vector<float> edges = edges_of(precision.fields);
    std::vector<float> x(edges.begin(), edges.begin() + 18);
    for (std::size_t i = 18; i < edges.size(); i += 401) x.push_back(edges[i]);
    packed halves(precision, {x.size()});
    for (std::size_t i = 0; i < x.size(); ++i) halves.set(i, rounded(x[i], precision));
    for (const float approximate_scale : {0.1F, -1.0F, 3e-7F}) {
      packed scale(precision, {1});
      scale.set(0, rounded(approximate_scale, precision));
      for (const known_type& code : code_types) {
        CAPTURE(name(precision.type), approximate_scale, name(code.type));
        const std::int64_t zero_point = code.low;
        const any_encoding e = per_axis(code.type, 0, scale(), std::vector{zero_point});
        words expected;
        for (const float one : x)
          expected.push_back(quantize_at(precision, one, value(scale, 0), code, zero_point, false));
        on_every_backend([&](const context& ctx) {
          for (const const_any_view& input : {const_any_view(view(x)), const_any_view(halves())}) {
            packed y(code, {x.size()});
            quantize_linear(input, e, y(), {.saturate = false}, ctx);
            require_bits(y, expected);
          }
        });
      }
    }
  }
}

TEMPLATE_TEST_CASE("precision: operators that end by quantizing equal the separate steps", "",
                   float16, bfloat16) {
  const known_type& precision = half_types[dtype_of<TestType> == dtype::float16 ? 0 : 1];
  const encoding<std::uint8_t> ex(0.0913F, 100);
  const encoding<std::uint8_t> ey(round_to<TestType>(0.1F), 7);
  const auto quantize_all = [&](const std::vector<float>& values) {
    bytes codes;
    for (const float one : values)
      codes.push_back(
          static_cast<std::uint8_t>(quantize_at(precision, one, ey.scale(), integer_codes[3], 7)));
    return codes;
  };
  bytes a, b;
  std::vector<float> a_values, sums, products;
  for (int i = 0; i < 1024; ++i) {
    a.push_back(static_cast<std::uint8_t>(i));
    b.push_back(static_cast<std::uint8_t>(i / 16 + 90));
    a_values.push_back(ex.dequantize(a.back()));
    sums.push_back(oracle::add(a_values.back(), ex.dequantize(b.back())));
    products.push_back(oracle::multiply(a_values.back(), ex.dequantize(b.back())));
  }
  const bytes expected_a = quantize_all(a_values);
  const bytes expected_sums = quantize_all(sums);
  const bytes expected_products = quantize_all(products);
  const auto per_element =
      per_axis<std::uint8_t>(0, std::vector(1024, ex.scale()), bytes(1024, 100));
  const auto weights = quantize_weights(view(sums, {16, 64}));
  const linear layer(weights);
  const auto x = view(a_values, {64, 16});
  std::vector<float> results(4096);
  layer(x, results);
  const bytes expected_results = quantize_all(results);

  on_every_backend([&](const context& ctx) {
    bytes y(1024);
    for (const any_encoding& ea : {any_encoding(ex), any_encoding(per_element)}) {
      requantize(quantized(a, ea), quantized(y, ey), ctx);
      CHECK(y == expected_a);
      qlinear_mul(quantized(a, ea), quantized(b, ex), quantized(y, ey), ctx);
      CHECK(y == expected_products);
      qlinear_add(quantized(a, ea), quantized(b, ex), quantized(y, ey), ctx);
      CHECK(y == expected_sums);
    }
    CHECK(audit(quantized(a, ex), quantized(b, ex), binary_op::add, quantized(y, ey)).ok());
    lookup_table(ex, ey, [](float v) { return v; })(a, y, ctx);
    CHECK(y == expected_a);
    max_pool(quantized(view(a, {1, 1, 1024}), ex), quantized(y, ey), {.kernel_shape = {1}}, ctx);
    CHECK(y == expected_a);

    bytes codes(4096), fused(4096);
    layer(x, quantized(codes, ey), ctx);
    CHECK(codes == expected_results);
    CHECK(audit(x, weights, quantized(codes, ey)).ok());
    const bytes r(4096, 111);
    layer(x, quantized(fused, ey), {.residual = residual(quantized(r, ex), ey)}, ctx);
    qlinear_add(quantized(codes, ey), quantized(r, ex), quantized(codes, ey), ctx);
    CHECK(fused == codes);
  });
}

TEST_CASE("precision: a scale that does not survive it is an error") {
  const std::vector<float> x{0, 1};
  std::vector<std::int8_t> y(2);
  for (const float scale : {1e-8f, 1e5f}) {
    require_error({"at the precision of float16"}, [&] {
      qarith::quantize_linear(x, qarith::encoding<std::int8_t>(scale), y,
                              {.precision = qarith::dtype::float16});
    });
  }
}

}  // namespace
}  // namespace test
