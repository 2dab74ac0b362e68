// How far two right implementations may differ, where ONNX does not fix their float steps.
#pragma once

#include <cstddef>
#include <functional>
#include <qarith/qarith.hpp>

#include "compare.hpp"
#include "node.hpp"

namespace check {

using output_codes = qarith::quantized_view<qarith::any_type, qarith::any_encoding>;
using code_writer = std::function<void(const output_codes&)>;

// One code where the unrounded result is next to a tie, and none elsewhere.
leeway near_ties(const operand& observed, const code_writer& replay);

// The last bits of the largest value, since a bias may cancel most of a product.
leeway last_bits(const qarith::const_any_view& observed);

// What a blocked layer's result owes to the rounding of x to `input_bits`. With 8, both sides are
// taken to round x, and so to differ only at ties.
leeway input_rounding(const qarith::const_any_view& x, const qarith::block_weights& w,
                      std::size_t input_bits, const qarith::const_any_view& observed);

}  // namespace check
