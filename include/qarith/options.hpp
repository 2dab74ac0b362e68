/// @file
/// The named options of products, convolutions and calibration.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "detail/core/attribute_list.hpp"
#include "detail/core/parameters.hpp"
#include "detail/platform/ieee.hpp"
#include "view.hpp"

namespace qarith::inline QARITH_RELEASE {

namespace detail {

// The limits of an activation, as the bits of floats: a build with -ffast-math cannot spell
// infinity.
struct clip_limits {
  std::uint32_t low_bits = sign_bit | infinity_bits;
  std::uint32_t high_bits = infinity_bits;
};

struct bias_values {
  const void* data = nullptr;
  std::size_t size = 0, step = 1;
  dtype type = dtype::other;  // which means that there is no bias
};

}  // namespace detail

/// What becomes of an accumulator that, with its int32 bias, does not fit in int32. Without a bias
/// that takes K above 33025.
enum class overflow : std::int32_t {
  error,  ///< An error if the output is int32. Floats and codes are made from the true sum.
  wrap,   ///< Only the low 32 bits are kept, as ONNX Runtime keeps them.
};

/// Limits on a product's real result, in real units also where the output is codes.
class activation {
 public:
  /// No limits.
  QARITH_INLINE constexpr activation() noexcept = default;
  /// Clips to [low, high]. Either may be infinite. An operator throws if they are out of order.
  QARITH_INLINE constexpr activation(const float& low, const float& high) noexcept
      : state_{detail::bits_of(low), detail::bits_of(high)} {}

 private:
  friend detail::access;
  QARITH_INLINE constexpr explicit activation(detail::clip_limits limits) noexcept
      : state_(limits) {}

  detail::clip_limits state_;
};

/// Clips negative results to 0.
inline constexpr activation relu =
    detail::access::make<activation>(detail::clip_limits{.low_bits = 0});

/// Clips results to [low, high].
QARITH_INLINE constexpr activation clip(const float& low, const float& high) noexcept {
  return {low, high};
}

/// One value for each of a product's N columns: floats in real units, or int32 values in units of
/// `a_scale * b_scale`. An empty one is no bias. It refers to the caller's values, or keeps them
/// alive if they are a temporary container. Halves are widened into a copy. Moving it copies it.
class bias_view {
 public:
  // If this were defaulted, output_options' own constructor would clear it with the widest vectors
  // of the build. That one is not always inlined, so units for older CPUs could share it.
  /// No bias.
  QARITH_INLINE bias_view() noexcept {}
  /// Shares the values.
  QARITH_INLINE bias_view(const bias_view&) noexcept = default;
  /// Refers to other values from now on.
  QARITH_INLINE bias_view& operator=(const bias_view&) noexcept = default;
  QARITH_INLINE ~bias_view() = default;

  /// From values along one axis, with any stride. Any other axes must have length 1.
  /// @throws error for any other shape.
  template <tensor_like X>
  QARITH_INLINE bias_view(X&& values) {  // NOLINT(*-explicit-constructor, *-reference-overload)
    assign(detail::kept(std::forward<X>(values)));
  }
  QARITH_FOR_BORROWED_TENSORS(QARITH_ASSIGNING_CONSTRUCTOR, bias_view, half_type)

 private:
  friend detail::access;
  QARITH_INLINE bias_view(const detail::bias_values& values,
                          std::shared_ptr<const void> owner) noexcept
      : state_(values), owner_(std::move(owner)) {}

  template <class T>
  QARITH_INLINE void assign(const tensor_view<T>& v) {
    if (detail::is_any<T> && v.empty()) return;
    detail::require_bias<T>("bias", v.type());
    if (v.empty()) return;
    if constexpr (!detail::one_of<T, float, std::int32_t>) {
      if (detail::is_half(v.type())) return assign(detail::widened_copy(v));
    }
    state_ = {v.data(), v.size(), detail::vector_step("bias", detail::layout_in(v)), v.type()};
    owner_ = detail::access::state(v).owner;
  }

  detail::bias_values state_;
  std::shared_ptr<const void> owner_;
};

/// What happens to accumulators on their way to floats or codes.
struct output_options {
  /// An int32 bias is added to the accumulator, and needs input codes with one scale, and weights
  /// whose scales vary only by column. A float bias is added to the real result; output codes are
  /// then that float, quantized.
  bias_view bias = {};
  /// Applied after the bias.
  qarith::activation activation = {};
  /// Whether sums beyond int32 wrap.
  overflow on_overflow = overflow::error;
};

/// Which values of a layer's float input share an encoding. For `conv`, a row is a whole image.
enum class granularity : std::int32_t {
  per_row,     ///< Each row has its own, so its result does not depend on the rest of the batch.
  per_tensor,  ///< All share one, as in ONNX's DynamicQuantizeLinear.
};

/// ONNX's ways to choose the padding of a window that slides over an image.
enum class auto_pad : std::int32_t {
  notset,      ///< The pads are as given.
  same_upper,  ///< Pads give `ceil(input / stride)` outputs. An odd cell goes at the end.
  same_lower,  ///< The same, with an odd cell at the start.
  valid,       ///< There is no padding.
};

namespace detail {

QARITH_INLINE void validate_overflow(const char* operation, overflow on_overflow) {
  validate_enumerator(operation, "on_overflow", on_overflow, overflow::wrap);
}
QARITH_INLINE void validate_granularity(const char* operation, granularity dynamic) {
  validate_enumerator(operation, "dynamic", dynamic, granularity::per_tensor);
}

}  // namespace detail

/// The attributes of ONNX's Conv. The kernel's lengths come from the weights. A list is a shape
/// that is empty, or has an entry for each spatial axis. It takes integers of any type, in braces
/// or as a range, and a negative one is an error that names the attribute.
struct conv_geometry {
  detail::stride_list strides = {};  ///< The step between windows. The default is 1.
  /// The padding at the start of each axis, and then at the end of each. The default is 0.
  detail::pad_list pads = {};
  detail::dilation_list dilations = {};  ///< The step between a window's taps. The default is 1.
  std::size_t group = 1;  ///< Into how many separate groups the channels are divided.
  qarith::auto_pad auto_pad = auto_pad::notset;  ///< Any other choice excludes `pads`.
};

/// The attributes of ONNX's MaxPool and AveragePool. The lists are as in conv_geometry.
struct pool_geometry {
  detail::kernel_list kernel_shape =
      {};                            ///< The window's length on each of one to three spatial axes.
  detail::stride_list strides = {};  ///< The step between windows. The default is 1.
  /// The padding at the start of each axis, and then at the end of each. The default is 0.
  detail::pad_list pads = {};
  detail::dilation_list dilations = {};  ///< The step between a window's taps. The default is 1.
  qarith::auto_pad auto_pad = auto_pad::notset;  ///< Any other choice excludes `pads`.
  /// Whether a last window may run past the padding. No window then starts in the end padding.
  bool ceil_mode = false;
  /// Whether an average counts cells of padding. It never counts those beyond the padding.
  bool count_include_pad = false;
};

/// The block formats of GGUF files, with ggml's numbers.
enum class gguf_type : std::int32_t {
  q4_0 = 2,   ///< 4.5 bits: blocks of 32 with a scale.
  q4_1 = 3,   ///< 5 bits: blocks of 32 with a scale and an offset.
  q5_0 = 6,   ///< 5.5 bits: blocks of 32 with a scale.
  q5_1 = 7,   ///< 6 bits: blocks of 32 with a scale and an offset.
  q8_0 = 8,   ///< 8.5 bits: blocks of 32 with a scale.
  q4_k = 12,  ///< 4.5 bits: blocks of 256, with an integer sub-scale and minimum for each 32.
  q5_k = 13,  ///< 5.5 bits: the same with a fifth bit.
  q6_k = 14,  ///< 6.56 bits: blocks of 256, with an integer sub-scale for each 16.
};

/// The attributes of ONNX's QuantizeLinear.
struct quantize_options {
  /// Whether infinity and what overflows a float8 code become its largest value. If not they become
  /// NaN, or infinity in float8_e5m2. All other codes always saturate.
  bool saturate = true;
  /// float32, float16 or bfloat16: the type that x, the scale and their quotient are rounded to.
  /// The default, which is ONNX's 0, stands for the encoding's precision(): the type of its scales.
  dtype precision = dtype::other;
};

/// A range of real values. Calibration widens it to hold 0, so that real zero always has a code.
struct real_range {
  float low = 0;   ///< The least value.
  float high = 0;  ///< The greatest value.
};

/// The codes that an encoding may use, both ends included. The default is the type's full range.
struct code_range {
  std::int32_t low = INT32_MAX;   ///< The least code.
  std::int32_t high = INT32_MIN;  ///< The greatest code.
};

/// How a range of real values is laid over the codes.
enum class scheme : std::int32_t {
  symmetric,   ///< Real zero is the middle code, and the largest magnitude the last one.
  asymmetric,  ///< The two ends of the range are the two ends of the codes.
};

/// Which values share an entry of an encoding: whole_tensor, by_axis() or by_block().
class grouping {
 public:
  /// Whether all values share one entry.
  [[nodiscard]] QARITH_INLINE constexpr bool whole() const noexcept { return whole_; }
  /// The axis that entries lie along. A negative one counts from the back.
  [[nodiscard]] QARITH_INLINE constexpr int axis() const noexcept { return axis_; }
  /// How many indices of that axis share an entry, or 0 if there are no blocks.
  [[nodiscard]] QARITH_INLINE constexpr std::size_t block_size() const noexcept {
    return block_size_;
  }

 private:
  friend detail::access;
  QARITH_INLINE constexpr grouping(bool is_whole, int along, std::size_t size) noexcept
      : whole_(is_whole), axis_(along), block_size_(size) {}

  bool whole_;
  int axis_;
  std::size_t block_size_;
};

/// One entry for all values.
inline constexpr grouping whole_tensor = detail::access::make<grouping>(true, 0, std::size_t{0});

/// One entry for each index of an axis.
QARITH_INLINE constexpr grouping by_axis(int axis) noexcept {
  return detail::access::make<grouping>(false, axis, std::size_t{0});
}

/// One entry for each `block_size` indices of an axis, at each index of the other axes.
/// @throws error if the size is below 1.
QARITH_INLINE constexpr grouping by_block(int axis, std::integral auto block_size) {
  return detail::access::make<grouping>(false, axis, detail::checked_block_size(block_size));
}

/// The options of calibration.
struct calibration_options {
  code_range codes = {};  ///< A narrower range of codes, such as {-64, 63} for 7 bits.
};

/// The options of quantize_weights().
struct weight_options {
  grouping groups = by_axis(-1);              ///< By default each column of [K, N] has an entry.
  qarith::scheme scheme = scheme::symmetric;  ///< By default real zero is the middle code.
  code_range codes = {};                      ///< A narrower range of codes.
};

}  // namespace qarith::inline QARITH_RELEASE
