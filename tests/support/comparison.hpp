// Exact comparisons that report the first difference rather than two whole tensors.
#pragma once

#include "support/types.hpp"

namespace test {

void require_identical(const integers& actual, const integers& expected);

// Compares bits, so -0 differs from 0.
void require_identical(const floats& actual, const floats& expected);

}  // namespace test
