// 4-bit weights against MatMulNBits, and 4-bit and blocked conversions.
#include <fmt/core.h>

#include <map>

#include "data/layers.hpp"
#include "data/synthetic.hpp"
#include "harness/options.hpp"
#include "peers/peers.hpp"
#include "subject/subject.hpp"
#include "suites/suites.hpp"

namespace bench::suites {
namespace {

tensor gaussian_floats(const shape& dims) { return random_quantization(dims, std::nullopt).input; }

const std::map<std::string, shape> large_layers{{"4096x4096", {4096, 4096}},
                                                {"4096x11008", {4096, 11'008}}};

blocked_layer make_problem(const std::string& layer, std::size_t block_size, std::size_t rows) {
  if (!large_layers.contains(layer)) {
    const bench::layer real = load_layer(options().layers, layer, rows);
    blocked_layer p = quantize_in_blocks(real.weights, block_size);
    p.x = real.activations;
    return p;
  }
  static std::map<std::pair<std::string, std::size_t>, blocked_layer> made;
  blocked_layer& p = made[{layer, block_size}];
  if (p.codes.data() == nullptr)
    p = quantize_in_blocks(gaussian_floats(large_layers.at(layer)), block_size);
  p.x = gaussian_floats({rows, large_layers.at(layer)[0]});
  return p;
}

race layer_race(const blocked_layer& p) {
  race result{.subject = subject::run_layer(p),
              .peers = {ort::matmul_nbits(p, 0), ort::matmul_nbits(p, 4)},
              .expected = reference_blocked_layer(p),
              .work = 2 * static_cast<double>(p.x.size() * p.outputs()),
              .unit = "GOPS"};
  const contender& level_4 = result.peers[1];
  level_4.run();
  const tensor wanted = float_product(p);
  result.note = fmt::format("error {:.3f}x level 4's",
                            rms_difference(result.expected, wanted) /
                                rms_difference(sampled_rows(level_4.result()), wanted));
  // Their float sums have orders of their own, so there are no bits to compare.
  for (contender& peer : result.peers) peer.result = {};
  if (p.x.rows() == 1) {
    result.yardsticks.push_back(
        memory_read({dtype::u8, {p.codes.size_bytes() + p.scales.size_bytes()}}));
  }
  return result;
}

race conversion_race(const blocked_conversion& c, bool quantizes) {
  return {.subject = subject::convert(c, quantizes),
          .peers = {ort::convert(c, quantizes)},
          .expected = quantizes ? c.codes : c.restored,
          .work = static_cast<double>(c.reals.size()),
          .unit = "Gelem/s"};
}

}  // namespace

case_list blocked() {
  case_list cases;
  for (const std::size_t rows : shape{1, 8, 128, 512}) {
    for (const std::size_t block_size : shape{32, 128}) {
      for (const char* layer : {"gpt2.0.qkv", "gpt2.1.attn_out", "gpt2.2.ffn_up", "gpt2.4.ffn_down",
                                "4096x4096", "4096x11008"}) {
        const std::string group = fmt::format("block_{}/{}", block_size, rows);
        cases.push_back({fmt::format("blocked/{}/{}", layer, group), group,
                         [=] { return layer_race(make_problem(layer, block_size, rows)); }});
      }
    }
  }
  return cases;
}

case_list blocked_conversions() {
  struct form {
    const char* name;
    dtype type;
    std::size_t axis, block_size;
  };
  case_list cases;
  for (const bool quantizes : {true, false}) {
    const char* const group = quantizes ? "quantize" : "dequantize";
    for (const form& f :
         {form{"u4_per_tensor", dtype::u4, 0, 0}, form{"u4_first_axis", dtype::u4, 0, 32},
          form{"u4_last_axis", dtype::u4, 1, 32}, form{"u8_first_axis", dtype::u8, 0, 32},
          form{"u8_last_axis", dtype::u8, 1, 32}}) {
      for (const std::size_t side : shape{256, 2048}) {
        cases.push_back({fmt::format("blocks/{0}/{1}x{1}/{2}", f.name, side, group), group, [=] {
                           return conversion_race(
                               make_blocked_conversion(gaussian_floats({side, side}), f.type,
                                                       f.axis, f.block_size),
                               quantizes);
                         }});
      }
    }
  }
  return cases;
}

}  // namespace bench::suites
