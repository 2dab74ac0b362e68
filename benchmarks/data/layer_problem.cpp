#include "data/layer_problem.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace bench {
namespace {

// Calls write(i, accumulator, a_scale * b_scale) for each output of a's rows.
template <class Write>
void for_each_sum(const scaled_operand& a, const scaled_operand& b, Write write) {
  const tensor sums = reference_product({a.values, b.values});
  for (std::size_t i = 0; i < sums.size(); ++i) {
    write(i, static_cast<float>(sums.as<std::int32_t>()[i]),
          a.scales.as<float>()[0] * b.scales.as<float>()[i % sums.columns()]);
  }
}

void write_floats(const scaled_operand& a, const layer_problem& p, std::span<float> y) {
  for_each_sum(a, p.b, [&](std::size_t i, float sum, float scale) {
    y[i] = sum * scale + p.bias.as<float>()[i % p.bias.size()];
  });
}

}  // namespace

const char* name(layer_form form) {
  return std::array{"per_row", "per_tensor", "codes"}[static_cast<std::size_t>(form)];
}

layer_problem make_layer_problem(const layer& real, layer_form form) {
  layer_problem p{layer_form::per_tensor, real.activations, real.bias,
                  quantize_activations(real.activations),
                  quantize_weights(real.weights, weight_scales::per_channel)};
  if (form == layer_form::codes) {
    const scaled_operand y = quantize_activations(reference_layer(p));
    p.y_scale = y.scales.as<float>()[0];
    p.y_zero_point = y.values.zero_point;
  }
  p.form = form;
  return p;
}

tensor reference_layer(const layer_problem& p) {
  tensor y = p.make_output();
  if (p.form == layer_form::per_tensor) write_floats(p.a, p, y.as<float>());
  for (std::size_t i = 0; p.form == layer_form::per_row && i < p.x.rows(); ++i) {
    const tensor row(dtype::f32, {1, p.x.columns()});
    std::ranges::copy(p.x.as<float>().subspan(i * row.size(), row.size()), row.as<float>().begin());
    write_floats(quantize_activations(row), p, y.as<float>().subspan(i * y.columns()));
  }
  if (p.form != layer_form::codes) return y;
  for_each_sum(p.a, p.b, [&](std::size_t i, float sum, float scale) {
    const float code = std::rint(sum * (scale / p.y_scale)) + static_cast<float>(p.y_zero_point);
    y.as<std::uint8_t>()[i] = static_cast<std::uint8_t>(std::clamp(code, 0.0f, 255.0f));
  });
  return y;
}

}  // namespace bench
