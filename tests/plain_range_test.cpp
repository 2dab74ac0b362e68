// A plain range has no layout, so beside a channels-last operand its order is ambiguous.
#include <functional>
#include <qarith/qarith.hpp>
#include <vector>

#include "support/errors.hpp"

namespace test {
namespace {

using namespace qarith;
using bytes = std::vector<std::uint8_t>;
using reals = std::vector<float>;

constexpr encoding<std::uint8_t> unit{};

void require_ambiguous(const char* argument, const std::function<void()>& call) {
  require_error({argument, "view_channels_last(range, shape)", "view(range, shape)"}, call);
}

conv make_identity() { return conv(quantized(view(bytes{1, 0, 0, 1}, {2, 2, 1, 1}), unit)); }

TEST_CASE("plain ranges: every operator rejects one as the output for a channels-last input") {
  const bytes pixels{1, 10, 2, 20, 3, 30};
  const reals float_pixels(pixels.begin(), pixels.end());
  const std::vector<std::int32_t> sum_pixels(pixels.begin(), pixels.end());
  const shape dims{1, 2, 1, 3};
  const auto floats = view_channels_last(float_pixels, dims);
  const auto weights = quantized(view(bytes{1, 0, 0, 1}, {2, 2, 1, 1}), unit);
  const conv identity = make_identity();
  const lookup_table table(unit, unit, [](float v) { return v; });
  bytes y(6, 77);
  reals float_y(6);
  std::vector<std::int32_t> sums(6);
  const auto out = quantized(y, unit);
  for (const auto& codes : {view_channels_last(pixels, dims), view(pixels, dims, {6, 1, 6, 2})}) {
    const auto x = quantized(codes, unit);
    const auto scalar = quantized(bytes{1}, unit);
    const std::function<void()> calls[] = {
        [&] { identity(x, out); },
        [&] { identity(floats, float_y); },
        [&] { qlinear_conv(x, weights, out); },
        [&] { conv_integer(x, weights, sums); },
        [&] { max_pool(x, out, {.kernel_shape = {1, 1}}); },
        [&] { average_pool(x, out, {.kernel_shape = {1, 1}}); },
        [&] { requantize(x, out); },
        [&] { qlinear_add(x, scalar, out); },
        [&] { qlinear_mul(scalar, x, out); },
        [&] { table(codes, y); },
        [&] { quantize_linear(floats, out); },
        [&] { dequantize_linear(x, float_y); },
        [&] { dynamic_quantize_linear(floats, y); },
        [&] { dynamic_quantize_rows(floats, y); },
        [&] { dynamic_quantize_blocks(floats, 16, std::vector<std::int8_t>(6)); },
        [&] { requantize(view_channels_last(sum_pixels, dims), unit, unit, out); },
        [&] {
          dequantize_accumulators(view_channels_last(sum_pixels, dims), unit, unit, float_y);
        }};
    for (const auto& call : calls) {
      CAPTURE(&call - calls);
      require_ambiguous("the output", call);
    }
    require_ambiguous("observed", [&] { audit(x, weights, conv_geometry{}, out); });
    require_ambiguous("observed", [&] { audit(x, scalar, binary_op::add, out); });
    require_ambiguous("observed", [&] { audit(floats, out); });
    require_ambiguous("the values", [&] { audit(float_pixels, x); });
    require_ambiguous("original",
                      [&] { audit(x, weights, conv_geometry{}, x, {.original_a = float_pixels}); });
    CHECK(y == bytes(6, 77));

    identity(x, quantized(view_channels_last(y, dims), unit));
    CHECK(y == pixels);
    identity(x, quantized(view(y, dims), unit));
    CHECK(y == bytes{1, 2, 3, 10, 20, 30});
    y.assign(6, 77);
  }
}

TEST_CASE("plain ranges: one channel in and several out is ambiguous too") {
  const conv layer(quantized(view(bytes{1, 10}, {2, 1, 1, 1}), unit));
  const bytes gray{1, 2, 3};
  bytes y(6);
  require_ambiguous("the output", [&] {
    layer(quantized(view_channels_last(gray, {1, 1, 1, 3}), unit), quantized(y, unit));
  });
  layer(quantized(view(gray, {1, 1, 1, 3}), unit), quantized(y, unit));
  CHECK(y == bytes{1, 2, 3, 10, 20, 30});
}

TEST_CASE("plain ranges: a residual is rejected if x or y is channels-last") {
  const shape dims{1, 2, 1, 3};
  const conv identity = make_identity();
  const reals x(6), r{1, 2, 3, 4, 5, 6};
  reals y(6);
  require_ambiguous("the residual", [&] {
    identity(view_channels_last(x, dims), view(y, dims), {.residual = residual(r)});
  });
  require_ambiguous("the residual", [&] {
    identity(view(x, dims), view_channels_last(y, dims), {.residual = residual(r)});
  });
  require_ambiguous("the output", [&] {
    identity(view(x, dims), y, {.residual = residual(view_channels_last(r, dims))});
  });
  identity(view(x, dims), y, {.residual = residual(r)});
  CHECK(y == r);
}

TEST_CASE("plain ranges: they are accepted where the order is not in doubt") {
  const bytes pixels{1, 10, 2, 20, 3, 30};
  bytes maxima(2), y(6);
  global_max_pool(quantized(view_channels_last(pixels, {1, 2, 1, 3}), unit),
                  quantized(maxima, unit));
  CHECK(maxima == bytes{3, 30});
  requantize(quantized(view_channels_last(pixels, {1, 1, 2, 3}), unit), quantized(y, unit));
  CHECK(y == pixels);
  for (const shape& dims : {shape{3, 2}, shape{1, 3, 2}}) {
    requantize(quantized(transposed(view(pixels, dims)), unit), quantized(y, unit));
    CHECK(y == bytes{1, 2, 3, 10, 20, 30});
  }
}

}  // namespace
}  // namespace test
