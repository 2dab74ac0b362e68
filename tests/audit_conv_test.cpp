// Audits and traces of convolutions.
#include <algorithm>

#include "support/audits.hpp"
#include "support/errors.hpp"
#include "support/types.hpp"

namespace test {
namespace {

using qarith::conv_geometry;
using qarith::shape;
using u8_encoding = qarith::encoding<std::uint8_t>;
using s8_encoding = qarith::encoding<std::int8_t>;

TEST_CASE("audit: a convolution of any geometry is exact, and a wrong value is found") {
  struct layer {
    dimensions x, w;
    conv_geometry g;
  };
  const layer layers[] = {
      {{2, 3, 9}, {4, 3, 3}, {.dilations = {2}, .auto_pad = qarith::auto_pad::same_lower}},
      {{2, 6, 5, 4}, {4, 3, 3, 2}, {.strides = {2, 1}, .pads = {2, 0, 1, 1}, .group = 2}},
      {{2, 4, 4, 4}, {4, 1, 3, 3}, {.pads = {1, 1, 1, 1}, .group = 4}},
      {{2, 5, 3, 3}, {4, 5, 1, 1}, {}},
      {{2, 2, 3, 4, 3}, {4, 2, 2, 3, 2}, {.strides = {1, 2, 1}, .pads = {1, 0, 1, 0, 1, 0}}}};
  const auto ex =
      qarith::per_axis<std::uint8_t>(0, std::vector{0.02f, 0.03f}, std::vector{100, 131});
  const auto ew = qarith::per_axis<std::int8_t>(0, std::vector{0.01f, 0.02f, 0.015f, 0.03f},
                                                std::vector{0, 3, -7, 1});
  const u8_encoding ey{0.3f, 120};
  const std::vector<float> bias{1, -2, 0.5f, 3};
  for (const layer& l : layers) {
    const auto x_codes = random_bytes<std::uint8_t>(element_count(l.x), 1);
    const auto w_codes = random_bytes<std::int8_t>(element_count(l.w), 2);
    const auto x = quantized(view(x_codes, l.x), ex);
    const auto w = quantized(view(w_codes, l.w), ew);
    const shape dims = qarith::conv_output_shape(l.x, l.w, l.g);
    std::vector<std::int32_t> sums(element_count({dims.begin(), dims.end()}));
    std::vector<float> reals(sums.size());
    std::vector<std::uint8_t> codes(sums.size());
    const auto y = quantized(qarith::view_channels_last(codes.data(), dims), ey);
    conv_integer(x, w, sums, l.g);
    const qarith::conv conv(w, l.g, {.bias = bias, .activation = qarith::relu});
    conv(x, reals);
    conv(x, y);
    const qarith::audit_options options{.bias = bias, .activation = qarith::relu};
    CHECK(audit(x, w, l.g, sums).ok());
    CHECK(audit(x, w, l.g, reals, options).ok());
    CHECK(audit(x, w, l.g, y, options).ok());

    // The last pixel of filter 2 in the second image.
    shape index = dims;
    for (std::size_t i = 0; i < dims.rank(); ++i) index[i] = i == 1 ? 2 : dims[i] - 1;
    const std::size_t element = sums.size() / 8 * 7 - 1;
    const qarith::output_stages s = trace(x, w, l.g, ey, index, options);
    CHECK(s.accumulator == sums[element]);
    CHECK(trace(x, w, l.g, index).accumulator == sums[element]);
    CHECK(s.real_result == reals[element]);
    CHECK(s.output_code == codes[codes.size() - 2]);
    ++sums[element];
    const audit_report report = audit(x, w, l.g, sums);
    CHECK(report.differing == 1);
    CHECK(report.first.value().index == index);
    CHECK(report.first_stages.value().accumulator == s.accumulator);
    CHECK(report.arithmetic_error.worst_channels.at(0).channel == 2);
    CHECK(says(report, "no known mistake fits"));
  }
}

// Two groups of three channels and two filters, with three taps along 12 pixels.
struct grouped_layer {
  enum class order { tap_first, channel_first, within_taps };

  std::vector<std::uint8_t> x_codes = random_bytes<std::uint8_t>(72, 3);
  std::vector<std::int8_t> w_codes = random_bytes<std::int8_t>(36, 5);
  conv_geometry g{.pads = {1, 1}, .group = 2};

  auto x() const { return quantized(view(x_codes, {1, 6, 12}), u8_encoding{0.02f, 200}); }
  auto w() const { return quantized(view(w_codes, {4, 3, 3}), s8_encoding{0.01f}); }

  // What a kernel gives that adds pairs of products in 16 bits.
  std::vector<std::int32_t> saturated(order how) const {
    std::vector<std::int32_t> sums;
    for (std::size_t i = 0; i < 48; ++i) {
      const std::size_t filter = i / 12;
      std::vector<int> products(12);
      int sum = 0;
      for (std::size_t k = 0; k < 9; ++k) {
        const std::size_t place = i % 12 + k % 3 - 1;
        const int code = place < 12 ? x_codes[(filter / 2 * 3 + k / 3) * 12 + place] : 200;
        const std::size_t at =
            how == order::channel_first ? k : k % 3 * (how == order::tap_first ? 3 : 4) + k / 3;
        products[at] = code * w_codes[filter * 9 + k];
        sum -= 200 * w_codes[filter * 9 + k];
      }
      for (std::size_t k = 0; k < 12; k += 2)
        sum += std::clamp(products[k] + products[k + 1], -32768, 32767);
      sums.push_back(sum);
    }
    return sums;
  }
};

TEST_CASE_METHOD(grouped_layer, "audit: a convolution's saturated pairs fit in each order") {
  require_cause(audit(x(), w(), g, saturated(order::tap_first)), cause::saturated_pairs,
                "(uint8 a times int8 b, ordered by kernel position and then channel)", 1);
  require_cause(audit(x(), w(), g, saturated(order::channel_first)), cause::saturated_pairs,
                "(uint8 a times int8 b, ordered by channel and then kernel position)", 1);
  require_cause(audit(x(), w(), g, saturated(order::within_taps)), cause::saturated_pairs,
                "(uint8 a times int8 b, paired only within each kernel position)", 1);
}

TEST_CASE_METHOD(grouped_layer, "audit: a convolution's bias wraps, alone or with saturation") {
  const std::vector<std::int32_t> bias{5, INT32_MAX - 9, INT32_MIN + 9, -5};
  const auto biased = [&](std::vector<std::int32_t> sums) {
    for (std::size_t i = 0; i < sums.size(); ++i)
      sums[i] = static_cast<std::int32_t>(std::int64_t{sums[i]} + bias[i / 12]);
    return sums;
  };
  std::vector<std::int32_t> sums(48);
  conv_integer(x(), w(), sums, g);
  require_cause(audit(x(), w(), g, biased(sums), {.bias = bias}), cause::int32_wrap, "", 1);
  require_cause(audit(x(), w(), g, biased(saturated(order::tap_first)), {.bias = bias}),
                cause::saturated_pairs, "with int32 wrap too", 1);
}

TEST_CASE_METHOD(grouped_layer, "audit: a convolution shares the causes of a product") {
  const auto ew = qarith::per_axis<std::int8_t>(0, std::vector{0.01f, 0.02f, 0.03f, 0.04f});
  std::vector<float> reals(48);
  qarith::conv(w(), g)(x(), reals);
  require_cause(audit(x(), quantized(w().codes, ew), g, reals), cause::wrong_axis,
                "only the first");

  // The zero point is left out of the sum, but still pads.
  std::vector<std::int32_t> sums(48);
  for (std::size_t i = 0; i < 48; ++i)
    sums[i] = static_cast<std::int32_t>(trace(x(), w(), g, {0, i / 12, i % 12}).raw_sum);
  require_cause(audit(x(), w(), g, sums), cause::raw_sum, "", 3);
}

TEST_CASE_METHOD(grouped_layer, "audit: a convolution's originals are padded with real zero") {
  std::vector<float> originals(72), reals(48);
  dequantize_linear(x(), originals);
  qarith::conv(w(), g)(x(), reals);
  const audit_report report = audit(x(), w(), g, reals, {.original_a = originals});
  CHECK(report.summed_dimension == 9);
  CHECK(report.representation_error.value().maximum < 1e-5);
}

TEST_CASE_METHOD(grouped_layer,
                 "audit: a convolution may be empty, and refuses what does not fit") {
  const std::vector<std::int32_t> sums(48), none;
  CHECK(audit(quantized(view(x_codes.data(), {0, 6, 12}), u8_encoding{1}), w(), g, none).ok());
  CHECK(audit(quantized(view(x_codes.data(), {1, 0, 12}), u8_encoding{1}),
              quantized(view(w_codes.data(), {4, 0, 3}), s8_encoding{1}), g, sums)
            .ok());
  require_error({"audit", "channels"}, [&] { audit(x(), w(), {}, sums); });
  require_error({"need shape [1, 4, 12]"}, [&] { audit(x(), w(), g, view(sums, {1, 12, 4})); });
  require_error({"4 output channels"},
                [&] { audit(x(), w(), g, sums, {.bias = std::vector{1, 2}}); });
  require_error({"from floats"}, [&] { audit(x(), w(), g, sums, {.input_bits = 16}); });
  require_error({"outside"}, [&] { trace(x(), w(), g, {0, 4, 0}); });
  const auto by_channel = qarith::per_axis<std::uint8_t>(1, std::vector<float>(6, 1));
  require_error({"each image"}, [&] { audit(quantized(x().codes, by_channel), w(), g, sums); });
}

TEST_CASE("audit: empty braces in a product's trace are not taken for a geometry") {
  const auto a = quantized(std::vector<std::uint8_t>{2, 3}, u8_encoding{1});
  CHECK(trace(a, a, {}, {}).accumulator == 13);
  CHECK(trace(a, a, {}, {.bias = std::vector{4}}).real_result == 17);
}

TEST_CASE("audit: a forgotten bias or activation is named and so is padding with the code 0") {
  const auto x_codes = random_bytes<std::uint8_t>(36, 5);
  const auto x = quantized(view(x_codes, {1, 1, 6, 6}), u8_encoding{0.02f, 100});
  const auto w =
      quantized(view(random_bytes<std::int8_t>(36, 6), {4, 1, 3, 3}), s8_encoding{0.01f});
  const conv_geometry g{.pads = {1, 1, 1, 1}};
  const std::vector<std::int32_t> integers{900, -2000, 5000, 7};
  const std::vector<float> floats{0.4f, -1, 2, 0.1f};
  std::vector<std::uint8_t> codes(144);
  std::vector<float> reals(144);
  const auto y = quantized(codes, u8_encoding{0.05f, 120});
  for (const qarith::bias_view& bias : {qarith::bias_view(integers), qarith::bias_view(floats)}) {
    const qarith::audit_options options{.bias = bias, .activation = qarith::relu};
    const qarith::conv unclipped(w, g, {.bias = bias});
    unclipped(x, y);
    unclipped(x, reals);
    CHECK(audit(x, w, g, y, options).names(qarith::cause::activation_left_out));
    CHECK(audit(x, w, g, reals, options).names(qarith::cause::activation_left_out));
    qarith::conv(w, g, {.activation = qarith::relu})(x, reals);
    CHECK(audit(x, w, g, reals, options).names(qarith::cause::bias_left_out));
  }

  std::vector<std::uint8_t> padded(64);
  for (std::size_t i = 0; i < x_codes.size(); ++i) padded[(i / 6 + 1) * 8 + i % 6 + 1] = x_codes[i];
  std::vector<std::int32_t> sums(144);
  conv_integer(quantized(view(padded, {1, 1, 8, 8}), x.encoding), w, sums, {});
  CHECK(audit(x, w, g, sums).names(qarith::cause::padding_with_code_zero));
}

}  // namespace
}  // namespace test
