// Calibration, quantize_weights, dynamic quantization and the observer.
#include <cfloat>
#include <cmath>
#include <limits>
#include <qarith/qarith.hpp>

#include "support/checked.hpp"
#include "support/encodings.hpp"
#include "support/errors.hpp"
#include "support/random.hpp"

namespace test {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

parameters along(int axis, std::size_t entries) { return {std::vector<float>(entries), {}, axis}; }

TEST_CASE("dynamic_quantize_linear: widens the range to hold zero") {
  const coded y = checked_dynamic_quantize({{3}, {4, 4, 4}}, false);
  CHECK(y.encoding.scales[0] == 4.0f / 255);
  CHECK(y.encoding.zero_points[0] == 0);
  require_identical(y.codes, filled({3}, 255));
  CHECK(checked_dynamic_quantize({{2}, {-4, -1}}, false).encoding.zero_points[0] == 255);
}

TEST_CASE("dynamic_quantize_linear: zeros and empty input and a vanishing range get scale 1") {
  for (const floats& x :
       {floats{{2}, {0, -0.0f}}, floats{{0}, {}}, floats{{2}, {1e-44f, -1e-44f}}}) {
    const parameters e = checked_dynamic_quantize(x, false).encoding;
    CHECK(e.scales[0] == 1);
    CHECK(e.zero_points[0] == 0);
  }
}

TEST_CASE("dynamic_quantize_linear: finds an extreme at any position in any length") {
  generator random(50);
  for (std::size_t length = 1; length < 300; length += length < 70 ? 1 : 19) {
    floats x = random.activations({length});
    x.values[random.size(0, length - 1)] = 9;
    x.values[random.pick(std::array{std::size_t{0}, length - 1})] = -11;
    checked_dynamic_quantize(x, false);
  }
  checked_dynamic_quantize({{3}, {1e-40f, -3e-41f, 7e-42f}}, false);
}

TEST_CASE("dynamic_quantize_rows: each row has its own encoding at any rank and layout") {
  generator random(51);
  for (const dimensions& shape :
       {dimensions{7}, {40, 1}, {19, 33}, {2, 3, 70}, {2, 5000}, {0, 4}}) {
    for (const layout memory : all_layouts) {
      checked_dynamic_quantize(random.activations(shape), true, {memory, memory});
    }
  }
}

TEST_CASE("calibration: [-1 to 1] has zero point 128 where DynamicQuantizeLinear has 127") {
  const floats x{{2}, {-1, 1}};
  CHECK(checked_calibration(x, false, u8, u8).encoding.zero_points[0] == 128);
  CHECK(checked_dynamic_quantize(x, false).encoding.zero_points[0] == 127);
  CHECK(qarith::calibrate_asymmetric<std::uint8_t>(qarith::real_range{-1, 1}).zero_point() == 128);
}

TEST_CASE("calibration: symmetric unsigned codes use the signed grid around the middle") {
  const coded y = checked_calibration({{3}, {-2, 0, 2}}, true, u8, u8);
  CHECK(y.encoding.scales[0] == 2.0f / 127);
  require_identical(y.codes, integers{{3}, {1, 128, 255}});
}

TEST_CASE("calibration: zeros get scale 1 and a symmetric zero point stays where it is") {
  const floats zeros{{2}, {0, 0}};
  require_identical(qarith::encoding<std::uint8_t>{1, 128},
                    checked_calibration(zeros, true, u8, u8).encoding);
  require_identical(qarith::encoding<std::int8_t>{1, 0},
                    checked_calibration(zeros, false, s8, s8).encoding);
}

TEST_CASE("calibration: a narrower range of codes is never left") {
  // The zero point rounds up from 63.5, which would push the top value to 128.
  require_identical(checked_calibration({{2}, {-63.5f, 63.5f}}, false, u8, {0, 127}).codes,
                    integers{{2}, {0, 127}});
  require_identical(checked_calibration({{2}, {-1, 1}}, true, s8, {-64, 63}).codes,
                    integers{{2}, {-63, 63}});
}

TEST_CASE("calibration: along any axis of any layout") {
  generator random(52);
  for (const dimensions& shape :
       {dimensions{5, 37}, {130, 3}, {3, 4, 21}, {2, 2100}, {9, 600, 1}}) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      for (const bool symmetric : {false, true}) {
        const code_type type = random.pick(byte_types);
        const floats x = random.activations(shape);
        checked_calibration(x, symmetric, type, type, along(static_cast<int>(axis), shape[axis]),
                            random.pick(all_layouts));
      }
    }
  }
}

TEST_CASE("calibration: takes one range for each channel") {
  const std::vector<qarith::real_range> ranges{{-127, 3}, {1, 254}};
  require_identical(qarith::calibrate_symmetric<std::int8_t>(ranges, qarith::by_axis(1)), {{1, 2}});
  CHECK(qarith::calibrate_symmetric<std::int32_t>(qarith::real_range{0, 0x1p31f}).scale() == 1);
}

TEST_CASE("quantize_weights: a column of zeros keeps its bias") {
  const std::vector<float> w{0, 0.5f, 0, 0.25f};
  const auto weights = qarith::quantize_weights(qarith::view(w, {2, 2}));
  require_identical(weights.encoding, {{0.5f / 127, 0.5f / 127}});

  const qarith::encoding<std::uint8_t> input{0.5f, 0};
  const std::vector<float> bias{0.2f, 0.2f};
  std::vector<std::int32_t> integer_bias(2);
  qarith::quantize_bias(bias, input, weights.encoding, integer_bias);
  const std::vector<std::uint8_t> a{4, 2};
  for (const qarith::linear& layer :
       {qarith::linear(weights, {.bias = bias}), qarith::linear(weights, {.bias = integer_bias})}) {
    std::vector<std::uint8_t> y(2);
    layer(quantized(a, input), quantized(y, qarith::encoding<std::uint8_t>{0.01f, 0}));
    CHECK(y == std::vector<std::uint8_t>{20, 145});
  }
}

TEST_CASE("quantize_weights: a scale that vanishes becomes the largest one and else 1") {
  // Columns of zeros, of values whose scale underflows, of small values and of large ones.
  const floats w{{2, 4}, {0, 0x1p-149f, 0.25f, 3, -0.0f, -0x1p-149f, -0.125f, -1}};
  const floats vanishing{{2, 2}, {0, 0x1p-149f, -0.0f, 0}};
  for (const code_type type : quantized_types) {
    for (const bool symmetric : {false, true}) {
      checked_calibration(w, symmetric, type, type, along(1, 4));
      checked_calibration(w, symmetric, type, type, {std::vector<float>(4), {}, 1, 2});
      checked_calibration(vanishing, symmetric, type, type, along(1, 2));
      checked_calibration({{0, 2}, {}}, symmetric, type, type, along(1, 2));
    }
  }
  const auto encoding_of = [](const floats& x) {
    return qarith::quantize_weights<qarith::int4>(qarith::view(x.values, {2, x.shape[1]})).encoding;
  };
  require_identical(encoding_of(w), {{0.375f, 0.375f, -0.03125f, -0.375f}});
  require_identical(encoding_of(vanishing), {{1, 1}});
  // A true scale of 1 is not mistaken for one that vanished.
  checked_calibration({{3}, {127, 0, 254}}, true, s8, s8, along(0, 3));
}

TEST_CASE("errors: a range must be finite and the codes stay untouched") {
  for (const float bad : {infinity, -infinity, std::nanf(""), -std::nanf("")}) {
    for (const std::size_t at : dimensions{0, 70, 99}) {
      std::vector<float> x(100, 1);
      std::vector<std::uint8_t> q(100, 7);
      x[at] = bad;
      const char* const what = std::isnan(bad) ? "NaN" : "infinity";
      const auto rows = qarith::view(x, {2, 50});
      require_error({"dynamic_quantize_linear: ", what},
                    [&] { qarith::dynamic_quantize_linear(x, q); });
      require_error({what, at < 50 ? "group 0" : "group 1"},
                    [&] { qarith::dynamic_quantize_rows(rows, q); });
      require_error({"calibrate_symmetric: ", what},
                    [&] { qarith::calibrate_symmetric<std::int8_t>(x); });
      require_error({"quantize_weights: ", what}, [&] { qarith::quantize_weights(rows); });
      require_error({"quantize_weights: ", what},
                    [&] { qarith::quantize_weights<qarith::int4>(rows); });
      CHECK(q == std::vector<std::uint8_t>(100, 7));
    }
  }
  const std::vector wide{-3e38f, 3e38f};
  std::vector<std::uint8_t> q(2);
  require_error({"overflows"}, [&] { qarith::dynamic_quantize_linear(wide, q); });
  require_error({"overflows"}, [&] { qarith::calibrate_asymmetric<std::uint8_t>(wide); });
}

TEST_CASE("errors: ranges of values and of codes must make sense") {
  const auto calibrate = qarith::calibrate_symmetric<std::int8_t>;
  require_error({"backwards"}, [&] { calibrate(qarith::real_range{2, 1}); });
  require_error({"[-200, 5]", "int8"}, [&] { calibrate(qarith::real_range{}, {{-200, 5}}); });
  require_error({"both sides"}, [&] { calibrate(qarith::real_range{}, {{0, 127}}); });
  require_error({"int32"},
                [] { qarith::calibrate_asymmetric<std::int32_t>(qarith::real_range{}); });
  qarith::range_observer observer;
  observer.observe(std::vector{1.0f});
  require_error({"percentile: 101"}, [&] { return observer.percentile(101); });
}

// All that an observer can be asked.
std::vector<double> summary(const qarith::range_observer& o) {
  std::vector answers{static_cast<double>(o.count()), static_cast<double>(o.mask_count())};
  if (o.count() == 0) return answers;
  for (const qarith::real_range range :
       {o.min_max(), o.percentile(99),
        o.least_squared_error<std::int8_t>(qarith::scheme::symmetric),
        o.least_squared_error<std::int8_t>(qarith::scheme::asymmetric)}) {
    answers.insert(answers.end(), {double{range.low}, double{range.high}});
  }
  return answers;
}

qarith::range_observer observer_of(const std::vector<float>& x) {
  qarith::range_observer observer;
  observer.observe(x);
  return observer;
}

// The summary of an observer that has kept nothing but `zeros` zeros.
std::vector<double> no_range(double zeros = 0, double masks = 0) {
  if (zeros == 0) return {zeros, masks};
  return {zeros, masks, 0, 0, 0, 0, 0, 0, 0, 0};
}

TEST_CASE("observer: gives the same ranges however the values are batched") {
  generator random(53);
  const std::vector<float> x = random.activations({6000}).values;
  qarith::range_observer whole;
  qarith::range_observer pieces;
  whole.observe(x);
  pieces.observe(qarith::transposed(qarith::view(x.data() + 1000, {50, 100})));
  pieces.observe(qarith::view(x.data(), {10, 10, 10}));
  CHECK(summary(whole) == summary(pieces));
  CHECK(pieces.count() == 6000);
  CHECK(whole.min_max().low == std::ranges::min(x));
  CHECK(whole.min_max().high == std::ranges::max(x));
  CHECK(summary(qarith::range_observer()) == no_range());
}

TEST_CASE("observer: leaves out masks and counts them") {
  const std::vector<float> scores{-2, 0.5f, 0, 3.1f};
  for (const float mask : {-infinity, infinity, -FLT_MAX, FLT_MAX}) {
    CAPTURE(mask);
    // Every other value of a buffer, so that the batch is read in several pieces.
    std::vector<float> x(20'000, mask);
    for (std::size_t i = 0; i < scores.size(); ++i) x[i * 6000] = scores[i];
    qarith::range_observer observer;
    observer.observe(qarith::view(x.data(), {10'000}, {2}));
    CHECK(observer.min_max().low == -2);
    CHECK(observer.min_max().high == 3.1f);
    std::vector<double> expected = summary(observer_of(scores));
    expected[1] = 9996;
    CHECK(summary(observer) == expected);
    CHECK(summary(observer_of({mask, mask})) == no_range(0, 2));
  }
  const float largest_kept = std::nextafter(FLT_MAX, 0.0f);
  CHECK(observer_of({-infinity, largest_kept}).min_max().high == largest_kept);
}

TEST_CASE("errors: an observer counts none of a batch that holds NaN") {
  qarith::range_observer observer = observer_of({1, -infinity});
  const std::vector<double> before = summary(observer);
  for (const float nan : {std::nanf(""), -std::nanf("")}) {
    require_error({"observe: ", "NaN"},
                  [&] { observer.observe(std::vector{5.0f, infinity, nan, -infinity}); });
    CHECK(summary(observer) == before);
  }
}

TEST_CASE("observer: zeros of either sign are exactly zero") {
  for (const float zero : {0.0f, -0.0f}) {
    std::vector<float> x(10'000, zero);
    CHECK(summary(observer_of(x)) == no_range(10'000));
    // The subnormal values have the same top 16 bits as the zeros.
    for (const float size : {1.0f, 1e-41f}) {
      const std::vector<float> rest{size, -size, 2 * size, -3 * size, 7 * size};
      std::ranges::copy(rest, x.begin());
      const qarith::range_observer sparse = observer_of(x);
      CHECK(sparse.percentile(99.9).low == 0);
      CHECK(sparse.percentile(99.9).high == 0);
      CHECK(sparse.percentile(100).high == 7 * size);
      // Zeros add no error to any encoding, so they must not move the best one.
      for (const auto how : {qarith::scheme::symmetric, qarith::scheme::asymmetric}) {
        const qarith::real_range found = sparse.least_squared_error<qarith::int4>(how);
        const qarith::real_range wanted = observer_of(rest).least_squared_error<qarith::int4>(how);
        CHECK(found.low == wanted.low);
        CHECK(found.high == wanted.high);
      }
    }
  }
}

// NOLINTBEGIN(bugprone-use-after-move): the state after a move is what this tests
TEST_CASE("observer: a move leaves an empty one and a copy is independent") {
  const std::vector<float> first{-5, 9, infinity};
  const std::vector<float> second{1, 2};
  qarith::range_observer source = observer_of(first);
  const std::vector<double> original = summary(source);

  qarith::range_observer moved(std::move(source));
  CHECK(summary(moved) == original);
  CHECK(summary(source) == no_range());
  source.observe(second);
  CHECK(summary(source) == summary(observer_of(second)));

  source = std::move(moved);
  CHECK(summary(source) == original);
  CHECK(summary(moved) == no_range());
  moved.observe(second);
  CHECK(summary(moved) == summary(observer_of(second)));

  qarith::range_observer& same = source;
  source = std::move(same);
  source = same;
  CHECK(summary(source) == original);

  qarith::range_observer copy(source);
  moved = source;
  source.observe(second);
  CHECK(summary(copy) == original);
  CHECK(summary(moved) == original);
}
// NOLINTEND(bugprone-use-after-move)

TEST_CASE("observer: a percentile leaves out that share at each end") {
  std::vector<float> x;
  for (int i = -100; i < 100; ++i) x.push_back(static_cast<float>(i));
  qarith::range_observer observer;
  observer.observe(x);
  // Ten values lie beyond each end, which is then rounded outwards to the edge of its bin.
  CHECK(observer.percentile(95).high == std::nextafter(89.5f, 0.0f));
  CHECK(observer.percentile(95).low == std::nextafter(-90.5f, 0.0f));
  CHECK(observer.percentile(100).high == 99);
}

TEST_CASE("observer: least squared error beats min-max and every range on a coarse grid") {
  generator random(54);
  floats x = random.activations({4000});
  x.values[0] = 30;
  qarith::range_observer observer;
  observer.observe(x.values);
  const qarith::calibration_options sixteen_codes{{-8, 7}};
  for (const auto how : {qarith::scheme::symmetric, qarith::scheme::asymmetric}) {
    const auto error = [&](qarith::real_range range) {
      const auto e = how == qarith::scheme::symmetric
                         ? qarith::calibrate_symmetric<std::int8_t>(range, sixteen_codes)
                         : qarith::calibrate_asymmetric<std::int8_t>(range, sixteen_codes);
      double total = 0;
      for (const float value : x.values) {
        const auto code = std::clamp<std::int8_t>(e.quantize(value), -8, 7);
        total += std::pow(double{e.dequantize(code) - value}, 2);
      }
      return total;
    };
    const double found = error(observer.least_squared_error<std::int8_t>(how, sixteen_codes));
    CHECK(found < error(observer.min_max()));
    for (const float end : {1.0f, 2.0f, 8.0f, 16.0f}) CHECK(found < error({-end, end}));
  }
}

TEST_CASE("calibration: an observer or a tensor with no values is an error") {
  using qarith::calibrate_symmetric;
  qarith::range_observer only_masks;
  only_masks.observe(std::vector<float>{});
  only_masks.observe(std::vector{-infinity});
  for (const qarith::range_observer& observer : {qarith::range_observer(), only_masks}) {
    require_error({"min_max: ", "no values"}, [&] { return observer.min_max(); });
    require_error({"percentile: ", "no values"}, [&] { return observer.percentile(99); });
    require_error({"least_squared_error: ", "no values"}, [&] {
      return observer.least_squared_error<std::int8_t>(qarith::scheme::symmetric);
    });
  }
  const std::vector<float> empty;
  require_error({"no values"}, [&] { calibrate_symmetric<std::int8_t>(empty); });
  require_error({"[0, 3]", "no values"}, [&] {
    calibrate_symmetric<std::int8_t>(qarith::view(empty, {0, 3}), qarith::by_axis(1));
  });
  require_error({"no values"},
                [&] { calibrate(qarith::dtype::uint8, qarith::scheme::asymmetric, empty); });
  CHECK(calibrate_symmetric<std::int8_t>(qarith::view(empty, {0, 3}), qarith::by_axis(0)).empty());
}

}  // namespace
}  // namespace test
