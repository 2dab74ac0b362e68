#include "data/conversion.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace bench {

tensor conversion::element_scales() const {
  const shape& dims = input.dims();
  std::size_t run = 1;
  for (std::size_t d = axis ? *axis + 1 : 0; d < dims.size(); ++d) run *= dims[d];

  tensor result(dtype::f32, dims);
  const auto all = result.as<float>();
  for (auto next = all.begin(); next != all.end();) {
    for (const float scale : scales.as<const float>()) next = std::fill_n(next, run, scale);
  }
  return result;
}

tensor reference_conversion(const conversion& c) {
  const tensor scales = c.element_scales();
  const auto zero = static_cast<float>(c.zero_point);
  tensor result = c.make_output();
  with_code_type(c.code_type, [&]<class Code>(Code) {
    using limits = std::numeric_limits<Code>;
    const auto quantize = [=](float x, float scale) {
      return static_cast<Code>(
          std::clamp<float>(std::rint(x / scale) + zero, limits::min(), limits::max()));
    };
    const auto dequantize = [=](Code q, float scale) { return (q - zero) * scale; };
    if (c.quantizes()) {
      std::ranges::transform(c.input.as<float>(), scales.as<float>(), result.as<Code>().begin(),
                             quantize);
    } else {
      std::ranges::transform(c.input.as<Code>(), scales.as<float>(), result.as<float>().begin(),
                             dequantize);
    }
  });
  return result;
}

}  // namespace bench
