// The encoding that quantize_weights chooses.
#pragma once

#include "oracle/tensor.hpp"

namespace oracle {

// Fills in the entries of `groups`, whose axis, block size and number of scales are given. `type`
// is the full range of the code type, and `codes` the part of it that may be used.
parameters weight_encoding(const floats& w, code_range type, code_range codes, bool symmetric,
                           parameters groups);

}  // namespace oracle
