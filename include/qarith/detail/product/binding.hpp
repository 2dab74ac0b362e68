// Checks the arguments of a matrix product by numpy.matmul's rules, and describes it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../core/outputs.hpp"
#include "../core/parameters.hpp"
#include "product.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

// Which operand: a, whose parameters may vary by row, or b, whose may vary by column.
enum class along : std::uint8_t { rows, columns };

inline const char* operand_name(const product& p, along side) {
  if (side == along::rows) return p.in_layer ? "x" : "a";
  return p.in_layer ? "the weights" : "b";
}

// How a rank-1 operand becomes a matrix: a is one row, and b one column. `s` starts as zeros.
inline void set_strides(const product& p, const layout& l, along side, matrix_strides& s) {
  const std::size_t rank = l.dims.rank();
  const auto step = [&](std::size_t axis) { return l.dims[axis] == 1 ? 0 : l.strides[axis]; };
  if (rank == 1) (side == along::rows ? s.column : s.row) = step(0);
  if (rank < 2) return;
  s.row = step(rank - 2);
  s.column = step(rank - 1);
  for (std::size_t i = 0; i + 2 < rank; ++i) s.batch[p.batch_rank + 2 - rank + i] = step(i);
}

// Fills `operand` in place. Returning it would copy strides that were just written, and the stall
// that this causes shows in a small call.
inline void bind_matrix(const product& p, const tensor& x, along side, matrix_operand& operand) {
  operand.data = x.data;
  operand.type = x.type;
  set_strides(p, *x.layout, side, operand.strides);
}

// Sets the sizes of the product, and returns the shape of its result.
inline shape bind_shapes(product& p, const shape& a, const shape& b) {
  const auto refuse = [&](const char* rule) {
    fail(p.operation, {"shapes ", a.dims(), " and ", b.dims(), " cannot be multiplied: ", rule});
  };
  if (a.rank() == 0 || b.rank() == 0) refuse("each needs rank 1 or more");
  p.k = a[a.rank() - 1];
  if (p.k != b[most(b.rank(), 2) - 2]) {
    refuse(p.in_layer ? "x must be [..., K] and the weights [K, N]; transposed() takes [N, K] ones"
                      : "their summed dimensions, K, differ");
  }
  p.m = a.rank() == 1 ? 1 : a[a.rank() - 2];
  p.n = b.rank() == 1 ? 1 : b[b.rank() - 1];
  if (a.rank() == 2 && b.rank() == 2) return {p.m, p.n};  // the same as below, but sooner
  shape result;
  for (std::size_t from_back = most(a.rank(), b.rank()); from_back > 2; --from_back) {
    const std::size_t in_a = a.rank() >= from_back ? a[a.rank() - from_back] : 1;
    const std::size_t in_b = b.rank() >= from_back ? b[b.rank() - from_back] : 1;
    if (in_a != in_b && in_a != 1 && in_b != 1) refuse("batch dimensions must be equal or 1");
    const std::size_t length = in_a == 1 ? in_b : in_a;
    p.add_batch_axis(length);
    result.push_back(length);
  }
  if (a.rank() > 1) result.push_back(p.m);
  if (b.rank() > 1) result.push_back(p.n);
  return result;
}

// Describes y = a * b. Where b is packed, it has a shape but no data.
[[gnu::noinline]] inline void bind_operands(product& p, const tensor& a, const tensor& b,
                                            const tensor& y) {
  const checked_output out(p.operation, y, bind_shapes(p, a.dims(), b.dims()));
  check_apart(p.operation, out, a, operand_name(p, along::rows));
  bind_matrix(p, a, along::rows, p.a);
  p.b.type = b.type;
  if (b.data != nullptr) {
    check_apart(p.operation, out, b, "b");
    bind_matrix(p, b, along::columns, p.b);
  }
  p.y.data = out.data;
  p.y.type = out.type;
  std::size_t axis = 0;
  for (; axis < p.batch_rank; ++axis) p.y.strides.batch[axis] = out.layout->strides[axis];
  if (a.rank() > 1) p.y.strides.row = out.layout->strides[axis++];
  p.y.strides.column = p.n > 1 ? out.layout->strides[axis] : 1;
}

inline operand_parameters& parameters_on(product& p, along side) {
  return side == along::rows ? p.a_parameters : p.b_parameters;
}

// The strides of zero points of shape [M], [..., M, 1], [N] or [..., 1, N].
inline void set_zero_point_strides(const product& p, const layout& l, along side,
                                   matrix_strides& s) {
  const bool rows = side == along::rows;
  const std::size_t rank = l.dims.rank();
  const std::size_t length = rows ? p.m : p.n;
  const auto fits = [](std::size_t dim, std::size_t wanted) { return dim == 1 || dim == wanted; };
  bool valid = rank != 1 || fits(l.dims[0], length);
  if (rank > 1) {
    valid = rank <= p.batch_rank + 2 && fits(l.dims[rank - 2], rows ? length : 1) &&
            fits(l.dims[rank - 1], rows ? 1 : length);
    for (std::size_t i = 0; valid && i + 2 < rank; ++i) {
      valid = fits(l.dims[i], p.batch_dims[p.batch_rank + 2 - rank + i]);
    }
  }
  if (!valid) {
    fail(p.operation, {rows ? "a_zero_point" : "b_zero_point", " has shape ", l.dims.dims(),
                       rows ? " but needs [M] or [..., M, 1] with M = "
                            : " but needs [N] or [..., 1, N] with N = ",
                       length, ", and batch dimensions that broadcast"});
  }
  set_strides(p, l, rows ? along::columns : along::rows, s);
}

[[gnu::noinline]] inline void bind_zero_point_array(product& p, along side, dtype type,
                                                    const zero_point_array& array,
                                                    const tensor* y) {
  operand_parameters& bound = parameters_on(p, side);
  bound.zero_points = array.values;
  set_zero_point_strides(p, array.layout, side, bound.zero_point_strides);
  // Checked now, so that the driver's own reads cannot fail.
  for_each_line(array.layout, 0, array.layout.size,
                [&](std::size_t, std::size_t offset, std::size_t step, std::size_t count) {
                  std::int32_t checked[64];
                  for (std::size_t i = 0; i < count; i += 64) {
                    array.values.copy(p.operation, type, array.values.data, offset + i * step, step,
                                      least(count - i, 64), checked);
                  }
                });
  if (y != nullptr) {
    const layout bytes = row_major({divide_up(array.layout.reach * array.value_bits, 8)});
    auto* const data = static_cast<std::byte*>(const_cast<void*>(array.values.data));
    check_apart(p.operation, *y, {data, dtype::uint8, &bytes}, "the zero points");
  }
}

// `y` is the output, which the zero points must not overlap, or null.
QARITH_INLINE void bind_zero_points(product& p, along side, dtype type,
                                    const given_zero_points& given, const tensor* y) {
  if (given.is_array) return bind_zero_point_array(p, side, type, given.array, y);
  parameters_on(p, side).zero_point = checked_zero_point(p.operation, type, given.single);
}

// The scales and zero points of an operand of shape `dims`. They must be constant along K.
[[gnu::noinline]] inline void bind_encoding(product& p, along side, const shape& dims,
                                            const parameters& values) {
  operand_parameters& bound = parameters_on(p, side);
  const std::size_t axis = check_parameters(p.operation, values, dims);
  if (values.count != 0) {
    bound.scales = values.scales;
    bound.zero_point = values.zero_points[0];
  }
  if (values.count == 1) return;

  shape entries = dims;
  if (values.block_size != 0) {
    entries = blocked_shape(dims, axis, values.block_size);
  } else {
    for (std::size_t i = 0; i < dims.rank(); ++i) entries[i] = i == axis ? dims[i] : 1;
  }
  const std::size_t k_axis = side == along::rows ? dims.rank() - 1 : most(dims.rank(), 2) - 2;
  if (entries[k_axis] > 1 || (values.block_size > 1 && entries[axis] > 1)) {
    fail(p.operation,
         {"the scale of ", operand_name(p, side), " varies along ",
          entries[k_axis] > 1 ? "K, the summed dimension" : "its blocks", " (axis ", values.axis,
          " of shape ", dims.dims(), "), so it cannot be factored out of one accumulator",
          side == along::columns && values.block_size == 0
              ? "; transpose [N, K] weights before quantizing them"
              : ""});
  }
  if (values.count == 0) return;  // an empty operand
  set_strides(p, row_major(entries), side, bound.scale_strides);
  if (!values.same_zero_points) {
    bound.zero_points = integers_at<std::int32_t>(values.zero_points);
    bound.zero_point_strides = bound.scale_strides;
  }
}

inline void check_weight_type(const char* operation, dtype held, dtype wanted) {
  if (wanted != held) fail(operation, {"the weights are ", name(held), ", not ", name(wanted)});
}

// A product that has only its b so far: weights that are about to be packed.
QARITH_SETUP inline void bind_weights(product& p, const tensor& b) {
  if (b.rank() != 2) fail(p.operation, {"weights of shape ", b.dims().dims(), " must be [K, N]"});
  p.k = b.dims()[0];
  p.n = b.dims()[1];
  bind_matrix(p, b, along::columns, p.b);
}

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
