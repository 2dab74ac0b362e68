// How convolution meets its callers: attributes, bad input, NaN, memory and empty layers.
#include <cmath>
#include <qarith/qarith.hpp>
#include <vector>

#include "support/allocation_count.hpp"
#include "support/catch.hpp"
#include "support/errors.hpp"

namespace test {
namespace {

using namespace qarith;

const encoding<std::uint8_t> unit(1);

template <class T>
struct array {
  explicit array(const shape& given, T value = 1) : dims(given) {
    std::size_t size = 1;
    for (const std::size_t dim : dims.dims()) size *= dim;
    values.assign(size, value);
  }
  tensor_view<T> operator*() { return view(values.data(), dims); }

  shape dims;
  std::vector<T> values;
};

TEST_CASE("conv: auto_pad follows ONNX") {
  const std::vector<std::uint8_t> x{1, 2, 3, 4};
  const std::vector<std::int8_t> w{1, 10};
  const auto sums = [&](auto_pad mode, std::size_t stride) {
    const conv_geometry g{.strides = {stride}, .auto_pad = mode};
    std::vector<std::int32_t> y(conv_output_shape({1, 1, 4}, {1, 1, 2}, g)[2]);
    conv_integer(view(x.data(), {1, 1, 4}), view(w.data(), {1, 1, 2}), y, g);
    return y;
  };
  CHECK(sums(auto_pad::same_upper, 1) == std::vector<std::int32_t>{21, 32, 43, 4});
  CHECK(sums(auto_pad::same_lower, 1) == std::vector<std::int32_t>{10, 21, 32, 43});
  CHECK(sums(auto_pad::same_lower, 3) == std::vector<std::int32_t>{10, 43});
  CHECK(sums(auto_pad::valid, 1) == std::vector<std::int32_t>{21, 32, 43});
}

TEST_CASE("pooling: ceil_mode gives a window to an image that is smaller than the kernel") {
  std::vector<std::uint8_t> y(1);
  max_pool(quantized(view(std::vector<std::uint8_t>{3, 9}, {1, 1, 2}), unit), quantized(y, unit),
           {.kernel_shape = {3}, .strides = {2}, .ceil_mode = true});
  CHECK(y[0] == 9);
}

TEST_CASE("conv: channels_last shows NHWC memory in ONNX's shape") {
  array<float> x({2, 5, 7, 3});
  const auto images = channels_last(*x);
  CHECK(images.shape() == shape{2, 3, 5, 7});
  CHECK(images.strides() == shape{105, 1, 21, 3});
  require_error({"channels_last", "[N, spatial axes..., C]"}, [&] { channels_last(x.values); });
}

TEST_CASE("conv: bad input is a clear error that leaves the output alone") {
  array<std::int32_t> y({1, 6, 3, 3}, 77);
  const auto refuses = [&](std::initializer_list<const char*> phrases, const shape& x,
                           const shape& w, const conv_geometry& g = {},
                           const conv_options& options = {}) {
    require_error(phrases, [&] {
      conv_integer(*array<std::uint8_t>(x), *array<std::int8_t>(w), *y, g, options);
    });
    CHECK(y.values == std::vector<std::int32_t>(54, 77));
  };
  const shape x{1, 4, 5, 5};
  const shape w{6, 4, 3, 3};
  refuses({"conv_integer", "3 channels", "needs 4"}, {1, 3, 5, 5}, w);
  refuses({"pass channels_last(x)"}, {1, 5, 5, 4}, w);
  refuses({"group 4 does not divide the 6"}, x, {6, 1, 3, 3}, {.group = 4});
  refuses({"group 0"}, x, w, {.group = 0});
  refuses({"larger than the padded image"}, {1, 4, 2, 5}, w);
  refuses({"larger than the padded image"}, x, w, {.dilations = {1, 3}});
  refuses({"strides", "must not hold 0"}, x, w, {.strides = {1, 0}});
  refuses({"dilations", "must not hold 0"}, x, w, {.dilations = {0, 1}});
  refuses({"the kernel's lengths", "must not hold 0"}, x, {6, 4, 0, 3});
  refuses({"pads", "must have 4 entries"}, x, w, {.pads = {1, 1}});
  refuses({"together with auto_pad"}, x, w,
          {.pads = {1, 1, 1, 1}, .auto_pad = auto_pad::same_upper});
  refuses({"overflow"}, x, w, {.pads = {SIZE_MAX, 0, 0, 0}});
  refuses({"overflow"}, x, w, {.pads = {SIZE_MAX >> 10, SIZE_MAX >> 10, 0, 0}});
  refuses({"spatial axes"}, {4, 5, 5}, w);
  refuses({"1 to 3 spatial axes"}, x, {6, 36});
  refuses({"the result has shape"}, x, w, {.pads = {1, 1, 1, 1}});
  refuses({"zero point", "256"}, x, w, {}, {.x_zero_point = 256});
  refuses({"w_zero_point has 2 values"}, x, w, {},
          {.w_zero_point = per_channel(std::vector{1, 2})});

  array<std::uint8_t> turned({1, 3, 3, 6});
  require_error({"pass channels_last(y)"}, [&] {
    qlinear_conv(quantized(*array<std::uint8_t>(x), unit),
                 quantized(view(std::vector<std::uint8_t>(216), w), unit),
                 quantized(*turned, unit));
  });
}

TEST_CASE("conv: refuses encodings that vary inside a sum, a wrong bias, and overlap") {
  array<std::uint8_t> x({1, 2, 4, 4});
  array<std::uint8_t> w({2, 2, 1, 1});
  array<std::uint8_t> y({1, 2, 4, 4});
  const auto by_input = per_axis<std::uint8_t>(1, std::vector<float>{1, 2});
  require_error({"one for each output channel"}, [&] { return conv(quantized(*w, by_input)); });
  require_error({"by_axis(0)"}, [&] { return conv(quantize_weights(*array<float>(w.dims))); });
  require_error({"3 values", "2 output channels"},
                [&] { return conv(quantized(*w, unit), {}, {.bias = std::vector<float>(3)}); });
  const conv layer(quantized(*w, unit));
  require_error({"one for each image"},
                [&] { layer(quantized(*x, by_input), quantized(*y, unit)); });
  require_error({"view_channels_last"},
                [&] { layer(quantized(*x, unit), quantized(channels_last(*y), unit)); });
  require_error({"a plain range as the residual"}, [&] {
    layer(quantized(*x, unit), quantized(view_channels_last(y.values, y.dims), unit),
          {.residual = residual(quantized(x.values, unit), unit)});
  });
  require_error({"overlaps x"}, [&] { layer(quantized(*x, unit), quantized(*x, unit)); });
}

TEST_CASE("conv_integer: an accumulator beyond int32 is an error, or wraps on request") {
  array<std::uint8_t> x({1, 34000, 1}, 255);
  std::vector<std::int32_t> y{7};
  require_error({"overflows int32"}, [&] { conv_integer(*x, *x, y); });
  CHECK(y[0] == 7);
  conv_integer(*x, *x, y, {}, {.on_overflow = overflow::wrap});
  CHECK(y[0] == static_cast<std::int32_t>(34000U * 255 * 255));
}

TEST_CASE("conv: NaN stays in its own image") {
  array<float> x({2, 2, 3, 3}, 255);
  array<float> y({2, 2, 1, 1});
  array<std::uint8_t> w({2, 2, 3, 3});
  const conv layer(quantized(*w, unit));
  x.values[4] = std::nanf("");
  layer(*x, *y);
  CHECK((std::isnan(y.values[0]) && std::isnan(y.values[1])));
  CHECK((y.values[2] == 18 * 255 && y.values[3] == 18 * 255));
  require_error({"NaN"}, [&] { layer(*x, *y, {granularity::per_tensor}); });
}

TEST_CASE("conv: a repeated call allocates nothing") {
  for (const std::size_t group : {1U, 4U, 64U}) {
    array<std::uint8_t> x({1, 64, 32, 32});
    array<std::uint8_t> w({64, 64 / group, 3, 3});
    array<std::uint8_t> y({1, 64, 30, 30});
    array<float> reals(x.dims);
    const conv layer(quantized(*w, unit), {.group = group});
    const auto calls = [&] {
      layer(quantized(*x, unit), quantized(*y, unit));
      layer(*reals, quantized(*y, unit));
      qlinear_conv(quantized(*x, unit), quantized(*w, unit), quantized(*y, unit), {.group = group});
    };
    calls();
    const std::size_t before = allocation_count();
    calls();
    CHECK(allocation_count() == before);
  }
}

TEST_CASE("conv: a layer tells its sizes, and an empty one refuses to run") {
  array<std::uint8_t> w({6, 2, 3, 3});
  conv layer(quantized(const_any_view(*w), any_encoding(unit)), {.strides = {2, 2}, .group = 3});
  CHECK((layer.inputs() == 6 && layer.outputs() == 6 && layer.weight_type() == dtype::uint8));
  CHECK(layer.output_shape({4, 6, 9, 11}) == shape{4, 6, 4, 5});
  layer = conv();
  CHECK((layer.empty() && layer.outputs() == 0 && layer.size_bytes() == 0));
  array<float> x({1, 6, 3, 3});
  require_error({"conv", "empty"}, [&] { layer(*x, *x); });
}

}  // namespace
}  // namespace test
