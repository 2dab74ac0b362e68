// The other libraries as contenders. Each function adds the forms that its library has for the
// problem, which may be none. Whatever a user could prepare ahead is prepared outside the clock.
#pragma once

#include "data/blocked.hpp"
#include "data/conversion.hpp"
#include "data/gguf.hpp"
#include "data/layer_problem.hpp"
#include "data/network.hpp"
#include "data/product.hpp"
#include "harness/case.hpp"

namespace bench {

namespace ort {
std::string version();
void add_product(contenders& peers, const product& p);
void add_conversion(contenders& peers, const conversion& c);
void add_layer(contenders& peers, const layer_problem& p);
void add_dynamic_quantize(contenders& peers, const tensor& x);
contender matmul_nbits(const blocked_layer& p, int accuracy_level);
contender convert(const blocked_conversion& c, bool quantizes);
// With uint8 weights its sums are exact, and with int8 they may clip.
contender run_step(const step& s, const operands& x, dtype weight_type = dtype::u8);
contender run_network(const network& net, dtype weight_type);
}  // namespace ort

namespace onednn {
std::string version();
void add_product(contenders& peers, const product& p);
void add_packing(contenders& peers, const product& p);
void add_conversion(contenders& peers, const conversion& c);
void add_conv(contenders& peers, const step& s, const tensor& x);
void add_network(contenders& peers, const network& net);
}  // namespace onednn

namespace xnnpack {
std::string version();
void add_layer(contenders& peers, const layer_problem& p);
// Each run quantizes the input. Each contender has its own `accepts`.
void add_dynamic_layer(contenders& peers, const layer_problem& p);
void add_conversion(contenders& peers, const conversion& c);
}  // namespace xnnpack

namespace ggml {
std::string version();
// The format has a name such as "Q4_K". The floats are N rows of K.
gguf_matrix quantize(const std::string& format, const tensor& weights);
tensor dequantize(const gguf_matrix& w);
// Its plain mul_mat comes first. That runs the tiled kernel on K-quants, from 8 rows up.
void add_layer(contenders& peers, const gguf_matrix& w, const tensor& x);
}  // namespace ggml

// Only reads the data, on all threads: the bound on any work that must stream it from memory.
contender memory_read(const tensor& data);

// Only multiplies that many pairs of bytes, in registers, on all threads, with the fastest
// instruction of the back end: the bound on any product. Adds nothing for other back ends.
void add_multiplier_peak(contenders& yardsticks, const std::string& back_end,
                         std::size_t multiplications);

}  // namespace bench
