#include "data/synthetic.hpp"

#include <algorithm>
#include <cmath>
#include <random>

namespace bench {
namespace {

constexpr float gaussian_deviation = 32;
// Off centre, so that no sign pair is spared the zero point's correction.
constexpr int activation_zero_point = 121;

// Values repeat after a long prime period, which makes hundreds of megabytes quick to fill.
template <class T, class Draw>
tensor generate(dtype type, const shape& dims, Draw draw) {
  constexpr std::size_t period = 1'048'573;
  tensor result(type, dims);
  const auto values = result.as<T>();
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = i < period ? static_cast<T>(draw()) : values[i - period];
  }
  return result;
}

operand random_operand(const shape& dims, distribution codes, int zero_point,
                       std::mt19937& engine) {
  std::normal_distribution<float> gaussian(static_cast<float>(zero_point), gaussian_deviation);
  std::uniform_int_distribution<long> uniform(0, 255);
  const auto draw = [&] {
    return codes == distribution::uniform ? uniform(engine)
                                          : std::clamp(std::lrint(gaussian(engine)), 0L, 255L);
  };
  return {generate<std::uint8_t>(dtype::u8, dims, draw), zero_point};
}

// Random floats seldom land where a reciprocal and a division round apart. A few values at
// halfway points expose such a peer at every size, and are too few to change anyone's speed.
void plant_ties(const conversion& c) {
  const tensor scales = c.element_scales();
  for (std::size_t i = 0; i < std::min<std::size_t>(32, c.input.size()); ++i) {
    c.input.as<float>()[i] = (static_cast<float>(3 * i) + 0.5f) * scales.as<float>()[i];
  }
}

}  // namespace

const char* name(distribution codes) {
  return codes == distribution::gaussian ? "gaussian" : "uniform";
}

product random_product(const shape& sizes, distribution codes, b_form form) {
  std::mt19937 engine;
  const shape a_dims(sizes.begin(), sizes.end() - 1);
  shape b_dims = sizes;
  b_dims.erase(b_dims.end() - 3);
  return {random_operand(a_dims, codes, activation_zero_point, engine),
          shifted(random_operand(b_dims, codes, 128, engine), dtype::s8), form};
}

conversion random_quantization(const shape& dims, std::optional<std::size_t> axis) {
  std::mt19937 engine;
  std::normal_distribution<float> value;
  std::uniform_real_distribution<float> scale(0.02f, 0.04f);
  conversion result{generate<float>(dtype::f32, dims, [&] { return value(engine); }),
                    generate<float>(dtype::f32, axis ? shape{dims[*axis]} : shape{},
                                    [&] { return scale(engine); }),
                    activation_zero_point, axis};
  plant_ties(result);
  return result;
}

}  // namespace bench
