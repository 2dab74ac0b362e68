// qarith as a contender. This header does not include the library.
#pragma once

#include "data/blocked.hpp"
#include "data/conversion.hpp"
#include "data/gguf.hpp"
#include "data/layer_problem.hpp"
#include "data/network.hpp"
#include "data/product.hpp"
#include "harness/case.hpp"

namespace bench::subject {

std::vector<std::string> isa_names();
std::string back_end();

// The same call with no executor.
contender on_one_thread(const contender& threaded);

contender multiply(const product& p);

// Times the packing of b; its result is the product with the weights so packed.
contender pack(const product& p);
std::size_t packed_bytes(const product& p);

// Times the import; its result is the N rows of K floats that the imported weights stand for.
contender pack(const gguf_matrix& w);
std::size_t packed_bytes(const gguf_matrix& w);

contender run_layer(const layer_problem& p);
contender run_layer(const blocked_layer& p);  // its result is sampled_rows
contender run_layer(const gguf_matrix& w, const tensor& input);

// DynamicQuantizeLinear, and min-max calibration alone.
contender dynamic_quantize(const tensor& x);
contender calibrate(const tensor& x);

// To or from uint8.
contender convert(const conversion& c);
contender convert(const blocked_conversion& c, bool quantizes);

// Between reals and signed codes of any type, with one scale. It fills `to`.
contender convert(const tensor& from, float scale, const tensor& to);
// From float16 to int8, dividing in `precision`, which is f16 or f32. It fills `codes`.
contender quantize_float16(const tensor& x, float scale, dtype precision, const tensor& codes);
// A per-row layer that reads x and fills y, which are reals of any type.
contender run_layer(const layer_problem& p, const tensor& x, const tensor& y);

enum class layout { channels_last, channels_first };

// The input is given channels last. The timed call, and its result, have the given layout.
contender convolve(const step& s, const tensor& input, layout order);
// A step that has no weights.
contender run_between(const step& s, const operands& x);

struct network_plan {
  std::size_t packed_bytes = 0;
  std::size_t fused_adds = 0;
};

// From the float image to float logits.
std::pair<contender, network_plan> run_network(const network& net);

// What qarith's audit says of a peer's output, in one line.
std::string verdict(const product& p, const tensor& observed);
std::string verdict(const conversion& c, const tensor& observed);

}  // namespace bench::subject
