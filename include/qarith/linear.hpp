/// @file
/// A whole layer from weights that are packed once.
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
#include "detail/product/layer_entries.hpp"
#endif

namespace qarith::inline QARITH_RELEASE {

namespace detail {

// With no residual the state is left unset: small calls count nanoseconds.
struct optional_residual {
  QARITH_INLINE optional_residual() noexcept : present(false) {}
  QARITH_INLINE explicit optional_residual(const residual_state& given) noexcept
      : present(true), value(given) {}
  [[nodiscard]] QARITH_INLINE const residual_state* get() const noexcept {
    return present ? &value : nullptr;
  }

  bool present;
  union {
    residual_state value;
  };
};

}  // namespace detail

/// What a layer adds to its result, as residual() makes it. It refers to the caller's values, or
/// keeps them alive if they are a temporary container. Moving it copies it.
class residual_view {
 public:
  /// No residual.
  QARITH_INLINE residual_view() noexcept {}  // NOLINT(*-use-equals-default): `{}` would zero it all
  /// Shares the values.
  QARITH_INLINE residual_view(const residual_view&) noexcept = default;
  /// Refers to other values from now on.
  QARITH_INLINE residual_view& operator=(const residual_view&) noexcept = default;
  QARITH_INLINE ~residual_view() = default;

 private:
  friend detail::access;
  QARITH_INLINE residual_view(const detail::residual_state& state,
                              std::shared_ptr<const void> owner) noexcept
      : state_(state), owner_(std::move(owner)) {}

  detail::optional_residual state_;
  std::shared_ptr<const void> owner_;
};

class block_weights;

/// The options of a layer's call on floats.
struct linear_call_options {
  /// Which values of x share an encoding. Weights with 4 bits or blocks take only the default.
  granularity dynamic = granularity::per_row;
  /// Added after the layer's own bias and activation.
  residual_view residual = {};
  /// 8, or 16 for a model whose outliers spoil 8 bits. Only weights with 4 bits or blocks take 16,
  /// which doubles their multiplies.
  std::size_t input_bits = 8;
};

/// The options of a layer's call on codes.
struct code_call_options {
  /// Added after the layer's own bias and activation.
  residual_view residual = {};
};

/// `y = activation(x * weights + bias)`, with the bits of the separate steps.
///
/// It copies all that it is given and never changes, so copies share it and any number of threads
/// may call it at once. One that is default-constructed or moved from is empty, and calling it is
/// an error.
///
/// In every call x is [..., K] and y is [..., N], with any strides, and they must not overlap. Each
/// is floats, or `quantized(codes, encoding)` with int8 or uint8 codes. Input codes may have an
/// entry for each row; output codes have one.
class linear {
 public:
  /// Empty.
  QARITH_INLINE linear() noexcept = default;

  /// Packs [K, N] weights: 8-bit or 4-bit codes with one entry, one for each column, or blocks on
  /// axis 0 whose size is a multiple of 16. With 4 bits or blocks, the layer quantizes each block
  /// of each row by itself, takes no codes but those of dynamic_quantize_blocks() or symmetric int8
  /// with one scale, and needs any bias to be floats. It runs fastest on the back end of `ctx`.
  /// @throws error for any other weights, a bias without N values, or limits out of order.
  template <class T, class Encoding>
  QARITH_INLINE explicit linear(const quantized_view<T, Encoding>& w,
                                const output_options& options = {}, const context& ctx = {})
      : state_(make<std::derived_from<Encoding, encoding_table>>(w, options, ctx)) {}
  /// The same for weights that are known to have no blocks.
  template <class T>
  QARITH_INLINE explicit linear(const unblocked_tensor<T>& w, const output_options& options = {},
                                const context& ctx = {})
      : state_(make<false>(w, options, ctx)) {}
  /// Shares imported weights, which are packed already. The layer takes what one with blocks does.
  template <std::same_as<block_weights> Weights>
  QARITH_INLINE explicit linear(const Weights& w, const output_options& options = {},
                                const context& /*ctx*/ = {})
      : state_(detail::entry::make_imported_layer(detail::access::state(w), options)) {}
  /// Any of those with no options.
  template <class Weights, std::same_as<context> Context = context>
  QARITH_INLINE linear(const Weights& w, const Context& ctx) : linear(w, output_options{}, ctx) {}

  /// Floats to floats. By default, NaN or infinity in a row of x makes that row of y NaN. With
  /// per-channel 8-bit weights, so does a row whose range is wider than the largest float.
  /// @throws error for any of those with granularity::per_tensor.
  template <tensor_like X, tensor_like Y>
  QARITH_INLINE void operator()(const X& x, Y&& y, const linear_call_options& options = {},
                                const context& ctx = {}) const {
    run<detail::element_of<const X>, detail::element_of<Y>>(
        detail::float_input(operation, detail::as_view(x)),
        detail::results(operation, detail::as_view(y)), options.dynamic, options.input_bits,
        options.residual, ctx);
  }

  /// Floats to codes: the float output, quantized.
  /// @throws error if x holds NaN or infinity.
  template <tensor_like X, class Y, class YEncoding>
  QARITH_INLINE void operator()(const X& x, const quantized_view<Y, YEncoding>& y,
                                const linear_call_options& options = {},
                                const context& ctx = {}) const {
    run<detail::element_of<const X>, std::uint8_t>(
        detail::float_input(operation, detail::as_view(x)), detail::results(operation, y),
        options.dynamic, options.input_bits, options.residual, ctx);
  }

  /// Codes to floats. The encoding of x may change with every call.
  template <class X, class XEncoding, tensor_like Y>
  QARITH_INLINE void operator()(const quantized_view<X, XEncoding>& x, Y&& y,
                                const code_call_options& options = {},
                                const context& ctx = {}) const {
    run<std::uint8_t, detail::element_of<Y>>(detail::factor(operation, x),
                                             detail::results(operation, detail::as_view(y)), {}, 8,
                                             options.residual, ctx);
  }

  /// Codes to codes.
  template <class X, class XEncoding, class Y, class YEncoding>
  QARITH_INLINE void operator()(const quantized_view<X, XEncoding>& x,
                                const quantized_view<Y, YEncoding>& y,
                                const code_call_options& options = {},
                                const context& ctx = {}) const {
    run<std::uint8_t, std::uint8_t>(detail::factor(operation, x), detail::results(operation, y), {},
                                    8, options.residual, ctx);
  }

  /// Any of those with no options.
  template <class X, class Y, std::same_as<context> Context = context>
  QARITH_INLINE void operator()(const X& x, Y&& y, const Context& ctx) const {
    (*this)(x, y, {}, ctx);
  }

  /// Whether it holds no weights.
  [[nodiscard]] QARITH_INLINE bool empty() const noexcept { return state_ == nullptr; }
  /// K.
  [[nodiscard]] QARITH_INLINE std::size_t inputs() const noexcept {
    return summary().layout.dims[0];
  }
  /// N.
  [[nodiscard]] QARITH_INLINE std::size_t outputs() const noexcept {
    return summary().layout.dims[1];
  }
  /// How many inputs share a scale when it quantizes x, or 0 if it has no blocks.
  [[nodiscard]] QARITH_INLINE std::size_t block_size() const noexcept {
    return summary().block_size;
  }
  /// The type of the weights' codes, or dtype::other for imported weights.
  [[nodiscard]] QARITH_INLINE dtype weight_type() const noexcept { return summary().type; }
  /// The memory that it holds, in bytes.
  [[nodiscard]] QARITH_INLINE std::size_t size_bytes() const noexcept { return summary().bytes; }

  /// A copy of the [K, N] codes and the encoding that the layer was made from. This is the form to
  /// store, since the packed one may change.
  /// @throws error unless T is weight_type() or any_type, and for imported weights.
  template <class T = any_type>
  [[nodiscard]] QARITH_INLINE quantized_tensor<T> weights() const {
    return detail::access::make<quantized_tensor<T>>(
        detail::entry::unpack_layer(state_, dtype_of<T>));
  }

 private:
  friend detail::access;
  static constexpr const char* operation = "linear";

  template <bool MayHaveBlocks, class T, class Encoding>
  QARITH_INLINE static detail::shared_weights make(const quantized_view<T, Encoding>& w,
                                                   const output_options& options,
                                                   const context& ctx) {
    using code = detail::code_in<T, Encoding>;
    detail::require_weights<code>(operation, w.codes.type());
    return detail::entry::make_layer<detail::possible<code>,
                                     detail::possible_if<MayHaveBlocks, code>>(
        detail::input(operation, w.codes, w.encoding), options, ctx);
  }

  // Both types of 8-bit codes use the same kernels, so uint8_t stands for either.
  template <class X, class Y>
  QARITH_INLINE void run(const detail::encoded_tensor& x, const detail::encoded_tensor& y,
                         granularity dynamic, std::size_t input_bits, const residual_view& residual,
                         const context& ctx) const {
    detail::entry::run_layer<detail::layer_types<X>, detail::layer_types<Y>>(
        state_, x, y, dynamic, input_bits, detail::access::state(residual).get(), ctx);
  }

  [[nodiscard]] QARITH_INLINE const detail::weights_summary& summary() const noexcept {
    return detail::summary_of(state_);
  }

  detail::shared_weights state_;
};

}  // namespace qarith::inline QARITH_RELEASE
