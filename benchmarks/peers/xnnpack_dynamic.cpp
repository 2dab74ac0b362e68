// XNNPACK's dynamically quantized int8 layer: a per-row convert from float, then a fully connected
// operator with per-channel weights. It is built as a subgraph, so XNNPACK itself selects its
// qd8_f32_qc8w or qdu8_f32_qc8w kernels for the CPU.
#include <array>
#include <limits>

#include "data/dynamic_layer_check.hpp"
#include "peers/peers.hpp"
#include "peers/xnnpack_common.hpp"

namespace bench::xnnpack {
namespace {

struct layer_operands {
  tensor x;        // [M, K]
  tensor weights;  // int8 [K, N]
  tensor scales, bias;
};

class dynamic_layer {
 public:
  dynamic_layer(layer_operands operands, std::uint32_t runtime_flags)
      : operands_(std::move(operands)),
        y_(dtype::f32, {operands_.x.rows(), operands_.bias.size()}) {
    check(xnn_initialize(nullptr));
    xnn_subgraph* subgraph = nullptr;
    check(xnn_create_subgraph(2, 0, &subgraph));
    const std::shared_ptr<xnn_subgraph> owner(subgraph, xnn_delete_subgraph);
    define_nodes(subgraph);

    xnn_runtime* runtime = nullptr;
    check(xnn_create_runtime_v2(subgraph, pool(), runtime_flags, &runtime));
    runtime_.reset(runtime, xnn_delete_runtime);
    const std::array<xnn_external_value, 2> buffers{
        {{x_id, operands_.x.data()}, {y_id, y_.data()}}};
    check(xnn_reshape_runtime(runtime));
    check(xnn_setup_runtime_v2(runtime, buffers.size(), buffers.data()));
  }

  void run() const { check(xnn_invoke_runtime(runtime_.get())); }
  const tensor& output() const { return y_; }

 private:
  static constexpr std::uint32_t x_id = 0, y_id = 1;

  void define_nodes(xnn_subgraph* subgraph) const {
    const auto& [x, weights, scales, bias] = operands_;
    const auto define_floats = [&](const tensor& t, const void* constant, std::uint32_t external_id,
                                   std::uint32_t flags) {
      std::uint32_t id = 0;
      check(xnn_define_tensor_value(subgraph, xnn_float, t.dims().size(), t.dims().data(), constant,
                                    external_id, flags, &id));
      return id;
    };
    define_floats(x, nullptr, x_id, xnn_external_input);
    define_floats(y_, nullptr, y_id, xnn_external_output);
    const std::uint32_t bias_id = define_floats(bias, bias.data(), xnn_internal_value, 0);
    std::uint32_t codes_id = 0, weights_id = 0;
    check(xnn_define_dynamically_quantized_tensor_value(
        subgraph, xnn_dynamic_int8, 2, 1, x.dims().data(), xnn_internal_value, 0, &codes_id));
    check(xnn_define_channelwise_quantized_tensor_value(
        subgraph, xnn_per_channel_int8, scales.as<float>().data(), 2, 1, weights.dims().data(),
        weights.data(), xnn_internal_value, 0, &weights_id));

    constexpr float infinity = std::numeric_limits<float>::infinity();
    check(xnn_define_unary(subgraph, xnn_convert, nullptr, x_id, codes_id, 0));
    check(xnn_define_fully_connected(subgraph, -infinity, infinity, codes_id, weights_id, bias_id,
                                     y_id, xnn_weights_are_k_by_n));
  }

  layer_operands operands_;
  tensor y_;
  std::shared_ptr<xnn_runtime> runtime_;
};

// The runtime does not expose its quantized input, but a layer with identity weights outputs it.
tensor compute_dequantized_input(const tensor& x, std::uint32_t runtime_flags) {
  const std::size_t k = x.columns();
  const tensor identity(dtype::s8, {k, k});
  for (std::size_t i = 0; i < k; ++i) identity.as<std::int8_t>()[i * k + i] = 1;
  const dynamic_layer layer({x, identity, filled(dtype::f32, {k}, 1), {dtype::f32, {k}}},
                            runtime_flags);
  layer.run();
  return layer.output();
}

contender make_contender(const char* name, const layer_problem& p, std::uint32_t runtime_flags) {
  const auto layer = std::make_shared<const dynamic_layer>(
      layer_operands{p.x, p.b.values.codes, p.b.scales, p.bias}, runtime_flags);
  contender baseline = writing_to(layer->output(), name, [layer] { layer->run(); });
  baseline.accepts = [p, runtime_flags](const tensor& y) {
    return has_exact_accumulators(p, compute_dequantized_input(p.x, runtime_flags), y);
  };
  return baseline;
}

}  // namespace

// By default the runtime fuses the convert into the matrix multiplication's packing of its input.
void add_dynamic_layer(contenders& peers, const layer_problem& p) {
  if (p.form != layer_form::per_row) return;
  peers.push_back(make_contender("XNNPACK fused", p, 0));
  peers.push_back(make_contender("XNNPACK unfused", p, xnn_no_inlined_lhs_packing));
}

}  // namespace bench::xnnpack
