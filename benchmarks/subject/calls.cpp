#include "subject/calls.hpp"

#include <fmt/core.h>

#include "subject/adapt.hpp"

namespace bench::subject {

contender call::on(const std::string& label, const std::vector<arrangement>& layouts) const {
  std::vector<arranged> held;
  views all;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    all.push_back(held.emplace_back(operands[i].type, operands[i].dims, layouts[i]).view());
  }
  return {label, [run = run, held, all] { run(all); },
          [run = run, result = result, held, all] {
            run(all);
            return result ? result() : held.back().bits();
          }};
}

namespace calls {
namespace {

using enum qarith::dtype;
using qarith::quantized;

const qarith::any_encoding activations(uint8, 0.03f, 128), outputs(uint8, 0.07f, 120);

std::string describe(const char* what, qarith::dtype from, qarith::dtype to, const shape& dims,
                     qarith::grouping groups) {
  const std::string grouped =
      groups.whole() ? ""
      : groups.block_size() == 0
          ? fmt::format("_axis{}", groups.axis())
          : fmt::format("_axis{}_blocks{}", groups.axis(), groups.block_size());
  return fmt::format("{}_{}_{}{}/{}", what, qarith::name(from), qarith::name(to), grouped,
                     name(dims));
}

qarith::any_encoding encoding_for(qarith::dtype codes, const shape& dims, qarith::grouping groups) {
  return qarith::calibrate(codes, qarith::scheme::asymmetric, arranged(float32, dims, {}).view(),
                           groups);
}

tensor scales_of(const qarith::any_encoding& e) {
  tensor scales(dtype::f32, {e.scales().size()});
  std::ranges::copy(e.scales(), scales.as<float>().begin());
  return scales;
}

// The shapes of a, b and y.
std::array<shape, 3> factors(const shape& sizes) {
  std::array<shape, 3> dims{sizes, sizes, sizes};
  dims[0].pop_back();
  dims[1].erase(dims[1].end() - 3);
  dims[2].erase(dims[2].end() - 2);
  return dims;
}

}  // namespace

call quantize(qarith::dtype reals, qarith::dtype codes, const shape& dims,
              qarith::grouping groups) {
  return {describe("quantize", reals, codes, dims, groups),
          {{reals, dims}, {codes, dims}},
          [e = encoding_for(codes, dims, groups)](const views& v) {
            qarith::quantize_linear(v[0], e, v[1], context());
          }};
}

call dequantize(qarith::dtype codes, qarith::dtype reals, const shape& dims,
                qarith::grouping groups) {
  return {describe("dequantize", codes, reals, dims, groups),
          {{codes, dims}, {reals, dims}},
          [e = encoding_for(codes, dims, groups)](const views& v) {
            qarith::dequantize_linear(v[0], e, v[1], context());
          }};
}

call fill_zero(const shape& dims, qarith::grouping groups) {
  return {describe("fill_zero", uint8, uint8, dims, groups),
          {{uint8, dims}},
          [e = encoding_for(uint8, dims, groups)](const views& v) {
            qarith::fill_zero(quantized(v[0], e), context());
          }};
}

call calibrate(const shape& dims, qarith::grouping groups) {
  const auto found = std::make_shared<qarith::any_encoding>();
  return {describe("calibrate", float32, uint8, dims, groups),
          {{float32, dims}},
          [=](const views& v) {
            *found = qarith::calibrate(uint8, qarith::scheme::asymmetric, v[0], groups, context());
          },
          [=] { return scales_of(*found); }};
}

call observe(const shape& dims) {
  const auto seen = std::make_shared<qarith::range_observer>();
  return {"observe/" + name(dims),
          {{float32, dims}},
          [=](const views& v) { seen->observe(v[0], context()); },
          [=] { return filled(dtype::f32, {}, seen->percentile(100).high); }};
}

call dynamic_quantize(const shape& dims, bool by_row) {
  return {(by_row ? "dynamic_rows/" : "dynamic/") + name(dims),
          {{float32, dims}, {uint8, dims}},
          [=](const views& v) {
            if (by_row) qarith::dynamic_quantize_rows(v[0], v[1], context());
            if (!by_row) qarith::dynamic_quantize_linear(v[0], v[1], context());
          }};
}

call quantize_weights(qarith::dtype codes, const shape& dims, qarith::grouping groups) {
  const auto made = std::make_shared<qarith::quantized_tensor<qarith::any_type>>();
  return {describe("quantize_weights", float32, codes, dims, groups),
          {{float32, dims}},
          [=](const views& v) {
            *made = qarith::quantize_weights(codes, v[0], {.groups = groups}, context());
          },
          [=] {
            const tensor reals(dtype::f32, dims);
            qarith::dequantize_linear(*made, view_of<float>(reals));
            return reals;
          }};
}

call requantize(const shape& dims) {
  return {"requantize/" + name(dims), {{int32, dims}, {uint8, dims}}, [](const views& v) {
            qarith::requantize(v[0], activations, activations, quantized(v[1], outputs), context());
          }};
}

call add(const shape& dims, bool multiplies) {
  return {(multiplies ? "mul/" : "add/") + name(dims),
          {{uint8, dims}, {uint8, dims}, {uint8, dims}},
          [=](const views& v) {
            const auto a = quantized(v[0], activations), b = quantized(v[1], outputs),
                       y = quantized(v[2], outputs);
            multiplies ? qarith::qlinear_mul(a, b, y, context())
                       : qarith::qlinear_add(a, b, y, context());
          }};
}

call table(const shape& dims) {
  return {"table/" + name(dims),
          {{uint8, dims}, {uint8, dims}},
          [f = qarith::lookup_table(activations, outputs, [](float x) { return x * x; })](
              const views& v) { f(v[0], v[1], context()); }};
}

call matmul(const shape& sizes, qarith::dtype output) {
  const auto [a, b, y] = factors(sizes);
  return {(output == int32 ? "matmul_integer/" : "qlinear_matmul/") + name(sizes),
          {{uint8, a}, {int8, b}, {output, y}},
          [=](const views& v) {
            const auto left = quantized(v[0], activations),
                       right = quantized(v[1], qarith::any_encoding(int8, 1e-3f));
            output == int32
                ? qarith::matmul_integer(left, right, v[2], context())
                : qarith::qlinear_matmul(left, right, quantized(v[2], outputs), context());
          }};
}

call packed_matmul(const shape& sizes) {
  const auto [a, b, y] = factors(sizes);
  return {"packed_matmul/" + name(sizes),
          {{uint8, a}, {int32, y}},
          [w = qarith::packed_weights(arranged(int8, b, {}).view(), context())](const views& v) {
            qarith::matmul_integer(v[0], w, v[1], {.a_zero_point = 128}, context());
          }};
}

call linear(const shape& sizes, qarith::dtype weights) {
  const auto [x, w, y] = factors(sizes);
  const qarith::grouping groups = weights == int4 ? qarith::by_block(0, 32) : qarith::by_axis(1);
  return {fmt::format("linear_{}/{}", qarith::name(weights), name(sizes)),
          {{float32, x}, {float32, y}},
          [layer = qarith::linear(qarith::quantize_weights(weights, arranged(float32, w, {}).view(),
                                                           {.groups = groups}),
                                  context())](const views& v) { layer(v[0], v[1], context()); }};
}

call conv(const shape& image, std::size_t kernel, std::size_t filters) {
  const arranged w(int8, {filters, image[1], kernel, kernel}, {});
  const std::size_t pad = kernel / 2;
  return {fmt::format("conv_{0}x{0}_to_{1}/{2}", kernel, filters, name(image)),
          {{uint8, image}, {uint8, {image[0], filters, image[2], image[3]}}},
          [layer = qarith::conv(quantized(w.view(), qarith::any_encoding(int8, 1e-3f)),
                                {.pads = {pad, pad, pad, pad}}, context())](const views& v) {
            layer(quantized(v[0], activations), quantized(v[1], outputs), context());
          },
          {},
          {{0, 2, 3, 1}}};
}

call max_pool(const shape& image) {
  return {"max_pool/" + name(image),
          {{uint8, image}, {uint8, {image[0], image[1], image[2] / 2, image[3] / 2}}},
          [](const views& v) {
            qarith::max_pool(quantized(v[0], activations), quantized(v[1], activations),
                             {.kernel_shape = {2, 2}, .strides = {2, 2}}, context());
          },
          {},
          {{0, 2, 3, 1}}};
}

}  // namespace calls
}  // namespace bench::subject
