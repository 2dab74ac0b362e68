#include "node_case.hpp"

#include <onnx/onnx_pb.h>

#include <cstring>
#include <fstream>
#include <stdexcept>

#include "oracle/operators.hpp"
#include "oracle/rounding.hpp"

namespace test {
namespace {

template <class Message>
Message parse(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  Message message;
  if (!stream || !message.ParseFromIstream(&stream)) {
    throw std::runtime_error("cannot read " + file.string());
  }
  return message;
}

// ONNX keeps elements either as little-endian bytes or in a typed field.
template <class Stored, class Value, class Field>
oracle::tensor<Value> elements(const onnx::TensorProto& proto, const Field& field) {
  const dimensions shape(proto.dims().begin(), proto.dims().end());
  if (!proto.has_raw_data()) return {shape, {field.begin(), field.end()}};
  std::vector<Stored> stored(proto.raw_data().size() / sizeof(Stored));
  std::memcpy(stored.data(), proto.raw_data().data(), stored.size() * sizeof(Stored));
  return {shape, {stored.begin(), stored.end()}};
}

template <class Stored>
node_tensor codes(const onnx::TensorProto& proto, code_type type) {
  return {{}, elements<Stored, std::int64_t>(proto, proto.int32_data()), type};
}

// Older releases of libonnx have no names for these.
constexpr int uint4_type = 21;
constexpr int int4_type = 22;

node_tensor nibbles(const onnx::TensorProto& proto, code_type type) {
  const integers bytes = elements<std::uint8_t, std::int64_t>(proto, proto.int32_data());
  integers result{bytes.shape, {}};
  for (std::size_t i = 0; i < element_count(bytes.shape); ++i) {
    result.values.push_back(oracle::wrap(bytes.values.at(i / 2) >> i % 2 * 4, type));
  }
  return {{}, result, type};
}

node_tensor convert(const onnx::TensorProto& proto) {
  switch (proto.data_type()) {
    case onnx::TensorProto::FLOAT:
      return {elements<float, float>(proto, proto.float_data()), {}};
    case onnx::TensorProto::UINT8:
      return codes<std::uint8_t>(proto, u8);
    case onnx::TensorProto::INT8:
      return codes<std::int8_t>(proto, s8);
    case onnx::TensorProto::UINT16:
      return codes<std::uint16_t>(proto, u16);
    case onnx::TensorProto::INT16:
      return codes<std::int16_t>(proto, s16);
    case uint4_type:
      return nibbles(proto, u4);
    case int4_type:
      return nibbles(proto, s4);
    case onnx::TensorProto::INT32:
      return codes<std::int32_t>(proto, s32);
    case onnx::TensorProto::FLOAT16: {
      const integers bits = codes<std::uint16_t>(proto, u16).codes;
      floats reals{bits.shape, {}};
      for (const std::int64_t half : bits.values)
        reals.values.push_back(oracle::widen(static_cast<std::uint32_t>(half), oracle::f16));
      return {reals, {}};
    }
    default:
      return {};
  }
}

node_tensor with_bytes(const onnx::TensorProto& proto) {
  using enum qarith::dtype;
  static const std::map<int, qarith::dtype> types{
      {1, float32},          {2, uint8},        {3, int8},
      {4, uint16},           {5, int16},        {6, int32},
      {10, float16},         {16, bfloat16},    {17, float8_e4m3fn},
      {18, float8_e4m3fnuz}, {19, float8_e5m2}, {20, float8_e5m2fnuz},
      {21, uint4},           {22, int4},        {23, float4_e2m1},
      {24, float8_e8m0},     {25, uint2},       {26, int2}};
  node_tensor t = convert(proto);
  t.stored = types.at(proto.data_type());
  t.shape.assign(proto.dims().begin(), proto.dims().end());
  t.bytes.assign(proto.raw_data().begin(), proto.raw_data().end());
  // An entry of int32_data holds one element, or one byte of packed ones.
  const auto append = [&](const auto& entry) {
    const auto* const first = reinterpret_cast<const std::uint8_t*>(&entry);
    t.bytes.insert(t.bytes.end(), first, first + (qarith::detail::facts(t.stored).bits + 7) / 8);
  };
  for (const float& entry : proto.float_data()) append(entry);
  for (const std::int32_t& entry : proto.int32_data()) append(entry);
  return t;
}

std::vector<node_tensor> read_tensors(const std::filesystem::path& folder,
                                      const std::string& prefix, int count) {
  std::vector<node_tensor> tensors;
  for (int i = 0; i < count; ++i) {
    const auto file = folder / "test_data_set_0" / (prefix + std::to_string(i) + ".pb");
    tensors.push_back(with_bytes(parse<onnx::TensorProto>(file)));
  }
  return tensors;
}

}  // namespace

node_case read_node_case(const std::filesystem::path& folder) {
  const auto model = parse<onnx::ModelProto>(folder / "model.onnx");
  const onnx::NodeProto& node = model.graph().node().at(0);
  node_case result{node.op_type(),
                   {},
                   {},
                   read_tensors(folder, "input_", node.input_size()),
                   read_tensors(folder, "output_", node.output_size())};
  for (const auto& attribute : node.attribute()) {
    result.attributes[attribute.name()] = attribute.i();
    if (attribute.name() == "pads")
      result.pads.assign(attribute.ints().begin(), attribute.ints().end());
  }
  return result;
}

}  // namespace test
