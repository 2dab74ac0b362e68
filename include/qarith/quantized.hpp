/// @file
/// Codes that travel with their encoding.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "encoding.hpp"
#include "view.hpp"

namespace qarith::inline QARITH_RELEASE {

/// Codes and their encoding, as quantized() makes them. T is the type of the codes, const where
/// they are read-only. It lives as long as its tensor_view does. Moving it copies it.
template <class T, encoding_like Encoding>
struct quantized_view {
  /// No codes.
  QARITH_INLINE quantized_view() noexcept = default;
  /// Copies both. Operators check that they fit each other.
  QARITH_INLINE quantized_view(const tensor_view<T>& v, const Encoding& e) noexcept
      : codes(v), encoding(e) {}
  /// Shares the codes.
  QARITH_INLINE quantized_view(const quantized_view&) noexcept = default;
  /// Refers to other codes from now on. No code is written.
  QARITH_INLINE quantized_view& operator=(const quantized_view&) noexcept = default;
  QARITH_INLINE ~quantized_view() = default;

  tensor_view<T> codes;  ///< The codes.
  Encoding encoding;     ///< What they stand for.
};

template <class T>
class unblocked_tensor;

/// Read-only codes that own their memory, with their encoding. It goes wherever a quantized_view
/// does, and every copy, transpose or view of it keeps the codes alive.
///
/// `codes.data()` points at row-major codes with no gaps. 4-bit codes are one run of
/// `(codes.size() + 1) / 2` bytes, low nibble first, with no padding after a row.
template <class T>
class quantized_tensor : public quantized_view<const T, table_encoding<T>> {
 public:
  /// Empty.
  QARITH_INLINE quantized_tensor() noexcept = default;
  /// Shares the codes.
  QARITH_INLINE quantized_tensor(const quantized_tensor&) noexcept = default;
  /// Shares other codes from now on.
  QARITH_INLINE quantized_tensor& operator=(const quantized_tensor&) noexcept = default;
  QARITH_INLINE ~quantized_tensor() = default;

 private:
  friend detail::access;
  friend unblocked_tensor<T>;
  QARITH_INLINE explicit quantized_tensor(const detail::owned_codes& made)
      : quantized_view<const T, table_encoding<T>>(
            detail::access::make<tensor_view<const T>>(made.codes.get(), made.type,
                                                       detail::row_major(made.dims), made.codes),
            detail::access::make<table_encoding<T>>(made.type, made.encoding)) {}
};

/// A quantized_tensor whose type says that it has no blocks, so that a layer made from it compiles
/// no kernels for blocks. quantize_weights() returns it when it is given no options.
template <class T>
class unblocked_tensor : public quantized_tensor<T> {
 public:
  /// Empty.
  QARITH_INLINE unblocked_tensor() noexcept = default;

 private:
  friend detail::access;
  QARITH_INLINE explicit unblocked_tensor(const detail::owned_codes& made)
      : quantized_tensor<T>(made) {}
};

namespace detail::inline QARITH_BUILD {

// The type of the codes, from whichever of the two knows it when compiling.
template <class T, class Encoding>
using code_in = std::conditional_t<is_any<T>, typename Encoding::code, std::remove_const_t<T>>;

// What one side of a layer's call can hold: uint8_t stands for codes, and any other T for reals.
template <class T>
inline constexpr dtype_set layer_types = one_of<T, std::uint8_t> ? possible<T> : possible_reals<T>;

// These erase the types of codes and their encoding, which must outlive the result.
template <class T, class Encoding>
encoded_tensor input(const char* operation, const tensor_view<T>& codes, const Encoding& e) {
  require_same_type<T, typename Encoding::code>(operation, codes.type(), e.type());
  if constexpr (is_any<T>) require_codes<T>(operation, codes.type());
  return {input(codes), parameters_of(e)};
}
template <class T, class Encoding>
encoded_tensor output(const char* operation, const tensor_view<T>& codes, const Encoding& e) {
  output(codes);
  return input(operation, codes, e);
}

// Codes of any type that a value can be quantized to.
template <class T, class Encoding>
encoded_tensor quantize_output(const char* operation, const tensor_view<T>& codes,
                               const Encoding& e) {
  require_quantize_output<code_in<T, Encoding>>(operation, codes.type());
  return output(operation, codes, e);
}

// An 8-bit operand of a product.
template <class T>
tensor factor(const char* operation, const tensor_view<T>& codes) {
  require_factor<T>(operation, codes.type());
  return input(codes);
}
template <class T, class Encoding>
encoded_tensor factor(const char* operation, const quantized_view<T, Encoding>& x) {
  require_factor<T>(operation, x.codes.type());
  return input(operation, x.codes, x.encoding);
}

// The input of a pool or a table, or a residual.
template <class T, class Encoding>
encoded_tensor byte_input(const char* operation, const quantized_view<T, Encoding>& x) {
  require_byte_codes<T>(operation, x.codes.type());
  return input(operation, x.codes, x.encoding);
}

// The input of a layer, where it has no encoding.
template <class T>
encoded_tensor float_input(const char* operation, const tensor_view<T>& x) {
  require_layer_input<T>(operation, x.type());
  return {input(x), {}};
}

// Where the results of a product go: floats, or 8-bit codes.
template <class T>
encoded_tensor results(const char* operation, const tensor_view<T>& y) {
  require_real_output<T>(operation, y.type());
  return {output(y), {}};
}
template <class T, class Encoding>
encoded_tensor results(const char* operation, const quantized_view<T, Encoding>& y) {
  require_output_codes<T>(operation, y.codes.type());
  return output(operation, y.codes, y.encoding);
}

}  // namespace detail::inline QARITH_BUILD

inline namespace QARITH_BUILD {

/// Pairs codes with their encoding. It refers to the codes, or keeps them alive if they are a
/// temporary container, and copies the encoding.
/// @throws error if the encoding does not fit the codes' shape, or a run-time type differs.
template <tensor_like Codes, encoding_like Encoding>
quantized_view<detail::element_of<Codes>, Encoding> quantized(Codes&& codes,
                                                              const Encoding& encoding) {
  const auto v = detail::kept(std::forward<Codes>(codes));
  const detail::encoded_tensor erased = detail::input("quantized", v, encoding);
  if (!erased.layout->shapeless) detail::check_parameters("quantized", erased.encoding, v.shape());
  return {v, encoding};
}
QARITH_FOR_BORROWED_TENSORS(QARITH_FORWARDING_OVERLOAD, quantized,
                            (const encoding_like auto& encoding), (encoding))

/// A matrix and its encoding with their axes swapped, which shows [N, K] weights as [K, N].
/// @throws error if the rank is below 2, or above it with an encoding along an axis.
template <class T, class Encoding>
quantized_view<T, Encoding> transposed(const quantized_view<T, Encoding>& x) {
  if constexpr (std::derived_from<Encoding, encoding_table>) {
    const detail::parameters values = detail::parameters_of(x.encoding);
    if (!values.whole_tensor) {
      return {transposed(x.codes),
              detail::access::make<Encoding>(
                  x.encoding.type(), detail::transposed_parameters(values, x.codes.shape()))};
    }
  }
  return {transposed(x.codes), x.encoding};
}

}  // namespace QARITH_BUILD
}  // namespace qarith::inline QARITH_RELEASE
