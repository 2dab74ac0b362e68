// What the elementwise driver and its kernels agree on.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../types.hpp"

namespace qarith::detail {

// Kernels take elements in multiples of this, which is four vectors of floats on the widest back
// end.
inline constexpr std::size_t kernel_step = 64;

// The entries that a kernel cycles through; `period` is their number. Unless that is 1, it is at
// least kernel_step, and each array repeats from its start for table_padding more entries, so that
// no load has to wrap around.
struct parameter_table {
  float* scales;
  std::int32_t* zero_points;
  float* multipliers;  // these two are derived for quantizing: see quantize.inl
  float* offsets;
  std::size_t period;
  bool moderate_scales = false;  // derived for dequantizing: see dequantize.inl
};
inline constexpr std::size_t table_padding = kernel_step + 16;

// Codes are computed as distances from the least code, which makes every type unsigned.
struct code_format {
  std::int32_t origin;        // the type's least code
  std::int32_t low, high;     // distances are clamped to these
  std::int32_t flip;          // XOR turns a distance into the code's bits
  dtype type = dtype::other;  // float codes use only these three
  bool saturate = true;
  dtype precision = dtype::float32;  // the type that quantizing divides in
};

QARITH_INLINE constexpr code_format format_of(dtype type) {
  const dtype_facts& t = facts(type);
  return type == dtype::int32 ? code_format{} : code_format{t.min, 0, t.max - t.min, -t.min, type};
}

// Element i uses entry ((position + i) / repeat) % period.
struct elementwise_run {
  const void* in;
  void* out;
  std::size_t count;  // a multiple of kernel_step
  std::size_t position;
  std::size_t repeat;
  parameter_table table;
  code_format format;
  bool stream;  // the output is aligned, and too large to be worth caching
};

// See transpose.inl.
struct transposer {
  void (*run)(const std::byte* from, std::size_t from_stride, std::byte* to, std::size_t to_stride,
              std::size_t rows, std::size_t columns);
  std::size_t least_bytes;  // in a row of `to`
};

struct tensor;

struct elementwise_kernels {
  void (*run)(const elementwise_run&);
  // Fills in what is derived from the first `count` entries, rounded up to a vector. May be null.
  void (*derive)(parameter_table&, std::size_t count, const code_format&);
  // For packed codes, these stand in for read_plain and write_plain: see convert/packed_codes.hpp.
  const std::byte* (*read)(const tensor&, std::size_t first, std::size_t count,
                           std::byte*) = nullptr;
  void (*write)(const tensor&, std::size_t first, std::size_t count, const std::byte*) = nullptr;
};

}  // namespace qarith::detail
