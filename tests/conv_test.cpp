// Every path of convolution against the oracle.
#include "support/backends.hpp"
#include "support/checked_conv.hpp"
#include "support/comparison.hpp"
#include "support/random_layers.hpp"

namespace test {
namespace {

constexpr std::array image_layouts{layout::channels_last, layout::channels_last,
                                   layout::channels_last, layout::some_channels,
                                   layout::dense,         layout::spaced};

// Runs every operator and form on seeded operands of these shapes.
void check_every_form(generator& random, const dimensions& x_shape, const dimensions& w_shape,
                      const geometry& g) {
  const bool per_image = x_shape[0] > 1 && random.size(0, 2) == 0;
  coded x = random_operand(random, random.pick(byte_types), x_shape, per_image ? x_shape[0] : 1);
  coded w = random_operand(random, random.pick(byte_types), w_shape,
                           random.size(0, 3) == 0 ? 1 : w_shape[0]);
  if (random.size(0, 1) == 0)
    w.encoding.zero_points.assign(w.encoding.scales.size(), w.type.min + 128);
  x.memory = random.pick(image_layouts);
  w.memory = random.pick(image_layouts);
  layer_options options = random_output(random, w_shape[0]);
  options.memory = random.pick(image_layouts);
  checked_conv_integer(x, w, g, options.memory);
  if (random.size(0, 2) == 0)
    check_dynamic_conv(random.activations(x_shape), x.memory, per_image, w, g, options);
  if (!per_image && random.size(0, 3) != 0) {
    options.output.bias.clear();
    const std::int64_t reach = random.size(0, 3) == 0 ? INT32_MAX : 20000;
    options.output.integer_bias = random.codes({-reach, reach}, {w_shape[0]}).values;
  }
  const code_type type = random.pick(byte_types);
  checked_conv(x, w, g, type, random.moderate_encoding(type, 0.1f), options);
}

// A seeded image, kernel and attributes with these channels.
void check_any_geometry(generator& random, std::size_t group, std::size_t inputs,
                        std::size_t outputs) {
  const std::size_t rank = random.size(0, 1) == 0 ? 2 : random.size(1, 3);
  dimensions x{random.size(1, 2), group * inputs};
  dimensions w{group * outputs, inputs};
  geometry g = padded_by(0, rank, group);
  const bool square = random.size(0, 2) == 0;
  for (std::size_t i = 0; i < rank; ++i) {
    w.push_back(square ? 3 : random.size(1, rank == 3 ? 3 : 5));
    g.strides[i] = random.size(1, 3);
    g.dilations[i] = random.size(0, 2) == 0 ? random.size(2, 4) : 1;
    g.pads[i] = random.size(0, 3);
    g.pads[rank + i] = random.size(0, 3);
    const std::size_t reach = (w.back() - 1) * g.dilations[i] + 1;
    const std::size_t least = reach - std::min(reach - 1, g.pads[i] + g.pads[rank + i]);
    x.push_back(least + random.size(0, rank == 1 ? 40 : rank == 2 ? 7 : 2));
  }
  check_every_form(random, x, w, g);
}

TEST_CASE("conv: a dilated kernel pads with the zero point") {
  const coded x{u8, {{1, 1, 5}, {110, 120, 130, 140, 150}}, {{1}, {100}}};
  const coded w{s8, {{1, 1, 3}, {1, 2, 3}}, {{1}}};
  require_identical(checked_conv_integer(x, w, {{1}, {2, 2}, {2}}),
                    {{1, 1, 5}, {110, 160, 220, 100, 130}});
}

TEST_CASE("conv: each group has its own channels and zero points") {
  const coded x{u8, {{1, 2, 3}, {12, 14, 16, 20, 30, 40}}, {{0.5f}, {10}}};
  const coded w{u8, {{2, 1, 2}, {7, 9, 90, 70}}, {{0.5f, 0.5f}, {3, 80}}};
  require_identical(checked_conv(x, w, padded_by(0, 1, 2), u8, {{1}, {128}}),
                    {{1, 2, 2}, {136, 141, 103, 103}});
}

TEST_CASE("conv: seeded geometries with one group") {
  generator random(1);
  for (int i = 0; i < 40; ++i)
    check_any_geometry(random, 1, random.pick(dimensions{1, 2, 3, 5, 16, 21, 40, 70}),
                       random.size(1, 36));
}

TEST_CASE("conv: seeded geometries with several groups") {
  generator random(2);
  for (int i = 0; i < 30; ++i)
    check_any_geometry(random, random.size(2, 6), random.size(1, 9), random.size(1, 10));
}

TEST_CASE("conv: seeded depthwise geometries") {
  generator random(3);
  for (int i = 0; i < 50; ++i) {
    check_any_geometry(random, random.pick(dimensions{1, 2, 3, 4, 8, 12, 16, 24, 32, 48, 67}), 1,
                       i % 5 == 0 ? random.size(2, 4) : 1);
  }
}

TEST_CASE("conv: depthwise images of several strips") {
  generator random(4);
  check_every_form(random, {1, 144, 9, 62}, {144, 1, 3, 3}, {{2, 1}, {1, 1, 1, 1}, {1, 1}, 144});
  check_every_form(random, {1, 3, 20, 20}, {3, 1, 17, 17}, padded_by(2, 2, 3));
}

TEST_CASE("conv: wide depthwise pixels are read where they lie") {
  generator random(12);
  for (std::size_t i = 0; i < 16; ++i) {
    const std::size_t channels = dimensions{64, 80, 128, 144}[i % 4];
    const std::size_t stride = 1 + i / 4 % 2;
    const auto pad = [&] { return random.size(0, 3); };
    coded x = random_operand(
        random, u8,
        {random.size(1, 2), channels, random.size(5, 7), i == 15 ? 123 : random.size(3, 8)});
    x.memory = i % 3 == 0 ? layout::some_channels : layout::channels_last;
    coded w = random_operand(random, s8, {channels, 1, 3, 3}, channels);
    if (i % 5 != 0) w.encoding.zero_points.assign(channels, 0);
    layer_options options;
    const std::int64_t reach = i % 7 == 0 ? INT32_MAX : 20000;
    options.output.integer_bias = random.codes({-reach, reach}, {channels}).values;
    const geometry g{{random.size(1, 3), stride},
                     {pad(), pad(), pad(), pad()},
                     {random.size(1, 2), 1},
                     channels};
    checked_conv(x, w, g, u8, random.moderate_encoding(u8, 0.1f), options);
  }
}

TEST_CASE("conv: 1 x 1 kernels") {
  generator random(5);
  for (int i = 0; i < 12; ++i) {
    const std::size_t group = random.size(1, 2);
    const std::size_t inputs = random.size(2, 50);
    check_every_form(random,
                     {random.size(1, 3), group * inputs, random.size(1, 6), random.size(1, 6)},
                     {group * random.size(1, 40), inputs, 1, 1}, padded_by(0, 2, group));
  }
}

TEST_CASE("conv: kernels that requantize cover every ragged tile, and any bias") {
  generator random(11);
  for (std::size_t outputs = 1; outputs <= 136; outputs += 9) {
    const std::size_t inputs = outputs % 4 == 0 ? 260 : random.size(2, 40);
    coded x = random_operand(random, random.pick(byte_types), {1, inputs, random.size(1, 23)});
    x.memory = outputs % 3 == 0 ? layout::some_channels : layout::channels_last;
    coded w = random_operand(random, s8, {outputs, inputs, random.size(1, 2)}, outputs);
    w.encoding.zero_points.assign(outputs, 0);
    for (const std::int64_t reach : {20000, INT32_MAX}) {
      const layer_options options{{{}, random.codes({-reach, reach}, {outputs}).values},
                                  layout::channels_last};
      checked_conv(x, w, {{1}, {0, w.codes.shape[2] - 1}, {1}}, u8,
                   {{static_cast<float>(reach) * 4e-6f}, {100}}, options);
    }
  }
}

// A layer grows when it first transforms its weights, which shows that it took that path.
bool transforms(const dimensions& x_shape, const dimensions& w_shape, const geometry& g) {
  const std::vector<std::int8_t> w(element_count(w_shape));
  const std::vector<std::uint8_t> x(element_count(x_shape));
  const qarith::context portable{.max_isa = qarith::isa::portable};
  const qarith::conv layer(
      qarith::quantized(qarith::view(w.data(), w_shape), qarith::encoding<std::int8_t>(1)),
      {.pads = g.pads, .group = g.group}, portable);
  const std::size_t before = layer.size_bytes();
  std::vector<float> y(element_count(x_shape) * 4 * w_shape[0]);
  const qarith::shape y_shape = layer.output_shape(x_shape);
  layer(qarith::quantized(qarith::view(x.data(), x_shape), qarith::encoding<std::uint8_t>(1)),
        qarith::view(y.data(), y_shape), portable);
  return layer.size_bytes() > before;
}

TEST_CASE("conv: Winograd's path with ragged squares, channels and groups") {
  generator random(6);
  for (int i = 0; i < 8; ++i) {
    const std::size_t group = i % 4 == 3 ? 2 : 1;
    const std::size_t inputs = random.size(40, 72);
    const dimensions x{i % 4 == 1 ? 2U : 1U, group * inputs, random.size(13, 16),
                       i == 0 ? 15 : random.size(13, 20)};
    const dimensions w{group * (i == 0 ? 70 : random.size(24, 36)), inputs, 3, 3};
    const geometry g{{1, 1},
                     {random.size(0, 2), random.size(0, 1), random.size(0, 1), random.size(0, 2)},
                     {1, 1},
                     group};
    REQUIRE(transforms(x, w, g));
    check_every_form(random, x, w, g);
  }
}

TEST_CASE("conv: Winograd's path is exact on both sides of its bound") {
  // With every code 255 from its zero point, 57 channels stay below 2^25 and 58 do not.
  for (const std::size_t channels : dimensions{56, 57, 58, 130}) {
    for (const std::int64_t zero : {0, 255}) {
      const coded x{
          u8, filled({1, channels, 16, 16}, 255 - zero), {{1}, {zero}}, layout::channels_last};
      const coded w{u8, filled({32, channels, 3, 3}, 255), {{1}, {0}}};
      REQUIRE(transforms(x.codes.shape, w.codes.shape, padded_by(1)));
      const integers y = checked_conv(x, w, padded_by(1), s8, {{1 << 20}, {0}});
      CHECK(std::abs(y.values[17]) ==
            static_cast<std::int64_t>(channels * 9 * 255 * 255 + (1 << 19)) >> 20);
    }
  }
}

TEST_CASE("conv: Winograd's transforms hold the widest swings of inputs and weights") {
  generator random(7);
  coded x{s8, random.codes({0, 1}, {1, 48, 16, 16}), {{1}, {-128}}, layout::channels_last};
  coded w{s8, random.codes({0, 1}, {32, 48, 3, 3}), {{1}, {127}}};
  for (coded* operand : {&x, &w}) {
    for (std::int64_t& code : operand->codes.values) code = code * 255 - 128;
  }
  checked_conv(x, w, padded_by(1), s8, {{1 << 16}, {0}});
}

TEST_CASE("conv: a window too long for int32 gives the true result") {
  const coded x{u8, filled({1, 4000, 3, 4}, 255), {{1}, {0}}, layout::channels_last};
  const coded w{u8, filled({2, 4000, 3, 3}, 255), {{1}, {0}}};
  require_identical(checked_conv(x, w, padded_by(0), u8, {{1 << 24}, {0}}),
                    filled({1, 2, 1, 2}, 140));
  generator random(8);
  checked_conv_integer(random_operand(random, s8, {1, 3700, 3, 3}),
                       random_operand(random, u8, {3, 3700, 3, 3}), padded_by(1));
}

TEST_CASE("conv: empty batches, channels and images") {
  generator random(9);
  for (const std::size_t group : dimensions{1, 4}) {
    check_every_form(random, {0, 4, 5, 5}, {8, 4 / group, 3, 3}, padded_by(1, 2, group));
    check_every_form(random, {1, 4, 0, 5}, {8, 4 / group, 3, 3}, padded_by(2, 2, group));
  }
  check_every_form(random, {1, 0, 4, 4}, {5, 0, 3, 3}, padded_by(1));
  checked_conv_integer(random_operand(random, u8, {1, 4, 5, 5}),
                       random_operand(random, s8, {0, 4, 3, 3}), padded_by(1));
}

TEST_CASE("conv: threads share every path") {
  generator random(10);
  const auto check = [&](const dimensions& x, const dimensions& w, const geometry& g) {
    CHECK(on_threads(3, [&] { check_every_form(random, x, w, g); }) > 1);
  };
  check({1, 48, 22, 20}, {40, 48, 3, 3}, padded_by(1));
  check({2, 24, 21, 21}, {40, 24, 3, 3}, {{2, 2}, {1, 1, 1, 1}, {1, 1}});
  check({2, 32, 34, 34}, {32, 1, 3, 3}, padded_by(1, 2, 32));
  check({1, 32, 2500}, {32, 1, 7}, padded_by(3, 1, 32));
}

TEST_CASE("conv: strides and dilations and pads may be near the limit of size_t") {
  generator random(77);
  constexpr std::size_t huge = std::size_t{1} << (4 * sizeof(std::size_t));
  for (std::size_t trial = 0; trial < 24; ++trial) {
    const std::size_t channels = random.pick(dimensions{1, 3, 64});
    const std::size_t group = trial % 2 == 0 ? channels : 1;
    const std::size_t kernel = random.pick(dimensions{1, 3});
    geometry g = padded_by(0, 2, group);
    for (std::size_t i = 0; i < 2; ++i) {
      g.strides[i] = trial < 4 ? huge : random.pick(dimensions{huge, huge + 1, huge * 1024});
      g.dilations[i] = random.pick(dimensions{1, huge});
      g.pads[i] = random.size(0, 1) * (kernel - 1) * g.dilations[i];
      g.pads[2 + i] = (kernel - 1) * g.dilations[i] + random.size(0, 1) * g.strides[i];
    }
    check_every_form(random, {1, channels, random.size(1, 3), random.size(1, 3)},
                     {channels, channels / group, kernel, kernel}, g);
  }
}

}  // namespace
}  // namespace test
