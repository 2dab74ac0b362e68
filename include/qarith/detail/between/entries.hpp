// The bodies of entry.hpp's functions for add, multiply, tables and residuals.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../entry.hpp"
#include "../product/epilogues/residual_epilogue.hpp"
#include "broadcast.hpp"
#include "float_steps.hpp"
#include "rules.hpp"

namespace qarith::detail {

inline namespace QARITH_BUILD {

inline bool is_simple(const encoded_tensor& x) {
  return (only(x.type) & byte_types) != 0 && x.encoding.count == 1;
}

inline void check_output_encoding(const char* operation, const tensor& y, const parameters& e) {
  check_parameters(operation, e, y.dims());
  if (e.has_zero_scale) check_divisor(operation, 0);
}

template <class Unused = void>
void map_bytes(const tensor& x, const tensor& y, const std::uint8_t* table, const context& ctx) {
  const table_kernel kernel = select_table_kernel<Unused>(ctx);
  broadcast_walk<Unused>(x, x, y).run(
      ctx, [&](const operand_rows& t) { kernel(t.a, t.y, t.columns, table); });
}

template <bool Multiplies, dtype_set General>
void combine_tensors(const char* operation, const encoded_tensor& a, const encoded_tensor& b,
                     const encoded_tensor& y, const clip_limits& limits, const context& ctx) {
  const checked_output out(operation, y, broadcast_dims(operation, a.dims(), b.dims()),
                           is_channels_last(*a.layout) || is_channels_last(*b.layout));
  check_apart_or_same(operation, out, a, "a");
  check_apart_or_same(operation, out, b, "b");
  check_parameters(operation, a.encoding, a.dims());
  check_parameters(operation, b.encoding, b.dims());
  check_output_encoding(operation, out, y.encoding);
  check_activation(operation, limits);
  if (out.size() == 0) return;
  if (is_simple(a) && is_simple(b) && is_simple(y)) {
    const binary_kernel kernel = select_binary_kernel<Multiplies, false>(ctx);
    const binary_rule rule = code_rule<Multiplies>(operation, byte_encoding_of(a.type, a.encoding),
                                                   byte_encoding_of(b.type, b.encoding), y, limits);
    broadcast_walk<>(a, b, out).run(ctx, [&](const operand_rows& t) { kernel(t, rule); });
  } else if constexpr (General != 0) {
    in_scratch<float_steps<General>>(ctx, scratch_use::results, a, &b,
                                     encoded_tensor{out, y.encoding}, ctx)
        ->run(select_binary_kernel<Multiplies, true>(ctx), float_rule(limits), ctx);
  }
}

}  // namespace QARITH_BUILD

namespace entry::inline QARITH_ENTRIES {

template <class>
shape broadcast_shapes(const shape& a, const shape& b) {
  return broadcast_dims("broadcast_shape", a, b);
}
QARITH_EMIT(broadcast_shapes);

template <dtype_set General>
void add_codes(const encoded_tensor& a, const encoded_tensor& b, const encoded_tensor& y,
               const clip_limits& limits, const context& ctx) {
  combine_tensors<false, General>("qlinear_add", a, b, y, limits, ctx);
}
QARITH_EMIT(add_codes);

template <dtype_set General>
void multiply_codes(const encoded_tensor& a, const encoded_tensor& b, const encoded_tensor& y,
                    const clip_limits& limits, const context& ctx) {
  combine_tensors<true, General>("qlinear_mul", a, b, y, limits, ctx);
}
QARITH_EMIT(multiply_codes);

template <dtype_set General>
void recode(const encoded_tensor& x, const encoded_tensor& y, const context& ctx) {
  constexpr const char* operation = "requantize";
  const checked_output out(operation, y, x);
  check_apart_or_same(operation, out, x, "x");
  check_parameters(operation, x.encoding, x.dims());
  check_output_encoding(operation, out, y.encoding);
  if (out.size() == 0) return;
  if (is_simple(x) && is_simple(y)) {
    std::uint8_t table[256];
    fill_recoding_table(operation, x, y, table, ctx);
    map_bytes(x, out, table, ctx);
  } else if constexpr (General != 0) {
    in_scratch<float_steps<General>>(ctx, scratch_use::results, x, nullptr,
                                     encoded_tensor{out, y.encoding}, ctx)
        ->run(nullptr, {}, ctx);
  }
}
QARITH_EMIT(recode);

template <class>
void fill_table(table_state& table, const parameters& x, const parameters& y,
                float (*call)(void*, float), void* function) {
  constexpr const char* operation = "lookup_table";
  if (x.count != 1 || y.count != 1) {
    fail(operation,
         {"the encodings have ", x.count, " and ", y.count, " scales but need one each"});
  }
  check_divisor(operation, *y.scales);
  table.x = get_entry(x);
  table.y = get_entry(y);
  const default_float_state state;
  for (std::int32_t q = facts(table.x_type).min; q <= facts(table.x_type).max; ++q) {
    const float real = call(function, dequantize_value(q, table.x.scale, table.x.zero_point));
    table.entries[q & 255] = static_cast<std::uint8_t>(quantize_value(real, table.y, table.y_type));
  }
}
QARITH_EMIT(fill_table);

template <class Unused>
void apply_table(const table_state& table, const encoded_tensor& x, const encoded_tensor& y,
                 const context& ctx) {
  constexpr const char* operation = "lookup_table";
  if (table.x_type == dtype::other) fail(operation, {"the table is empty: it was never made"});
  const auto check = [](const encoded_tensor& t, const char* what, dtype type, scale_and_zero e) {
    if (t.type != type) {
      fail(operation, {what, " is ", name(t.type), " but the table was made for ", name(type)});
    }
    if (t.encoding.count != 1 || bits_of(*t.encoding.scales) != bits_of(e.scale) ||
        *t.encoding.zero_points != e.zero_point) {
      fail(operation, {"the encoding of ", what, " must be the table's: scale ", e.scale,
                       " and zero point ", e.zero_point});
    }
  };
  check(x, "x", table.x_type, table.x);
  check(y, "y", table.y_type, table.y);
  if (y.encoding.precision != table.y.precision) {
    fail(operation, {"the scale of y is ", name(y.encoding.precision),
                     " but the table was made for ", name(table.y.precision)});
  }
  const checked_output out(operation, y, x);
  check_apart_or_same(operation, out, x, "x");
  map_bytes<Unused>(x, out, table.entries, ctx);
}
QARITH_EMIT(apply_table);

template <dtype_set R = every_dtype>
void run_with_residual(const residual_state& residual, const void* site) {
  const auto& layer = *static_cast<const residual_site*>(site);
  binary_kernel kernel = nullptr;
  if constexpr (can_be<R, float_type>) kernel = select_binary_kernel<false, true>(layer.ctx);
  if constexpr (can_be<R, byte_types>) {
    if (!is_real(residual.type)) kernel = select_binary_kernel<false, false>(layer.ctx);
  }
  if constexpr (can_be<R, half_types>) {
    if (facts(residual.type).bits == 16) {
      kernel = on_real_type<binary_kernel, (R & half_types)>(
          residual.type, layer.ctx,
          []<class Half>(auto tag, Half) { return half_residual_kernel<Half>(tag); });
    }
  }
  layer.run(layer.closure, residual_epilogue<>(residual, layer, kernel));
}
QARITH_EMIT(run_with_residual);

}  // namespace entry::inline QARITH_ENTRIES
}  // namespace qarith::detail
