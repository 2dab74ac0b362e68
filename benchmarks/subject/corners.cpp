// Calls in unusual layouts and shapes, each beside a neighbour that does the same work in the usual
// way. The neighbour's result is the expected one.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "harness/options.hpp"
#include "subject/adapt.hpp"
#include "subject/calls.hpp"
#include "suites/suites.hpp"

namespace bench::suites {
namespace {

using enum qarith::dtype;
using qarith::by_axis;
using qarith::by_block;
using subject::arrangement;
using subject::call;
using layouts = std::vector<arrangement>;
namespace calls = subject::calls;

const arrangement by_rows{}, by_columns{{1, 0}};

contender usual(const call& c, const char* label) {
  return c.on(label, layouts(c.operands.size(), c.best));
}

race beside(const call& c, const layouts& given, const contender& neighbour,
            const contender& reference) {
  const shape& dims = c.operands.front().dims;
  return {.subject = c.on("qarith", given),
          .peers = {},
          .yardsticks = {neighbour},
          .expected = reference.result(),
          .work = std::reduce(dims.begin(), dims.end(), 1.0, std::multiplies{}),
          .unit = "Gelem/s",
          .time_share = 0.2};
}

std::string case_name(const char* suite, const call& c, const layouts& given) {
  std::string text = fmt::format("{}/{}", suite, c.name);
  for (const arrangement& a : given) text += "/" + a.name();
  return text;
}

void add_layout_case(case_list& cases, const char* suite, const char* group, const call& c,
                     const layouts& given) {
  cases.push_back({case_name(suite, c, given), group, [=] {
                     const contender dense = usual(c, "dense");
                     return beside(c, given, dense, dense);
                   }});
}

class dice {
 public:
  explicit dice(unsigned seed) : engine_(seed) {}

  std::size_t below(std::size_t count) { return engine_() % count; }

  // Log-uniform, so that small sizes come up as often as large ones.
  std::size_t size(double least, double most) {
    return static_cast<std::size_t>(
        std::exp(std::uniform_real_distribution(std::log(least), std::log(most + 1))(engine_)));
  }

  // Of 2 to 4 axes, and from 32 Ki to 2 Mi elements.
  shape dims(std::size_t rank) {
    std::size_t left = size(1 << 15, 1 << 21);
    shape all;
    for (; all.size() + 1 < rank; left /= all.back())
      all.push_back(size(2, std::sqrt(static_cast<double>(left)) * 1.5));
    all.push_back(std::max<std::size_t>(left, 2));
    std::ranges::shuffle(all, engine_);
    return all;
  }

  qarith::grouping groups(std::size_t rank) {
    const int axis = static_cast<int>(below(rank));
    const std::size_t kind = below(4);
    return kind < 2 ? qarith::whole_tensor : kind == 2 ? by_axis(axis) : by_block(axis, 32);
  }

  arrangement layout(std::size_t rank, bool with_gaps) {
    arrangement a{shape(rank)};
    std::iota(a.order.begin(), a.order.end(), std::size_t{0});
    std::ranges::shuffle(a.order, engine_);
    if (with_gaps) (below(3) == 0 ? a.step : a.padding) += size(1, 3);
    return a;
  }

  call elementwise() {
    const shape d = dims(2 + below(3));
    const qarith::grouping g = groups(d.size());
    const qarith::dtype reals = below(4) == 0 ? bfloat16 : float32;
    const qarith::dtype codes = std::array{uint8, int8, int8, int16, int4}[below(5)];
    switch (below(13)) {
      case 0:
      case 1:
        return calls::quantize(reals, codes, d, g);
      case 2:
      case 3:
        return calls::dequantize(codes, reals, d, g);
      case 4:
        return calls::fill_zero(d, g);
      case 5:
        return calls::calibrate(d, g);
      case 6:
        return calls::observe(d);
      case 7:
        return calls::dynamic_quantize(d, below(2) == 0);
      case 8:
        return calls::quantize_weights(codes == int4 ? int4 : int8, dims(2), groups(2));
      case 9:
        return calls::requantize(d);
      case 10:
      case 11:
        return calls::add(d, below(2) == 0);
      default:
        return calls::table(d);
    }
  }

  call product() {
    const shape sizes{size(1, 512), size(16, 2048), size(1, 2048)};
    const shape image{1, size(3, 256), size(7, 56), size(7, 56)};
    switch (below(7)) {
      case 0:
        return calls::matmul(sizes, below(2) == 0 ? int32 : uint8);
      case 1:
        return calls::matmul({size(2, 32), size(1, 128), size(4, 128), size(1, 128)});
      case 2:
        return calls::packed_matmul(sizes);
      case 3:
      case 4:
        return calls::linear(sizes, below(2) == 0 ? int8 : int4);
      case 5:
        return calls::conv(image, 1 + 2 * below(2), size(8, 256));
      default:
        return calls::max_pool(image);
    }
  }

 private:
  std::mt19937 engine_;
};

}  // namespace

case_list drawn_corners() {
  dice random(options().seed);
  case_list cases;
  for (int i = 0; i < 160; ++i) {
    const bool elementwise = i < 120;
    const call c = elementwise ? random.elementwise() : random.product();
    const bool same_order = elementwise && i % 3 == 0;
    layouts given;
    for (const call::operand& o : c.operands) {
      given.push_back(same_order && !given.empty()
                          ? given[0]
                          : random.layout(o.dims.size(), !same_order && random.below(3) == 0));
    }
    // Weights come out row-major whatever order they go in.
    const bool any_order = same_order && !c.name.starts_with("quantize_weights");
    add_layout_case(cases, "drawn",
                    !elementwise ? "products and images"
                    : any_order  ? "elementwise in one order"
                                 : "elementwise across orders",
                    c, given);
  }
  return cases;
}

case_list corners() {
  case_list cases;
  const auto laid_out = [&](const char* group, const call& c, const layouts& given) {
    add_layout_case(cases, "corners", group, c, given);
  };
  const auto shaped = [&](const char* group, const call& c, const layouts& given,
                          const std::function<contender()>& neighbour) {
    cases.push_back({case_name("corners", c, given), group,
                     [=] { return beside(c, given, neighbour(), usual(c, "")); }});
  };
  for (const shape& d : {shape{256, 256}, shape{2048, 2048}}) {
    for (const call& c :
         {calls::quantize(float32, uint8, d), calls::dequantize(uint8, float32, d)}) {
      laid_out("transposed", c, {by_columns, by_rows});
      laid_out("transposed", c, {by_rows, by_columns});
      laid_out("in one order", c, {by_columns, by_columns});
    }
    laid_out("in one order", calls::calibrate(d, qarith::whole_tensor), {by_columns});
    laid_out("transposed", calls::quantize_weights(int8, d, by_axis(1)), {by_columns});
    laid_out("transposed", calls::quantize_weights(int4, d, by_block(0, 32)), {by_columns});
    laid_out("transposed", calls::add(d, false), {by_rows, by_columns, by_rows});
  }
  laid_out("strided", calls::quantize(float32, uint8, {65536, 3}), {{.padding = 1}, by_rows});
  laid_out("strided", calls::quantize(float32, uint8, {65536, 1}), {{.padding = 1}, by_rows});
  shaped("awkward shapes", calls::quantize(float32, uint8, {1024, 80}, by_block(1, 32)),
         {by_rows, by_rows}, [] {
           return usual(calls::quantize(float32, uint8, {640, 128}, by_block(1, 32)),
                        "whole blocks");
         });
  shaped("awkward shapes", calls::requantize({65536, 1}), {by_rows, by_rows},
         [] { return usual(calls::requantize({256, 256}), "square"); });
  shaped("awkward shapes", calls::fill_zero({256, 256}, by_axis(1)), {by_rows}, [] {
    return usual(calls::fill_zero({256, 256}, qarith::whole_tensor), "one zero point");
  });

  for (const std::size_t side : shape{512, 4096}) {
    const auto mirror = [=] {
      return calls::matmul({1, side, side}).on("its mirror image", {by_rows, by_columns, by_rows});
    };
    shaped("matrix times vector", calls::matmul({side, side, 1}), {by_rows, by_rows, by_rows},
           mirror);
    shaped("matrix times vector", calls::matmul({side, side, 1}), {by_columns, by_rows, by_rows},
           mirror);
    for (const arrangement& b : {by_rows, by_columns}) {
      for (const std::size_t rows : shape{2, 5}) {
        shaped("few rows", calls::matmul({rows, side, side}), {by_rows, b, by_rows}, [=] {
          return contender{
              "a call for each",
              [=, one = calls::matmul({1, side, side}).on("", {by_rows, b, by_rows}).run] {
                for (std::size_t r = 0; r < rows; ++r) one();
              }};
        });
      }
    }
  }
  shaped("awkward shapes", calls::matmul({1, 30000, 2}), {by_rows, by_rows, by_rows},
         [] { return usual(calls::matmul({1, 30000, 1}), "one column"); });
  shaped("awkward shapes", calls::matmul({4096, 2, 2, 2}), layouts(3),
         [] { return usual(calls::matmul({8192, 2, 2}), "one product"); });
  for (const shape& sizes :
       {shape{1024, 1024, 1024}, shape{512, 3072, 768}, shape{2048, 768, 3072}}) {
    for (const layouts& given : {layouts(3), layouts{by_rows, by_columns, by_rows},
                                 layouts{by_rows, by_rows, by_columns}}) {
      shaped(given[2].order.empty() ? "unpacked" : "unpacked to a transposed output",
             calls::matmul(sizes), given,
             [=] { return usual(calls::packed_matmul(sizes), "packed"); });
    }
  }
  return cases;
}

}  // namespace bench::suites
