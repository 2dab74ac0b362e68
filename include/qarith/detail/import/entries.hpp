// The bodies of entry.hpp's functions for imported weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

#include "../entry.hpp"
#include "../product/layer_entries.hpp"
#include "dequantize.hpp"
#include "gguf.hpp"
#include "gguf_quantizer.hpp"
#include "grouped.hpp"
#include "validation.hpp"

namespace qarith::detail {

inline namespace QARITH_BUILD {

struct imported_state : weights_summary {
  packed_blocks blocks;
};

inline const imported_state& checked_import(const char* operation, const shared_weights& w) {
  if (w == nullptr) fail(operation, {"the weights are empty: they were moved from, or never made"});
  return static_cast<const imported_state&>(*w);
}

// Looks at the exponents of whole records at once, since a fault is rare.
QARITH_IF_USED
void check_finite(const char* operation, const block_panels& b) {
  using namespace portable;
  const u32v exponents = splat<u32v>(b.scale_type == dtype::float32   ? infinity_bits
                                     : b.scale_type == dtype::float16 ? 0x7C007C00
                                                                      : 0x7F807F80);
  u16v worst = {};
  const std::size_t records = divide_up(b.columns, panel_columns) * b.blocks;
  for (std::size_t r = 0; r < records; ++r) {
    for (std::size_t i = 0; i < b.zero_points_at; i += vector_bytes) {
      worst = lane_max(worst, as<u16v>(load<u32v>(b.records + r * b.record_bytes + i) & exponents));
    }
  }
  bool suspect = false;
  for (std::size_t i = 0; i < lane_count<u16v>; ++i)
    suspect = suspect || worst[i] == exponents[0] >> 16;
  for (std::size_t i = 0; suspect && i < b.columns * b.blocks; ++i) {
    const block_entry entry(b, i % b.blocks, i / b.blocks);
    const bool scale_is_finite = is_finite(float_of(entry.widened(entry.scale())));
    if (scale_is_finite &&
        (b.offsets == offset_kind::none || is_finite(float_of(entry.widened(entry.offset())))))
      continue;
    fail(operation, {"the ",
                     !scale_is_finite                   ? "scale"
                     : b.offsets == offset_kind::scaled ? "zero point"
                                                        : "offset",
                     " of block ", i % b.blocks, " of output ", i / b.blocks, " is not finite"});
  }
}

QARITH_IF_USED
shared_weights import_blocks(const char* operation, std::size_t k, const block_panels& plan,
                             const std::uint32_t* order, const block_reader& reader,
                             const context& ctx) {
  const packed_blocks blocks = pack_blocks(plan, order, reader, select_column_packer(ctx), ctx);
  check_finite(operation, blocks.panels);
  return std::make_shared<imported_state>(imported_state{
      {row_major({k, plan.columns}), dtype::other, sizeof(imported_state) + blocks.storage.bytes},
      blocks});
}

QARITH_SETUP inline void check_gguf_bytes(const char* operation, const gguf_facts& f,
                                          const tensor& bytes, std::size_t k, std::size_t n) {
  const std::size_t wanted = f.bytes(k, n);
  if (bytes.size() != wanted) {
    fail(operation, {f.name, " with K = ", k, " and N = ", n, " takes ", wanted, " bytes, not ",
                     bytes.size()});
  }
  if (!bytes.layout->dense) fail(operation, {"the bytes must be row-major with no gaps"});
  if (bytes.rank() == 2 && bytes.dims()[0] != n && bytes.dims()[1] != f.block_bytes) {
    fail(operation, {"bytes of shape ", bytes.dims().dims(), " do not have N = ", n, " rows"});
  }
}

QARITH_IF_USED
shared_weights import_gguf_blocks(const char* operation, const gguf_facts& f,
                                  const std::uint8_t* bytes, std::size_t k, std::size_t n,
                                  const context& ctx) {
  return import_blocks(operation, k,
                       plan_block_panels({k, f.block_size, k / f.block_size}, f.form, n), nullptr,
                       gguf_reader(f, bytes), ctx);
}

// A symmetric checkpoint's zero points are all 2^(bits - 1), so its fields identify its version.
QARITH_IF_USED
void validate_gptq_zero_points(const char* operation, const grouped_weights& w,
                               std::size_t group_count, bool is_v1) {
  const unsigned other_version_field = (1U << (w.bits - 1)) - (is_v1 ? 0 : 1);
  if (!gptq_reader::has_only_zero_point_field(w.zero_points, group_count, w.n, w.bits,
                                              other_version_field))
    return;
  const char* const other_version = is_v1 ? "gptq_version::v2" : "gptq_version::v1";
  fail(operation,
       {"version is ", is_v1 ? 1 : 2, ", but every ", w.bits, "-bit field of qzeros is ",
        other_version_field, ", as in a symmetric checkpoint of the other version: pass ",
        other_version, ". If every zero point really is ", other_version_field + (is_v1 ? 1 : 0),
        ", also set every field to ", is_v1 ? other_version_field + 1 : other_version_field - 1});
}

inline void check_column(const char* operation, const weights_summary& w, std::size_t column) {
  if (column >= w.layout.dims[1])
    fail(operation, {"column ", column, " is outside the weights' ", w.layout.dims[1]});
}

inline void read_block_column(const packed_blocks& w, std::size_t column, const tensor& y,
                              const context& ctx) {
  const scratch memory(ctx, scratch_use::threads, column_room(w, y.size()) * sizeof(float));
  auto* const room = reinterpret_cast<float*>(memory.data());
  const default_float_state state;
  dequantize_column(w, y.size(), column, room);
  write_floats(y, 0, y.size(), room, ctx);
}

}  // namespace QARITH_BUILD

namespace entry::inline QARITH_ENTRIES {

template <class>
std::size_t count_gguf_bytes(gguf_type type, std::size_t k, std::size_t n) {
  const gguf_facts& f = checked_gguf("gguf_bytes", type, k, n);
  return f.bytes(k, n);
}
QARITH_EMIT(count_gguf_bytes);

template <class>
shared_weights read_gguf(gguf_type type, const tensor& bytes, std::size_t k, std::size_t n,
                         const context& ctx) {
  constexpr const char* operation = "import_gguf";
  const gguf_facts& f = checked_gguf(operation, type, k, n);
  check_gguf_bytes(operation, f, bytes, k, n);
  return import_gguf_blocks(operation, f, reinterpret_cast<const std::uint8_t*>(bytes.data), k, n,
                            ctx);
}
QARITH_EMIT(read_gguf);

template <class Unused>
void write_gguf(gguf_type type, const tensor& w, const tensor& bytes, const context& ctx) {
  constexpr const char* operation = "quantize_gguf";
  const gguf_facts& f = checked_gguf(operation, type, w);
  check_gguf_bytes(operation, f, bytes, w.dims()[0], w.dims()[1]);
  // The bytes are held back until every block has proved to fit.
  const buffer<std::uint8_t> file = make_gguf_bytes<Unused>(operation, f, w, ctx);
  if (bytes.size() != 0) std::memcpy(bytes.data, file.get(), bytes.size());
}
QARITH_EMIT(write_gguf);

template <class Unused>
shared_weights quantize_to_gguf(gguf_type type, const tensor& w, const context& ctx) {
  constexpr const char* operation = "quantize_weights";
  const gguf_facts& f = checked_gguf(operation, type, w);
  return import_gguf_blocks(operation, f, make_gguf_bytes<Unused>(operation, f, w, ctx).get(),
                            w.dims()[0], w.dims()[1], ctx);
}
QARITH_EMIT(quantize_to_gguf);

template <class>
shared_weights read_gptq(const grouped_weights& w, bool stores_one_less, const context& ctx) {
  constexpr const char* operation = "import_gptq";
  validate_matrix_size(operation, w.k, w.n);
  check_bits(operation, w.bits);
  const std::size_t size = checked_group_size(operation, w.group_size, w.k);
  const std::size_t per_word = 32 / w.bits;
  check_input(operation, "qweight", w.codes, {divide_up(w.k, per_word), w.n}, 4);
  check_input(operation, "qzeros", w.zero_points, {divide_up(w.k, size), divide_up(w.n, per_word)},
              4);
  check_input(operation, "scales", w.scales, {divide_up(w.k, size), w.n},
              plain_size(w.scales.type));
  validate_g_idx_length(operation, w.g_idx, w.k, w.k);
  validate_gptq_zero_points(operation, w, divide_up(w.k, size), stores_one_less);
  const group_blocks blocks(operation, w.k, w.n, size, w.g_idx);
  return import_blocks(
      operation, w.k, plan_block_panels(blocks.shape, {w.bits, w.scales.type, 0, true}, w.n),
      blocks.order.get(),
      gptq_reader(blocks, w.codes, w.scales, w.zero_points, stores_one_less ? 1 : 0), ctx);
}
QARITH_EMIT(read_gptq);

template <class>
shared_weights read_awq(const grouped_weights& w, const context& ctx) {
  constexpr const char* operation = "import_awq";
  validate_matrix_size(operation, w.k, w.n);
  if (w.n % 8 != 0) fail(operation, {"N is ", w.n, " but must be a multiple of 8"});
  const std::size_t size = checked_group_size(operation, w.group_size, w.k);
  check_input(operation, "qweight", w.codes, {w.k, w.n / 8}, 4);
  check_input(operation, "qzeros", w.zero_points, {divide_up(w.k, size), w.n / 8}, 4);
  check_input(operation, "scales", w.scales, {divide_up(w.k, size), w.n},
              plain_size(w.scales.type));
  const group_blocks blocks(operation, w.k, w.n, size, w.g_idx);
  return import_blocks(
      operation, w.k, plan_block_panels(blocks.shape, {4, w.scales.type, 0, true}, w.n),
      blocks.order.get(), awq_reader(blocks, w.codes, w.scales, w.zero_points), ctx);
}
QARITH_EMIT(read_awq);

template <class>
shared_weights read_nbits(const grouped_weights& w, const context& ctx) {
  constexpr const char* operation = "import_matmul_nbits";
  check_bits(operation, w.bits);
  const auto size = static_cast<std::size_t>(w.group_size);
  const std::size_t padded_k = validate_nbits_shape(operation, w.k, w.n, size, 4);
  const std::size_t groups = padded_k / size;
  check_input(operation, "B", w.codes, {w.n, groups, size / (8 / w.bits)}, 1);
  check_input(operation, "scales", w.scales, {w.n, groups}, plain_size(w.scales.type));
  block_form form{w.bits, w.scales.type};
  if (w.zero_points.size() == 0) {
    form.zero_point = 1 << (w.bits - 1);
  } else if (w.zero_points.type == w.scales.type) {
    check_input(operation, "zero_points", w.zero_points, {w.n, groups}, plain_size(w.scales.type));
    form.offsets = offset_kind::scaled;
  } else if (w.zero_points.type == dtype::uint8) {
    check_input(operation, "zero_points", w.zero_points, {w.n, divide_up(groups * w.bits, 8)}, 1);
    form.own_zero_points = true;
  } else {
    fail(operation,
         {"zero points are packed bytes or have the scales' type, not ", name(w.zero_points.type)});
  }
  validate_g_idx_length(operation, w.g_idx, w.k, padded_k);
  const group_blocks blocks(operation, w.k, w.n, size, w.g_idx);
  return import_blocks(operation, w.k, plan_block_panels(blocks.shape, form, w.n),
                       blocks.order.get(),
                       nbits_reader(blocks, size, w.codes, w.scales, w.zero_points), ctx);
}
QARITH_EMIT(read_nbits);

template <class>
shared_parameters read_matmul_nbits(dtype type, std::size_t k, std::size_t n,
                                    std::size_t block_size, const tensor& codes,
                                    const tensor& scales, const tensor& zero_points) {
  constexpr const char* operation = "import_matmul_nbits";
  const std::size_t per_byte = 8 / facts(type).bits;
  const std::size_t blocks = validate_nbits_shape(operation, k, n, block_size, 2) / block_size;
  const std::size_t zero_point_bytes = divide_up(blocks, per_byte);
  const auto check = [&](const tensor& given, const char* what, const shape& wanted) {
    if (given.size() != row_major(wanted).size || !given.layout->dense) {
      fail(operation, {"the ", what, " have ", given.size(),
                       " elements but must be contiguous, of shape ", wanted.dims()});
    }
  };
  check(codes, "codes", {n, blocks, block_size / per_byte});
  check(scales, "scales", {n, blocks});
  if (zero_points.size() != 0) check(zero_points, "zero points", {n, zero_point_bytes});
  const auto* const zeros = reinterpret_cast<const std::uint8_t*>(zero_points.data);
  const std::int32_t top = facts(type).max;
  return make_parameters(
      operation, 0, block_size, {blocks, n}, [&](float* s, std::int32_t* z, std::size_t count) {
        for (std::size_t i = 0; i < count; ++i) {
          const std::size_t g = i / n;
          const std::size_t j = i % n;
          s[i] = float_of(real_bits_at(scales.data, scales.type, j * blocks + g));
          z[i] = zero_points.size() == 0
                     ? (top + 1) / 2
                     : zeros[j * zero_point_bytes + g / per_byte] >> (g % per_byte * 4) & top;
        }
      });
}
QARITH_EMIT(read_matmul_nbits);

template <class>
void dequantize_imported(const shared_weights& w, const tensor& y, const context& ctx) {
  constexpr const char* operation = "dequantize_linear";
  const imported_state& state = checked_import(operation, w);
  dequantize_blocks(state.blocks, checked_output(operation, y, state.layout.dims), ctx);
}
QARITH_EMIT(dequantize_imported);

template <class>
void read_imported_column(const shared_weights& w, std::size_t column, const tensor& y,
                          const context& ctx) {
  constexpr const char* operation = "dequantize_column";
  const imported_state& state = checked_import(operation, w);
  check_column(operation, state, column);
  read_block_column(state.blocks, column, checked_output(operation, y, {state.layout.dims[0]}),
                    ctx);
}
QARITH_EMIT(read_imported_column);

template <class Unused>
void read_layer_column(const shared_weights& layer, std::size_t column, const tensor& y,
                       const context& ctx) {
  constexpr const char* operation = "dequantize_column";
  const layer_state& state = checked_layer(layer);
  check_column(operation, state, column);
  const checked_output out(operation, y, {state.layout.dims[0]});
  if (state.blocks != nullptr) return read_block_column(*state.blocks, column, out, ctx);
  const scratch memory(ctx, scratch_use::threads, round_up(out.size(), 4) * sizeof(float));
  auto* const room = reinterpret_cast<float*>(memory.data());
  const default_float_state modes;
  static_cast<const panel_layer<Unused>&>(state).dequantize_column(column, room);
  write_floats(out, 0, out.size(), room, ctx);
}
QARITH_EMIT(read_layer_column);

template <class>
shared_weights make_imported_layer(const shared_weights& w, const output_options& options) {
  const imported_state& state = checked_import(linear_name, w);
  product p(linear_name);
  p.k = state.layout.dims[0];
  p.n = state.layout.dims[1];
  return std::make_shared<block_layer<all_blocks>>(p, state.blocks, given_encoding{}, options);
}
QARITH_EMIT(make_imported_layer);

template <class>
shared_parameters quantize_each_block(const tensor& x, std::size_t block_size, const tensor& codes,
                                      const context& ctx) {
  constexpr const char* operation = "dynamic_quantize_blocks";
  if (x.rank() == 0 || block_size == 0 || block_size % block_step != 0 ||
      block_size > longest_block) {
    fail(operation, {"x needs an axis, and block size ", block_size, " must be a multiple of ",
                     block_step, " up to ", longest_block});
  }
  const checked_output y(operation, codes, x);
  check_apart(operation, y, x, "the input");
  parameter_builder made(-1, block_size, blocked_shape(x.dims(), x.rank() - 1, block_size));
  if (x.size() == 0) return made.finish(operation);
  const std::size_t k = x.dims()[x.rank() - 1];
  const std::size_t rows = x.size() / k;
  const block_shape blocks{k, block_size, divide_up(k, block_size)};
  // The codes are held back until every row has proved finite.
  const std::size_t stride = round_up(k, cache_line);
  const scratch memory(ctx, scratch_use::operands, rows * stride);
  auto* const held = reinterpret_cast<std::uint8_t*>(memory.data());
  const std::size_t parts =
      least(count_parts(ctx, static_cast<double>(x.size()), elements_worth_a_thread / 8), rows);
  const auto quantize = select_block_row_kernels(ctx).quantize;
  struct spares {
    float* row;
    block_term* terms;
  };
  const auto make = [&](arena& own) {
    return spares{own.take<float>(k), own.take<block_term>(blocks.blocks)};
  };
  run_workers(ctx, parts, make, [&](const spares& spare, std::size_t part) {
    const default_float_state state;
    const interval mine = share(rows, 1, part, parts);
    for (std::size_t i = mine.begin; i < mine.end; ++i) {
      quantize(read_floats(x, i * k, k, spare.row, ctx), blocks, {held + i * stride, spare.terms},
               nullptr);
      for (std::size_t g = 0; g < blocks.blocks; ++g)
        made.scales[i * blocks.blocks + g] = spare.terms[g].scale;
    }
  });
  for (std::size_t i = 0; i < made.count; ++i) {
    if (!is_finite(made.scales[i]))
      fail(operation,
           {"row ", i / blocks.blocks, " holds NaN or infinity: a scale needs a finite range"});
    made.zero_points[i] = 0;
  }
  for (std::size_t i = 0; i < rows; ++i) write_plain(y, i * k, k, memory.data() + i * stride);
  return made.finish(operation);
}
QARITH_EMIT(quantize_each_block);

}  // namespace entry::inline QARITH_ENTRIES
}  // namespace qarith::detail
