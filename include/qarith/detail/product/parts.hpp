// The three parts that the driver joins into a product. Each knows this file and not the other two.
//
//   row_source     gives rows of the left operand, as codes
//   weight_format  multiplies them by the right operand, into a tile of sums
//   epilogue       turns a tile of sums into stored values
//
// One object of each kind serves all the threads of a call, so its functions are const. What it
// must remember goes in `scratch`: memory of each thread's own that starts on a cache line, has the
// size that scratch_bytes() asks for, and keeps its contents for the whole call. The functions run
// with IEEE 754's default modes set, and must not throw, so arguments are checked beforehand.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../types.hpp"
#include "../core/memory.hpp"
#include "../kernels/block_contract.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// A piece of one product of a batch: some rows and columns of y, and a slice of K.
struct region {
  std::size_t batch;
  interval rows, columns, depth;
};

// The sizes that the driver cuts a product into. A weight format chooses them to suit the caches.
struct tiling {
  std::size_t rows;     // in a strip: rows that are fetched together
  std::size_t columns;  // in a slab: columns that stay in cache while a strip passes over them
  std::size_t depth;    // in a slice: all of K, unless its sums could overflow int32
  std::size_t band;     // rows that are multiplied, and then finished, at a time
};

// A strip of the left operand, for one slice of K.
struct lhs_rows {
  const void* codes;  // of the strip's first row, at the start of the slice
  dtype type;         // int8 or uint8
  std::size_t row_stride, column_stride;
  std::int32_t zero_point = 0;
  const std::int32_t* zero_points = nullptr;  // one for each row of the strip, if they differ
  // Set by a source that has packed the codes itself, as packed_rows in gemm_contract.hpp says.
  const std::int32_t* sums = nullptr;
  // Set by a source that quantizes in blocks, as block_contract.hpp says, for formats with blocks.
  const block_term* terms = nullptr;
  bool padded = false;  // whether each row can be read up to a multiple of 16 codes
};

enum class sum_type : std::uint8_t {
  int32,    // accumulators
  int64,    // accumulators, where K has several slices
  float32,  // real results, where the weight format has applied the scales itself
};

// The sums of a region, in rows that are `stride` sums apart.
struct sum_tile {
  void* data = nullptr;
  std::size_t stride = 0;
  sum_type type = sum_type::int32;

  // One accumulator, of either width, counted from the region's corner.
  [[nodiscard]] std::int64_t accumulator(std::size_t row, std::size_t column) const {
    const std::size_t at = row * stride + column;
    return type == sum_type::int64 ? static_cast<const std::int64_t*>(data)[at]
                                   : static_cast<const std::int32_t*>(data)[at];
  }
};

class row_source {
 public:
  [[nodiscard]] virtual std::size_t scratch_bytes(const tiling& /*sizes*/) const { return 0; }

  // The rows and the slice that `strip` names. They must stay valid until the next fetch.
  virtual lhs_rows fetch(const region& strip, std::byte* scratch) const = 0;

  // The time to fetch a row, as the number of columns that it could be multiplied by in that time.
  // plan_threads uses it to divide the work.
  double cost = 32;

 protected:
  ~row_source() = default;
};

// What is new since a weight format last began a slab on this thread.
struct slab_visit {
  bool new_rows, new_columns;
  bool first_strip;           // no rows have passed over these columns yet
  std::size_t columns_ahead;  // the columns of this slab and of the strip's later slabs
};

class weight_format {
 public:
  [[nodiscard]] virtual std::size_t scratch_bytes() const { return 0; }

  // Called before a strip is multiplied by a slab, to pack or arrange whichever of them needs it.
  virtual void begin(const lhs_rows& /*a*/, const region& /*slab*/, const slab_visit& /*visit*/,
                     std::byte* /*scratch*/) const {}

  // Writes the sums of one band of that strip, times that slab.
  virtual void multiply(const lhs_rows& a, const region& band, const sum_tile& out,
                        std::byte* scratch) const = 0;

  tiling sizes = {};
  sum_type sums = sum_type::int32;  // or float32
  std::size_t tile_rows = 1;        // strips and bands start at multiples of this
  std::size_t column_step = 1;      // `multiply` writes a multiple of this power of two
  // plan_threads uses these to divide the work. product_cost is the time of one multiply-add,
  // relative to AVX-512 VNNI. column_cost is the time to prepare one column, as the number of rows
  // that AVX-512 VNNI could multiply it by in that time.
  double product_cost = 1, column_cost = 2;

 protected:
  QARITH_INLINE weight_format() = default;
  ~weight_format() = default;
};

class epilogue {
 public:
  [[nodiscard]] virtual std::size_t scratch_bytes(const tiling& /*sizes*/) const { return 0; }

  // Called when the tiles that follow have other columns, or another batch, than the last.
  virtual void begin(const region& /*slab*/, std::byte* /*scratch*/) const {}

  // An epilogue whose output has adjacent 4-byte elements may offer it as the place for a band's
  // sums. That saves a copy, and fetches its cache lines while the multipliers are busy. The sums
  // of any columns that do not fill a column_step then come in a tile of their own.
  [[nodiscard]] virtual sum_tile offer(const region& /*band*/) const { return {}; }

  // Takes the finished sums of a band, which it may overwrite. Unless they are in memory that it
  // offered, each row can be read up to a multiple of 64 sums.
  virtual void finish(const region& band, const sum_tile& sums, std::byte* scratch) const = 0;

 protected:
  ~epilogue() = default;
};

}  // namespace qarith::detail::inline QARITH_BUILD
