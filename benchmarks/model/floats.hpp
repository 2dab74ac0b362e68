// The decoder's work between layers, for one token on one thread.
#pragma once

#include <cstddef>

namespace bench::model {

inline constexpr std::size_t head_size = 64;

// Values are [position, head_size]. Keys come in pages of this many positions, each of them
// [head_size, position], so that both of attention's products run along whole vectors.
inline constexpr std::size_t page_size = 64;

// Every n is a multiple of head_size.
struct float_kernels {
  void (*rms_norm)(const float* x, const float* gains, float epsilon, float* y, std::size_t n);
  // RoPE. `turns` has a cosine and a sine for each pair in a head.
  void (*rotate)(float* x, const float* turns, std::size_t n);
  // x = SiLU(x) * up
  void (*gate)(float* x, const float* up, std::size_t n);
  // For query heads that share their keys and values, of which there are `length`.
  void (*attend)(const float* queries, std::size_t heads, const float* keys, const float* values,
                 std::size_t length, float* y);
};

// floats.cpp is compiled once for each. On x86-64 they need AVX2 and AVX-512.
extern const float_kernels narrow_kernels, wide_kernels;

}  // namespace bench::model
