/// @file
/// Language models' weights from the bytes of GGUF, GPTQ, AWQ and MatMulNBits, and what a decoder
/// needs beside its layers.
///
/// An import copies its inputs, which must be contiguous, and quantizes nothing again. A wrong
/// size, an unknown type or a scale that is not finite is an error. If K or N is 0, an import takes
/// constant time and memory.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "context.hpp"
#include "detail/entry.hpp"
#include "linear.hpp"
#include "options.hpp"
#include "quantized.hpp"

#if defined(QARITH_HAS_DEFINITIONS)
#include "detail/import/entries.hpp"
#endif

namespace qarith::inline QARITH_RELEASE {

/// Packed [K, N] weights in blocks along K, as the imports make them. It never changes, so copies
/// and layers share it. One that is default-constructed or moved from is empty.
class block_weights {
 public:
  /// Empty.
  QARITH_INLINE block_weights() noexcept = default;

  /// Whether it holds no matrix.
  [[nodiscard]] QARITH_INLINE bool empty() const noexcept { return state_ == nullptr; }
  /// K.
  [[nodiscard]] QARITH_INLINE std::size_t rows() const noexcept {
    return detail::summary_of(state_).layout.dims[0];
  }
  /// N.
  [[nodiscard]] QARITH_INLINE std::size_t columns() const noexcept {
    return detail::summary_of(state_).layout.dims[1];
  }
  /// The memory that it holds, in bytes.
  [[nodiscard]] QARITH_INLINE std::size_t size_bytes() const noexcept {
    return detail::summary_of(state_).bytes;
  }

 private:
  friend detail::access;
  QARITH_INLINE explicit block_weights(detail::shared_weights state) noexcept
      : state_(std::move(state)) {}

  detail::shared_weights state_;
};

/// The size of a GGUF matrix, which has N rows of K values. GGUF lists K first.
struct gguf_shape {
  std::size_t k = 0;  ///< K, the layer's inputs.
  std::size_t n = 0;  ///< N, its outputs.
};

/// How a GPTQ checkpoint stores its zero points, as its `checkpoint_format` says.
enum class gptq_version : std::int32_t {
  v1 = 1,  ///< "gptq", or none given: each is stored as one less, modulo 2^bits.
  v2 = 2,  ///< "gptq_v2": each is stored as it is.
};

/// The attributes of a GPTQ layer.
struct gptq_shape {
  std::size_t k = 0;                        ///< K, the layer's inputs.
  std::size_t n = 0;                        ///< N, its outputs.
  std::size_t bits = 4;                     ///< 2, 4 or 8.
  std::int64_t group_size = 128;            ///< How many inputs share a scale, or -1 for all.
  gptq_version version = gptq_version::v1;  ///< How the zero points are stored.
};

/// The attributes of an AWQ layer.
struct awq_shape {
  std::size_t k = 0;              ///< K, the layer's inputs.
  std::size_t n = 0;              ///< N, its outputs.
  std::int64_t group_size = 128;  ///< How many inputs share a scale, or -1 for all.
};

/// The attributes of ONNX Runtime's MatMulNBits.
struct matmul_nbits_shape {
  std::size_t k = 0;           ///< K, the layer's inputs.
  std::size_t n = 0;           ///< N, its outputs.
  std::size_t block_size = 0;  ///< How many codes along K share a scale.
};

namespace detail::inline QARITH_BUILD {

// Packed fields, in words or bytes of either sign, or zero points of the scales' type.
template <class T>
tensor packed_fields(const tensor_view<T>& v) {
  static_assert(
      is_any<T> || byte_storage<T> || one_of<T, std::uint32_t> || dtype_of<T> != dtype::other,
      "qarith: packed codes and zero points come as 32-bit words or as bytes");
  tensor fields = input(v);
  if constexpr (one_of<T, std::uint32_t>) fields.type = dtype::int32;
  if constexpr (byte_storage<T>) fields.type = dtype::uint8;
  return fields;
}

template <class Codes, class Scales, class ZeroPoints, class Groups>
grouped_weights grouped(const char* operation, std::size_t k, std::size_t n, std::size_t bits,
                        std::int64_t group_size, const tensor_view<Codes>& codes,
                        const tensor_view<Scales>& scales,
                        const tensor_view<ZeroPoints>& zero_points,
                        const tensor_view<Groups>& g_idx) {
  require_block_scales<Scales>(operation, scales.type());
  if (!g_idx.empty()) require_group_indices<Groups>(operation, g_idx.type());
  return {k,
          n,
          bits,
          group_size,
          packed_fields(codes),
          input(scales),
          packed_fields(zero_points),
          input(g_idx)};
}

}  // namespace detail::inline QARITH_BUILD

inline namespace QARITH_BUILD {

/// The bytes that a GGUF matrix of this type and size takes.
/// @throws error for an unknown type, or a K that is not a whole number of its blocks.
template <class = void>
std::size_t gguf_bytes(gguf_type type, const gguf_shape& size) {
  return detail::entry::count_gguf_bytes(type, size.k, size.n);
}

/// A GGUF tensor's bytes, N rows of K values, as [K, N] weights.
template <tensor_like Bytes>
block_weights import_gguf(gguf_type type, const Bytes& bytes, const gguf_shape& size,
                          const context& ctx = {}) {
  return detail::access::make<block_weights>(detail::entry::read_gguf(
      type, detail::raw_bytes("import_gguf", detail::as_view(bytes)), size.k, size.n, ctx));
}

/// Quantizes [K, N] floats, with any strides, to the bytes of a GGUF tensor: N rows of K values.
/// This is the form to store. It is the same on every CPU, but a later release may choose better
/// codes. `bytes` is contiguous and has gguf_bytes() elements.
/// @throws error if a weight is NaN or infinite, or a block's scale or offset overflows a half. The
/// bytes are then untouched.
template <tensor_like Weights, tensor_like Bytes>
void quantize_gguf(gguf_type type, const Weights& weights, Bytes&& bytes, const context& ctx = {}) {
  constexpr const char* operation = "quantize_gguf";
  const auto& out = detail::as_view(bytes);
  detail::raw_bytes(operation, out);  // for its check of the type
  detail::entry::write_gguf(type, detail::reals(operation, detail::as_view(weights)),
                            detail::output(out), ctx);
}

/// The weights that quantize_gguf() and then import_gguf() give, with the same errors.
template <tensor_like Weights>
block_weights quantize_weights(gguf_type type, const Weights& weights, const context& ctx = {}) {
  return detail::access::make<block_weights>(detail::entry::quantize_to_gguf(
      type, detail::reals("quantize_weights", detail::as_view(weights)), ctx));
}

/// A GPTQ layer's tensors as [K, N] weights. With `p = 32 / bits` and G groups:
/// - `qweight` is [K / p, N] words, or their bytes;
/// - `qzeros` is [G, N / p] words, or their bytes;
/// - `scales` is [G, N] halves or floats;
/// - `g_idx`, unless it is empty, is K int32 values: the group of each input.
///
/// @throws error for a version other than 1 or 2, or if `qzeros` is that of a symmetric checkpoint
/// of the other version: every field is 2^(bits - 1) with v1, or one less than that with v2.
template <tensor_like Codes, tensor_like ZeroPoints, tensor_like Scales,
          tensor_like Groups = std::span<const std::int32_t>>
block_weights import_gptq(const gptq_shape& size, const Codes& qweight, const ZeroPoints& qzeros,
                          const Scales& scales, const Groups& g_idx = {}, const context& ctx = {}) {
  using detail::as_view;
  constexpr const char* operation = "import_gptq";
  if (size.version != gptq_version::v1 && size.version != gptq_version::v2) {
    detail::fail(operation, {"version is ", static_cast<std::int32_t>(size.version),
                             " but must be gptq_version::v1 (1) or gptq_version::v2 (2)"});
  }
  return detail::access::make<block_weights>(detail::entry::read_gptq(
      detail::grouped(operation, size.k, size.n, size.bits, size.group_size, as_view(qweight),
                      as_view(scales), as_view(qzeros), as_view(g_idx)),
      size.version == gptq_version::v1, ctx));
}

/// An AWQ layer's 4-bit tensors, in the GEMM layout, as [K, N] weights. With G groups, `qweight` is
/// [K, N / 8] words, `qzeros` is [G, N / 8] words, and `scales` is [G, N] halves or floats.
template <tensor_like Codes, tensor_like ZeroPoints, tensor_like Scales>
block_weights import_awq(const awq_shape& size, const Codes& qweight, const ZeroPoints& qzeros,
                         const Scales& scales, const context& ctx = {}) {
  using detail::as_view;
  return detail::access::make<block_weights>(detail::entry::read_awq(
      detail::grouped("import_awq", size.k, size.n, 4, size.group_size, as_view(qweight),
                      as_view(scales), as_view(qzeros), const_any_view()),
      ctx));
}

/// Reads the inputs of ONNX Runtime's MatMulNBits as [K, N] weights in blocks on axis 0. T is uint4
/// or `std::uint8_t`, by the operator's `bits`. With `kb = ceil(K / block_size)`:
/// - `codes` is [N, kb, block_size * bits / 8] bytes;
/// - `scales` is [N, kb] floats or halves;
/// - `zeros`, unless it is empty, is [N, ceil(kb * bits / 8)] bytes.
///
/// The result owns a copy of every input, as does any copy or view of it.
/// @throws error if an input has another size or is not contiguous, or a scale is not finite.
template <class T = uint4, tensor_like Codes, tensor_like Scales,
          tensor_like ZeroPoints = std::span<const std::uint8_t>>
quantized_view<const T, axis_encoding<T>> import_matmul_nbits(const matmul_nbits_shape& size,
                                                              const Codes& codes,
                                                              const Scales& scales,
                                                              const ZeroPoints& zeros = {}) {
  constexpr const char* operation = "import_matmul_nbits";
  static_assert(detail::one_of<T, uint4, std::uint8_t>,
                "qarith: MatMulNBits has uint4 or uint8_t codes");
  const auto& bytes = detail::as_view(codes);
  const auto& given = detail::as_view(scales);
  detail::require_block_scales<detail::element_of<const Scales>>(operation, given.type());
  auto encoding = detail::access::make<axis_encoding<T>>(
      dtype_of<T>,
      detail::entry::read_matmul_nbits(dtype_of<T>, size.k, size.n, size.block_size,
                                       detail::raw_bytes(operation, bytes), detail::input(given),
                                       detail::raw_bytes(operation, detail::as_view(zeros))));
  const detail::layout columns =
      detail::strided({size.k, size.n}, {1, detail::round_up(size.k, size.block_size)});
  const detail::shared_storage copy = detail::allocate_shared(bytes.size());
  if (!bytes.empty()) std::memcpy(copy.memory.get(), bytes.data(), bytes.size());
  return {detail::bytes_as<T>(static_cast<const void*>(copy.memory.get()), columns, copy.memory),
          encoding};
}

/// Any inputs of ONNX Runtime's MatMulNBits as [K, N] weights. `bits` is 2, 4 or 8. With
/// `kb = ceil(K / block_size)`:
/// - `codes` is [N, kb, block_size * bits / 8] bytes;
/// - `scales` is [N, kb] halves or floats;
/// - `zeros` is empty, [N, ceil(kb * bits / 8)] bytes, or [N, kb] values of the scales' type;
/// - `g_idx`, unless it is empty, is K int32 values: the block of each input. It may be padded to
///   `kb * block_size` values, and the padding is ignored.
template <tensor_like Codes, tensor_like Scales,
          tensor_like ZeroPoints = std::span<const std::uint8_t>,
          tensor_like Groups = std::span<const std::int32_t>>
block_weights import_matmul_nbits(const matmul_nbits_shape& size, std::size_t bits,
                                  const Codes& codes, const Scales& scales,
                                  const ZeroPoints& zeros = {}, const Groups& g_idx = {},
                                  const context& ctx = {}) {
  using detail::as_view;
  return detail::access::make<block_weights>(detail::entry::read_nbits(
      detail::grouped("import_matmul_nbits", size.k, size.n, bits,
                      static_cast<std::int64_t>(size.block_size), as_view(codes), as_view(scales),
                      as_view(zeros), as_view(g_idx)),
      ctx));
}

/// Writes the [K, N] floats that the weights stand for, with the bits of the source format's own
/// formula. For the N rows of K that a GGUF file has, pass `transposed(view(y, {n, k}))`.
template <tensor_like Y>
void dequantize_linear(const block_weights& w, Y&& y, const context& ctx = {}) {
  const auto& floats = detail::as_view(y);
  detail::require_dequantize_output<detail::element_of<Y>>("dequantize_linear", floats.type());
  detail::entry::dequantize_imported(detail::access::state(w), detail::output(floats), ctx);
}

/// Writes the K floats of one column of the weights, or of any layer's weights. In a tied embedding
/// that is a token's vector.
/// @throws error if there is no such column, or y does not have K elements.
template <detail::one_of<block_weights, linear> Weights, tensor_like Y>
void dequantize_column(const Weights& w, std::size_t column, Y&& y, const context& ctx = {}) {
  const auto& floats = detail::as_view(y);
  detail::require_dequantize_output<detail::element_of<Y>>("dequantize_column", floats.type());
  if constexpr (std::same_as<Weights, linear>) {
    detail::entry::read_layer_column(detail::access::state(w), column, detail::output(floats), ctx);
  } else {
    detail::entry::read_imported_column(detail::access::state(w), column, detail::output(floats),
                                        ctx);
  }
}

/// Quantizes floats to int8 as a blocked layer does, and returns the encoding: each block of the
/// last axis is symmetric. `quantized(codes, encoding)` then gives the same results as x in every
/// layer whose `block_size()` this is, so that several layers need only one quantization.
/// @throws error for NaN or infinity, or a block size that is not a multiple of 16.
template <tensor_like X, tensor_like Codes>
axis_encoding<std::int8_t> dynamic_quantize_blocks(const X& x, std::size_t block_size,
                                                   Codes&& codes, const context& ctx = {}) {
  constexpr const char* operation = "dynamic_quantize_blocks";
  const auto& out = detail::as_view(codes);
  detail::require_block_codes<detail::element_of<Codes>>(operation, out.type());
  return detail::access::make<axis_encoding<std::int8_t>>(
      dtype::int8, detail::entry::quantize_each_block(detail::reals(operation, detail::as_view(x)),
                                                      block_size, detail::output(out), ctx));
}

}  // namespace QARITH_BUILD
}  // namespace qarith::inline QARITH_RELEASE
