// Types known only at run time give the bits of those known when compiling, and the same rules.
#include <qarith/qarith.hpp>
#include <vector>

#include "support/allocation_count.hpp"
#include "support/encodings.hpp"
#include "support/errors.hpp"
#include "support/random.hpp"

namespace test {
namespace {

using namespace qarith;
using reals = std::vector<float>;

// A tensor as an engine holds it.
struct stored {
  stored(dtype element, const dimensions& size)
      : type(element), dims(size), words(element_count(size)) {}
  any_view operator()() { return view(static_cast<void*>(words.data()), type, dims); }

  dtype type;
  dimensions dims;
  std::vector<std::int32_t> words;
};

TEST_CASE("run-time types: every code type converts and calibrates as its template does") {
  generator random(120);
  const reals x = random.activations({6, 10}).values;
  const const_any_view input = view(x.data(), dtype::float32, {6, 10});
  for (const test::code_type type : quantized_types) {
    with_quantized_type(type, [&]<class Code>(Code) {
      const auto typed = quantize_weights<Code>(view(x, {6, 10}), {by_axis(0), scheme::asymmetric});
      reals expected(x.size());
      dequantize_linear(typed, expected);

      const dtype element = dtype_of<Code>;
      const any_encoding found = calibrate(element, scheme::asymmetric, input, by_axis(0));
      const any_encoding copied = per_axis(element, 0, const_any_view(view(found.scales())),
                                           const_any_view(view(found.zero_points())));
      stored codes(element, {6, 10});
      reals actual(x.size());
      quantize_linear(input, copied, codes());
      dequantize_linear(quantized(codes(), found), any_view(view(actual, {6, 10})));
      CHECK(actual == expected);
      CHECK(audit(input, quantized(codes(), typed.encoding)).ok());
      dequantize_linear(quantize_weights(element, input, {by_axis(0), scheme::asymmetric}), actual);
      CHECK(actual == expected);
      fill_zero(quantized(codes(), found));
      dequantize_linear(codes(), found, actual);
      CHECK(actual == reals(x.size()));
    });
  }
}

TEST_CASE("run-time types: products and layers take them in every place") {
  const std::vector<std::int8_t> w{4, 1, -2, 8, 2, -7};
  const std::vector<std::uint8_t> x{126, 128, 130};
  const std::vector<std::int32_t> bias{8, 0};
  const auto a =
      quantized(view(x.data(), dtype::uint8, {1, 3}), any_encoding(dtype::uint8, 0.5f, 128));
  const auto b = quantized(view(w.data(), dtype::int8, {3, 2}), any_encoding(dtype::int8, 0.25f));
  const output_options options{.bias = view(bias.data(), dtype::int32, {2})};

  stored sums(dtype::int32, {1, 2});
  const auto require_sums = [&] {
    CHECK(sums.words == std::vector<std::int32_t>{-4, -16});
    sums.words = {0, 0};
  };
  matmul_integer(a.codes, b.codes, sums(), {per_row(view(&x[1], dtype::uint8, {1}))});
  require_sums();
  matmul_integer(a, packed_weights(b), sums());
  require_sums();
  matmul_integer(a, b, sums());
  CHECK(audit(a, b, sums()).ok());

  std::vector<std::int8_t> codes(2);
  const auto y =
      quantized(view(codes.data(), dtype::int8, {1, 2}), any_encoding(dtype::int8, 0.25f));
  const auto require_codes = [&] {
    CHECK(codes == std::vector<std::int8_t>{2, -8});
    codes = {0, 0};
  };
  requantize(sums(), a.encoding, b.encoding, y, options);
  require_codes();
  qlinear_matmul(a, b, y, options);
  require_codes();
  const linear layer(b, options);
  layer(a, y);
  require_codes();
  CHECK(trace(a, b, y.encoding, {0, 1}).output_code == -8);

  const auto turned = transposed(transposed(layer.weights()));
  CHECK((turned.codes.type() == dtype::int8 && turned.encoding.scales()[0] == 0.25f));
  reals real(2);
  linear{turned}(view(reals{0, 255, 0}.data(), dtype::float32, {3}), any_view(view(real)));
  CHECK(real == reals{-127.5f, 510});
}

TEST_CASE("run-time types: one scale and zero point allocate nothing") {
  const std::size_t before = allocation_count();
  const any_encoding e(dtype::int4, 0.5f, -3);
  const any_encoding copy = e;  // NOLINT(performance-unnecessary-copy-initialization)
  const std::size_t allocations = allocation_count() - before;
  CHECK(allocations == 0);
  CHECK((copy.size() == 1 && copy.scales()[0] == 0.5f && copy.zero_points()[0] == -3));
}

TEST_CASE("run-time types: a wrong one is an error that names the rule") {
  stored real(dtype::float32, {2, 2});
  stored wide(dtype::int16, {2, 2});
  stored byte(dtype::uint8, {2, 2});
  stored sums(dtype::int32, {2, 2});
  const any_encoding e(dtype::uint8, 1);
  require_error({"quantize_linear: ", "float or int32_t", "not int16"},
                [&] { quantize_linear(wide(), e, byte()); });
  require_error({"same type", "int16 and uint8"}, [&] { quantize_linear(real(), e, wide()); });
  require_error({"4, 8 or 16 bits", "not int32"},
                [&] { quantize_linear(real(), any_encoding(dtype::int32, 1), sums()); });
  require_error({"codes is empty"},
                [&] { dequantize_linear(qarith::const_any_view(), e, real()); });
  require_error({"gives floats"}, [&] { dequantize_linear(byte(), e, sums()); });
  require_error({"uint8_t codes"}, [&] { dynamic_quantize_linear(real(), wide()); });
  require_error({"int8_t or uint8_t"}, [&] { matmul_integer(wide(), byte(), sums()); });
  require_error({"accumulators are int32_t"}, [&] { matmul_integer(byte(), byte(), real()); });
  require_error({"4 or 8 bits"},
                [&] { return linear(quantized(wide(), any_encoding(dtype::int16, 1))); });
  const linear layer(quantized(byte(), e));
  require_error({"takes floats"}, [&] { layer(byte(), real()); });
  require_error({"the output is floats"}, [&] { layer(real(), byte()); });
  require_error({"a bias is floats"}, [&] { return bias_view(wide()); });
  require_error({"scales are floats"}, [&] { return per_axis(dtype::int8, 0, sums()); });
  require_error({"zero points are integers"}, [&] { return per_row(real()); });
  require_error({"codes are int4", "not float"}, [] { return any_encoding(dtype::float32, 1); });
  require_error({"zero point 16"}, [] { return any_encoding(dtype::uint4, 1, 16); });
  require_error({"encoding is empty"}, [&] { quantize_linear(real(), any_encoding(), byte()); });
  auto* const odd = reinterpret_cast<char*>(real.words.data()) + 1;
  require_error({"aligned"}, [&] { return view(odd, dtype::float32, {1}); });
  require_error({"is not one of"}, [&] { return view(odd, dtype::other, {1}); });
  require_error({"takes floats", "empty"}, [&] { layer(qarith::any_view(), real()); });
}

TEST_CASE("run-time types: the memory's own type must not contradict the dtype") {
  using qarith::view;
  const auto refused = [](auto element, dtype type) {
    require_error({"C++ type", name(type)}, [&] { return view(&element, type, {1}); });
  };
  refused(qarith::bfloat16(), dtype::float16);
  refused(qarith::float8_e5m2(), dtype::float8_e4m3fn);
  refused(1.0F, dtype::bfloat16);
  refused(std::int32_t{1}, dtype::float32);
  refused(std::uint16_t{1}, dtype::float32);
  refused(std::uint32_t{1}, dtype::float16);

  struct foreign_half {
    std::uint16_t bits;
  };
  const auto value_of = [](const qarith::const_any_view& v) {
    return per_axis(dtype::int8, 0, v).scales()[0];
  };
  const foreign_half two{0x4000};
  CHECK(value_of(view(&two, dtype::float16, {1})) == 2);
  CHECK(value_of(view(&two.bits, dtype::bfloat16, {1})) == 2);
  CHECK(value_of(view(std::vector<std::uint8_t>{0, 0x3C}, dtype::float16, {1})) == 1);
  CHECK(value_of(view(std::vector{3.0F}, dtype::float32, {1})) == 3);
  require_error({"needs 4 bytes", "has 2"},
                [] { return view(std::vector<std::uint16_t>(1), dtype::float16, {2}); });
}

TEST_CASE("run-time types: an empty view stands for absent zero points") {
  const auto e =
      qarith::per_axis(qarith::dtype::int8, 0, std::vector{1.0f, 2.0f}, qarith::const_any_view{});
  CHECK((e.size() == 2 && e.zero_points()[1] == 0));
}

}  // namespace
}  // namespace test
