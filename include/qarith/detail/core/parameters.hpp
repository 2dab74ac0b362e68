// Any encoding with its type erased: what operators read.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

#include "integers.hpp"
#include "memory.hpp"
#include "tensor.hpp"

namespace qarith::detail {

struct parameters {
  const float* scales = nullptr;
  const std::int32_t* zero_points = nullptr;
  std::size_t count = 1;
  int axis = 0;
  std::size_t block_size = 0;  // 0 unless blocked, as in ONNX
  bool whole_tensor = true;    // no axis was named
  bool has_zero_scale = false;
  bool same_zero_points = true;
  bool never_made = false;            // the encoding was default-constructed or moved from
  const shape* scale_dims = nullptr;  // where the caller stated them
  dtype precision = dtype::float32;   // as in scale_and_zero
};

using shared_parameters = std::shared_ptr<const parameters>;

// What an encoding_table holds: a shared table, one entry in place, or neither if it is empty.
struct encoding_state {
  shared_parameters table = nullptr;
  bool is_single = false;
  scale_and_zero single = {};
};

// Codes with their encoding, or floats, whose `encoding` is not read.
struct encoded_tensor : tensor {
  parameters encoding;
};

// Row-major codes that the library made, on their way into a quantized_tensor.
struct owned_codes {
  std::shared_ptr<void> codes;
  dtype type;
  shape dims;
  shared_parameters encoding;
};

inline namespace QARITH_BUILD {

// Both overloads return pointers into their argument, which must outlive the result.
QARITH_INLINE parameters parameters_in(const scale_and_zero& e) noexcept {
  return {.scales = &e.scale,
          .zero_points = &e.zero_point,
          .has_zero_scale = is_zero(e.scale),
          .precision = e.precision};
}
QARITH_INLINE parameters parameters_in(const encoding_state& e) noexcept {
  if (e.table != nullptr) return *e.table;
  return e.is_single ? parameters_in(e.single)
                     : parameters{.count = 0, .whole_tensor = false, .never_made = true};
}

QARITH_INLINE scale_and_zero get_entry(const parameters& p, std::size_t index = 0) noexcept {
  return {p.scales[index], p.zero_points[index], p.precision};
}

inline void check_made(const char* operation, const parameters& p) {
  if (p.never_made) fail(operation, {"the encoding is empty: it was moved from, or never made"});
}

inline std::size_t checked_axis(const char* operation, int axis, const shape& dims) {
  const auto rank = static_cast<int>(dims.rank());
  if (axis < -rank || axis >= rank) {
    fail(operation,
         {"axis ", axis, " is outside [", -rank, ", ", rank, ") for shape ", dims.dims()});
  }
  return static_cast<std::size_t>(axis < 0 ? axis + rank : axis);
}

constexpr std::size_t checked_block_size(std::integral auto size) {
  if (size <= 0) fail("blocked", {"block size ", size, " must be at least 1"});
  return static_cast<std::size_t>(size);
}

// A blocked encoding's scales have the tensor's shape, with one entry for each block on the axis.
inline shape blocked_shape(shape dims, std::size_t axis, std::size_t block_size) {
  dims[axis] = divide_up(dims[axis], block_size);
  return dims;
}

[[gnu::noinline]] inline std::size_t check_axis_parameters(const char* operation,
                                                           const parameters& p, const shape& dims) {
  check_made(operation, p);
  // One scale for a scalar or a vector comes with ONNX's default axis, 1, which neither has.
  if (p.count == 1 && p.block_size == 0 && dims.rank() <= 1) return 0;
  const std::size_t axis = checked_axis(operation, p.axis, dims);
  if (p.block_size == 0) {
    if (p.count != 1 && p.count != dims[axis]) {
      fail(operation, {p.count, " scales do not fit axis ", p.axis, " of shape ", dims.dims(),
                       ": it needs one for each index"});
    }
    return axis;
  }
  const shape wanted = blocked_shape(dims, axis, p.block_size);
  if (p.count != row_major(wanted).size || (p.scale_dims != nullptr && *p.scale_dims != wanted)) {
    const shape given = p.scale_dims != nullptr ? *p.scale_dims : shape{p.count};
    fail(operation, {"blocks of ", p.block_size, " on axis ", p.axis, " of shape ", dims.dims(),
                     " need scales of shape ", wanted.dims(), ", not ", given.dims()});
  }
  return axis;
}

// Checks that the parameters fit a tensor, and returns their axis counted from the front.
inline std::size_t check_parameters(const char* operation, const parameters& p, const shape& dims) {
  return p.whole_tensor ? 0 : check_axis_parameters(operation, p, dims);
}

// Room for parameters of shape `dims`, which are filled in and then never change.
class parameter_builder {
 public:
  QARITH_SETUP parameter_builder(int axis, std::size_t block_size, const shape& dims,
                                 dtype precision = dtype::float32)
      : count(row_major(dims).size) {
    storage_ = allocate_shared([&](arena& memory) {
      made_ = memory.take<parameters>(1);
      scale_dims_ = memory.take<shape>(1);
      scales = memory.take<float>(count);
      zero_points = memory.take<std::int32_t>(count);
    });
    new (made_) parameters{scales, zero_points, count, axis, block_size, false};
    made_->precision = precision;
    if (dims.rank() > 1) made_->scale_dims = new (scale_dims_) shape(dims);
  }

  [[gnu::noinline]] shared_parameters finish(const char* operation) {
    for (std::size_t i = 0; i < count; ++i) {
      made_->has_zero_scale |= is_zero(checked_scale(operation, scales[i]));
      made_->same_zero_points &= zero_points[i] == zero_points[0];
    }
    return {storage_.memory, made_};
  }

  const std::size_t count;
  float* scales = nullptr;
  std::int32_t* zero_points = nullptr;

 private:
  shared_storage storage_;
  parameters* made_ = nullptr;
  shape* scale_dims_ = nullptr;
};

// Checks and freezes the values that `fill(scales, zero_points, count)` writes.
template <class Fill>
shared_parameters make_parameters(const char* operation, int axis, std::size_t block_size,
                                  const shape& dims, Fill fill, dtype precision = dtype::float32) {
  parameter_builder made(axis, block_size, dims, precision);
  if (made.count != 0) fill(made.scales, made.zero_points, made.count);
  return made.finish(operation);
}

// Copies a caller's scales, and zero points unless that is null, whatever their strides.
QARITH_IF_USED
shared_parameters copy_parameters(const char* operation, dtype type, int axis,
                                  std::size_t block_size, const tensor& scales, dtype precision,
                                  const zero_point_array* zero_points) {
  const std::size_t count = scales.size();
  if (block_size == 0) check_one_axis(operation, "scales", *scales.layout);
  if (block_size == 0 && zero_points != nullptr) {
    check_one_axis(operation, "zero points", zero_points->layout);
  }
  if (zero_points != nullptr && zero_points->layout.size != count) {
    fail(operation, {count, " scales need as many zero points, not ", zero_points->layout.size});
  }
  if (zero_points != nullptr && scales.rank() > 1 && zero_points->layout.dims.rank() > 1 &&
      zero_points->layout.dims != scales.dims() && block_size != 0) {
    fail(operation, {"scales of shape ", scales.dims().dims(),
                     " need zero points of that shape, not ", zero_points->layout.dims.dims()});
  }
  return make_parameters(
      operation, axis, block_size, scales.dims(),
      [&](float* s, std::int32_t* z, std::size_t) {
        const auto* const given = reinterpret_cast<const float*>(scales.data);
        for_each_line(*scales.layout, 0, count,
                      [&](std::size_t done, std::size_t at, std::size_t step, std::size_t n) {
                        for (std::size_t i = 0; i < n; ++i) s[done + i] = given[at + i * step];
                      });
        for (std::size_t i = 0; i < count; ++i) z[i] = 0;
        if (zero_points == nullptr) return;
        const integers& from = zero_points->values;
        for_each_line(zero_points->layout, 0, count,
                      [&](std::size_t done, std::size_t at, std::size_t step, std::size_t n) {
                        from.copy(operation, type, from.data, at, step, n, z + done);
                      });
      },
      precision);
}

// The parameters of a matrix of shape `dims`, for its transpose.
QARITH_IF_USED
shared_parameters transposed_parameters(const parameters& p, const shape& dims) {
  constexpr const char* operation = "transposed";
  if (dims.rank() != 2) fail(operation, {"codes of shape ", dims.dims(), " must be a matrix"});
  const std::size_t axis = check_parameters(operation, p, dims);
  const shape old = p.block_size != 0 ? blocked_shape(dims, axis, p.block_size) : shape{1, p.count};
  return make_parameters(
      operation, 1 - static_cast<int>(axis), p.block_size,
      p.block_size != 0 ? shape{old[1], old[0]} : shape{p.count},
      [&](float* scales, std::int32_t* zero_points, std::size_t count) {
        for (std::size_t i = 0; i < count; ++i) {
          const std::size_t from = i % old[0] * old[1] + i / old[0];
          scales[i] = p.scales[from];
          zero_points[i] = p.zero_points[from];
        }
      },
      p.precision);
}

}  // namespace QARITH_BUILD
}  // namespace qarith::detail
