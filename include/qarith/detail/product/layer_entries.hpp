// The bodies of entry.hpp's functions for layers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "../entry.hpp"
#include "../simd/dispatch.hpp"
#include "layers.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail {

inline namespace QARITH_BUILD {

inline const layer_state& checked_layer(const shared_weights& layer) {
  if (layer == nullptr) fail(linear_name, {"the layer is empty: it was moved from, or never made"});
  return static_cast<const layer_state&>(*layer);
}

}  // namespace QARITH_BUILD

namespace entry::inline QARITH_ENTRIES {

template <dtype_set Plain, dtype_set Blocked>
shared_weights make_layer(const encoded_tensor& weights, const output_options& options,
                          const context& ctx) {
  layer_product p;
  bind_weights(p, weights);
  if constexpr ((Plain & nibble_types) != 0) {
    if (weights.bits() == 4) return make_block_layer<four_bit_blocks>(p, weights, options, ctx);
  }
  if constexpr ((Plain & byte_types) != 0) {
    if (weights.encoding.block_size == 0) {
      bind_encoding(p, along::columns, weights.dims(), weights.encoding);
      return std::make_shared<panel_layer<>>(p, weights.encoding.precision, options, ctx);
    }
  }
  if constexpr ((Blocked & byte_types) != 0) {
    return make_block_layer<eight_bit_blocks>(p, weights, options, ctx);
  }
  fail(linear_name, {"an unblocked_tensor was given blocks: pass quantized(codes, encoding)"});
}
QARITH_EMIT(make_layer);

template <dtype_set X, dtype_set Y>
void run_layer(const shared_weights& layer, const encoded_tensor& x, const encoded_tensor& y,
               granularity dynamic, std::size_t input_bits, const residual_state* residual,
               const context& ctx) {
  validate_granularity(linear_name, dynamic);
  // Every member of the call is given. If some were left out, GCC would first clear the whole of it
  // with a string store, which is slow to start.
  decltype(layer_call::pack_rows) pack_rows = nullptr;
  range_kernels ranges{};
  row_quantizer quantizer{};
  if constexpr (can_be<X, byte_types>)
    pack_rows = on_backend(ctx, [](auto tag) { return row_packer(tag); });
  if constexpr ((X & real_types) != 0) {
    ranges = select_range_kernels<X>(x.type, ctx);
    quantizer = select_row_quantizer<X>(x.type, ctx);
  }
  checked_layer(layer).run({x, y, dynamic, input_bits, residual,
                            select_output_kernels<X, Y>(ctx, y.type), pack_rows, ranges, quantizer},
                           ctx);
}
QARITH_EMIT(run_layer);

template <class Unused>
owned_codes unpack_layer(const shared_weights& layer, dtype wanted) {
  const layer_state& state = checked_layer(layer);
  if (state.type == dtype::other) {
    fail(linear_name, {"imported weights are not codes with an encoding: keep the bytes that they "
                       "came from, or dequantize them"});
  }
  if (wanted != dtype::other) check_weight_type(linear_name, state.type, wanted);
  const shared_storage codes = allocate_shared(bytes_for(state.layout.size, state.type));
  const tensor out{static_cast<std::byte*>(codes.memory.get()), state.type, &state.layout};
  return {codes.memory, state.type, state.layout.dims,
          state.blocks != nullptr
              ? unpack_blocks(linear_name, state.blocks->panels, state.given, out)
              : static_cast<const panel_layer<Unused>&>(state).unpack(out)};
}
QARITH_EMIT(unpack_layer);

}  // namespace entry::inline QARITH_ENTRIES
}  // namespace qarith::detail
QARITH_SIMPLE_END
