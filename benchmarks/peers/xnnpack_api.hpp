// The part of XNNPACK's C interface that the benchmark calls. The package that has a current build
// of the library has no header for it. Its version is pinned, and every result is checked.
#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {

struct pthreadpool;
pthreadpool* pthreadpool_create(std::size_t threads);
void pthreadpool_destroy(pthreadpool*);

// Each function returns 0 if it succeeds.
struct xnn_operator;
int xnn_initialize(const void* allocator);
int xnn_run_operator(xnn_operator*, pthreadpool*);
int xnn_delete_operator(xnn_operator*);

inline constexpr std::uint32_t xnn_weights_are_k_by_n = 1;
int xnn_create_fully_connected_nc_qs8_qc8w(std::size_t k, std::size_t n, std::size_t x_stride,
                                           std::size_t y_stride, std::int8_t x_zero_point,
                                           float x_scale, const float* w_scales,
                                           const std::int8_t* w, const std::int32_t* bias,
                                           std::int8_t y_zero_point, float y_scale,
                                           std::int8_t y_min, std::int8_t y_max,
                                           std::uint32_t flags, void* cache, xnn_operator**);
int xnn_reshape_fully_connected_nc_qs8_qc8w(xnn_operator*, std::size_t rows, pthreadpool*);
int xnn_setup_fully_connected_nc_qs8_qc8w(xnn_operator*, const void* x, void* y);

struct xnn_encoding {
  std::int32_t zero_point;
  float scale;
};
inline constexpr int xnn_convert = 5, xnn_float = 1, xnn_uint8 = 4;
int xnn_create_unary_elementwise_nc(int operation, int x_type, int y_type, const void* parameters,
                                    const void* table, const xnn_encoding* x, const xnn_encoding* y,
                                    std::uint32_t flags, xnn_operator**);
int xnn_reshape_unary_elementwise_nc(xnn_operator*, std::size_t rows, std::size_t columns,
                                     std::size_t x_stride, std::size_t y_stride, pthreadpool*);
int xnn_setup_unary_elementwise_nc(xnn_operator*, const void* x, void* y);

struct xnn_subgraph;
int xnn_create_subgraph(std::uint32_t external_value_count, std::uint32_t flags, xnn_subgraph**);
int xnn_delete_subgraph(xnn_subgraph*);

inline constexpr int xnn_per_channel_int8 = 6, xnn_dynamic_int8 = 9;
inline constexpr std::uint32_t xnn_external_input = 1, xnn_external_output = 2;
inline constexpr std::uint32_t xnn_internal_value = UINT32_MAX;  // as an external_id
int xnn_define_tensor_value(xnn_subgraph*, int type, std::size_t rank, const std::size_t* dims,
                            const void* data, std::uint32_t external_id, std::uint32_t flags,
                            std::uint32_t* id);
int xnn_define_dynamically_quantized_tensor_value(xnn_subgraph*, int type, std::size_t rank,
                                                  std::size_t nonbatch_rank,
                                                  const std::size_t* dims,
                                                  std::uint32_t external_id, std::uint32_t flags,
                                                  std::uint32_t* id);
int xnn_define_channelwise_quantized_tensor_value(xnn_subgraph*, int type, const float* scales,
                                                  std::size_t rank, std::size_t channel_axis,
                                                  const std::size_t* dims, const void* data,
                                                  std::uint32_t external_id, std::uint32_t flags,
                                                  std::uint32_t* id);
int xnn_define_unary(xnn_subgraph*, int operation, const void* parameters, std::uint32_t x_id,
                     std::uint32_t y_id, std::uint32_t flags);
int xnn_define_fully_connected(xnn_subgraph*, float y_min, float y_max, std::uint32_t x_id,
                               std::uint32_t w_id, std::uint32_t bias_id, std::uint32_t y_id,
                               std::uint32_t flags);

struct xnn_runtime;
struct xnn_external_value {
  std::uint32_t id;
  void* data;
};
inline constexpr std::uint32_t xnn_no_inlined_lhs_packing = 0x4000;
int xnn_create_runtime_v2(xnn_subgraph*, pthreadpool*, std::uint32_t flags, xnn_runtime**);
int xnn_reshape_runtime(xnn_runtime*);
int xnn_setup_runtime_v2(xnn_runtime*, std::size_t value_count, const xnn_external_value* values);
int xnn_invoke_runtime(xnn_runtime*);
int xnn_delete_runtime(xnn_runtime*);
}
