#include <algorithm>

#include "subject/adapt.hpp"
#include "subject/subject.hpp"

namespace bench::subject {

using code = std::uint8_t;

contender run_layer(const layer_problem& p) {
  const tensor output = p.make_output();
  const auto weights = qarith::quantized(view_of<const std::int8_t>(p.b.values.codes),
                                         qarith::per_axis<std::int8_t>(1, p.b.scales.as<float>()));
  if (p.form == layer_form::codes) {
    const qarith::encoding<code> ea{p.a.scales.as<float>()[0], p.a.values.zero_point};
    const qarith::encoding<code> ey{p.y_scale, p.y_zero_point};
    return writing_to(
        output, "qarith",
        [p, layer = qarith::linear(weights, {}, context()),
         a = qarith::quantized(view_of<const code>(p.a.values.codes), ea),
         y = qarith::quantized(view_of<code>(output), ey)] { layer(a, y, {}, context()); });
  }
  const qarith::linear_call_options call{p.form == layer_form::per_row
                                             ? qarith::granularity::per_row
                                             : qarith::granularity::per_tensor};
  return writing_to(
      output, "qarith",
      [p, call, layer = qarith::linear(weights, {.bias = p.bias.as<float>()}, context()),
       x = view_of<const float>(p.x),
       y = view_of<float>(output)] { layer(x, y, call, context()); });
}

contender dynamic_quantize(const tensor& x) {
  const tensor output(dtype::u8, x.dims());
  return writing_to(output, "qarith",
                    [x, values = view_of<const float>(x), q = view_of<code>(output)] {
                      qarith::dynamic_quantize_linear(values, q, context());
                    });
}

// The result is checked by the range that it covers, since no peer has the same formula.
contender calibrate(const tensor& x) {
  const auto found = std::make_shared<qarith::encoding<code>>();
  return {"qarith",
          [x, found, values = view_of<const float>(x)] {
            *found = qarith::calibrate_asymmetric<code>(values, {}, context());
          },
          [x, found] {
            const auto [low, high] = std::ranges::minmax(x.as<const float>());
            const bool right =
                *found == qarith::calibrate_asymmetric<code>(qarith::real_range{low, high});
            return right ? quantize_activations(x).values.codes : tensor{};
          }};
}

}  // namespace bench::subject
