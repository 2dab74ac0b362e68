// Works out which scale belongs to each of a caller's accumulators. The operands' shapes are not
// given, so it tries every shape that could have made the sums, and needs all that fit to agree.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../options.hpp"
#include "binding.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// numpy.matmul drops the axis M from the result if a is a vector, and N if b is.
enum class dropped_axis : std::uint8_t { none, m, n };

// The layout as [..., M, N], with what was dropped put back as axes of length 1.
inline layout with_both_axes(const layout& l, dropped_axis dropped) {
  if (dropped == dropped_axis::none) return l;
  shape dims = l.dims;
  shape strides = l.strides;
  do {
    dims.push_back(1);
    strides.push_back(0);
  } while (dims.rank() < 2);
  const layout longer = strided(dims, strides);
  return dropped == dropped_axis::m ? transposed_layout(longer) : longer;
}

// Finds the shape of an operand's entries, in a form that broadcasts over the [..., M, N] result.
// False if they fit no operand that is constant along K.
QARITH_IF_USED
QARITH_SETUP bool find_entries(const char* operation, const shape& result, dropped_axis dropped,
                               along side, const parameters& values, shape& entries) {
  const bool rows = side == along::rows;
  if (dropped == (rows ? dropped_axis::m : dropped_axis::n)) return false;  // a vector is all K
  const std::size_t rank = result.rank();
  const std::size_t k_axis = rank - (rows ? 1 : 2);
  const std::size_t own_axis = rank - (rows ? 2 : 1);
  bool found = false;
  // The operand has the result's axes from `first` on.
  for (std::size_t first = 0; first + 2 <= rank; ++first) {
    const std::size_t axis =
        static_cast<std::size_t>(values.axis) + (values.axis < 0 ? rank : first);
    if (axis < first || axis >= rank || (axis == k_axis) != (values.block_size != 0)) continue;
    // Blocks have an entry at each index of the batch axes, except those where the operand has
    // length 1 and was broadcast. `ones` has a bit for each of those.
    const std::size_t choices = values.block_size != 0 ? std::size_t{1} << (rank - 2 - first) : 1;
    for (std::size_t ones = 0; ones < choices; ++ones) {
      shape all;
      shape own;
      for (std::size_t i = 0; i < rank; ++i) {
        const bool varies = values.block_size == 0 ? i == axis
                            : i + 2 >= rank        ? i == own_axis
                                                   : i >= first && (ones >> (i - first) & 1) == 0;
        all.push_back(varies ? result[i] : 1);
        if (i >= first) own.push_back(all[i]);
      }
      const bool stated = values.block_size != 0 && values.scale_dims != nullptr;
      if (stated ? *values.scale_dims != own : row_major(all).size != values.count) continue;
      if (found && all != entries) {
        fail(operation,
             {"the scales of ", rows ? "a" : "b", " fit accumulators of shape ", result.dims(),
              " both as ", entries.dims(), " and as ", all.dims(), ", so axis ", values.axis,
              " is ambiguous: count it from the back, and give blocked scales their shape"});
      }
      entries = all;
      found = true;
    }
  }
  return found;
}

// Describes the accumulators as p.a, with the scales of the operands that made them. Those of rank
// 2 and up are always [..., M, N], and the others are the result of a product with a vector. If
// [B, M] could also be a batch times a vector, B = M would silently select the other axis.
QARITH_IF_USED
[[gnu::noinline]] void bind_accumulators(product& p, const tensor& sums, const tensor& y,
                                         const parameters& a, const parameters& b,
                                         const bias_values& bias) {
  check_made(p.operation, a);
  check_made(p.operation, b);
  const char* misfit = nullptr;
  for (const dropped_axis dropped : {dropped_axis::none, dropped_axis::m, dropped_axis::n}) {
    if ((dropped == dropped_axis::none) != (sums.rank() >= 2)) continue;
    const layout from = with_both_axes(*sums.layout, dropped);
    const shape& dims = from.dims;
    shape entries[2];
    const bool a_fits =
        a.count == 1 || find_entries(p.operation, dims, dropped, along::rows, a, entries[0]);
    const bool b_fits =
        b.count == 1 || find_entries(p.operation, dims, dropped, along::columns, b, entries[1]);
    if (!a_fits || !b_fits) {
      if (misfit == nullptr) misfit = a_fits ? "b" : "a";
      continue;
    }
    // A bias of one value may be that of a vector b.
    if (dropped != dropped_axis::n && bias.size == 1 && dims[dims.rank() - 1] != 1 &&
        b.count == 1 && sums.rank() == 1) {
      continue;
    }
    shape left = dims;
    left[dims.rank() - 1] = 0;
    bind_shapes(p, left, {0, dims[dims.rank() - 1]});
    const layout to = with_both_axes(*y.layout, dropped);
    bind_matrix(p, {sums.data, sums.type, &from}, along::rows, p.a);
    bind_matrix(p, {y.data, y.type, &to}, along::rows, p.y);
    if (p.n == 1) p.a.strides.column = p.y.strides.column = 1;
    for (const along side : {along::rows, along::columns}) {
      const parameters& values = side == along::rows ? a : b;
      if (values.count == 0) continue;
      parameters_on(p, side).scales = values.scales;
      if (values.count == 1) continue;
      set_strides(p, row_major(entries[side == along::rows ? 0 : 1]), side,
                  parameters_on(p, side).scale_strides);
    }
    return;
  }
  const parameters& values = *misfit == 'a' ? a : b;
  fail(p.operation,
       {"the ", values.count, " scales of ", misfit, " on axis ", values.axis,
        " do not fit accumulators of shape ", sums.dims().dims(),
        ": they may vary by row of a or by column of b, but not along K",
        sums.rank() < 2
            ? ""
            : ". Accumulators of rank 2 and up are [..., M, N]: view those of a batch times a "
              "vector as [B, M, 1], and those of a vector times a batch as [B, 1, N]"});
}

}  // namespace qarith::detail::inline QARITH_BUILD
