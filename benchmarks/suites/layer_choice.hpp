// Which real layers the suites run.
#pragma once

#include <string>
#include <vector>

#include "data/layers.hpp"
#include "harness/options.hpp"

namespace bench {

// Every kind of layer in both models, from early, middle and late blocks.
inline std::vector<std::string> spread_of_layers() {
  if (options().all_layers) return list_layers(options().layers);
  return {"minilm.0.query",  "minilm.0.ffn_down", "minilm.1.key",      "minilm.2.value",
          "minilm.2.ffn_up", "minilm.3.attn_out", "minilm.4.ffn_down", "minilm.5.ffn_up",
          "gpt2.0.qkv",      "gpt2.0.ffn_down",   "gpt2.1.attn_out",   "gpt2.2.ffn_up",
          "gpt2.3.qkv",      "gpt2.4.attn_out",   "gpt2.4.ffn_down",   "gpt2.5.ffn_up"};
}

// For suites that multiply the cases along another dimension.
inline std::vector<std::string> few_layers() {
  if (options().all_layers) return list_layers(options().layers);
  return {"minilm.0.query", "minilm.4.ffn_down", "gpt2.1.attn_out", "gpt2.2.ffn_up"};
}

}  // namespace bench
