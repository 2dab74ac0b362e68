// Temporaries that are kept alive, empty and moved-from objects, and strided parameters. A fault in
// the first kind shows under AddressSanitizer.
#include <array>
#include <cstdint>
#include <qarith/qarith.hpp>
#include <span>
#include <utility>
#include <vector>

#include "support/allocation_count.hpp"
#include "support/errors.hpp"

namespace test {
namespace {

using namespace qarith;
using reals = std::vector<float>;
using bytes = std::vector<std::uint8_t>;
using sums = std::vector<std::int32_t>;

reals dequantized(const auto& q) {
  reals x(q.codes.size());
  dequantize_linear(q, view(x, q.codes.shape()));
  return x;
}

// Takes the memory that a temporary has just given up, so that reading it again gives other values.
auto scribble() { return std::vector(64, bytes(8, 0xEE)); }

linear identity(const output_options& options = {}) {
  return linear(
      quantized(view(std::vector<std::int8_t>{1, 0, 0, 1}, {2, 2}), encoding<std::int8_t>{}),
      options);
}

TEST_CASE("lifetimes: whatever is made from owned weights keeps their codes") {
  const reals w{127, 1, -127, 2};
  const auto turned = transposed(quantize_weights(view(w, {2, 2}), {.groups = by_axis(0)}));
  const auto codes = quantize_weights(view(w, {2, 2}), {whole_tensor}).codes;
  const quantized_view<const std::int8_t, axis_encoding<std::int8_t>> sliced =
      identity().weights<std::int8_t>();
  const const_any_view erased = transposed(identity().weights<std::int8_t>().codes);
  const auto noise = scribble();
  CHECK(dequantized(turned) == reals{127, -127, 1, 2});
  CHECK(codes.data()[2] == -127);
  CHECK(dequantized(sliced) == reals{1, 0, 0, 1});
  CHECK(static_cast<const std::int8_t*>(erased.data())[3] == 1);
}

TEST_CASE("lifetimes: views keep a temporary container") {
  const encoding<std::uint8_t> e{0.5f};
  const auto flat = view(bytes{2, 4});
  const auto shaped = transposed(view(bytes{2, 4, 6, 8}, {2, 2}));
  const auto spaced = view(std::array<std::uint8_t, 3>{2, 0, 4}, {2}, {2});
  const auto paired = quantized(bytes{6, 8}, e);
  const auto fixed = view([]() -> const bytes { return {10}; }());  // NOLINT: a const temporary
  const auto nibbles = view_as<uint4>(bytes{0x21}, {2});
  const auto imported = import_matmul_nbits({16, 1, 16}, bytes(8, 0x99), reals{2});
  const auto noise = scribble();
  CHECK(dequantized(quantized(flat, e)) == reals{1, 2});
  CHECK(dequantized(quantized(shaped, e)) == reals{1, 3, 2, 4});
  CHECK(dequantized(quantized(spaced, e)) == reals{1, 2});
  CHECK(dequantized(paired) == reals{3, 4});
  CHECK(dequantized(quantized(fixed, e)) == reals{5});
  CHECK(dequantized(quantized(nibbles, encoding<uint4>{})) == reals{1, 2});
  CHECK(dequantized(imported) == reals(16, 2));
}

TEST_CASE("lifetimes: options keep a temporary container") {
  const output_options biased{.bias = reals{10, 20}};
  const matmul_options zeros{per_row(std::vector{10, 100}), per_column(std::vector{1, 2})};
  const audit_options audited{.original_a = reals{1, 2}};
  const auto noise = scribble();
  reals y(2);
  identity(biased)(reals{0, 255}, y);
  CHECK(y == reals{10, 275});
  sums products(4);
  matmul_integer(view(bytes{11, 102}, {2, 1}), view(bytes{4, 6}, {1, 2}), products, zeros);
  CHECK(products == sums{3, 4, 6, 8});
  const auto a = quantized(bytes{1, 2}, encoding<std::uint8_t>{});
  CHECK(audit(a, a, sums{5}, audited).a_error->maximum == 0);
}

TEST_CASE("lifetimes: a temporary's scales and shape outlive it") {
  reals scales;
  for (const float s : per_axis<std::int8_t>(0, reals{1, 2}).scales()) scales.push_back(s);
  const auto zeros = per_axis<std::int8_t>(0, reals{1, 2}, std::vector{3, 4}).zero_points();
  const shape& dims = transposed(view(scales, {1, 2})).shape();
  CHECK(scales == reals{1, 2});
  CHECK(zeros == sums{3, 4});
  CHECK(dims == shape{2, 1});
}

TEST_CASE("lifetimes: a named container or a span is referred to and nothing is allocated") {
  reals values{1, 2};
  const std::size_t before = allocation_count();
  const auto named = view(values);
  const auto spanned = view(std::span(values), {1, 2});
  const std::size_t allocations = allocation_count() - before;
  CHECK(allocations == 0);
  CHECK(named.data() == values.data());
  CHECK(spanned.data() == values.data());
}

TEST_CASE("options: two numbers as an activation are its limits") {
  reals y(2);
  identity({.activation = {0, 6}})(reals{-5, 250}, y);
  CHECK(y == reals{0, 6});
  STATIC_REQUIRE(!std::is_aggregate_v<activation> && !std::is_constructible_v<activation, int>);
  STATIC_REQUIRE(!std::is_aggregate_v<bias_view> && !std::is_aggregate_v<task>);
  STATIC_REQUIRE(!std::is_constructible_v<grouping, bool, int, std::size_t>);
}

// NOLINTBEGIN(bugprone-use-after-move): that is what these test
TEST_CASE("empty objects: a default or moved-from layer is empty and refuses calls") {
  linear full = identity();
  const linear moved = std::move(full);
  reals y{7, 7};
  for (const linear& layer : {linear(), full}) {
    CHECK(
        (layer.empty() && layer.inputs() == 0 && layer.outputs() == 0 && layer.size_bytes() == 0));
    CHECK(layer.weight_type() == dtype::other);
    require_error({"linear: ", "empty"}, [&] { layer(reals{1, 2}, y); });
    require_error({"linear: ", "empty"}, [&] { return layer.weights<std::int8_t>(); });
  }
  CHECK(y == reals{7, 7});
  full = moved;
  full(reals{0, 255}, y);
  CHECK(y == reals{0, 255});
}

TEST_CASE("empty objects: so are packed weights and encodings") {
  packed_weights full(view(bytes{1, 2}, {2, 1}));
  const packed_weights moved = std::move(full);
  CHECK(moved.rows() == 2);
  sums y{7};
  for (const packed_weights& w : {packed_weights(), full}) {
    CHECK((w.empty() && w.rows() == 0 && w.columns() == 0 && w.size_bytes() == 0));
    require_error({"matmul_integer: ", "empty"}, [&] { matmul_integer(bytes{1, 2}, w, y); });
    require_error({"unpack: ", "empty"}, [&] { w.unpack(bytes(2)); });
  }
  auto table = per_axis<std::uint8_t>(0, reals{1, 2});
  const auto kept = std::move(table);
  CHECK(kept.size() == 2);
  for (const auto& e : {axis_encoding<std::uint8_t>(), table}) {
    CHECK((e.empty() && e.scales().empty() && e.zero_points().empty()));
    require_error({"encoding is empty"}, [&] { quantize_linear(reals{1, 2}, e, bytes(2)); });
    require_error({"encoding is empty"}, [&] { dequantize_accumulators(y, e, e, reals(1)); });
    require_error({"index 0"}, [&] { return e[0]; });
  }
}

TEST_CASE("empty objects: views and owned codes and workspaces survive a move") {
  CHECK(tensor_view<float>().shape() == shape{0});
  CHECK(quantized_tensor<int4>().codes.empty());
  require_error({"linear: ", "[K, N]"}, [] { return linear(quantized_tensor<std::int8_t>()); });
  auto weights = quantize_weights(view(reals{127, -127}, {2, 1}));
  auto values = view(reals{3});
  {
    const auto taken = std::move(weights);  // NOLINT(performance-move-const-arg)
    const auto also = std::move(values);    // NOLINT(performance-move-const-arg)
  }
  CHECK(dequantized(weights) == reals{127, -127});
  CHECK(values.data()[0] == 3);

  workspace first;
  reals y(2);
  identity()(reals{0, 255}, y, {.workspace = &first});
  const std::size_t held = first.size_bytes();
  workspace second = std::move(first);
  CHECK((held > 0 && second.size_bytes() == held && first.size_bytes() == 0));
  identity()(reals{255, 0}, y, {.workspace = &first});
  CHECK(y == reals{255, 0});
  second = std::move(first);
  CHECK((second.size_bytes() == held && first.size_bytes() == 0));
}
// NOLINTEND(bugprone-use-after-move)

TEST_CASE("layouts: scales and zero points and a bias may be strided") {
  const reals by_output{1, 2, 3, 4, 5, 6};  // [N = 3, 2 blocks]
  const std::vector zeros{1, 2, 3, 4, 5, 6};
  const auto e =
      blocked<uint4>(0, 16, transposed(view(by_output, {3, 2})), transposed(view(zeros, {3, 2})));
  CHECK(std::ranges::equal(e.scales(), reals{1, 3, 5, 2, 4, 6}));
  CHECK(std::ranges::equal(e.zero_points(), sums{1, 3, 5, 2, 4, 6}));
  require_error({"[3, 2]", "[2, 3]"}, [&] {
    return blocked<uint4>(0, 16, view(by_output, {3, 2}), view(zeros, {2, 3}));
  });

  const auto bias = view(by_output, {2}, {3});
  reals y(2);
  identity({.bias = bias})(reals{0, 0}, y);
  CHECK(y == reals{1, 4});
  const encoding<std::int8_t> one;
  dequantize_accumulators(sums{10, 20}, one, one, y, {.bias = bias});
  CHECK(y == reals{11, 24});
  sums rounded(2);
  quantize_bias(bias, one, one, rounded);
  CHECK(rounded == sums{1, 4});
}

TEST_CASE("layouts: an input and an output may take turns in one buffer") {
  const linear layer = identity();
  reals x(24);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = i % 4 == 1 ? 255 : 0;
  const auto half = [&](std::size_t first) { return view(&x[first], {2, 3, 2}, {12, 4, 1}); };
  layer(half(0), half(2));
  for (std::size_t i = 0; i < x.size(); ++i) CHECK(x[i] == (i % 2 == 1 ? 255 : 0));
  layer(view(&x[1], {2, 2}, {4, 2}), view(x.data(), {2, 2}, {4, 2}));
  CHECK((x[0] == 255 && x[6] == 255));
  layer(view(x.data(), {2, 2}, {12, 1}), view(&x[4], {2, 2}, {12, 2}));
  require_error({"overlaps x"}, [&] { layer(half(0), half(1)); });
  require_error({"overlaps"}, [&] { layer(half(0), view(&x[2], {2, 3, 2}, {12, 3, 1})); });
}

TEST_CASE("lifetimes: the accessors of a temporary shape or layer return copies") {
  const auto make_layer = [] {
    return conv(quantized(view(bytes{1, 2}, {2, 1, 1}), encoding<std::uint8_t>{}),
                {.strides = {2}});
  };
  const auto dims = make_layer().output_shape({1, 1, 8}).dims();
  const auto& length = make_layer().output_shape({1, 1, 8})[2];
  const conv_geometry& geometry = make_layer().geometry();
  const auto strides = make_layer().geometry().strides.dims();
  const auto view_dims = view(bytes(6), {2, 3}).shape().dims();
  CHECK(dims == std::vector<std::size_t>{1, 2, 4});
  CHECK(length == 4);
  CHECK(geometry.strides == shape{2});
  CHECK(strides == std::vector<std::size_t>{2});
  CHECK(view_dims == std::vector<std::size_t>{2, 3});
}

}  // namespace
}  // namespace test
