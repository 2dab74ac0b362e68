// Runs the node test in the folder that QARITH_NODE_TEST names. ONNX's expected output, the
// oracle and every back end must all agree.
#include <cstdlib>

#include "node_case.hpp"
#include "support/backends.hpp"
#include "support/catch.hpp"
#include "support/checked_conv.hpp"
#include "support/comparison.hpp"

namespace test {
namespace {

parameters encoding_of(const node_case& node) {
  const auto attribute = [&](const char* name, std::int64_t absent) {
    return node.attributes.contains(name) ? node.attributes.at(name) : absent;
  };
  return {node.inputs.at(1).reals.values,
          node.inputs.size() > 2 ? node.inputs[2].codes.values : std::vector<std::int64_t>{},
          static_cast<int>(attribute("axis", 1)),
          static_cast<std::size_t>(attribute("block_size", 0))};
}

// ONNX writes a single zero point with shape [1].
factor factor_of(const node_tensor& codes, const node_tensor& zero_points) {
  const integers& zeros = zero_points.codes;
  return {codes.type, codes.codes, zeros.values.size() == 1 ? scalar(zeros.values[0]) : zeros};
}

// Runs QuantizeLinear or DequantizeLinear on the stored bytes, as an engine would.
void require_same_bytes(const node_case& node) {
  const auto viewed = [](const node_tensor& t) {
    return qarith::view(static_cast<const void*>(t.bytes.data()), t.stored, t.shape);
  };
  const bool quantizes = node.operation == "QuantizeLinear";
  const node_tensor& x = node.inputs.at(0);
  const node_tensor& expected = node.outputs.at(0);
  const qarith::dtype type = quantizes ? expected.stored : x.stored;
  const auto scales = viewed(node.inputs.at(1));
  const auto zeros = node.inputs.size() > 2 ? viewed(node.inputs[2]) : qarith::const_any_view();
  const parameters p = encoding_of(node);
  const qarith::any_encoding e = p.block_size != 0
                                     ? qarith::blocked(type, p.axis, p.block_size, scales, zeros)
                                     : qarith::per_axis(type, p.axis, scales, zeros);
  const bool saturate =
      !node.attributes.contains("saturate") || node.attributes.at("saturate") != 0;
  on_every_backend([&](const qarith::context& ctx) {
    std::vector<std::uint8_t> bytes(expected.bytes.size(), 0xA5);
    const auto y = qarith::view(static_cast<void*>(bytes.data()), expected.stored, expected.shape);
    quantizes ? qarith::quantize_linear(viewed(x), e, y, {.saturate = saturate}, ctx)
              : qarith::dequantize_linear(viewed(x), e, y, ctx);
    REQUIRE(bytes == expected.bytes);
  });
}

TEST_CASE("an ONNX node test") {
  const char* folder = std::getenv("QARITH_NODE_TEST");
  if (folder == nullptr) SKIP_TEST("QARITH_NODE_TEST names no folder");
  const node_case node = read_node_case(folder);
  const std::vector<node_tensor>& in = node.inputs;
  const node_tensor& out = node.outputs.at(0);
  const auto encoding = [&](std::size_t scale) {
    return parameters{in.at(scale).reals.values, in.at(scale + 1).codes.values};
  };
  geometry g = padded_by(0);
  if (!node.pads.empty()) g.pads = node.pads;

  if (node.operation == "QuantizeLinear" || node.operation == "DequantizeLinear") {
    require_same_bytes(node);
    // number_types_test.cpp holds the other types to the oracle.
    const auto has_oracle_type = [](const node_tensor& tensor) {
      using enum qarith::dtype;
      const auto types = {int4, uint4, int8, uint8, int16, uint16, int32, float32};
      return std::ranges::count(types, tensor.stored) != 0;
    };
    if (!has_oracle_type(in[0]) || !has_oracle_type(out)) return;
  }
  if (node.operation == "QuantizeLinear") {
    require_identical(checked_quantize(in.at(0).reals, encoding_of(node), out.type), out.codes);
  } else if (node.operation == "DequantizeLinear") {
    require_identical(checked_dequantize(in.at(0).codes, encoding_of(node), in[0].type), out.reals);
  } else if (node.operation == "MatMulInteger") {
    require_identical(checked_matmul(factor_of(in.at(0), in.at(2)), factor_of(in.at(1), in.at(3))),
                      out.codes);
  } else if (node.operation == "DynamicQuantizeLinear") {
    const coded y = checked_dynamic_quantize(in.at(0).reals, false);
    require_identical(y.codes, out.codes);
    require_identical(floats{{}, y.encoding.scales}, node.outputs.at(1).reals);
    require_identical(integers{{}, y.encoding.zero_points}, node.outputs.at(2).codes);
  } else if (node.operation == "QLinearMatMul") {
    require_identical(
        checked_layer({in.at(0).type, in[0].codes, encoding(1)},
                      {in.at(3).type, in[3].codes, encoding(4)}, out.type, encoding(6)),
        out.codes);
  } else if (node.operation == "ConvInteger") {
    const auto operand = [&](std::size_t i) {
      const auto zeros = in.size() > i + 2 ? in[i + 2].codes.values : std::vector<std::int64_t>{0};
      return coded{in.at(i).type, in[i].codes, {std::vector<float>(zeros.size(), 1), zeros}};
    };
    require_identical(checked_conv_integer(operand(0), operand(1), g), out.codes);
  } else if (node.operation == "QLinearConv") {
    require_identical(
        checked_conv({in.at(0).type, in[0].codes, encoding(1)},
                     {in.at(3).type, in[3].codes, encoding(4)}, g, out.type, encoding(6)),
        out.codes);
  } else {
    FAIL("unsupported operator " << node.operation);
  }
}

}  // namespace
}  // namespace test
