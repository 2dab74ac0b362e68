// The command line.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace bench {

struct settings {
  std::string filter;
  std::string layers;
  std::string networks;
  std::string isa;
  std::string csv;
  std::vector<std::size_t> rows{128};
  int threads = 1;
  unsigned seed = 1;
  double seconds = 0.2;
  bool all_layers = false;
  bool verbose = false;
  bool list = false;
};

// Exits after --help or a bad flag.
void parse_options(int argc, char** argv);

const settings& options();

}  // namespace bench
