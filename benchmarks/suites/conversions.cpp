// Floats to uint8 and back, per tensor and along each kind of axis.
#include <fmt/core.h>

#include "data/synthetic.hpp"
#include "peers/peers.hpp"
#include "subject/subject.hpp"
#include "suites/races.hpp"
#include "suites/suites.hpp"

namespace bench::suites {
namespace {

struct layout {
  const char* name;
  shape dims;
  std::optional<std::size_t> axis;
};

// Layouts of about side * side elements.
std::vector<layout> layouts(std::size_t side) {
  const std::size_t size = side * side;
  const auto with_run = [&](std::size_t run) { return shape{size / run / 32, 32, run}; };
  return {{"per_tensor", {side, side}, std::nullopt},
          {"first_axis", {side, side}, 0},
          {"middle_axis", {8, side / 8, side}, 1},
          {"last_axis", {side, side}, 1},
          {"last_axis_of_3", {size / 3, 3}, 1},
          {"run_of_3", with_run(3), 1},
          {"run_of_9", with_run(9), 1},
          {"run_of_49", with_run(49), 1}};
}

race make_race(const layout& form, bool quantizes) {
  conversion c = random_quantization(form.dims, form.axis);
  if (!quantizes) c.input = reference_conversion(c);
  race result = conversion_race(c);
  if (quantizes && !c.axis && c.input.size() > 1 << 22)
    result.yardsticks.push_back(memory_read(c.input));
  if (c.axis) {
    const tensor one_scale = filled(dtype::f32, {}, c.scales.as<float>().front());
    result.yardsticks.push_back(subject::convert({c.input, one_scale, c.zero_point}));
    result.yardsticks.back().name = "per tensor";
  }
  return result;
}

case_list conversions(const char* suite, bool quantizes) {
  using size = std::pair<const char*, std::size_t>;
  case_list cases;
  for (const auto& [group, side] : {size{"4Ki", 64}, size{"64Ki", 256}, size{"16Mi", 4096}}) {
    for (const layout& form : layouts(side)) {
      cases.push_back({fmt::format("{}/{}/{}", suite, form.name, group), group,
                       [=] { return make_race(form, quantizes); }});
    }
  }
  return cases;
}

}  // namespace

case_list dynamic() {
  case_list cases;
  for (const char* group : {"quantize", "calibrate"}) {
    for (const std::size_t side : shape{64, 256, 4096}) {
      cases.push_back({fmt::format("dynamic/{0}x{0}/{1}", side, group), group, [=] {
                         return dynamic_race(random_quantization({side, side}, std::nullopt).input,
                                             std::string_view(group) == "calibrate");
                       }});
    }
  }
  return cases;
}

case_list quantize() { return conversions("quantize", true); }

case_list dequantize() { return conversions("dequantize", false); }

}  // namespace bench::suites
