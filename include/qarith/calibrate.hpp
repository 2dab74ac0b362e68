/// @file
/// Chooses encodings: for a range of real values, for a tensor, for weights, or for all the batches
/// that an observer has seen.
#pragma once

#include <concepts>
#include <cstdint>

#include "context.hpp"
#include "detail/entry.hpp"
#include "options.hpp"
#include "quantized.hpp"

#if defined(QARITH_HAS_DEFINITIONS)
#include "detail/convert/entries.hpp"
#endif

namespace qarith::inline QARITH_RELEASE {

namespace detail::inline QARITH_BUILD {

template <class T, class X>
table_encoding<T> calibrate_table(const calibration_request& how, const tensor_view<X>& x,
                                  grouping groups, const context& ctx) {
  if constexpr (one_of<X, real_range>) {
    return access::make<table_encoding<T>>(how.type,
                                           entry::calibrate_ranges(how, input(x), groups));
  } else {
    return access::make<table_encoding<T>>(
        how.type,
        entry::calibrate_values<possible_reals<X>>(how, reals(how.operation, x), groups, ctx));
  }
}

template <class T, class Result = quantized_tensor<T>, class X>
Result weights_of(dtype type, const tensor_view<X>& w, const weight_options& options,
                  const context& ctx) {
  constexpr const char* operation = "quantize_weights";
  require_quantize_output<T>(operation, type);
  constexpr bool defaults = std::is_same_v<Result, unblocked_tensor<T>>;
  return access::make<Result>(
      entry::make_weights<possible_reals<X>, possible<T>, (defaults && possible<T> != every_dtype)>(
          type, reals(operation, w), options, ctx));
}

}  // namespace detail::inline QARITH_BUILD

inline namespace QARITH_BUILD {

/// The calls of calibrate_symmetric and calibrate_asymmetric, for codes of type T. Each widens the
/// range to hold 0, and gives a range of only zeros the scale 1. NaN, infinity, a tensor with no
/// elements, a range whose low exceeds its high, or `codes` outside the type's range is an error.
template <class T, scheme How>
class calibration {
 public:
  /// The encoding that covers a range.
  encoding<T> operator()(real_range range, const calibration_options& options = {}) const {
    const detail::scale_and_zero e = detail::entry::calibrate_range(request(options), range);
    return {e.scale, e.zero_point};
  }

  /// The encoding that covers all of some floats.
  template <tensor_like X>
  encoding<T> operator()(const X& x, const calibration_options& options = {},
                         const context& ctx = {}) const {
    return (*this)(detail::entry::find_range<detail::possible_reals<detail::element_of<const X>>>(
                       operation, detail::reals(operation, detail::as_view(x)), ctx),
                   options);
  }
  /// The same with no options.
  template <tensor_like X, std::same_as<context> Context = context>
  encoding<T> operator()(const X& x, const Context& ctx) const {
    return (*this)(x, calibration_options{}, ctx);
  }

  /// An entry for each group. x holds the floats, or else one real_range for each entry.
  template <tensor_like X>
  axis_encoding<T> operator()(const X& x, grouping groups, const calibration_options& options = {},
                              const context& ctx = {}) const {
    return detail::calibrate_table<T>(request(options), detail::as_view(x), groups, ctx);
  }
  /// The same with no options.
  template <tensor_like X, std::same_as<context> Context = context>
  axis_encoding<T> operator()(const X& x, grouping groups, const Context& ctx) const {
    return (*this)(x, groups, calibration_options{}, ctx);
  }

 private:
  static constexpr const char* operation =
      How == scheme::symmetric ? "calibrate_symmetric" : "calibrate_asymmetric";

  static detail::calibration_request request(const calibration_options& options) {
    return {operation, dtype_of<T>, How, options.codes};
  }
};

/// Puts real zero on the middle code, and the largest magnitude on the last one. Call it as a
/// calibration: `calibrate_symmetric<std::int8_t>(view(w, {k, n}), by_axis(1))`.
template <class T>
inline constexpr calibration<T, scheme::symmetric> calibrate_symmetric{};

/// Puts the two ends of the range on the two ends of the codes. Call it as a calibration.
template <class T>
inline constexpr calibration<T, scheme::asymmetric> calibrate_asymmetric{};

/// Either of those two, for codes whose type is known only at run time. x holds floats, or else one
/// real_range for each entry.
template <tensor_like X>
any_encoding calibrate(dtype type, scheme how, const X& x, grouping groups = whole_tensor,
                       const calibration_options& options = {}, const context& ctx = {}) {
  detail::require_codes<any_type>("calibrate", type);
  return detail::calibrate_table<any_type>({"calibrate", type, how, options.codes},
                                           detail::as_view(x), groups, ctx);
}
/// The same with no options.
template <tensor_like X, std::same_as<context> Context = context>
any_encoding calibrate(dtype type, scheme how, const X& x, grouping groups, const Context& ctx) {
  return calibrate(type, how, x, groups, calibration_options{}, ctx);
}

/// The same for one range.
template <std::same_as<real_range> Range = real_range>
any_encoding calibrate(dtype type, scheme how, const Range& range,
                       const calibration_options& options = {}) {
  detail::require_codes<any_type>("calibrate", type);
  const detail::scale_and_zero e =
      detail::entry::calibrate_range({"calibrate", type, how, options.codes}, range);
  return {type, e.scale, e.zero_point};
}

/// Calibrates float weights and quantizes them to codes of type T, of 2, 4, 8 or 16 bits. It
/// chooses encodings as calibrate_symmetric and calibrate_asymmetric do, with two differences:
/// - Symmetric 2-bit and 4-bit integers use all their codes, unless `options.codes` is narrower.
///   A group's value of largest magnitude gets the least code, so a positive one gives a negative
///   scale.
/// - A group of zeros takes the largest magnitude among the other scales, rather than 1.
///
/// @return Row-major codes of the weights' shape, which own their memory.
/// @throws error if a weight is NaN or infinite, or the grouping's axis does not exist.
template <class T = std::int8_t, tensor_like Weights>
quantized_tensor<T> quantize_weights(const Weights& weights, const weight_options& options,
                                     const context& ctx = {}) {
  return detail::weights_of<T>(dtype_of<T>, detail::as_view(weights), options, ctx);
}

/// The same with no options: symmetric, with an entry for each column of [K, N].
template <class T = std::int8_t, tensor_like Weights, std::same_as<context> Context = context>
unblocked_tensor<T> quantize_weights(const Weights& weights, const Context& ctx = {}) {
  return detail::weights_of<T, unblocked_tensor<T>>(dtype_of<T>, detail::as_view(weights), {}, ctx);
}

/// The same for codes whose type is known only at run time.
template <tensor_like Weights>
quantized_tensor<any_type> quantize_weights(dtype type, const Weights& weights,
                                            const weight_options& options = {},
                                            const context& ctx = {}) {
  return detail::weights_of<any_type>(type, detail::as_view(weights), options, ctx);
}
/// The same with no options.
template <tensor_like Weights, std::same_as<context> Context = context>
quantized_tensor<any_type> quantize_weights(dtype type, const Weights& weights,
                                            const Context& ctx) {
  return quantize_weights(type, weights, weight_options{}, ctx);
}

}  // namespace QARITH_BUILD

/// Gathers the distribution of activations over many batches, and suggests a range to calibrate to.
///
/// Its answers depend on the values seen, not on their order or on how they were cut into batches.
/// Every range holds 0. It keeps 512 KiB of counts, in bins that are under 1% wide. Only one thread
/// at a time may change it. Asking for a range while count() is 0 is an error.
class range_observer {
 public:
  /// Has seen nothing.
  QARITH_INLINE range_observer() noexcept = default;
  /// Copies the counts.
  QARITH_INLINE range_observer(const range_observer&) = default;
  /// Takes the counts, and leaves the other as one that has seen nothing.
  QARITH_INLINE range_observer(range_observer&&) noexcept = default;
  /// Copies the counts.
  QARITH_INLINE range_observer& operator=(const range_observer&) = default;
  /// Takes the counts, and leaves the other as one that has seen nothing.
  QARITH_INLINE range_observer& operator=(range_observer&&) noexcept = default;
  QARITH_INLINE ~range_observer() = default;

  /// Counts floats of any shape. Infinities and +-FLT_MAX are what attention masks are made of, so
  /// they are left out of every range.
  /// @throws error if x holds NaN. None of the batch is then counted.
  template <tensor_like X>
  QARITH_INLINE void observe(const X& x, const context& ctx = {}) {
    detail::entry::observe<detail::possible_reals<detail::element_of<const X>>>(
        seen_, detail::reals("observe", detail::as_view(x)), ctx);
  }

  /// How many values were kept.
  [[nodiscard]] QARITH_INLINE std::uint64_t count() const noexcept { return seen_.count; }
  /// How many values were left out as masks.
  [[nodiscard]] QARITH_INLINE std::uint64_t mask_count() const noexcept { return seen_.mask_count; }

  /// The range of all the values kept.
  [[nodiscard]] QARITH_INLINE real_range min_max() const {
    return detail::validate_not_empty("min_max", seen_).range;
  }

  /// Leaves at most `100 - percent` of the values above the range, and as many below it. Each end
  /// is rounded outwards, by less than 1% unless it is subnormal. An end of 0 is exact.
  /// @throws error unless `percent` lies in [50, 100].
  template <class = void>
  [[nodiscard]] QARITH_INLINE real_range percentile(double percent) const {
    return detail::entry::find_percentile(detail::validate_not_empty("percentile", seen_), percent);
  }

  /// The range whose encoding as codes of type T has the least squared error, counting both the
  /// error of rounding and that of clipping.
  template <class T>
  [[nodiscard]] QARITH_INLINE real_range
  least_squared_error(scheme how, const calibration_options& options = {}) const {
    detail::require_integer_codes<T>("least_squared_error", dtype_of<T>);
    return least_squared_error(dtype_of<T>, how, options);
  }
  /// The same for codes whose type is known only at run time.
  template <class = void>
  [[nodiscard]] QARITH_INLINE real_range
  least_squared_error(dtype type, scheme how, const calibration_options& options = {}) const {
    constexpr const char* operation = "least_squared_error";
    detail::require_codes<any_type>(operation, type);
    detail::require_integer_codes<any_type>(operation, type);
    return detail::entry::find_least_error(detail::validate_not_empty(operation, seen_),
                                           {operation, type, how, options.codes});
  }

 private:
  detail::histogram seen_;
};

}  // namespace qarith::inline QARITH_RELEASE
