// The 8-bit matrix product for AVX2, which has no exact dot-product instruction for bytes. It has
// three loops, and chooses one for each tile of four rows of A by looking at the codes:
//   short_sum_loop.inl  sums in 16 bits: the fastest, but it needs a proof that none overflows
//   widening_loop.inl   widens both operands to 16 bits: exact for any codes, for 2 to 4 rows
//   digit_loop.inl      splits A's codes into 4-bit digits: exact for any codes, for 1 row
// tile_planner.inl makes the choice, and product.inl runs the loops. Each file below needs some of
// those before it.

// clang-format off
#include "notes.inl"
#include "four_rows.inl"
#include "tile_plan.inl"
#include "tile_costs.inl"
#include "short_sum_limits.inl"
#include "short_sum_proof.inl"
#include "short_sum_loop.inl"
#include "widening_operands.inl"
#include "widening_loop.inl"
#include "digit_loop.inl"
#include "channel_means.inl"
#include "tile_planner.inl"
#include "product.inl"
// clang-format on
