// The checks that every operator makes on its output: its shape, and what it overlaps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

#include "memory.hpp"
#include "tensor.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

// True where the strides give each element an address of its own: every axis must step over all
// that the axes with smaller strides span.
inline bool elements_are_distinct(const layout& l) {
  for (std::size_t i = 0; i < l.dims.rank(); ++i) {
    std::size_t inside = 0;
    for (std::size_t j = 0; j < l.dims.rank(); ++j) {
      if (j != i && l.strides[j] <= l.strides[i]) inside += (l.dims[j] - 1) * l.strides[j];
    }
    if (l.dims[i] > 1 && l.strides[i] <= inside) return false;
  }
  return true;
}

// A plain range of the right size takes any shape, and one element can stand for a scalar.
inline bool takes_shape(const layout& given, const shape& wanted) {
  const bool flexible = given.shapeless || (wanted.rank() == 0 && given.dims.rank() == 1);
  return given.dims == wanted || (flexible && given.size == row_major(wanted).size);
}

// Whether axis 1 of [N, C, spatial axes...] has the smallest stride.
inline bool has_innermost_channels(const layout& l) {
  if (l.dense || l.dims.rank() < 3 || l.dims[1] == 1 || l.strides[1] == 0) return false;
  for (std::size_t i = 0; i < l.dims.rank(); ++i) {
    if (l.dims[i] > 1 && l.strides[i] != 0 && l.strides[i] < l.strides[1]) return false;
  }
  return l.size != l.dims[0] * l.dims[1];
}

// For an operand of an elementwise operator. A caller who transposes asks for the new order.
inline bool is_channels_last(const layout& l) {
  return l.permutation == axis_permutation::none ? has_innermost_channels(l)
                                                 : l.permutation == axis_permutation::channels_last;
}
// The same for an operand that is known to be a batch of images.
inline bool is_channels_last_image(const layout& l) {
  return is_channels_last(l) || has_innermost_channels(l);
}

// For a plain range that takes the shape `dims` beside a channels-last operand. The caller may mean
// either order of its elements, so it is an error unless the two orders are the same.
QARITH_SETUP inline void validate_plain_range_order(const char* operation, const char* argument,
                                                    const shape& dims) {
  const std::size_t size = row_major(dims).size;
  if (size == 0 || dims.rank() < 3 || dims[1] == 1 || size == dims[0] * dims[1]) return;
  fail(operation,
       {"a plain range as ", argument,
        " has no layout, and another operand is "
        "channels-last: pass view_channels_last(range, shape) for [N, H, W, C] order, or "
        "view(range, shape) for channels-first [N, C, H, W] order, with shape ",
        dims.dims()});
}

// An output, checked against the shape of the result.
class checked_output : public tensor {
 public:
  checked_output(const char* operation, const tensor& y, const shape& result,
                 bool input_is_channels_last = false)
      : tensor(y) {
    if (y.dims() != result) reshape(operation, result, input_is_channels_last);
    if (!layout->dense) check_strides(operation);
  }
  // For a result with the shape of x.
  checked_output(const char* operation, const tensor& y, const tensor& x)
      : checked_output(operation, y, x.dims(), y.layout->shapeless && is_channels_last(*x.layout)) {
  }
  checked_output(const checked_output&) = delete;
  checked_output& operator=(const checked_output&) = delete;

 private:
  [[gnu::noinline]] void reshape(const char* operation, const shape& result,
                                 bool input_is_channels_last) {
    const detail::layout& given = *layout;
    if (!takes_shape(given, result)) {
      fail(operation,
           {"the output has shape ", dims().dims(), " but the result has shape ", result.dims(),
            given.size == row_major(result).size ? ": a view keeps its shape, so give it that one"
                                                 : ""});
    }
    if (input_is_channels_last) validate_plain_range_order(operation, "the output", result);
    layout = new (&reshaped_) detail::layout(row_major(result));
    if (!given.dense) reshaped_ = spaced(result, reshaped_.strides, given.strides[0]);
  }

  [[gnu::noinline]] void check_strides(const char* operation) const {
    if (elements_are_distinct(*layout)) return;
    fail(operation, {"the output's strides ", layout->strides.dims(), " make elements of shape ",
                     dims().dims(), " overlap"});
  }

  union {
    detail::layout reshaped_;  // left unset in the usual case: small calls count nanoseconds
  };
};

// Whether two tensors take turns in one buffer without meeting, as the column halves of a matrix
// do. `second` starts `distance` bits after `first`. The axes with strides of `threshold` bits or
// more move both by multiples of one pitch, so the tensors are apart if their other axes cover
// different stretches of that pitch.
QARITH_SETUP inline bool take_turns(const tensor& first, const tensor& second,
                                    std::uint64_t distance, std::uint64_t threshold) {
  std::uint64_t pitch = 0;
  const auto stretch = [&](const tensor& t) {
    std::uint64_t bits = t.bits();
    for (std::size_t i = 0; i < t.rank(); ++i) {
      if (t.dims()[i] == 1) continue;
      const std::uint64_t stride = std::uint64_t{t.layout->strides[i]} * t.bits();
      if (stride < threshold) {
        bits += (t.dims()[i] - 1) * stride;
      } else {
        pitch = common_divisor(pitch, stride);
      }
    }
    return bits;
  };
  const std::uint64_t first_bits = stretch(first);
  const std::uint64_t second_bits = stretch(second);
  return pitch != 0 && distance % pitch >= first_bits && distance % pitch + second_bits <= pitch;
}

QARITH_SETUP inline void check_interleaved(const char* operation, const tensor& first,
                                           const tensor& second, std::uint64_t distance,
                                           const char* input_name) {
  for (const tensor* t : {&first, &second}) {
    for (const std::uint64_t stride : t->layout->strides.dims()) {
      if (take_turns(first, second, distance * 8, stride * t->bits())) return;
    }
  }
  fail(operation, {"the output overlaps ", input_name, ": they must not share memory"});
}

inline void check_apart(const char* operation, const tensor& y, const tensor& x,
                        const char* x_name) {
  const auto y_at = reinterpret_cast<std::uintptr_t>(y.data);
  const auto x_at = reinterpret_cast<std::uintptr_t>(x.data);
  const tensor& first = x_at < y_at ? x : y;
  const tensor& second = x_at < y_at ? y : x;
  const std::uintptr_t distance = x_at < y_at ? y_at - x_at : x_at - y_at;
  if (distance < bytes_for(first.layout->reach, first.type) && second.size() != 0) {
    check_interleaved(operation, first, second, distance, x_name);
  }
}

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
