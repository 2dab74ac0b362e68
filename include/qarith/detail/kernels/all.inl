// Every kernel that does not depend on the dot-product unit, in the order that they need.

// clang-format off
#include "partial.inl"
QARITH_SIMPLE_BEGIN
#include "parameter_walks.inl"
#include "small_floats.inl"
#include "quantize.inl"
#include "quantize_half_precision.inl"
#include "dequantize.inl"
#include "pack_rows.inl"
#include "pack_columns.inl"
#include "ranges.inl"
#include "transpose.inl"
#include "nibbles.inl"
QARITH_SIMPLE_END
#include "quantize_rows.inl"
#include "quantize_blocks.inl"
#include "epilogues.inl"
#include "arithmetic.inl"
#include "pools.inl"
#include "windows.inl"
#include "winograd.inl"
// clang-format on
