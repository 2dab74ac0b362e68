#include "subject/adapt.hpp"
#include "subject/subject.hpp"

namespace bench::subject {
namespace {

using code = std::uint8_t;

// The closures hold `c` and `zero_points`, since views and encodings need not own their memory.
template <class Encoding>
contender convert_with(const conversion& c, const tensor& zero_points, const Encoding& e) {
  const tensor output = c.make_output();
  if (c.quantizes()) {
    return writing_to(output, "qarith",
                      [c, zero_points, e, x = view_of<const float>(c.input),
                       q = view_of<code>(output)] { qarith::quantize_linear(x, e, q, context()); });
  }
  return writing_to(
      output, "qarith",
      [c, zero_points, e, q = view_of<const code>(c.input), x = view_of<float>(output)] {
        qarith::dequantize_linear(q, e, x, context());
      });
}

}  // namespace

contender convert(const conversion& c) {
  const auto scales = c.scales.as<const float>();
  if (!c.axis) return convert_with(c, {}, qarith::encoding<code>{scales.front(), c.zero_point});
  const tensor zero_points = c.zero_points();
  const auto zeros = zero_points.as<const code>();
  return convert_with(c, zero_points,
                      qarith::per_axis<code>(static_cast<int>(*c.axis), scales, zeros));
}

}  // namespace bench::subject
