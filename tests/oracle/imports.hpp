// GGUF, GPTQ, AWQ and MatMulNBits weights, read from their bytes a value at a time.
#pragma once

#include "oracle/tensor.hpp"

namespace oracle {

using bytes = std::vector<std::uint8_t>;

enum class file_format { gguf, gptq_v1, gptq_v2, awq, nbits };
enum class real_type { half, bfloat, single };

// ggml's numbers for its types.
enum ggml_id { q4_0 = 2, q4_1 = 3, q5_0 = 6, q5_1 = 7, q8_0 = 8, q4_k = 12, q5_k = 13, q6_k = 14 };

// A layer's tensors as its file has them. GGUF has only `codes`, which are its blocks.
struct weight_file {
  file_format format;
  int ggml_type;
  std::size_t k, n, bits;
  std::int64_t group_size;
  real_type scale_type;
  bool real_zero_points;
  bytes codes = {}, zero_points = {}, scales = {};
  std::vector<std::int32_t> g_idx = {};
};

// One weight is scale * sub_scale * code + offset * minimum, with its block's scale and offset.
struct block_weight {
  float scale = 0;
  std::int64_t code = 0;  // less any integer zero point
  std::int64_t sub_scale = 1;
  float offset = 0;
  std::int64_t minimum = 1;
  float real_zero_point = 0;  // if there is one, the offset is f32(scale * -real_zero_point)
};

struct block_matrix {
  std::size_t k, n;
  std::vector<block_weight> weights;  // [K, N]
  std::vector<std::vector<std::size_t>>
      blocks;  // the indices of K in each, in the order of the sum
  bool has_offsets, real_zero_points;
};

block_matrix read(const weight_file& file);

// [K, N], by the format's own formula.
floats dequantize(const block_matrix& w);

// [M, K] floats, quantized in the weights' blocks to 8 or 16 bits, times the weights.
floats blocked_matmul(const floats& x, const block_matrix& w, std::size_t input_bits);

// The same for given codes, with [M, blocks] scales.
floats blocked_matmul(const integers& a, const std::vector<float>& scales, const block_matrix& w);

}  // namespace oracle
