// One matrix product with its types erased: its sizes, and where its operands lie.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "../core/integers.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

inline constexpr std::size_t max_batch_rank = max_rank - 2;

// Strides, in elements, over [batch axes..., rows, columns]. A stride of 0 broadcasts.
struct matrix_strides {
  struct unbatched {};

  QARITH_INLINE matrix_strides(std::size_t row_stride, std::size_t column_stride)
      : batch{}, row(row_stride), column(column_stride) {}
  // For a new product, which has no batch axes yet. Clearing their strides would slow a small call,
  // so that is left to product::add_batch_axis. The union makes it legal to copy them unset.
  QARITH_INLINE explicit matrix_strides(unbatched /*tag*/) {}

  union {
    std::size_t batch[max_batch_rank];
  };
  std::size_t row = 0, column = 0;
};

// So many products of [m, k] by [k, n]. They are numbered in row-major order over the batch axes.
struct product_shape {
  std::size_t m = 0, k = 0, n = 0;
  std::size_t batches = 1, batch_rank = 0;
  std::size_t batch_dims[max_batch_rank] = {};

  // Where an element of one batch lies.
  [[nodiscard]] std::size_t offset(const matrix_strides& s, std::size_t batch, std::size_t row,
                                   std::size_t column) const {
    return row * s.row + column * s.column + (batch == 0 ? 0 : batch_offset(s, batch));
  }

  [[nodiscard, gnu::noinline]] std::size_t batch_offset(const matrix_strides& s,
                                                        std::size_t batch) const {
    std::size_t at = 0;
    std::size_t i = batch_rank - 1;
    for (; i > 0 && batch >= batch_dims[i]; batch /= batch_dims[i--]) {
      at += batch % batch_dims[i] * s.batch[i];
    }
    return at + batch * s.batch[i];
  }
};

inline constexpr float unit_scale = 1;

struct matrix_operand {
  std::byte* data = nullptr;
  dtype type = dtype::other;
  matrix_strides strides{matrix_strides::unbatched{}};
};

// The zero points and scales of a or of b. Each is one value, or an array with strides of its own.
struct operand_parameters {
  std::int32_t zero_point = 0;
  integers zero_points;
  matrix_strides zero_point_strides{matrix_strides::unbatched{}};
  const float* scales = &unit_scale;
  matrix_strides scale_strides{matrix_strides::unbatched{}};
};

// y = a * b.
struct product : product_shape {
  QARITH_INLINE explicit product(const char* name) : operation(name) {}

  template <class Visit>
  QARITH_INLINE void for_each_strides(Visit visit) {
    for (matrix_strides* s : {&a.strides, &b.strides, &y.strides, &a_parameters.zero_point_strides,
                              &a_parameters.scale_strides, &b_parameters.zero_point_strides,
                              &b_parameters.scale_strides}) {
      visit(*s);
    }
  }

  // Appends a batch axis, along which everything broadcasts until its stride is set.
  [[gnu::noinline]] void add_batch_axis(std::size_t length) {
    for_each_strides([axis = batch_rank](matrix_strides& s) { s.batch[axis] = 0; });
    batch_dims[batch_rank++] = length;
    batches *= length;
  }

  const char* operation;  // for error messages
  matrix_operand a, b, y;
  operand_parameters a_parameters, b_parameters;
  bool in_layer = false;  // so messages say x and the weights, not a and b
  bool swapped = false;   // see swap_operands
};

// Makes the product y' = b' * a', where ' transposes. Every result keeps its bits, since the scales
// of a and b only ever meet in one multiplication.
[[gnu::noinline]] inline void swap_operands(product& p) {
  std::swap(p.m, p.n);
  std::swap(p.a, p.b);
  std::swap(p.a_parameters, p.b_parameters);
  p.for_each_strides([](matrix_strides& s) { std::swap(s.row, s.column); });
  if (p.n == 1) p.y.strides.column = 1;
  p.swapped = true;
}

// Merges the batches into one taller product if they share one b and their rows are evenly spaced.
[[gnu::noinline]] inline void fold_batches_into_rows(product& p) {
  matrix_strides* const by_row[] = {&p.a.strides, &p.y.strides, &p.a_parameters.zero_point_strides,
                                    &p.a_parameters.scale_strides};
  for (; p.batch_rank > 0; --p.batch_rank) {
    const std::size_t axis = p.batch_rank - 1;
    const std::size_t dim = p.batch_dims[axis];
    if (dim == 0) return;
    if (dim == 1) continue;
    if (p.b.strides.batch[axis] != 0 || p.b_parameters.zero_point_strides.batch[axis] != 0 ||
        p.b_parameters.scale_strides.batch[axis] != 0) {
      return;
    }
    for (const matrix_strides* s : by_row) {
      if (p.m != 1 && s->batch[axis] != p.m * s->row) return;
    }
    for (matrix_strides* s : by_row) {
      if (p.m == 1) s->row = s->batch[axis];
    }
    p.m *= dim;
    p.batches /= dim;
  }
}

// What is added to the codes of a type, and to their zero points, to make them signed or unsigned.
QARITH_INLINE constexpr std::int32_t sign_shift(dtype type, bool to_signed) {
  return (to_signed ? -128 : 0) - facts(type).min;
}

// Zero points of `count` rows of a, or columns of b, from (row, column) on, plus `shift`.
[[gnu::noinline]] inline void read_zero_points(const product& p, const operand_parameters& from,
                                               std::size_t batch, std::size_t row,
                                               std::size_t column, std::size_t count,
                                               std::int32_t shift, std::int32_t* out) {
  const integers& array = from.zero_points;
  if (array.data == nullptr) {
    for (std::size_t i = 0; i < count; ++i) out[i] = from.zero_point + shift;
    return;
  }
  const matrix_strides& s = from.zero_point_strides;
  // They were checked against their own type; int16 holds every one of them.
  array.copy(p.operation, dtype::int16, array.data, p.offset(s, batch, row, column),
             s.row + s.column, count, out);
  for (std::size_t i = 0; shift != 0 && i < count; ++i) out[i] += shift;
}

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
