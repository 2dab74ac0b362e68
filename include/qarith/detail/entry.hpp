// The functions that the public templates call once they have erased their arguments' types. This
// is the boundary of separate compilation: all above it is standard C++, and all below can be
// compiled once. The bodies are in each folder's entries.hpp.
//
// They are templates only so that a header-only program compiles what it can reach and no more. A
// dtype_set says which types an argument can have in that program.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "../context.hpp"
#include "../options.hpp"
#include "convert/histogram_state.hpp"
#include "core/integers.hpp"
#include "core/parameters.hpp"
#include "platform/linkage.hpp"

namespace qarith::inline QARITH_RELEASE {
struct audit_report;
struct output_stages;
enum class binary_op : std::int32_t;
}  // namespace qarith::inline QARITH_RELEASE

namespace qarith::detail {

// What packed weights and layers tell their users. The rest of their state derives from it.
struct weights_summary {
  detail::layout layout{{0, 0}, {0, 1}, 0, 0};  // [K, N]
  dtype type = dtype::other;
  std::size_t bytes = 0;
  std::size_t block_size = 0;  // of a layer that quantizes x in blocks
};
using shared_weights = std::shared_ptr<const weights_summary>;

inline constexpr weights_summary no_weights{};

QARITH_INLINE const weights_summary& summary_of(const shared_weights& weights) noexcept {
  return weights != nullptr ? *weights : no_weights;
}

// The same for a convolution.
struct conv_summary {
  shape dims = {0, 0, 0};  // [M, C / group, kernel...]
  conv_geometry geometry;
  dtype type = dtype::other;
  mutable std::atomic<std::size_t> bytes = 0;  // which grow when a call transforms the weights
};
using shared_conv = std::shared_ptr<const conv_summary>;

constinit inline const conv_summary no_conv{};

// A residual brings the code that adds it. `site` is a residual_site.
struct residual_state {
  void (*run)(const residual_state&, const void* site);
  void* data;
  dtype type, middle_type;
  detail::layout layout;
  scale_and_zero encoding, middle;  // its own, and that of the layer's result before the add
  clip_limits limits;
};

struct table_state {
  dtype x_type = dtype::other, y_type = dtype::other;
  scale_and_zero x = {}, y = {};
  std::uint8_t entries[256] = {};  // by the bits of x's code
};

// The inputs of a GPTQ, AWQ or MatMulNBits layer.
struct grouped_weights {
  std::size_t k, n, bits;
  std::int64_t group_size;
  tensor codes, scales, zero_points, g_idx;
};

struct calibration_request {
  const char* operation;
  dtype type;
  qarith::scheme scheme;
  code_range codes;
};

// The options of an audit or a trace. An original of type dtype::other is none.
struct audited_options {
  bias_values bias;
  clip_limits limits;
  granularity dynamic;
  std::size_t input_bits;
  tensor original_a = {nullptr, dtype::other, nullptr};
  tensor original_b = {nullptr, dtype::other, nullptr};
};

// The operands of a product, or of a convolution if there is a geometry.
struct audited_product {
  encoded_tensor a, b;
  const conv_geometry* geometry = nullptr;
};

// The operands of a layer from floats. `w` is not read if there are imported weights.
struct audited_layer {
  tensor x;
  encoded_tensor w;
  const shared_weights* imported = nullptr;
};

struct audited_binary {
  encoded_tensor a, b;
  binary_op op;
};

// The output that a trace follows. `encoding` is null where no code is wanted.
struct traced_output {
  const shape& index;
  const parameters* encoding = nullptr;
  dtype type = dtype::float32;
};

namespace entry::inline QARITH_ENTRIES {

// convert/entries.hpp

template <dtype_set X = every_dtype, dtype_set Y = every_dtype>
void quantize(const tensor& x, const encoded_tensor& y, const quantize_options& options,
              const context& ctx);
template <dtype_set X = every_dtype, dtype_set Y = every_dtype>
void dequantize(const encoded_tensor& x, const tensor& y, const context& ctx);
template <dtype_set Y = every_dtype>
void fill_with_zero(const encoded_tensor& y, const context& ctx);
template <dtype_set X = every_dtype>
scale_and_zero quantize_dynamically(const tensor& x, const tensor& y, const context& ctx);
template <dtype_set X = every_dtype>
shared_parameters quantize_each_row(const tensor& x, const tensor& y, const context& ctx);

template <dtype_set X = every_dtype>
real_range find_range(const char* operation, const tensor& x, const context& ctx);
template <class = void>
scale_and_zero calibrate_range(const calibration_request& how, real_range range);
template <class = void>
shared_parameters calibrate_ranges(const calibration_request& how, const tensor& ranges,
                                   grouping groups);
template <dtype_set X = every_dtype>
shared_parameters calibrate_values(const calibration_request& how, const tensor& x, grouping groups,
                                   const context& ctx);
// `Defaults` says that the options are known to be the default ones.
template <dtype_set X = every_dtype, dtype_set Y = every_dtype, bool Defaults = false>
owned_codes make_weights(dtype type, const tensor& w, const weight_options& options,
                         const context& ctx);

template <dtype_set X = every_dtype>
void observe(histogram& seen, const tensor& x, const context& ctx);
template <class = void>
real_range find_percentile(const histogram& seen, double percent);
template <class = void>
real_range find_least_error(const histogram& seen, const calibration_request& how);

// product/entries.hpp

template <class = void>
void multiply(const tensor& a, const given_zero_points& a_zeros, const tensor& b,
              const given_zero_points& b_zeros, const tensor& y, overflow on_overflow,
              const context& ctx);
template <class = void>
void multiply_encoded(const encoded_tensor& a, const encoded_tensor& b, const tensor& y,
                      overflow on_overflow, const context& ctx);
template <class = void>
void multiply_to_codes(const encoded_tensor& a, const encoded_tensor& b, const encoded_tensor& y,
                       const output_options& options, const context& ctx);

// In these two, the zero points come from the encoding unless that is null.
template <class = void>
shared_weights pack(const tensor& b, const given_zero_points* zeros, const parameters* encoding,
                    const context& ctx);
template <class = void>
void multiply_packed(const tensor& a, const given_zero_points* zeros, const parameters* encoding,
                     const shared_weights& b, const tensor& y, overflow on_overflow,
                     const context& ctx);
template <class = void>
void unpack(const shared_weights& b, const tensor& codes);

template <dtype_set Y = every_dtype>
void scale_accumulators(const char* operation, const tensor& sums, const parameters& a,
                        const parameters& b, const encoded_tensor& y, const output_options& options,
                        const context& ctx);
template <class = void>
void round_bias(const tensor& bias, const parameters& a, const parameters& b, const tensor& y);

// `Plain` and `Blocked` are the types that the weights can have without blocks, and with them.
template <dtype_set Plain = every_dtype, dtype_set Blocked = every_dtype>
shared_weights make_layer(const encoded_tensor& weights, const output_options& options,
                          const context& ctx);
template <dtype_set X = every_dtype, dtype_set Y = every_dtype>
void run_layer(const shared_weights& layer, const encoded_tensor& x, const encoded_tensor& y,
               granularity dynamic, std::size_t input_bits, const residual_state* residual,
               const context& ctx);
// `wanted` is dtype::other for weights of any type.
template <class = void>
owned_codes unpack_layer(const shared_weights& layer, dtype wanted);

// import/entries.hpp

template <class = void>
std::size_t count_gguf_bytes(gguf_type type, std::size_t k, std::size_t n);
template <class = void>
shared_weights read_gguf(gguf_type type, const tensor& bytes, std::size_t k, std::size_t n,
                         const context& ctx);
template <class = void>
void write_gguf(gguf_type type, const tensor& w, const tensor& bytes, const context& ctx);
template <class = void>
shared_weights quantize_to_gguf(gguf_type type, const tensor& w, const context& ctx);
template <class = void>
shared_weights read_gptq(const grouped_weights& w, bool stores_one_less, const context& ctx);
template <class = void>
shared_weights read_awq(const grouped_weights& w, const context& ctx);
template <class = void>
shared_weights read_nbits(const grouped_weights& w, const context& ctx);
template <class = void>
shared_parameters read_matmul_nbits(dtype type, std::size_t k, std::size_t n,
                                    std::size_t block_size, const tensor& codes,
                                    const tensor& scales, const tensor& zero_points);
template <class = void>
void dequantize_imported(const shared_weights& w, const tensor& y, const context& ctx);
template <class = void>
void read_imported_column(const shared_weights& w, std::size_t column, const tensor& y,
                          const context& ctx);
template <class = void>
void read_layer_column(const shared_weights& layer, std::size_t column, const tensor& y,
                       const context& ctx);
template <class = void>
shared_weights make_imported_layer(const shared_weights& w, const output_options& options);
template <class = void>
shared_parameters quantize_each_block(const tensor& x, std::size_t block_size, const tensor& codes,
                                      const context& ctx);

// conv/entries.hpp

template <class = void>
shape convolved_shape(const shape& x, const shape& w, const conv_geometry& geometry);
template <class = void>
shape layer_output_shape(const shared_conv& layer, const shape& x);
// The zero points of w come from its encoding if `w_zeros` is null.
template <class = void>
void convolve_to_int32(const encoded_tensor& x, const encoded_tensor& w,
                       const given_zero_points* w_zeros, const tensor& y,
                       const conv_geometry& geometry, overflow on_overflow, const context& ctx);
template <class = void>
void convolve_to_codes(const encoded_tensor& x, const encoded_tensor& w, const encoded_tensor& y,
                       const conv_geometry& geometry, const output_options& options,
                       const context& ctx);
template <class = void>
shared_conv make_conv(const encoded_tensor& w, const conv_geometry& geometry,
                      const output_options& options, const context& ctx);
template <dtype_set X = every_dtype, dtype_set Y = every_dtype>
void run_conv(const shared_conv& layer, const encoded_tensor& x, const encoded_tensor& y,
              granularity dynamic, const residual_state* residual, const context& ctx);
template <class = void>
owned_codes unpack_conv(const shared_conv& layer, dtype wanted);

// between/entries.hpp

template <class = void>
shape broadcast_shapes(const shape& a, const shape& b);
// `General` is the types that the codes can have, or 0 if all have 8 bits and one scale.
template <dtype_set General = every_dtype>
void add_codes(const encoded_tensor& a, const encoded_tensor& b, const encoded_tensor& y,
               const clip_limits& limits, const context& ctx);
template <dtype_set General = every_dtype>
void multiply_codes(const encoded_tensor& a, const encoded_tensor& b, const encoded_tensor& y,
                    const clip_limits& limits, const context& ctx);
template <dtype_set General = every_dtype>
void recode(const encoded_tensor& x, const encoded_tensor& y, const context& ctx);
// The table has its types already.
template <class = void>
void fill_table(table_state& table, const parameters& x, const parameters& y,
                float (*call)(void*, float), void* function);
template <class = void>
void apply_table(const table_state& table, const encoded_tensor& x, const encoded_tensor& y,
                 const context& ctx);
template <dtype_set R>  // whose default is with its body, or nvcc would repeat it there
void run_with_residual(const residual_state& residual, const void* site);

// between/pool_entries.hpp

template <class = void>
shape pooled_shape(const shape& x, const pool_geometry& geometry);
// A null geometry is a global pool.
template <class = void>
void pool_maxima(const char* operation, const encoded_tensor& x, const encoded_tensor& y,
                 const pool_geometry* geometry, const context& ctx);
template <class = void>
void pool_averages(const char* operation, const encoded_tensor& x, const encoded_tensor& y,
                   const pool_geometry* geometry, const context& ctx);

// audit/entries.hpp
inline namespace QARITH_REPORT_ENTRIES {

template <class = void>
audit_report audit_codes(const tensor& x, const encoded_tensor& observed);
template <class = void>
audit_report audit_product(const audited_product& given, const encoded_tensor& observed,
                           const audited_options& options);
template <class = void>
output_stages trace_product(const audited_product& given, const traced_output& y,
                            const audited_options& options);
template <class = void>
audit_report audit_layer(const audited_layer& given, const encoded_tensor& observed,
                         const audited_options& options);
template <class = void>
output_stages trace_layer(const audited_layer& given, const traced_output& y,
                          const audited_options& options);
template <class = void>
audit_report audit_binary(const audited_binary& given, const encoded_tensor& observed,
                          const audited_options& options);
template <class = void>
output_stages trace_binary(const audited_binary& given, const traced_output& y,
                           const audited_options& options);
template <class = void>
std::string describe_report(const audit_report& report);
template <class = void>
std::string describe_stages(const output_stages& stages);

}  // namespace QARITH_REPORT_ENTRIES
}  // namespace entry::inline QARITH_ENTRIES
}  // namespace qarith::detail
