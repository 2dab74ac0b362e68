// A product's operands as plain lines along K, and the sums of their products. The audit shares no
// kernel with the operators, so that it can check them too, and its sums have 64 bits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "../../types.hpp"
#include "../core/memory.hpp"
#include "../core/scalar.hpp"
#include "../simd/portable.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// The rows of a, or the columns of b, through all the batches. Each is padded with zeros to
// a multiple of 16, so that the loops below need no tail.
//
// The windows of an image overlap, so all of them together can be far larger than the image. Such
// lines are not stored: each is made when it is asked for, and lasts until another is.
template <class T>
class lines {
 public:
  // fill(line, out) writes the `depth` elements of a line.
  template <class Fill>
  lines(std::size_t count, std::size_t depth, bool stored, Fill fill)
      : count_(count),
        depth_(depth),
        pitch_(round_up(depth, 16)),
        values_((stored ? count : 1) * pitch_) {
    for (std::size_t line = 0; stored && line < count; ++line)
      fill(line, values_.data() + line * pitch_);
    if (stored) return;
    fill_ = std::make_shared<Fill>(std::move(fill));
    call_ = [](const void* f, std::size_t line, T* out) {
      (*static_cast<const Fill*>(f))(line, out);
    };
  }

  // Lines of `depth` elements, value(line of these, its number, k). These must outlive the result.
  template <class U = T, class Value>
  [[nodiscard]] lines<U> remade(std::size_t depth, Value value) const {
    return {count_, depth, fill_ == nullptr, [this, depth, value](std::size_t line, U* out) {
              const T* const in = (*this)[line];
              for (std::size_t k = 0; k < depth; ++k) out[k] = static_cast<U>(value(in, line, k));
            }};
  }
  // The same, with each element replaced by change(element, line, k).
  template <class U = T, class Change>
  [[nodiscard]] lines<U> changed(Change change) const {
    return remade<U>(depth_, [change](const T* in, std::size_t line, std::size_t k) {
      return change(in[k], line, k);
    });
  }

  const T* operator[](std::size_t line) const {
    if (fill_ == nullptr) return values_.data() + line * pitch_;
    if (std::exchange(held_, line) != line) call_(fill_.get(), line, values_.data());
    return values_.data();
  }
  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] std::size_t depth() const { return depth_; }
  [[nodiscard]] std::size_t pitch() const { return pitch_; }

  // For lines of the same sizes.
  bool operator==(const lines& other) const {
    for (std::size_t line = 0; depth_ != 0 && line < count_; ++line) {
      if (__builtin_memcmp((*this)[line], other[line], depth_ * sizeof(T)) != 0) return false;
    }
    return true;
  }

 private:
  std::size_t count_, depth_, pitch_;
  mutable std::vector<T> values_;
  mutable std::size_t held_ = SIZE_MAX;  // the line in values_, if they are not stored
  std::shared_ptr<const void> fill_;     // null if they are
  void (*call_)(const void*, std::size_t, T*) = nullptr;
};

using code_lines = lines<std::int16_t>;

// The sum of the products of a row and a column, whose values must lie within +-511. With
// Saturates, each pair of products is clamped to int16 first, as vpmaddubsw does.
template <bool Saturates = false>
std::int64_t dot(const code_lines& a, std::size_t row, const code_lines& b, std::size_t column) {
  using namespace portable;
  constexpr std::size_t safe_run = 4096;  // this many products cannot overflow int32
  const std::int16_t* const x = a[row];
  const std::int16_t* const y = b[column];
  std::int64_t total = 0;
  for (std::size_t first = 0; first < a.pitch(); first += safe_run) {
    i32v sums = {};
    for (std::size_t k = first, end = least(first + safe_run, a.pitch()); k < end; k += 2 * lanes) {
      const i32v pairs = as<i32v>(multiply_add_pairs(load<i16v>(x + k), load<i16v>(y + k)));
      sums += Saturates ? lane_min(lane_max(pairs, splat<i32v>(INT16_MIN)), splat<i32v>(INT16_MAX))
                        : pairs;
    }
    total += reduce<fold::sum>(sums);
  }
  return total;
}

// The same for floats, with 16 partial sums. No product passes through more than K / 16 + 8
// roundings, which lose far less than quantization does. Compiler flags can change the last bits,
// so it only serves for measures of error and for the middle of a rounding bound.
QARITH_IF_USED
double dot(const lines<float>& a, std::size_t row, const lines<float>& b, std::size_t column) {
  using namespace portable;
  const float* const x = a[row];
  const float* const y = b[column];
  f32v sums[4] = {};
  for (std::size_t k = 0, end = a.pitch(); k < end; k += 4 * lanes) {
    QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) sums[v] +=
        load<f32v>(x + k + v * lanes) * load<f32v>(y + k + v * lanes);
  }
  const f32v all = sums[0] + sums[1] + sums[2] + sums[3];
  return double{all[0]} + double{all[1]} + double{all[2]} + double{all[3]};
}

// The codes of a or of b as lines, with the scale, the zero point and the sum of each line.
struct audited_operand {
  // Each code minus its zero point.
  QARITH_IF_USED
  [[nodiscard]] code_lines centred() const {
    return codes.changed(
        [this](int code, std::size_t line, std::size_t) { return code - zero_points[line]; });
  }

  // What each code stands for.
  QARITH_IF_USED
  [[nodiscard]] lines<float> dequantized() const {
    return codes.changed<float>([this](int code, std::size_t line, std::size_t) {
      return dequantize_value(code, scales[line], zero_points[line]);
    });
  }

  // Line number `index` of the batch that `line` is in. An index past the batch's end wraps round.
  [[nodiscard]] std::size_t sibling(std::size_t line, std::size_t index) const {
    return line - line % per_batch + index % per_batch;
  }

  dtype type;
  std::size_t per_batch;  // lines in each batch: M or N, or all those of a convolution
  code_lines codes;
  std::vector<float> scales = {};
  std::vector<std::int32_t> zero_points = {};
  std::vector<std::int64_t> sums = {};
};

}  // namespace qarith::detail::inline QARITH_BUILD
