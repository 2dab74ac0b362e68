// Audits and traces of layers from floats, with and without blocks.
#include <algorithm>
#include <cmath>

#include "support/audits.hpp"
#include "support/errors.hpp"

namespace test {
namespace {

using qarith::granularity;
using floats = std::vector<float>;

floats random_floats(std::size_t count, unsigned seed) {
  floats values;
  for (const std::int16_t n : random_bytes<std::int16_t>(count, seed))
    values.push_back(static_cast<float>(n) / 30011);
  return values;
}

struct layer_data {
  static constexpr std::size_t m = 4, k = 64, n = 6, block = 32;

  floats input = random_floats(m * k, 1), originals = random_floats(k * n, 2),
         bias = random_floats(n, 3);
  floats y = floats(m * n);
  qarith::quantized_tensor<std::int8_t> bytes = qarith::quantize_weights(view(originals, {k, n}));
  qarith::quantized_tensor<qarith::int4> nibbles = qarith::quantize_weights<qarith::int4>(
      view(originals, {k, n}), {.groups = qarith::by_block(0, block)});
  qarith::block_weights imported =
      qarith::quantize_weights(qarith::gguf_type::q4_1, view(originals, {k, n}));

  auto x() const { return view(input, {2, m / 2, k}); }

  // `left` times the dequantized weights, summed from the back.
  template <class Weights>
  floats float_product(const floats& left, const Weights& weights) const {
    floats w(k * n), result(m * n);
    dequantize_linear(weights, w);
    for (std::size_t i = 0; i < m * n; ++i) {
      result[i] = bias[i % n];
      for (std::size_t j = k; j-- > 0;) result[i] += left[i / n * k + j] * w[j * n + i % n];
    }
    return result;
  }

  // What x's codes stand for, if code(value, the largest magnitude in its block) makes them.
  floats quantized_input(float (*code)(float, float)) const {
    floats result = input;
    for (std::size_t first = 0; first < m * k; first += block) {
      float largest = 0;
      for (std::size_t i = first; i < first + block; ++i)
        largest = std::max(largest, std::abs(input[i]));
      for (std::size_t i = first; i < first + block; ++i)
        result[i] = code(input[i], largest) * (largest / 127);
    }
    return result;
  }

  template <class Weights>
  void require_exact(const Weights& w, granularity dynamic, std::size_t bits) {
    const qarith::linear layer(w, {.bias = bias, .activation = qarith::clip(-2, 3)});
    const qarith::encoding<std::int8_t> ey{0.03f, -9};
    std::vector<std::int8_t> codes(m * n);
    std::vector<qarith::float16> halves(m * n);
    layer(x(), y, {.dynamic = dynamic, .input_bits = bits});
    layer(x(), halves, {.dynamic = dynamic, .input_bits = bits});
    layer(x(), quantized(codes, ey), {.dynamic = dynamic, .input_bits = bits});
    const qarith::audit_options options{.bias = bias,
                                        .activation = qarith::clip(-2, 3),
                                        .original_b = originals,
                                        .dynamic = dynamic,
                                        .input_bits = bits};
    const audit_report report = audit(x(), w, y, options);
    CHECK(report.ok());
    CHECK(report.representation_error.value().snr_db > 15);
    CHECK(report.b_error.value().snr_db > 15);
    CHECK(audit(x(), w, halves, options).ok());
    CHECK(audit(x(), w, quantized(codes, ey), options).ok());
    CHECK(trace(x(), w, {1, 0, 5}, options).real_result == y[17]);
    CHECK(trace(x(), w, ey, {1, 0, 5}, options).output_code == codes[17]);
    y[17] += 0.001f;
    CHECK(says(audit(x(), w, y, options), "first at [1, 0, 5]"));
  }
};

void require_bounded_cause(const audit_report& report, cause what, const std::string& detail) {
  require_cause(report, what, detail, 1);
  CHECK(report.causes.at(0).within_bound);
  CHECK(says(report, "within a rounding bound"));
}

TEST_CASE_METHOD(layer_data, "audit: every kind of layer from floats is exact") {
  require_exact(bytes, granularity::per_row, 8);
  require_exact(bytes, granularity::per_tensor, 8);
  require_exact(nibbles, granularity::per_row, 8);
  require_exact(nibbles, granularity::per_row, 16);
  require_exact(imported, granularity::per_row, 8);
  require_exact(qarith::quantize_weights<qarith::int4>(view(originals, {k, n})),
                granularity::per_row, 8);
}

TEST_CASE_METHOD(layer_data, "audit: a layer from floats saturates, or has another granularity") {
  std::vector<std::uint8_t> codes(m * k);
  const auto e = qarith::dynamic_quantize_linear(input, codes);
  const std::int8_t* const w = bytes.codes.data();
  for (std::size_t i = 0; i < m * n; ++i) {
    int sum = 0;
    for (std::size_t j = 0; j < k; j += 2) {
      const std::uint8_t* const a = &codes[i / n * k + j];
      const std::int8_t* const b = w + j * n + i % n;
      sum += std::clamp(a[0] * b[0] + a[1] * b[n], -32768, 32767) - e.zero_point() * (b[0] + b[n]);
    }
    y[i] = static_cast<float>(sum) * (e.scale() * bytes.encoding.scales()[i % n]);
  }
  const audit_report report = audit(x(), bytes, y, {.dynamic = granularity::per_tensor});
  require_cause(report, cause::saturated_pairs, "uint8 a times int8 b", 1);
  CHECK_FALSE(report.causes.at(0).within_bound);

  const qarith::linear layer(bytes);
  layer(x(), y, {.dynamic = granularity::per_tensor});
  require_cause(audit(x(), bytes, y), cause::other_granularity, "per_tensor", 1);
  layer(x(), y);
  require_cause(audit(x(), bytes, y, {.dynamic = granularity::per_tensor}),
                cause::other_granularity, "per_row", 1);
}

TEST_CASE_METHOD(layer_data, "audit: an input that was not quantized fits within a bound") {
  const auto require_unquantized = [&](const auto& w) {
    y = float_product(input, w);
    require_bounded_cause(audit(x(), w, y, {.bias = bias}), cause::input_not_quantized,
                          "any order");
    y[7] += 0.002f;
    CHECK(says(audit(x(), w, y, {.bias = bias}), "no known mistake fits"));
  };
  require_unquantized(bytes);
  require_unquantized(nibbles);
  require_unquantized(imported);
}

TEST_CASE_METHOD(layer_data, "audit: a blocked layer's float steps in another order fit") {
  const auto divided = [](float value, float largest) {
    return std::nearbyint(value / (largest / 127));
  };
  y = float_product(quantized_input(divided), nibbles);
  require_bounded_cause(audit(x(), nibbles, y, {.bias = bias}), cause::other_order,
                        "the same integer sums");
  y[7] += 0.002f;
  CHECK(says(audit(x(), nibbles, y, {.bias = bias}), "no known mistake fits"));

  // Every block has the scale 1, and half of its values are ties.
  for (std::size_t i = 0; i < m * k; ++i)
    input[i] = i % block == 0 ? 127 : std::round(input[i] * 200) / 2;
  y = float_product(quantized_input([](float value, float) { return std::round(value); }), nibbles);
  require_bounded_cause(audit(x(), nibbles, y, {.bias = bias}), cause::other_order, "ties away");
}

TEST_CASE_METHOD(layer_data, "audit: no bounded cause is named if x is quantized without loss") {
  for (std::size_t i = 0; i < m * k; ++i)
    input[i] = i % block == 0 ? 127 : std::round(input[i] * 100);
  const audit_report report = audit(x(), nibbles, float_product(input, nibbles), {.bias = bias});
  CHECK(report.causes.empty());
  CHECK(is_candidate(report, cause::input_not_quantized));
  CHECK(is_candidate(report, cause::other_order));
}

TEST_CASE_METHOD(layer_data, "audit: the trace of a blocked layer lists its blocks") {
  const qarith::output_stages s = trace(x(), nibbles, {1, 1, 3}, {.bias = bias});
  CHECK_FALSE(s.has_accumulator);
  REQUIRE(s.blocks.size() == 2);
  float sum = 0;
  for (const qarith::block_stages& b : s.blocks) {
    const volatile float term = static_cast<float>(b.accumulator) * (b.a_scale * b.b_scale);
    sum += term;
  }
  CHECK(s.scaled_sum == sum);
  CHECK(s.real_result == sum + bias[3]);
  CHECK(says(s, "output [1, 1, 3]: blocks "));
  CHECK(trace(x(), imported, {1, 1, 3}).blocks.empty());
}

TEST_CASE_METHOD(layer_data, "audit: a row that is not finite is NaN, as in the layer") {
  input[k + 3] = INFINITY;
  const auto require_nan_row = [&](const auto& w) {
    const qarith::linear layer(w);
    layer(x(), y);
    CHECK(audit(x(), w, y).ok());
    std::fill_n(y.begin() + n, n, 1.0f);
    CHECK(audit(x(), w, y).differing == n);
    const auto codes =
        quantized(std::vector<std::uint8_t>(m * n), qarith::encoding<std::uint8_t>{1});
    require_error({"row 1", "infinity"}, [&] { audit(x(), w, codes); });
  };
  require_nan_row(bytes);
  require_nan_row(nibbles);
}

TEST_CASE_METHOD(layer_data, "audit: a layer may be empty, and refuses what does not fit") {
  const auto require_checks = [&](const auto& w) {
    CHECK(audit(view(input.data(), {0, k}), w, floats()).ok());
    require_error({"K, differ"}, [&] { audit(view(input, {k, m}), w, y); });
    require_error({"need shape [2, 2, 6]"}, [&] { audit(x(), w, view(y, {m, n})); });
    require_error({"int32 bias"}, [&] { audit(x(), w, y, {.bias = std::vector<int>(n)}); });
    require_error({"6 columns"}, [&] { audit(x(), w, y, {.bias = floats(2)}); });
    require_error({"original_a"}, [&] { audit(x(), w, y, {.original_a = input}); });
    require_error({"input_bits"}, [&] { audit(x(), w, y, {.input_bits = 12}); });
    require_error({"outside"}, [&] { trace(x(), w, {0, 0, n}); });
  };
  require_checks(bytes);
  require_checks(nibbles);
  require_error({"per_tensor"},
                [&] { audit(x(), nibbles, y, {.dynamic = granularity::per_tensor}); });
  require_error({"empty"}, [&] { audit(x(), qarith::block_weights(), y); });

  const auto no_inputs = view(input.data(), {m, 0});
  const floats zeros(m * n);
  CHECK(audit(no_inputs, quantized(view(bytes.codes.data(), {0, n}), bytes.encoding), zeros).ok());
}

}  // namespace
}  // namespace test
