// The loops that are built on a dot-product unit, in the order that they need.

// clang-format off
QARITH_SIMPLE_BEGIN
#include "tile.inl"
#include "block_steps.inl"
#include "block_tile.inl"
QARITH_SIMPLE_END
#include "pair_unit.inl"
#include "code_tile.inl"
#include "depthwise.inl"
// clang-format on
