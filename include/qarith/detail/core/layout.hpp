// Where each element of a tensor lies in memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../types.hpp"
#include "memory.hpp"

namespace qarith::detail {

// The call that last permuted a view's axes. Strides alone cannot tell: those of one channel are
// the same in both image layouts, and a transposed batch has those of a channels-last 1-D image.
enum class axis_permutation : std::uint8_t { none, channels_last, transposed };

struct layout {
  shape dims;
  shape strides;           // in elements
  std::size_t size = 1;    // elements
  std::size_t reach = 1;   // from the first element to just past the last
  bool dense = true;       // row-major with no gaps
  bool shapeless = false;  // a plain range: as an output it takes the result's shape
  axis_permutation permutation = axis_permutation::none;
};

inline namespace QARITH_BUILD {

// No tensor has more elements, so that its bytes fit in size_t and its bits in 64 bits.
inline constexpr auto max_elements =
    static_cast<std::size_t>(least<std::uint64_t>(SIZE_MAX / 4, UINT64_MAX / 32));

// Whether a * b is at most `limit`. Factors of under half a word need no division.
constexpr bool product_fits(std::size_t a, std::size_t b, std::size_t limit) {
  return (a | b) >> (4 * sizeof(std::size_t)) == 0 ? a * b <= limit : b == 0 || a <= limit / b;
}

// For views that users make, whose shapes are often known when compiling.
QARITH_INLINE constexpr layout inline_row_major(const shape& dims) {
  layout l{.dims = dims, .strides = dims};
  std::size_t nonzero = 1;  // an empty tensor's other dimensions must not overflow either
  for (std::size_t i = dims.rank(); i-- > 0;) {
    l.strides[i] = l.size;
    l.size *= dims[i];
    if (!product_fits(nonzero, dims[i], max_elements)) {
      fail("view", {"the size of shape ", dims.dims(), " overflows size_t"});
    }
    nonzero *= most(dims[i], 1);
  }
  l.reach = l.size;
  return l;
}

[[gnu::noinline]] constexpr layout row_major(const shape& dims) { return inline_row_major(dims); }

[[gnu::noinline]] constexpr layout strided(const shape& dims, const shape& strides) {
  if (strides.rank() != dims.rank()) {
    fail("view", {"strides ", strides.dims(), " need one entry for each axis of ", dims.dims()});
  }
  layout l = row_major(dims);
  if (l.size == 0) return l;
  l.reach = 1;
  for (std::size_t i = 0; i < dims.rank(); ++i) {
    if (dims[i] == 1) continue;  // its stride is never used
    if (!product_fits(strides[i], dims[i] - 1, max_elements - l.reach)) {
      fail("view", {"shape ", dims.dims(), " with strides ", strides.dims(), " overflows size_t"});
    }
    l.reach += (dims[i] - 1) * strides[i];
    l.dense = l.dense && strides[i] == l.strides[i];
    l.strides[i] = strides[i];
  }
  return l;
}

// The distance between neighbours, if the elements in row-major order are evenly spaced. If they
// are not, `what` names them in the error.
[[gnu::noinline]] constexpr std::size_t even_step(const char* operation, const char* what,
                                                  const layout& l) {
  if (l.dense) return 1;
  for (std::size_t i = 0; i < l.dims.rank(); ++i) {
    if (l.dims[i] == l.size) return l.strides[i];
  }
  fail(operation, {what, " of shape ", l.dims.dims(), " with strides ", l.strides.dims(),
                   " must be a vector, or row-major with no gaps"});
}

constexpr void check_one_axis(const char* operation, const char* what, const layout& l) {
  for (const std::size_t length : l.dims.dims()) {
    if (length != 1 && length != l.size) {
      fail(operation, {what, " of shape ", l.dims.dims(), " must all lie along one axis"});
    }
  }
}

// even_step for elements that must all lie along one axis.
constexpr std::size_t vector_step(const char* operation, const layout& l) {
  check_one_axis(operation, "values", l);
  return even_step(operation, "values", l);
}

// Elements that are `step` apart, seen with these dimensions and strides.
[[gnu::noinline]] constexpr layout spaced(const shape& dims, shape strides, std::size_t step) {
  for (std::size_t i = 0; i < strides.rank(); ++i) {
    strides[i] = product_fits(strides[i], step, SIZE_MAX) ? strides[i] * step : SIZE_MAX;
  }
  return strided(dims, strides);
}

// Walks elements [first, first + total) in row-major order, as straight lines through memory. Each
// call is visit(how many came before, offset of the line, step along it, its length).
template <class Visit>
void for_each_line(const layout& l, std::size_t first, std::size_t total, Visit visit) {
  if (l.dense) return visit(0, first, 1, total);
  const std::size_t last = l.dims.rank() - 1;
  for (std::size_t done = 0; done < total;) {
    std::size_t offset = 0;
    for (std::size_t i = last + 1, rest = first + done; i-- > 0; rest /= l.dims[i]) {
      offset += rest % l.dims[i] * l.strides[i];
    }
    const std::size_t count = least(l.dims[last] - (first + done) % l.dims[last], total - done);
    visit(done, offset, l.strides[last], count);
    done += count;
  }
}

}  // namespace QARITH_BUILD
}  // namespace qarith::detail
