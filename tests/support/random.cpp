#include "support/random.hpp"

#include <bit>
#include <limits>

#include "oracle/operators.hpp"

namespace test {
namespace {

using limits = std::numeric_limits<float>;
constexpr std::array special_values{0.0f,
                                    -0.0f,
                                    limits::infinity(),
                                    -limits::infinity(),
                                    limits::quiet_NaN(),
                                    limits::max(),
                                    limits::lowest(),
                                    limits::denorm_min()};

float float_with_bits(std::int64_t bits) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
}

}  // namespace

std::int64_t generator::integer(std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(high - low + 1));
}

std::size_t generator::size(std::size_t low, std::size_t high) {
  return low + static_cast<std::size_t>(engine_() % (high - low + 1));
}

float generator::any_float() { return float_with_bits(integer(0, UINT32_MAX)); }

float generator::scale() {
  constexpr std::int64_t binade = 1 << 23;
  const std::int64_t sign = integer(0, 3) == 0 ? 256 * binade : 0;
  switch (integer(0, 15)) {
    case 0:
      return float_with_bits(sign + integer(1, 255 * binade - 1));
    case 1:
    case 2:
      return float_with_bits(sign + integer(115, 135) * binade);
    default:
      return float_with_bits(sign + integer(115 * binade, 135 * binade));
  }
}

integers generator::codes(code_type type, const dimensions& shape) {
  integers result = filled(shape, 0);
  for (std::int64_t& code : result.values) {
    code = integer(0, 3) == 0 ? pick(std::array{type.min, type.max}) : integer(type.min, type.max);
  }
  return result;
}

parameters generator::encoding(code_type type, std::size_t entries, int axis) {
  parameters result{std::vector<float>(entries), {}, axis};
  for (float& entry : result.scales) entry = scale();
  if (type != s32) result.zero_points = codes(type, {entries}).values;
  return result;
}

floats generator::activations(const dimensions& shape) {
  floats result{shape, std::vector<float>(element_count(shape))};
  const std::int64_t centre = integer(-(1 << 20), 1 << 20);
  for (float& x : result.values) {
    std::int64_t sum = centre;
    for (int i = 0; i < 4; ++i) sum += integer(-(1 << 20), 1 << 20);
    x = static_cast<float>(sum) / (1 << 20);
  }
  return result;
}

parameters generator::moderate_encoding(code_type type, float typical, std::size_t entries,
                                        int axis) {
  parameters result = encoding(type, entries, axis);
  for (float& entry : result.scales) {
    entry = float_with_bits(std::bit_cast<std::uint32_t>(typical) + integer(-(1 << 23), 1 << 23));
    if (integer(0, 7) == 0) entry = -entry;
  }
  return result;
}

floats generator::reals(const dimensions& shape, const parameters& scales) {
  // Dequantizing ones gives each element its own scale.
  floats result =
      oracle::dequantize(filled(shape, 1), {scales.scales, {}, scales.axis, scales.block_size});
  // Kernels leave their fast path for a whole vector when one lane is awkward, so some tensors
  // must have few such lanes.
  const std::int64_t rarity = pick(std::array{8, 400});
  for (float& x : result.values) {
    const std::int64_t kind = integer(0, rarity);
    if (kind == 0) {
      x = pick(special_values);
    } else if (kind == 1) {
      x = any_float();
    } else if (kind < 7) {
      const float tie = x * (static_cast<float>(integer(-260, 260)) + 0.5f);
      x = float_with_bits(std::bit_cast<std::uint32_t>(tie) + integer(-2, 2));
    } else {
      x *= static_cast<float>(integer(-270 * 4096LL, 270 * 4096LL)) / 4096;
    }
  }
  return result;
}

}  // namespace test
