// The command line of the model benchmark.
#pragma once

#include <string>
#include <vector>

#include "model/engine.hpp"

namespace bench::model {

inline constexpr const char* model_name = "SmolLM2-135M-Instruct";

struct settings {
  machine on;
  std::string folder, csv;
  std::vector<std::string> formats{"Q4_0", "Q8_0", "Q4_K_M"};
  std::size_t prompt = 128, steps = 32;
  int rounds = 3;
  bool no_speed = false, no_divergence = false;

  std::string path(const std::string& format) const { return folder + "/" + format + ".gguf"; }
};

}  // namespace bench::model
