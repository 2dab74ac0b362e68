// The model benchmark's table of speeds, and its CSV file.
#pragma once

#include "model/settings.hpp"

namespace bench::model {

// Times each of s.formats. `tokens` has at least s.prompt + s.steps elements.
void print_speeds(const settings& s, text tokens);

}  // namespace bench::model
