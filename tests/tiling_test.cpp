// Large operands go through scratch memory a tile at a time, with the bits of an untiled call.
#include <algorithm>
#include <limits>
#include <qarith/qarith.hpp>
#include <vector>

#include "support/errors.hpp"

namespace test {
namespace {

using namespace qarith;
using bytes = std::vector<std::uint8_t>;
using reals = std::vector<float>;

constexpr std::size_t max_scratch_bytes = 3 << 20;
constexpr encoding<std::uint8_t> ex(0.02F, 90), ey(0.5F, 128);

std::size_t count_elements(const shape& dims) {
  std::size_t count = 1;
  for (const std::size_t length : dims) count *= length;
  return count;
}

// The period is prime, so no two rows, channels or tiles are alike.
template <class T>
std::vector<T> make_pattern(std::size_t count) {
  std::vector<T> values(count);
  T* const first = values.data();
  for (std::size_t i = 0; i < count; ++i) first[i] = static_cast<T>(i * i % 10007 % 251);
  return values;
}

// Channels-last codes are read in place, so a call on them is a single tile.
bytes to_channels_last(const bytes& channels_first, const shape& dims) {
  bytes result(channels_first.size());
  requantize(quantized(view(channels_first, dims), ex),
             quantized(view_channels_last(result, dims), ex));
  return result;
}

TEST_CASE("tiling: a channels-first float convolution equals the separate steps") {
  const struct {
    shape x, w;
    conv_geometry geometry;
  } cases[] = {{{2, 3, 390, 301}, {4, 3, 3, 3}, {.pads = {1, 1, 1, 1}}},
               {{1, 16, 170, 150}, {16, 16, 3, 3}, {.pads = {1, 0, 2, 1}}},
               {{37, 4, 66, 67}, {4, 1, 3, 3}, {.dilations = {2, 1}, .group = 4}},
               {{1, 2, 500'001}, {4, 1, 5}, {.strides = {3}, .pads = {7, 200'000}, .group = 2}},
               {{1, 2, 40, 50, 130}, {3, 2, 2, 1, 2}, {.pads = {30, 0, 0, 0, 1, 0}}}};
  for (const auto& [x_dims, w_dims, geometry] : cases) {
    CAPTURE(x_dims.rank(), x_dims[0], x_dims[1]);
    const conv layer(
        quantized(view(make_pattern<std::uint8_t>(count_elements(w_dims)), w_dims), ex), geometry);
    const shape y_dims = layer.output_shape(x_dims);
    const std::size_t images = x_dims[0];
    reals x = make_pattern<float>(count_elements(x_dims));
    for (std::size_t i = 0; i < images; ++i) x[i * x.size() / images] = -9 * static_cast<float>(i);
    bytes codes(x.size());
    const auto per_image = dynamic_quantize_rows(view(x, {images, x.size() / images}), codes);
    const reals r = make_pattern<float>(count_elements(y_dims));
    reals expected(r.size());
    layer(quantized(view_channels_last(to_channels_last(codes, x_dims), x_dims), per_image),
          view_channels_last(expected, y_dims));

    workspace memory;
    reals y = r;
    layer(view(x, x_dims), y, {.residual = residual(y)}, {.workspace = &memory});
    CHECK(memory.size_bytes() < max_scratch_bytes);
    const std::size_t channels = y_dims[1];
    const std::size_t pixels = y.size() / images / channels;
    std::size_t mismatch_count = 0;
    for (std::size_t i = 0; i < y.size(); ++i) {
      const std::size_t plane = i / pixels;
      const float sum =
          expected[(plane / channels * pixels + i % pixels) * channels + plane % channels];
      mismatch_count += y[i] != sum + r[i] ? 1U : 0U;
    }
    CHECK(mismatch_count == 0);

    x.back() = std::numeric_limits<float>::infinity();
    bytes untouched(y.size());
    require_error({"infinity"}, [&] { layer(view(x, x_dims), quantized(untouched, ey)); });
    CHECK(untouched == bytes(y.size()));
  }
}

TEST_CASE("tiling: a very wide image under a 3 x 3 kernel equals its transpose") {
  constexpr std::size_t channels = 32, width = 4001;
  const shape dims{1, channels, 4, width};
  const bytes x = make_pattern<std::uint8_t>(count_elements(dims));
  const bytes w = make_pattern<std::uint8_t>(channels * channels * 9);
  const auto filters = view(w, {channels, channels, 3, 3});
  const conv_geometry geometry{.pads = {1, 1, 1, 1}};
  const encoding<std::uint8_t> coarse(2, 0);
  bytes y(x.size()), expected(x.size());
  conv(quantized(transposed(filters), ex), geometry)(
      quantized(transposed(view_channels_last(x, dims)), ex),
      quantized(transposed(view_channels_last(expected, dims)), coarse));
  workspace memory;
  conv(quantized(filters, ex), geometry)(quantized(view_channels_last(x, dims), ex),
                                         quantized(view_channels_last(y, dims), coarse),
                                         {.workspace = &memory});
  CHECK(memory.size_bytes() < max_scratch_bytes);
  CHECK((y == expected));
  CHECK(std::ranges::min(y) < std::ranges::max(y));
}

TEST_CASE("tiling: channels-first pools equal channels-last ones") {
  const shape dims{1, 40, 330, 251};
  const bytes x = make_pattern<std::uint8_t>(count_elements(dims));
  const bytes x_last = to_channels_last(x, dims);
  const pool_geometry geometries[] = {{.kernel_shape = {3, 3},
                                       .strides = {4, 4},
                                       .pads = {1, 1, 1, 1},
                                       .ceil_mode = true,
                                       .count_include_pad = true},
                                      {.kernel_shape = {330, 251}}};
  for (const pool_geometry& geometry : geometries) {
    const shape y_dims = pool_output_shape(dims, geometry);
    bytes y(count_elements(y_dims)), expected(y.size());
    average_pool(quantized(view_channels_last(x_last, dims), ex),
                 quantized(view_channels_last(expected, y_dims), ex), geometry);
    workspace memory;
    average_pool(quantized(view(x, dims), ex), quantized(y, ex), geometry, {.workspace = &memory});
    CHECK(memory.size_bytes() < max_scratch_bytes);
    CHECK((to_channels_last(y, y_dims) == expected));
  }
}

TEST_CASE("tiling: add and requantize with any encodings equal the separate steps") {
  const shape dims{3, 101, 333};
  const std::size_t size = count_elements(dims);
  const auto make_scales = [](std::size_t count) {
    reals scales = make_pattern<float>(count);
    for (float& scale : scales) scale = (scale + 50) / 4096;
    return scales;
  };
  const bytes codes = make_pattern<std::uint8_t>(size);
  const auto a =
      quantized(view_channels_last(codes, dims), per_axis<std::uint8_t>(1, make_scales(101)));
  const any_encoding by_block =
      blocked<std::uint8_t>(-1, 32, make_scales(std::size_t{3} * 101 * 11));
  // Each broadcasts: along the blocked axis, across it, and over the leading axes.
  const quantized_view<const any_type, any_encoding> operands[] = {
      {view(codes.data(), {3, 101, 1}), blocked<std::uint8_t>(2, 4, make_scales(303))},
      {view_as<int4>(codes.data(), {3, 1, 333}), blocked<int4>(-1, 16, make_scales(63))},
      {view(codes.data(), {333}), per_axis<std::uint8_t>(0, make_scales(333))}};
  reals a_values(size), sums(size);
  dequantize_linear(a, view(a_values, dims));
  workspace memory;
  bytes y(size), expected(size);
  for (const auto& b : operands) {
    reals b_values(b.codes.size());
    dequantize_linear(b, b_values);
    const std::size_t rows = b.codes.size() / b.codes.shape()[b.codes.rank() - 1];
    for (std::size_t i = 0; i < size; ++i) {
      const std::size_t index = rows == 303 ? i / 333 : i / 333 / 101 % rows * 333 + i % 333;
      sums[i] = a_values[i] + b_values[index];
    }
    quantize_linear(view(sums, dims), by_block, view_channels_last(expected, dims));
    y = codes;
    const auto in_place = view_channels_last(y, dims);
    qlinear_add(quantized(in_place, a.encoding), b, quantized(in_place, by_block),
                {.workspace = &memory});
    CHECK((y == expected));
  }
  // Each operand in turn lies across the order of the other two.
  const auto channels_first = quantized(view(codes, dims), a.encoding);
  reals first_values(size);
  dequantize_linear(channels_first, first_values);
  for (const int pattern : {1, 2, 3}) {
    for (std::size_t i = 0; i < size; ++i)
      sums[i] =
          (pattern & 1 ? a_values : first_values)[i] + (pattern & 2 ? a_values : first_values)[i];
    quantize_linear(view(sums, dims), by_block, expected);
    qlinear_add(pattern & 1 ? a : channels_first, pattern & 2 ? a : channels_first,
                quantized(view(y, dims), by_block), {.workspace = &memory});
    CHECK((y == expected));
  }
  quantize_linear(view(a_values, dims), by_block, expected);
  requantize(a, quantized(view(y, dims), by_block), {.workspace = &memory});
  CHECK((y == expected));
  CHECK(memory.size_bytes() < 4 * size);  // less than one operand as floats
}

TEST_CASE("tiling: a residual's scratch memory does not grow with the gaps in the output") {
  constexpr std::size_t m = 64, n = 48, row_stride = 32784;
  const linear layer(quantize_weights(view(make_pattern<float>(5 * n), {5, n})));
  const reals x = make_pattern<float>(m * 5), r = make_pattern<float>(m * n);
  for (const auto& r_view : {view(r, {2, m / 2, n}), transposed(view(r, {2, n, m / 2}))}) {
    reals expected(m * n), y(m * row_stride);
    layer(view(x, {2, m / 2, 5}), expected, {.residual = residual(r_view)});
    workspace memory;
    layer(view(x, {2, m / 2, 5}), view(y, {2, m / 2, n}, {m / 2 * row_stride, row_stride, 1}),
          {.residual = residual(r_view)}, {.workspace = &memory});
    CHECK(memory.size_bytes() < 100'000);
    for (std::size_t i = 0; i < m; ++i)
      CHECK(std::equal(&y[i * row_stride], &y[i * row_stride] + n, &expected[i * n]));
  }
}

}  // namespace
}  // namespace test
