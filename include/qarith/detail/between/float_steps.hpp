// The general path of add, multiply and requantize, for any types and encodings. It dequantizes a
// tile of each input, combines the floats, and quantizes them.
#pragma once

#include <cstddef>
#include <optional>

#include "../convert/entries.hpp"
#include "broadcast.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// The conversion between one operand and tiles of floats. It views the operand in the output's
// shape, with stride 0 where it broadcasts, and with the axes in `order`.
QARITH_IF_USED
class tile_conversion {
 public:
  QARITH_SETUP tile_conversion(const encoded_tensor& operand, bool is_output,
                               const elementwise_kernels& kernels, const shape& result,
                               const axis_order& order, arena& memory)
      : codes_(order(broadcast_layout(operand, result))),
        floats_(row_major(codes_.dims)),
        axis_(get_axis(operand, result)),
        values_(get_ordered_parameters(operand, result, order, memory)),
        job_{kernels,
             is_output ? get_floats() : get_codes(operand),
             is_output ? get_codes(operand) : get_floats(),
             values_,
             order.place_of(axis_),
             format_of(operand.type)},
        segments_(codes_.dims, job_.axis, values_.block_size, values_.count, true),
        transposition_(is_output ? job_.y : job_.x) {
    job_.format.precision = operand.encoding.precision;
  }
  tile_conversion(const tile_conversion&) = delete;
  tile_conversion& operator=(const tile_conversion&) = delete;

  // The caller passes each tile of floats as the worker's buffer.
  elementwise_worker make_worker(arena& memory) const {
    const elementwise_memory sizes(job_, segments_);
    return {job_, segments_, sizes, memory.take<std::byte>(sizes.total())};
  }

  [[nodiscard]] bool is_dense() const { return codes_.dense; }
  // Null unless the codes lie across the order, and can be transposed.
  [[nodiscard]] const turned_tensor* get_transposition() const {
    return transposition_.turned != nullptr ? &transposition_ : nullptr;
  }

 private:
  [[nodiscard]] tensor get_codes(const tensor& operand) const {
    return {operand.data, operand.type, &codes_};
  }
  [[nodiscard]] tensor get_floats() const { return {nullptr, dtype::float32, &floats_}; }

  // The encoding's axis, as an axis of the result.
  static std::size_t get_axis(const encoded_tensor& operand, const shape& result) {
    if (operand.encoding.count == 1) return 0;
    const auto rank = static_cast<int>(operand.rank());
    return result.rank() - operand.rank() +
           static_cast<std::size_t>((operand.encoding.axis + rank) % rank);
  }

  // Only a blocked encoding has entries along other axes than its own, which must then be reordered
  // and broadcast as the codes are.
  parameters get_ordered_parameters(const encoded_tensor& operand, const shape& result,
                                    const axis_order& order, arena& memory) const {
    parameters values = operand.encoding;
    if (values.count == 1) values.block_size = 0;
    if (values.block_size == 0) return values;
    const std::size_t own_axis = axis_ + operand.rank() - result.rank();
    const layout own = row_major(blocked_shape(operand.dims(), own_axis, values.block_size));
    if (operand.dims()[own_axis] == 1) values.block_size = result[axis_];
    const layout entries = order(broadcast_layout({nullptr, dtype::float32, &own},
                                                  blocked_shape(result, axis_, values.block_size)));
    std::byte* const gathered = memory.take<std::byte>(count_gathered_bytes(entries));
    return gathered != nullptr ? gather_entries(values, entries, gathered) : values;
  }

  layout codes_, floats_;
  std::size_t axis_;
  parameters values_;
  elementwise_job job_;
  segmenter segments_;
  turned_tensor transposition_;
};

// y = combine(a, b), or y = a where there is no b. The codes' types are among Types.
template <dtype_set Types>
class float_steps {
 public:
  float_steps(const encoded_tensor& a, const encoded_tensor* b, const encoded_tensor& y,
              const context& ctx, arena& memory)
      : order_(get_order(a, b, y)),
        size_(y.size()),
        has_packed_output_(y.bits() < 8),
        a_(a, false, select_reader(a, ctx), y.dims(), order_, memory),
        y_(y, true, select_writer(y, ctx), y.dims(), order_, memory) {
    if (b != nullptr) b_.emplace(*b, false, select_reader(*b, ctx), y.dims(), order_, memory);
  }

  // `combine` and `rule` are read only if there is a b. A tile of y is written after the same tile
  // of each input is read, so y may be an input.
  void run(binary_kernel combine, const binary_rule& rule, const context& ctx) const {
    // At most one operand is transposed a tile at a time. Any other is read with its strides.
    const turned_tensor* const transpositions[] = {
        a_.get_transposition(), b_ ? b_->get_transposition() : nullptr, y_.get_transposition()};
    std::size_t transposed = 0;
    while (transposed < y_index && transpositions[transposed] == nullptr) ++transposed;
    const turned_tensor* const transposition = transpositions[transposed];
    // Tasks must not write packed codes into the same byte.
    const bool shares_bytes = has_packed_output_ && (!y_.is_dense() || transposition != nullptr);
    const std::size_t parts =
        shares_bytes ? 1
                     : count_parts(ctx, static_cast<double>(size_), elements_worth_a_thread / 4);
    const auto make_workers = [&](arena& memory) {
      return workers{
          a_.make_worker(memory),
          (b_ ? *b_ : a_).make_worker(memory),
          y_.make_worker(memory),
          memory.take<std::byte>(4 * tile_size),
          memory.take<std::byte>(4 * tile_size),
          memory.take<std::byte>(transposition != nullptr ? transposition->get_tile_bytes() : 0)};
    };
    run_workers(ctx, parts, make_workers, [&](workers& own, std::size_t part) {
      const default_float_state state;
      // `buffer` is null, or holds these elements of the transposed operand.
      const auto run_tiles = [&](interval elements, std::byte* buffer) {
        for (std::size_t first = elements.begin; first < elements.end; first += tile_size) {
          const interval tile{first, least(first + tile_size, elements.end)};
          std::byte* codes[y_index + 1] = {};
          if (buffer != nullptr)
            codes[transposed] = buffer + (first - elements.begin) * transposition->size;
          own.a.run(tile, codes[0], own.a_floats);
          if (b_) {
            own.b.run(tile, codes[1], own.b_floats);
            // nvcc cannot compile this call unless the type is named.
            combine(operand_rows{own.a_floats, own.b_floats, own.a_floats, 1, tile.size()}, rule);
          }
          own.y.run(tile, own.a_floats, codes[y_index]);
        }
      };
      if (transposition == nullptr) return run_tiles(share(size_, tile_size, part, parts), nullptr);
      transposition->for_each_run(part, parts, transposed != y_index, own.transposed_codes,
                                  run_tiles);
    });
  }

 private:
  static constexpr std::size_t tile_size = staging_chunk;
  static constexpr std::size_t y_index = 2;  // after a and b

  struct workers {
    elementwise_worker a, b, y;
    std::byte *a_floats, *b_floats, *transposed_codes;
  };

  // Tiles follow the memory of packed codes, which cannot be transposed, or else of two operands.
  static axis_order get_order(const tensor& a, const tensor* b, const tensor& y) {
    const bool follows_a = y.bits() >= 8 && a.dims() == y.dims() &&
                           (a.bits() < 8 || (b != nullptr && has_strides_of(*b, a)));
    return axis_order(*(follows_a ? a : y).layout);
  }

  static elementwise_kernels select_reader(const tensor& x, const context& ctx) {
    return select_dequantizer<Types, float_type>(x.type, dtype::float32, ctx);
  }
  static elementwise_kernels select_writer(const encoded_tensor& y, const context& ctx) {
    code_format format = format_of(y.type);
    format.precision = y.encoding.precision;
    return select_quantizer<float_type, Types>(dtype::float32, format, ctx);
  }

  axis_order order_;
  std::size_t size_;
  bool has_packed_output_;
  tile_conversion<> a_, y_;
  std::optional<tile_conversion<>> b_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
