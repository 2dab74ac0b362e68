/// @file
/// Matrix products of 8-bit codes, and the steps from their accumulators to floats or codes.
///
/// Operands are int8 or uint8 in any mix, with any strides. Shapes are those of `numpy.matmul`:
/// a is [..., M, K], b is [..., K, N], batch axes broadcast, and a vector loses its axis. An
/// encoding may vary by row of a, by column of b and by batch, but not along K. The output must not
/// overlap an input. A shape, a run-time type or an encoding that does not fit is an error.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "context.hpp"
#include "detail/entry.hpp"
#include "options.hpp"
#include "quantized.hpp"

#if defined(QARITH_HAS_DEFINITIONS)
#include "detail/product/entries.hpp"
#endif

namespace qarith::inline QARITH_RELEASE {

namespace detail {
// overflow::error, but not as a constant. If one member of a large aggregate starts from a
// constant, GCC first clears the whole of it, which takes a tenth of a small call's time.
QARITH_INLINE overflow error_on_overflow() noexcept { return overflow::error; }
}  // namespace detail

/// The zero points of one operand of a product: an integer, or what per_row() or per_column()
/// returns. Moving it copies it.
template <bool ByRow>
class zero_points {
 public:
  /// One zero point for the whole operand.
  template <std::integral Integer = int>
  QARITH_INLINE zero_points(Integer value = 0) noexcept  // NOLINT(google-explicit-constructor)
      : state_(detail::saturated(value)) {}
  /// Shares the values.
  QARITH_INLINE zero_points(const zero_points&) noexcept = default;
  /// Refers to other values from now on.
  QARITH_INLINE zero_points& operator=(const zero_points&) noexcept = default;
  QARITH_INLINE ~zero_points() = default;

  /// Does not compile: it is here to say why.
  template <bool Other>
    requires(Other != ByRow)
  zero_points(const zero_points<Other>& /*other*/) : state_(0) {  // NOLINT: for the message
    static_assert(
        Other == ByRow,
        "qarith: a takes per_row zero points and b per_column ones; neither varies along K");
  }

 private:
  friend detail::access;
  template <class T>
  QARITH_INLINE zero_points(const char* operation, const tensor_view<T>& values)
      : state_(detail::zero_points_in(operation, values)),
        owner_(detail::access::state(values).owner) {}

  detail::given_zero_points state_;
  std::shared_ptr<const void> owner_;
};

/// The zero points of a.
using row_zero_points = zero_points<true>;
/// The zero points of b.
using column_zero_points = zero_points<false>;

/// The options of matmul_integer() for plain codes.
struct matmul_options {
  row_zero_points a_zero_point = 0;     ///< Subtracted from a's codes.
  column_zero_points b_zero_point = 0;  ///< Subtracted from b's codes.
  /// What an accumulator beyond int32 does: overflow::error by default.
  overflow on_overflow = detail::error_on_overflow();
};

/// The options of matmul_integer() for packed weights, which hold b's zero points.
struct packed_matmul_options {
  row_zero_points a_zero_point = 0;        ///< Subtracted from a's codes.
  overflow on_overflow = overflow::error;  ///< What an accumulator beyond int32 does.
};

/// The options of matmul_integer() for codes with encodings, which hold the zero points.
struct encoded_matmul_options {
  overflow on_overflow = overflow::error;  ///< What an accumulator beyond int32 does.
};

/// The [K, N] right operand of a product and its zero points, packed once for many calls.
///
/// It owns a copy and never changes, so copies share it, and any number of threads and any back end
/// may use it at once. It runs fastest on the back end that packed it. One that is
/// default-constructed or moved from is empty, and multiplying by it is an error.
class packed_weights {
 public:
  /// Empty.
  QARITH_INLINE packed_weights() noexcept = default;

  /// Packs int8 or uint8 codes.
  /// @throws error unless b has rank 2, and the zero points are codes of its type.
  template <tensor_like B>
  QARITH_INLINE explicit packed_weights(const B& b, const column_zero_points& zeros = 0,
                                        const context& ctx = {})
      : state_(detail::entry::pack(detail::factor("packed_weights", detail::as_view(b)),
                                   &detail::access::state(zeros), nullptr, ctx)) {}
  /// The same with zero points of 0.
  template <tensor_like B, std::same_as<context> Context = context>
  QARITH_INLINE packed_weights(const B& b, const Context& ctx) : packed_weights(b, 0, ctx) {}

  /// Packs codes with the zero points of their encoding. It does not keep the scales.
  /// @throws error unless b has rank 2, and its encoding is constant along K.
  template <class T, class Encoding>
  QARITH_INLINE explicit packed_weights(const quantized_view<T, Encoding>& b,
                                        const context& ctx = {}) {
    const detail::encoded_tensor codes = detail::factor("packed_weights", b);
    state_ = detail::entry::pack(codes, nullptr, &codes.encoding, ctx);
  }

  /// Whether it holds no matrix.
  [[nodiscard]] QARITH_INLINE bool empty() const noexcept { return state_ == nullptr; }
  /// K.
  [[nodiscard]] QARITH_INLINE std::size_t rows() const noexcept { return summary().layout.dims[0]; }
  /// N.
  [[nodiscard]] QARITH_INLINE std::size_t columns() const noexcept {
    return summary().layout.dims[1];
  }
  /// The type of the codes that it was given.
  [[nodiscard]] QARITH_INLINE dtype type() const noexcept { return summary().type; }
  /// The memory that it holds, in bytes.
  [[nodiscard]] QARITH_INLINE std::size_t size_bytes() const noexcept { return summary().bytes; }

  /// Writes the [K, N] codes back out, as they were given.
  /// @throws error if the output has another type or shape.
  template <tensor_like Codes>
  QARITH_INLINE void unpack(Codes&& codes) const {
    detail::entry::unpack(state_, detail::output(detail::as_view(codes)));
  }

 private:
  friend detail::access;
  [[nodiscard]] QARITH_INLINE const detail::weights_summary& summary() const noexcept {
    return detail::summary_of(state_);
  }

  detail::shared_weights state_;
};

inline namespace QARITH_BUILD {

/// A zero point for each row of a: integers of any type, of shape [M] or [..., M, 1]. It refers to
/// them, or keeps them alive if they are a temporary container.
template <tensor_like Values>
row_zero_points per_row(Values&& values) {
  return detail::access::make<row_zero_points>("per_row",
                                               detail::kept(std::forward<Values>(values)));
}

/// The same for each column of b, of shape [N] or [..., 1, N].
template <tensor_like Values>
column_zero_points per_column(Values&& values) {
  return detail::access::make<column_zero_points>("per_column",
                                                  detail::kept(std::forward<Values>(values)));
}

QARITH_FOR_BORROWED_TENSORS(QARITH_FORWARDING_OVERLOAD, per_row, (), ())
QARITH_FOR_BORROWED_TENSORS(QARITH_FORWARDING_OVERLOAD, per_column, (), ())

/// MatMulInteger: `y = sum (a - a_zero_point) * (b - b_zero_point)`, as int32 accumulators.
/// @throws error if a zero point is no code of its operand's type, or if an accumulator does not
/// fit in int32, which takes K above 33025.
template <tensor_like A, tensor_like B, tensor_like Y>
void matmul_integer(const A& a, const B& b, Y&& y, const matmul_options& options = {},
                    const context& ctx = {}) {
  constexpr const char* operation = "matmul_integer";
  detail::entry::multiply(
      detail::factor(operation, detail::as_view(a)), detail::access::state(options.a_zero_point),
      detail::factor(operation, detail::as_view(b)), detail::access::state(options.b_zero_point),
      detail::accumulator_output(operation, detail::as_view(y)), options.on_overflow, ctx);
}

/// The same with packed weights.
template <tensor_like A, tensor_like Y>
void matmul_integer(const A& a, const packed_weights& b, Y&& y,
                    const packed_matmul_options& options = {}, const context& ctx = {}) {
  constexpr const char* operation = "matmul_integer";
  detail::entry::multiply_packed(
      detail::factor(operation, detail::as_view(a)), &detail::access::state(options.a_zero_point),
      nullptr, detail::access::state(b), detail::accumulator_output(operation, detail::as_view(y)),
      options.on_overflow, ctx);
}

/// The same with the zero points of both operands' encodings.
template <class A, class AEncoding, class B, class BEncoding, tensor_like Y>
void matmul_integer(const quantized_view<A, AEncoding>& a, const quantized_view<B, BEncoding>& b,
                    Y&& y, const encoded_matmul_options& options = {}, const context& ctx = {}) {
  constexpr const char* operation = "matmul_integer";
  detail::entry::multiply_encoded(detail::factor(operation, a), detail::factor(operation, b),
                                  detail::accumulator_output(operation, detail::as_view(y)),
                                  options.on_overflow, ctx);
}

/// The same with the zero points of a's encoding, and packed weights.
template <class A, class AEncoding, tensor_like Y>
void matmul_integer(const quantized_view<A, AEncoding>& a, const packed_weights& b, Y&& y,
                    const encoded_matmul_options& options = {}, const context& ctx = {}) {
  constexpr const char* operation = "matmul_integer";
  const detail::encoded_tensor codes = detail::factor(operation, a);
  detail::entry::multiply_packed(codes, nullptr, &codes.encoding, detail::access::state(b),
                                 detail::accumulator_output(operation, detail::as_view(y)),
                                 options.on_overflow, ctx);
}

/// Any of those with no options.
template <class A, class B, class Y, std::same_as<context> Context = context>
void matmul_integer(const A& a, const B& b, Y&& y, const Context& ctx) {
  matmul_integer(a, b, y, {}, ctx);
}

/// QLinearMatMul: codes times codes, to int8 or uint8 codes with one scale. It has the bits of
/// matmul_integer() and then requantize(), but no sum is too large for it.
/// @throws error if the output's scale is 0, or the bias or the activation does not fit.
template <class A, class AEncoding, class B, class BEncoding, class Y, class YEncoding>
void qlinear_matmul(const quantized_view<A, AEncoding>& a, const quantized_view<B, BEncoding>& b,
                    const quantized_view<Y, YEncoding>& y, const output_options& options = {},
                    const context& ctx = {}) {
  constexpr const char* operation = "qlinear_matmul";
  detail::entry::multiply_to_codes(detail::factor(operation, a), detail::factor(operation, b),
                                   detail::results(operation, y), options, ctx);
}
/// The same with no options.
template <class A, class B, class Y, std::same_as<context> Context = context>
void qlinear_matmul(const A& a, const B& b, const Y& y, const Context& ctx) {
  qlinear_matmul(a, b, y, output_options{}, ctx);
}

/// Turns int32 accumulators into int8 or uint8 codes with one scale, given the encodings of the
/// operands that made them: `y = clamp(round(sum * (a_scale * b_scale / y_scale)) + y_zero_point)`.
///
/// Accumulators of rank 2 and up are always [..., M, N], so view those of a batch times a vector as
/// [B, M, 1]. Those of a lower rank are the result of a product with a vector.
/// @throws error if an encoding's axis could mean two axes of the accumulators, as 0 can when they
/// have batch axes. An axis counted from the back has one meaning.
template <tensor_like Sums, encoding_like AEncoding, encoding_like BEncoding, class Y,
          class YEncoding>
void requantize(const Sums& accumulators, const AEncoding& a, const BEncoding& b,
                const quantized_view<Y, YEncoding>& y, const output_options& options = {},
                const context& ctx = {}) {
  constexpr const char* operation = "requantize";
  detail::entry::scale_accumulators<detail::possible<std::uint8_t>>(
      operation, detail::accumulator_input(operation, detail::as_view(accumulators)),
      detail::parameters_of(a), detail::parameters_of(b), detail::results(operation, y), options,
      ctx);
}
/// The same with no options.
template <class Sums, class A, class B, class Y, std::same_as<context> Context = context>
void requantize(const Sums& accumulators, const A& a, const B& b, const Y& y, const Context& ctx) {
  requantize(accumulators, a, b, y, output_options{}, ctx);
}

/// As requantize(), but to floats: `y = sum * (a_scale * b_scale) + bias`.
template <tensor_like Sums, encoding_like AEncoding, encoding_like BEncoding, tensor_like Y>
void dequantize_accumulators(const Sums& accumulators, const AEncoding& a, const BEncoding& b,
                             Y&& y, const output_options& options = {}, const context& ctx = {}) {
  constexpr const char* operation = "dequantize_accumulators";
  detail::entry::scale_accumulators<detail::possible_reals<detail::element_of<Y>>>(
      operation, detail::accumulator_input(operation, detail::as_view(accumulators)),
      detail::parameters_of(a), detail::parameters_of(b),
      detail::results(operation, detail::as_view(y)), options, ctx);
}
/// The same with no options.
template <class Sums, class A, class B, class Y, std::same_as<context> Context = context>
void dequantize_accumulators(const Sums& accumulators, const A& a, const B& b, Y&& y,
                             const Context& ctx) {
  dequantize_accumulators(accumulators, a, b, y, output_options{}, ctx);
}

/// Turns a float bias of N values into an int32 one: `y = round(bias / (a_scale * b_scale))`. a has
/// one scale, and b has one or N. It is too little work to use the context.
/// @throws error if a value does not fit in int32.
template <tensor_like Bias, encoding_like AEncoding, encoding_like BEncoding, tensor_like Y>
void quantize_bias(const Bias& bias, const AEncoding& a, const BEncoding& b, Y&& y,
                   const context& /*ctx*/ = {}) {
  constexpr const char* operation = "quantize_bias";
  const auto& out = detail::as_view(y);
  detail::require_integer_bias<detail::element_of<Y>>(operation, out.type());
  detail::entry::round_bias(detail::reals(operation, detail::as_view(bias)),
                            detail::parameters_of(a), detail::parameters_of(b),
                            detail::output(out));
}

}  // namespace QARITH_BUILD
}  // namespace qarith::inline QARITH_RELEASE
