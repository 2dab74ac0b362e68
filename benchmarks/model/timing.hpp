// Times one model file on qarith, and on libllama with a search for its fastest settings.
#pragma once

#include <optional>
#include <vector>

#include "model/settings.hpp"

namespace bench::model {

// Prefill or decode, in its best round.
struct phase {
  double rate = 0;  // tokens a second
  double share_in_layers = 0;
};

struct timing {
  std::optional<libllama_settings> libllama;  // empty for qarith
  phase prefill = {}, decode = {};
  std::size_t weight_bytes = 0;
  double resident_bytes = 0;
  int round_count = 0;
};

using phase_selector = phase timing::*;

// Returns qarith's timing first, then one for each libllama setting that the search tried.
// `tokens` has at least s.prompt + s.steps elements.
std::vector<timing> time_engines(const settings& s, const std::string& path, text tokens);

// Returns the indices of libllama's timings, the fastest in the selected phase first.
std::vector<std::size_t> rank_baselines(std::span<const timing> timings, phase_selector selected);

}  // namespace bench::model
