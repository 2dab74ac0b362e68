// qarith's audit of each peer's own output on real layers.
#include <fmt/core.h>

#include "subject/subject.hpp"
#include "suites/layer_choice.hpp"
#include "suites/races.hpp"
#include "suites/suites.hpp"

namespace bench::suites {
namespace {

template <class Problem>
race with_verdicts(race r, const Problem& problem) {
  for (const contender& peer : r.peers) {
    if (!peer.result) continue;
    peer.run();
    r.note += fmt::format("\n    {}: {}", peer.name, subject::verdict(problem, peer.result()));
  }
  return r;
}

}  // namespace

case_list audits() {
  constexpr std::size_t rows = 512;
  case_list cases;
  for (const std::string& name : few_layers()) {
    cases.push_back({fmt::format("audit/{}/product", name), "product", [=] {
                       const product p = quantize_layer(load_layer(options().layers, name, rows),
                                                        weight_scales::per_channel);
                       return with_verdicts(product_race(p), p);
                     }});
  }
  cases.push_back({"audit/gpt2.4.ffn_down/quantize", "quantize", [] {
                     const tensor x =
                         load_layer(options().layers, "gpt2.4.ffn_down", rows).activations;
                     const scaled_operand a = quantize_activations(x);
                     const conversion c{x, a.scales, a.values.zero_point};
                     return with_verdicts(conversion_race(c), c);
                   }});
  return cases;
}

}  // namespace bench::suites
