// For each kind of problem: who runs it, what is expected, and how its work is counted.
#pragma once

#include "data/conversion.hpp"
#include "data/layer_problem.hpp"
#include "data/product.hpp"
#include "harness/case.hpp"

namespace bench {

race product_race(const product& p);
race layer_race(const layer_problem& p);
race dynamic_race(const tensor& x, bool range_only);
race packing_race(const product& p);
race conversion_race(const conversion& c);

}  // namespace bench
