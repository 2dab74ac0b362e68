// Weights as a GGUF file holds them.
#pragma once

#include "data/tensor.hpp"

namespace bench {

struct gguf_matrix {
  int type = 0;  // as GGUF numbers them
  std::size_t k = 0, n = 0;
  tensor bytes;  // N rows of K values
};

}  // namespace bench
