// The model's inputs: read from files where there are any, and made up for the rest.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "runtime.hpp"

namespace check {

struct input_options {
  std::vector<std::string> files;                           // FILE, NAME=FILE or FOLDER
  std::map<std::string, std::int64_t> lengths;              // by the name of a symbolic dimension
  std::map<std::string, std::vector<std::int64_t>> shapes;  // by the name of an input
  std::map<std::string, double> fills;                      // by the name of an input
  std::uint32_t seed = 0;
};

// Prints a line for each. Throws if a file or an option does not fit the model.
named_values make_inputs(const runtime& ort, input_options options);

}  // namespace check
