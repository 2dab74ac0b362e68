// ONNX Runtime's operators on channels-last images, and its sessions of whole networks.
#include <algorithm>

#include "peers/ort_node.hpp"
#include "peers/peers.hpp"

namespace bench::ort {
namespace {

std::string peer_name(dtype weight_type) { return std::string("ORT u8") + name(weight_type); }

void add_encoding(node& n, const encoding& e) {
  n.inputs.push_back(constant(filled(dtype::f32, {}, e.scale)));
  n.inputs.push_back(constant(filled(dtype::u8, {}, e.zero_point)));
}

void add_window(node& n, const step& s) {
  n.attributes["kernel_shape"] = integers(2, static_cast<std::int64_t>(s.kernel));
  n.attributes["strides"] = integers(2, static_cast<std::int64_t>(s.stride));
  n.attributes["pads"] = integers(4, static_cast<std::int64_t>(s.pad));
}

void add_weights(node& n, const step& s, dtype type) {
  const int zero_point = type == dtype::u8 ? 128 : 0;
  const tensor codes(type, s.weights.dims());
  std::ranges::transform(s.weights.as<std::uint8_t>(), codes.as<std::uint8_t>().begin(),
                         [=](std::uint8_t w) { return static_cast<std::uint8_t>(w ^ zero_point); });
  n.inputs.push_back(constant(codes));
  n.inputs.push_back(constant(s.scales));
  n.inputs.push_back(constant(filled(type, s.scales.dims(), zero_point)));
}

const char* op_type(op kind) {
  return std::array{"QLinearConv",
                    "QGemm",
                    "QLinearAdd",
                    "QLinearMul",
                    "NhwcMaxPool",
                    "QLinearAveragePool",
                    "QLinearGlobalAveragePool",
                    "QLinearSigmoid"}[static_cast<std::size_t>(kind)];
}

}  // namespace

contender run_step(const step& s, const operands& x, dtype weight_type) {
  const bool is_conv = s.kind == op::conv;
  const bool has_encodings = s.kind != op::max_pool;
  node n{.op_type = op_type(s.kind),
         .domain = "com.microsoft",
         .inputs = {},
         .outputs = {s.make_output()}};
  for (std::size_t i = 0; i < x.size(); ++i) {
    n.inputs.push_back({x[i]});
    if (has_encodings) add_encoding(n, s.x[i].e);
  }
  if (is_conv) add_weights(n, s, weight_type);
  if (has_encodings) add_encoding(n, s.y.e);
  if (is_conv) {
    n.inputs.push_back(constant(s.bias));
    n.attributes["group"] = static_cast<std::int64_t>(s.group);
  }
  if (is_conv || s.kind == op::max_pool || s.kind == op::average_pool) add_window(n, s);
  if (is_conv || s.kind == op::average_pool || s.kind == op::global_average_pool) {
    n.attributes["channels_last"] = std::int64_t{1};
  }
  return make_contender(is_conv ? peer_name(weight_type) : "ORT", n);
}

contender run_network(const network& net, dtype weight_type) {
  return make_contender(peer_name(weight_type), serialized_network(net, weight_type),
                        {{"image", net.image}}, {{"logits", net.make_logits()}});
}

}  // namespace bench::ort
