#include "replay.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <qarith/qarith.hpp>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "inference.hpp"
#include "leeway.hpp"
#include "node.hpp"
#include "tensor.hpp"

namespace check {
namespace {

using qarith::any_view;
using qarith::const_any_view;
using qarith::dtype;
using qarith::quantized;

// The axes that the encodings of a product's operands may lie along.
constexpr int by_row = -2, by_column = -1;

// Adds a note to a difference where ONNX Runtime is known to depart from the operator's definition.
outcome noted(outcome result, bool applies, std::string_view departure) {
  if (applies && result.verdict == verdict::differs) {
    result.summary += fmt::format("; ONNX Runtime is known to {}", departure);
  }
  return result;
}

// Conversions

int axis_of(const node& n) { return static_cast<int>(n.integer("axis", 1)); }

// Audits QuantizeLinear with float32 scales, so that every fault model divides in binary32.
qarith::audit_report audit_in_binary32(const node& n) {
  const std::vector<float> scales(std::from_range, numbers(n.input(1)));
  return qarith::audit(
      n.input(0), n.encoded(n.output(), qarith::view(scales, n.input(1).shape()), 2, axis_of(n)));
}

outcome quantize_linear(const node& n) {
  const const_any_view x = n.input(0);
  const operand y = n.encoded_output(1, axis_of(n));
  const auto compare_at_precision = [&](int type) {
    const qarith::quantize_options options{.saturate = n.integer("saturate", 1) != 0,
                                           .precision = get_dtype(type)};
    return compare(y.codes, [&](const any_view& out) {
      qarith::quantize_linear(x, y.encoding, out, options);
    });
  };
  constexpr int float32 = onnx::TensorProto::FLOAT;
  const auto scale_type = static_cast<int>(n.get_input_spec(1).type);
  const auto attribute = static_cast<int>(n.integer("precision"));
  const int precision = attribute != 0 ? attribute : scale_type;
  outcome result = compare_at_precision(precision);
  if (result.verdict != verdict::differs) return result;

  // A runtime may divide in binary32 for every type, or ignore the precision attribute.
  const int other_precision = precision != float32 ? float32 : scale_type;
  if (other_precision == precision ||
      compare_at_precision(other_precision).verdict == verdict::differs) {
    result = explained(result, [&] { return audit_in_binary32(n); });
    if (precision != float32) result.summary += " (audited with division in FLOAT)";
    return result;
  }
  result.summary += fmt::format("; cause: division in {} instead of {}", type_name(other_precision),
                                type_name(precision));
  // ONNX's reference implementation divides in the scale's type in every opset.
  if (constexpr int first_opset_with_precision = 23;
      n.get_opset_version() < first_opset_with_precision) {
    result.verdict = verdict::close;
    result.summary +=
        fmt::format(", which ONNX specifies only from opset {}", first_opset_with_precision);
  }
  return result;
}

outcome dequantize_linear(const node& n) {
  return compare(n.output(), [&](const any_view& out) {
    qarith::dequantize_linear(n.encoded_input(0, axis_of(n)), out);
  });
}

outcome dynamic_quantize_linear(const node& n) {
  const const_any_view x = n.input(0);
  const qarith::any_encoding observed = qarith::per_axis(dtype::uint8, 0, n.output(1), n.output(2));
  qarith::encoding<std::uint8_t> exact;
  outcome codes = compare(
      n.output(), [&](const any_view& out) { exact = qarith::dynamic_quantize_linear(x, out); },
      {.audit = [&] { return qarith::audit(x, quantized(n.output(), observed)); }});
  const float scale = observed.scales()[0];
  const int zero_point = observed.zero_points()[0];
  if (x.empty() || exact == qarith::encoding<std::uint8_t>(scale, zero_point)) return codes;
  return {verdict::differs, fmt::format("scale {} and zero point {}, in place of {} and {}", scale,
                                        zero_point, exact.scale(), exact.zero_point())};
}

// Matrix products

outcome matmul_integer(const node& n) {
  const operand a = n.encoded(n.input(0), node::none, 2, by_row);
  const operand b = n.encoded(n.input(1), node::none, 3, by_column);
  return compare(n.output(), [&](const any_view& out) { qarith::matmul_integer(a, b, out); },
                 {.audit = [&] { return qarith::audit(a, b, n.output()); }});
}

outcome product_to_codes(const operand& a, const operand& b, const const_any_view& bias,
                         const operand& y) {
  const auto multiply = [&](const any_view& out) {
    qarith::qlinear_matmul(a, b, quantized(out, y.encoding), {.bias = bias});
  };
  return compare(y.codes, multiply,
                 {.audit = [&] { return qarith::audit(a, b, y, {.bias = bias}); }});
}

outcome product_to_floats(const operand& a, const operand& b, const const_any_view& bias,
                          const const_any_view& y) {
  const auto multiply = [&](const any_view& out) {
    buffer sums(dtype::int32, y.shape());
    qarith::matmul_integer(a, b, sums.view());
    qarith::dequantize_accumulators(sums.view(), a.encoding, b.encoding, out, {.bias = bias});
  };
  return compare(y, multiply, {.leeway = last_bits(y), .audit = [&] {
                                 return qarith::audit(a, b, y, {.bias = bias});
                               }});
}

outcome qlinear_matmul(const node& n) {
  return product_to_codes(n.encoded_input(0, by_row), n.encoded_input(3, by_column), {},
                          n.encoded_output(6));
}

outcome qgemm(const node& n) {
  if (n.input(6).rank() == 2 && n.input(6).shape()[0] > 1) {
    return {verdict::skipped, "its bias varies by row, and qarith's only by column"};
  }
  const auto matrix = [&](int i, std::string_view flag) {
    return n.integer(flag) != 0 ? qarith::transposed(n.input(i)) : n.input(i);
  };
  operand a = n.encoded(matrix(0, "transA"), 1, 2);
  a.encoding = qarith::any_encoding(a.codes.type(), n.real("alpha", 1) * a.encoding.scales()[0],
                                    a.encoding.zero_points()[0]);
  const operand b = n.encoded(matrix(3, "transB"), 4, 5, by_column);
  const_any_view bias = n.input(6);
  if (bias.size() == 1) bias = qarith::view(bias.data(), bias.type(), {b.codes.shape()[1]}, {0});
  return n.has_input(7) ? product_to_codes(a, b, bias, n.encoded_output(7))
                        : product_to_floats(a, b, bias, n.output());
}

outcome matmul_integer_to_float(const node& n) {
  // The fusion that makes this operator cannot tell the two scales apart, and may swap them.
  const auto varies_along = [&](int input, int axis) {
    const qarith::shape dims = n.input(input).shape();
    const int index = static_cast<int>(dims.rank()) + axis;
    return index >= 0 && dims[static_cast<std::size_t>(index)] > 1;
  };
  const bool swapped = varies_along(2, by_column) || varies_along(3, by_row);
  return product_to_floats(n.encoded(n.input(0), swapped ? 3 : 2, 4, by_row),
                           n.encoded(n.input(1), swapped ? 2 : 3, 5, by_column), n.input(6),
                           n.output());
}

outcome dynamic_quantize_matmul(const node& n) {
  buffer codes(dtype::uint8, n.input(0).shape());
  const qarith::any_encoding e = qarith::dynamic_quantize_linear(n.input(0), codes.view());
  return product_to_floats({codes.view(), e}, n.encoded_input(1, by_column), n.input(4),
                           n.output());
}

outcome matmul_nbits(const node& n) {
  const auto size = [&](std::string_view name, std::int64_t otherwise = 0) {
    return static_cast<std::size_t>(n.integer(name, otherwise));
  };
  const qarith::block_weights w =
      qarith::import_matmul_nbits({size("K"), size("N"), size("block_size")}, size("bits", 4),
                                  n.input(1), n.input(2), n.input(3), n.input(4));
  const const_any_view x = n.input(0), bias = n.input(5), y = n.output();
  const qarith::linear layer(w, {.bias = bias});
  const auto with_inputs_of = [&](std::size_t bits) {
    return compare(y, [&](const any_view& out) { layer(x, out, {.input_bits = bits}); },
                   {.leeway = input_rounding(x, w, bits, y)});
  };
  // Level 4 permits int8 inputs, which ONNX Runtime uses if it has a kernel. Otherwise it
  // multiplies floats, and 16-bit inputs are the nearest that qarith has.
  outcome result = with_inputs_of(16);
  if (result.verdict == verdict::differs && n.integer("accuracy_level") == 4)
    result = with_inputs_of(8);
  if (result.verdict != verdict::differs) return result;
  return noted(explained(result, [&] { return qarith::audit(x, w, y, {.bias = bias}); }),
               n.has_input(4), "be wrong with a g_idx");
}

// Convolutions

outcome noted_padding(const outcome& result, const operand& w,
                      const qarith::conv_geometry& geometry) {
  const bool same = geometry.auto_pad == qarith::auto_pad::same_upper ||
                    geometry.auto_pad == qarith::auto_pad::same_lower;
  bool skips = false;
  for (std::size_t i = 0; i < geometry.strides.rank(); ++i)
    skips = skips || geometry.strides[i] > w.codes.shape()[2 + i];
  return noted(result, same && skips,
               "shift the windows of SAME padding if the stride is longer than the kernel");
}

outcome conv_integer(const node& n) {
  const operand x = n.encoded(n.input(0), node::none, 2), w = n.encoded(n.input(1), node::none, 3);
  const qarith::conv_geometry geometry = n.conv_geometry();
  const auto convolve = [&](const any_view& out) { qarith::conv_integer(x, w, out, geometry); };
  const auto audit = [&] { return qarith::audit(x, w, geometry, n.output()); };
  return noted_padding(compare(n.output(), convolve, {.audit = audit}), w, geometry);
}

outcome qlinear_conv(const node& n) {
  const operand x = n.images(n.encoded_input(0)), w = n.encoded_input(3), y = n.encoded_output(6);
  const const_any_view bias = n.input(8);
  const qarith::conv_geometry geometry = n.conv_geometry();
  const auto convolve = [&](const any_view& out) {
    qarith::qlinear_conv(x, w, quantized(n.images(out), y.encoding), geometry, {.bias = bias});
  };
  const auto audit = [&] { return qarith::audit(x, w, geometry, n.images(y), {.bias = bias}); };
  return noted_padding(compare(y.codes, convolve, {.audit = audit}), w, geometry);
}

// Between layers, where each runtime has float steps of its own

outcome compare_codes(const operand& y, const code_writer& write,
                      const std::function<qarith::audit_report()>& audit = {}) {
  return compare(y.codes, [&](const any_view& out) { write({out, y.encoding}); },
                 {.leeway = near_ties(y, write), .audit = audit});
}

outcome qlinear_add(const node& n) {
  const operand a = n.encoded_input(0), b = n.encoded_input(3), y = n.encoded_output(6);
  return compare_codes(
      y, [&](const output_codes& out) { qarith::qlinear_add(a, b, out); },
      [&] { return qarith::audit(a, b, qarith::binary_op::add, y); });
}

outcome qlinear_mul(const node& n) {
  const operand a = n.encoded_input(0), b = n.encoded_input(3), y = n.encoded_output(6);
  return compare_codes(
      y, [&](const output_codes& out) { qarith::qlinear_mul(a, b, out); },
      [&] { return qarith::audit(a, b, qarith::binary_op::mul, y); });
}

outcome average_pool(const node& n) {
  const qarith::pool_geometry geometry = n.pool_geometry();
  const auto pool = [&](const output_codes& out) {
    qarith::average_pool(n.images(n.encoded_input(0)), n.images(out), geometry);
  };
  return noted(compare_codes(n.encoded_output(3), pool),
               geometry.ceil_mode && geometry.count_include_pad,
               "depart from ONNX with both ceil_mode and count_include_pad");
}

outcome global_average_pool(const node& n) {
  return compare_codes(n.encoded_output(3), [&](const output_codes& out) {
    qarith::global_average_pool(n.images(n.encoded_input(0)), n.images(out));
  });
}

outcome max_pool(const node& n) {
  const operand x = n.encoded(n.images(n.input(0)), node::none, node::none);
  return compare(n.output(), [&](const any_view& out) {
    qarith::max_pool(x, quantized(n.images(out), x.encoding), n.pool_geometry());
  });
}

outcome through_table(const node& n, const std::function<float(float)>& f) {
  const operand x = n.encoded_input(0);
  return compare_codes(n.encoded_output(3), [&](const output_codes& out) {
    qarith::lookup_table(x.encoding, out.encoding, f)(x.codes, out.codes);
  });
}

outcome sigmoid(const node& n) {
  return through_table(n, [](double v) { return static_cast<float>(1 / (1 + std::exp(-v))); });
}

outcome leaky_relu(const node& n) {
  return through_table(n,
                       [alpha = n.real("alpha", 0.01f)](float v) { return v < 0 ? alpha * v : v; });
}

// Each input is requantized straight into its part of the output, through the whole's strides.
outcome concat(const node& n) {
  const auto rank = static_cast<int>(n.output().rank());
  const auto axis = static_cast<std::size_t>((axis_of(n) + rank) % rank);
  return compare_codes(n.encoded_output(0), [&](const output_codes& out) {
    auto* next = static_cast<std::byte*>(out.codes.data());
    for (int i = 2; i < n.input_count(); i += 3) {
      const operand x = n.encoded_input(i);
      const any_view part =
          qarith::view(next, out.codes.type(), x.codes.shape(), out.codes.strides());
      qarith::requantize(x, quantized(part, out.encoding));
      next += x.codes.shape()[axis] * out.codes.strides()[axis];
    }
  });
}

struct operator_functions {
  output_specs (*infer_outputs)(const node&);
  outcome (*compare_elements)(const node&);
};

const std::map<std::string_view, operator_functions> replays{
    {"ConvInteger", {infer_conv_integer, conv_integer}},
    {"DequantizeLinear", {infer_dequantize_linear, dequantize_linear}},
    {"DynamicQuantizeLinear", {infer_dynamic_quantize_linear, dynamic_quantize_linear}},
    {"DynamicQuantizeMatMul", {infer_dynamic_quantize_matmul, dynamic_quantize_matmul}},
    {"MatMulInteger", {infer_matmul_integer, matmul_integer}},
    {"MatMulIntegerToFloat", {infer_matmul_integer_to_float, matmul_integer_to_float}},
    {"MatMulNBits", {infer_matmul_nbits, matmul_nbits}},
    {"MaxPool", {infer_max_pool, max_pool}},
    {"NhwcMaxPool", {infer_max_pool, max_pool}},
    {"QGemm", {infer_qgemm, qgemm}},
    {"QLinearAdd", {infer_binary, qlinear_add}},
    {"QLinearAveragePool", {infer_average_pool, average_pool}},
    {"QLinearConcat", {infer_concat, concat}},
    {"QLinearConv", {infer_qlinear_conv, qlinear_conv}},
    {"QLinearGlobalAveragePool", {infer_global_average_pool, global_average_pool}},
    {"QLinearLeakyRelu", {infer_unary, leaky_relu}},
    {"QLinearMatMul", {infer_qlinear_matmul, qlinear_matmul}},
    {"QLinearMul", {infer_binary, qlinear_mul}},
    {"QLinearSigmoid", {infer_unary, sigmoid}},
    {"QuantizeLinear", {infer_quantize_linear, quantize_linear}},
};

// Describes the first output whose type or shape is not the expected one.
std::optional<std::string> find_spec_mismatch(const onnx::NodeProto& proto,
                                              const named_values& values,
                                              const output_specs& expected) {
  for (int i = 0; i < proto.output_size(); ++i) {
    if (proto.output(i).empty()) continue;
    const tensor_spec actual = get_spec(*values.at(proto.output(i)));
    if (const tensor_spec& spec = expected.at(static_cast<std::size_t>(i)); actual != spec) {
      return fmt::format("output {} is {}, but the operator's definition gives {}", i,
                         format_spec(actual), format_spec(spec));
    }
  }
  return std::nullopt;
}

}  // namespace

bool is_quantized(const onnx::NodeProto& proto, int first_input_type) {
  const std::string& op = proto.op_type();
  if (op.ends_with("MaxPool")) {
    return first_input_type == onnx::TensorProto::INT8 ||
           first_input_type == onnx::TensorProto::UINT8;
  }
  // Parts of the names of ONNX Runtime's other quantized operators.
  constexpr std::array marks{"QLinear", "uantize",  "Integer", "QAttention", "QEmbed",
                             "QMoE",    "QOrdered", "NBits",   "Bnb4",       "FpQ4"};
  return replays.contains(op) ||
         std::ranges::any_of(marks, [&](const char* m) { return op.find(m) != std::string::npos; });
}

bool may_be_quantized(const onnx::NodeProto& proto) {
  return is_quantized(proto, onnx::TensorProto::UINT8);
}

outcome replay(const onnx::NodeProto& proto, const named_values& values,
               std::int64_t opset_version) {
  const auto found = replays.find(proto.op_type());
  if (found == replays.end()) return {verdict::skipped, "qarith has no such operator"};
  try {
    const node n(proto, values, opset_version);
    if (const auto mismatch = find_spec_mismatch(proto, values, found->second.infer_outputs(n))) {
      return {verdict::differs, *mismatch};
    }
    return found->second.compare_elements(n);
  } catch (const std::exception& e) {
    return {verdict::skipped, e.what()};
  }
}

}  // namespace check
