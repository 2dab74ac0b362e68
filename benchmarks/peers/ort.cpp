// ONNX Runtime's operators.
#include "peers/ort_node.hpp"
#include "peers/peers.hpp"

namespace bench::ort {
namespace {

// On x86, signed activations take a path so slow that it would only use up the case's time.
constexpr std::size_t most_signed_multiplications = 1 << 22;

input zero_point(const operand& of) { return constant(filled(of.codes.type(), {}, of.zero_point)); }

// The operator cannot read a transposed B, so it is given a plain one at no cost.
contender matmul_integer(const product& p) {
  return make_contender("ORT " + signs(p), {.op_type = "MatMulInteger",
                                            .inputs = {{p.a.codes},
                                                       {p.b.codes, p.form == b_form::packed},
                                                       zero_point(p.a),
                                                       zero_point(p.b)},
                                            .outputs = {p.make_output()}});
}

bool is_worth_timing_signed([[maybe_unused]] const product& p) {
#if defined(__x86_64__)
  return p.multiplications() <= most_signed_multiplications;
#else
  return true;
#endif
}

}  // namespace

void add_product(contenders& peers, const product& p) {
  peers.push_back(matmul_integer(shifted(p, dtype::u8, dtype::u8)));
  peers.push_back(matmul_integer(shifted(p, dtype::u8, dtype::s8)));
  if (p.a.codes.type() == dtype::s8 && is_worth_timing_signed(p)) {
    peers.push_back(matmul_integer(p));
  }
}

void add_layer(contenders& peers, const layer_problem& p) {
  for (const dtype type : {dtype::u8, dtype::s8}) {
    const operand b = shifted(p.b.values, type);
    const input b_zero_points = constant(filled(type, p.b.scales.dims(), b.zero_point));
    const std::string peer = std::string("ORT u8") + name(type);
    if (p.form == layer_form::codes) {
      peers.push_back(
          make_contender(peer, {.op_type = "QLinearMatMul",
                                .inputs = {{p.a.values.codes},
                                           constant(p.a.scales),
                                           zero_point(p.a.values),
                                           constant(b.codes),
                                           constant(p.b.scales),
                                           b_zero_points,
                                           constant(filled(dtype::f32, {}, p.y_scale)),
                                           constant(filled(dtype::u8, {}, p.y_zero_point))},
                                .outputs = {p.make_output()}}));
    } else {
      peers.push_back(make_contender(
          peer,
          {.op_type = "DynamicQuantizeMatMul",
           .domain = "com.microsoft",
           .inputs =
               {{p.x}, constant(b.codes), constant(p.b.scales), b_zero_points, constant(p.bias)},
           .outputs = {p.make_output()}}));
    }
  }
}

void add_dynamic_quantize(contenders& peers, const tensor& x) {
  peers.push_back(make_contender(
      "ORT", {.op_type = "DynamicQuantizeLinear",
              .inputs = {{x}},
              .outputs = {{dtype::u8, x.dims()}, {dtype::f32, {}}, {dtype::u8, {}}}}));
}

contender matmul_nbits(const blocked_layer& p, int accuracy_level) {
  const auto integer = [](std::size_t n) { return static_cast<std::int64_t>(n); };
  return make_contender("ORT level " + std::to_string(accuracy_level),
                        {.op_type = "MatMulNBits",
                         .domain = "com.microsoft",
                         .attributes = {{"K", integer(p.x.columns())},
                                        {"N", integer(p.outputs())},
                                        {"bits", integer(4)},
                                        {"block_size", integer(p.block_size())},
                                        {"accuracy_level", std::int64_t{accuracy_level}}},
                         .inputs = {{p.x}, constant(p.codes), constant(p.scales)},
                         .outputs = {p.make_output()}});
}

contender convert(const blocked_conversion& c, bool quantizes) {
  return make_contender(
      "ORT",
      {.op_type = quantizes ? "QuantizeLinear" : "DequantizeLinear",
       .opset = 21,
       .attributes = {{"axis", static_cast<std::int64_t>(c.axis)},
                      {"block_size", static_cast<std::int64_t>(c.block_size)}},
       .inputs = {{quantizes ? c.reals : c.codes}, constant(c.scales), constant(c.zero_points())},
       .outputs = {{quantizes ? c.codes.type() : dtype::f32, c.reals.dims()}}});
}

void add_conversion(contenders& peers, const conversion& c) {
  peers.push_back(make_contender(
      "ORT", {.op_type = c.quantizes() ? "QuantizeLinear" : "DequantizeLinear",
              .attributes = {{"axis", static_cast<std::int64_t>(c.axis.value_or(0))}},
              .inputs = {{c.input}, constant(c.scales), constant(c.zero_points())},
              .outputs = {c.make_output()}}));
}

}  // namespace bench::ort
