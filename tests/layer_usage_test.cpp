// A layer as programs use it, and what it refuses.
#include <cmath>
#include <qarith/qarith.hpp>
#include <vector>

#include "support/allocation_count.hpp"
#include "support/backends.hpp"
#include "support/errors.hpp"

namespace test {
namespace {

using qarith::quantized;
using qarith::view;

// y = x * w + bias for one row of three values and two outputs.
struct small_layer {
  std::vector<std::int8_t> w{4, 1, -2, 8, 2, -7};
  qarith::encoding<std::int8_t> ew{0.25f};
  std::vector<float> bias{1, -2};
  std::vector<std::uint8_t> a{126, 128, 130};
  qarith::encoding<std::uint8_t> ea{0.5f, 128};
  std::vector<float> y{7, 7};
  std::vector<std::uint8_t> codes{7, 7};

  auto weights() const { return quantized(view(w, {3, 2}), ew); }
  void require_untouched() const {
    CHECK(y == std::vector<float>{7, 7});
    CHECK(codes == std::vector<std::uint8_t>{7, 7});
  }
};

TEST_CASE_METHOD(small_layer, "linear: owns its data and serves any input zero point") {
  const qarith::linear layer(weights(), {.bias = bias});
  w.assign(6, 0);
  bias.assign(2, 0);
  for (const int shift : {0, -126, 100}) {
    std::vector<std::uint8_t> moved = a;
    for (auto& code : moved) code = static_cast<std::uint8_t>(code + shift);
    layer(quantized(moved, qarith::encoding<std::uint8_t>{0.5f, 128 + shift}), y);
    CHECK(y == std::vector{0.5f, -4.0f});
  }
  CHECK(layer.inputs() == 3);
  CHECK(layer.outputs() == 2);
}

TEST_CASE_METHOD(small_layer,
                 "linear: float weights in either orientation make a layer in one call") {
  const std::vector<float> by_output{127, 0, -3, 1, 127, 2};
  const qarith::linear layer(qarith::quantize_weights(qarith::transposed(view(by_output, {2, 3}))),
                             {.activation = qarith::relu});
  layer(std::vector<float>{0, 1, 255}, y);
  CHECK(y == std::vector<float>{0, 637});
}

TEST_CASE_METHOD(small_layer, "linear: an input may repeat one value and an empty bias is none") {
  const std::vector<float> one{255};
  const qarith::linear layer(weights(), {.bias = std::vector<float>{}});
  on_every_backend([&](const qarith::context& context) {
    layer(view(one, {1, 3}, {0, 0}), y, {}, context);
    CHECK(y == std::vector{255.0f, 127.5f});
  });
}

TEST_CASE_METHOD(small_layer, "packed_weights: give their codes back") {
  std::vector<std::int8_t> back(6);
  const qarith::packed_weights packed(weights());
  packed.unpack(back);
  CHECK(back == w);
  std::vector<std::uint8_t> wrong(6);
  require_error({"int8", "not uint8"}, [&] { packed.unpack(wrong); });
}

TEST_CASE("quantize_bias: rounds in binary64 and reaches both ends of int32") {
  const std::vector bias{2.5f, -3.5f, 0.0f, -0x1p31f, 0x1p30f};
  const std::vector scales{1.0f, 1.0f, 0.0f, 1.0f, 3.0f};
  on_every_backend([&](const qarith::context& context) {
    std::vector<std::int32_t> y(5);
    qarith::quantize_bias(bias, qarith::encoding<std::uint8_t>{1},
                          qarith::per_axis<std::int8_t>(1, scales), y, context);
    CHECK(y == std::vector<std::int32_t>{2, -4, 0, INT32_MIN, 357'913'941});
  });
}

TEST_CASE_METHOD(small_layer, "errors: a bias that does not fit int32 names its channel") {
  const auto tiny = qarith::per_axis<std::int8_t>(1, std::vector{1.0f, 0x1p-26f});
  const qarith::encoding<std::uint8_t> input{0x1p-6f};
  on_every_backend([&](const qarith::context& context) {
    for (const float value : {2.5f, 0.5f, -0.6f, std::nanf("")}) {
      bias[1] = value;
      std::vector<std::int32_t> out{7, 7};
      require_error({"quantize_bias: ", "channel 1"},
                    [&] { qarith::quantize_bias(bias, input, tiny, out, context); });
      CHECK(out == std::vector{7, 7});
    }
  });
  require_untouched();
}

TEST_CASE_METHOD(small_layer, "errors: a layer refuses scales along K and NaN and wrong sizes") {
  const std::vector three{1.0f, 2.0f, 3.0f};
  const auto along_k = qarith::per_axis<std::uint8_t>(-1, three);
  const qarith::linear layer(weights());
  require_error({"linear: ", "along K"}, [&] {
    return qarith::linear(quantized(view(w, {3, 2}), qarith::per_axis<std::int8_t>(0, three)));
  });
  require_error({"linear: ", "along K"}, [&] { layer(quantized(view(a, {1, 3}), along_k), y); });
  require_error({"requantize: ", "along K"}, [&] {
    qarith::requantize(std::vector<std::int32_t>{1, 2}, along_k, ew, quantized(codes, ea));
  });
  const std::vector spoilt{1.0f, std::nanf(""), 0.0f};
  require_error({"linear: ", "NaN"}, [&] { layer(spoilt, y, {qarith::granularity::per_tensor}); });
  require_error({"linear: ", "NaN"}, [&] { layer(spoilt, quantized(codes, ea)); });
  require_error({"linear: ", "[K, N]", "transposed"}, [&] { layer(bias, y); });
  require_error({"bias has 3"}, [&] { return qarith::linear(weights(), {.bias = three}); });
  require_error({"activation"},
                [&] { return qarith::linear(weights(), {.activation = qarith::clip(1, 0)}); });
  require_error({"scale 0"},
                [&] { layer(three, quantized(codes, qarith::encoding<std::uint8_t>{0})); });
  require_error({"int32 bias", "one scale", "by column"}, [&] {
    qarith::linear(weights(), {.bias = std::vector<std::int32_t>{1, 2}})(three, y);
  });
  require_untouched();
}

TEST_CASE("memory: a repeated layer allocates nothing and needs no buffer the size of its output") {
  constexpr std::size_t m = 600;
  constexpr std::size_t k = 16;
  constexpr std::size_t n = 500;
  const std::vector<float> x(m * k, 1);
  const std::vector<float> bias(n, 1);
  std::vector<std::uint8_t> a(m * k);
  std::vector<std::uint8_t> codes(m * n);
  const qarith::linear layer(qarith::quantize_weights(view(x.data(), {k, n})), {.bias = bias});
  const auto y = quantized(view(codes, {m, n}), qarith::encoding<std::uint8_t>{1});
  on_every_backend([&](qarith::context context) {
    qarith::workspace memory;
    context.workspace = &memory;
    const auto calls = [&] {
      layer(view(x, {m, k}), y, {}, context);
      const auto e = qarith::dynamic_quantize_linear(x, a, context);
      layer(quantized(view(a, {m, k}), e), y, {}, context);
    };
    calls();
    const std::size_t before = allocation_count();
    calls();
    CHECK(allocation_count() == before);
    CHECK(memory.size_bytes() > 0);
    CHECK(memory.size_bytes() < m * n * sizeof(std::int32_t) / 4);
    CHECK(codes == std::vector<std::uint8_t>(m * n, 17));
  });
}

}  // namespace
}  // namespace test
