#include "data/network.hpp"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <map>
#include <stdexcept>

namespace bench {
namespace {

constexpr std::size_t image_side = 224;

onnx::ModelProto read_model(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  onnx::ModelProto model;
  if (!file || !model.ParseFromIstream(&file)) throw std::runtime_error("cannot read " + path);
  return model;
}

tensor read_image(const std::string& path) {
  tensor image(dtype::f32, {1, 3, image_side, image_side});
  std::ifstream file(path, std::ios::binary);
  file.read(static_cast<char*>(image.data()), static_cast<std::streamsize>(image.size_bytes()));
  if (!file) throw std::runtime_error("cannot read " + path);
  return image;
}

tensor to_tensor(const onnx::TensorProto& proto, dtype type) {
  tensor t(type, shape(proto.dims().begin(), proto.dims().end()));
  const auto count = static_cast<std::size_t>(proto.float_data_size());
  if (proto.raw_data().size() == t.size_bytes()) {
    std::memcpy(t.data(), proto.raw_data().data(), t.size_bytes());
  } else if (type == dtype::f32 && count == t.size()) {
    std::ranges::copy(proto.float_data(), t.as<float>().begin());
  } else if (type == dtype::u8 && t.size() == 1 && proto.int32_data_size() == 1) {
    t.as<std::uint8_t>()[0] = static_cast<std::uint8_t>(proto.int32_data(0));
  } else {
    throw std::runtime_error("unexpected data in " + proto.name());
  }
  return t;
}

std::size_t attribute(const onnx::NodeProto& node, const char* name, std::size_t otherwise) {
  for (const auto& a : node.attribute()) {
    if (a.name() == name) return static_cast<std::size_t>(a.ints().empty() ? a.i() : a.ints(0));
  }
  return otherwise;
}

// Turns the nodes of ONNX Runtime's quantizer into steps.
class graph_reader {
 public:
  explicit graph_reader(const onnx::GraphProto& graph) {
    for (const auto& constant : graph.initializer()) constants_[constant.name()] = &constant;
    for (const auto& node : graph.node()) read(node);
  }

  std::vector<step> steps;

 private:
  tensor constant(const onnx::NodeProto& node, int input, dtype type) const {
    return to_tensor(*constants_.at(node.input(input)), type);
  }

  encoding encoding_at(const onnx::NodeProto& node, int input) const {
    return {constant(node, input, dtype::f32).as<float>()[0],
            constant(node, input + 1, dtype::u8).as<std::uint8_t>()[0]};
  }

  void add_operand(step& s, const std::string& value) const {
    s.sources.push_back(sources_.at(value));
    s.x.push_back(s.sources.back() == 0 ? image_ : steps[s.sources.back() - 1].y);
  }

  void read_weights(step& s, const onnx::NodeProto& node, int bias, int y_scale) const {
    s.weights = constant(node, 3, dtype::s8);
    s.scales = constant(node, 4, dtype::f32);
    s.bias = constant(node, bias, dtype::s32);
    s.y.dims[3] = s.weights.dims()[0];
    s.y.e = encoding_at(node, y_scale);
  }

  void read(const onnx::NodeProto& node) {
    const std::string& type = node.op_type();
    if (type == "QuantizeLinear") {
      image_.e = encoding_at(node, 1);
      sources_[node.output(0)] = 0;
    } else if (type == "Flatten" || type == "DequantizeLinear") {
      sources_[node.output(0)] = sources_.at(node.input(0));
    } else {
      steps.push_back(to_step(node));
      sources_[node.output(0)] = steps.size();
    }
  }

  step to_step(const onnx::NodeProto& node) const {
    step s{.kind = op::conv,
           .name = node.name().substr(0, node.name().rfind("_quant")),
           .kernel = attribute(node, "kernel_shape", 1),
           .stride = attribute(node, "strides", 1),
           .pad = attribute(node, "pads", 0),
           .group = attribute(node, "group", 1)};
    add_operand(s, node.input(0));
    s.y = s.x[0];
    s.y.dims[1] = s.y.dims[2] = (s.x[0].side() + 2 * s.pad - s.kernel) / s.stride + 1;
    const std::string& type = node.op_type();
    if (type == "QLinearConv") {
      read_weights(s, node, 8, 6);
    } else if (type == "QGemm") {
      s.kind = op::dense;
      read_weights(s, node, 6, 7);
    } else if (type == "QLinearAdd") {
      s.kind = op::add;
      add_operand(s, node.input(3));
      s.y.e = encoding_at(node, 6);
    } else if (type == "MaxPool") {
      s.kind = op::max_pool;
    } else if (type == "QLinearGlobalAveragePool") {
      s.kind = op::global_average_pool;
      s.kernel = s.x[0].side();
      s.y = {{1, 1, 1, s.y.channels()}, encoding_at(node, 3)};
    } else {
      throw std::runtime_error("unexpected operator " + type);
    }
    return s;
  }

  std::map<std::string, const onnx::TensorProto*> constants_;
  std::map<std::string, std::size_t> sources_;
  image_type image_{{1, image_side, image_side, 3}};
};

std::uint8_t to_code(float scaled, int zero_point) {
  const float code = std::rint(scaled) + static_cast<float>(zero_point);
  return static_cast<std::uint8_t>(std::clamp(code, 0.0f, 255.0f));
}

std::int64_t window_sum(const step& conv, const tensor& x, std::size_t pixel, std::size_t m) {
  const image_type& in = conv.x[0];
  const std::size_t depth = in.channels() / conv.group;
  const std::size_t first = m / (conv.y.channels() / conv.group) * depth;
  const std::size_t taps = conv.kernel * conv.kernel;
  std::int64_t sum = 0;
  for (std::size_t tap = 0; tap < taps; ++tap) {
    // Padding before the image wraps to a large index.
    const std::size_t row = pixel / conv.y.side() * conv.stride + tap / conv.kernel - conv.pad;
    const std::size_t column = pixel % conv.y.side() * conv.stride + tap % conv.kernel - conv.pad;
    if (row >= in.side() || column >= in.side()) continue;
    const auto codes = x.as<std::uint8_t>().subspan((row * in.side() + column) * in.channels());
    for (std::size_t c = 0; c < depth; ++c) {
      sum += std::int64_t{codes[first + c] - in.e.zero_point} *
             conv.weights.as<std::int8_t>()[(m * depth + c) * taps + tap];
    }
  }
  return sum;
}

}  // namespace

const char* name(op kind) {
  return std::array{
      "conv",   "dense", "add", "multiply", "max_pool", "average_pool", "global_average_pool",
      "sigmoid"}[static_cast<std::size_t>(kind)];
}

std::size_t network::last_reader(std::size_t source) const {
  std::size_t last = 0;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (std::ranges::count(steps[i].sources, source) != 0) last = i;
  }
  return last;
}

bool network::precedes_add(std::size_t i) const {
  return steps[i].kind == op::conv && last_reader(i + 1) == i + 1 && steps[i + 1].kind == op::add;
}

network load_network(const std::string& folder, const std::string& name) {
  const std::string path = folder + "/" + name + ".onnx";
  return {name, path, read_image(folder + "/photograph.floats"),
          graph_reader(read_model(path).graph()).steps};
}

std::string serialized_network(const network& net, dtype weight_type) {
  onnx::ModelProto model = read_model(net.path);
  // The only int8 constants are weights and their zero points.
  for (auto& constant : *model.mutable_graph()->mutable_initializer()) {
    if (weight_type == dtype::s8 || constant.data_type() != onnx::TensorProto::INT8) continue;
    constant.set_data_type(onnx::TensorProto::UINT8);
    for (std::int32_t& code : *constant.mutable_int32_data()) code += 128;
    if (!constant.has_raw_data()) continue;
    for (char& code : *constant.mutable_raw_data()) code = static_cast<char>(code ^ 0x80);
  }
  return model.SerializeAsString();
}

tensor quantized_image(const network& net) {
  const image_type& type = net.steps.front().x[0];
  tensor codes(dtype::u8, type.dims);
  const std::size_t pixels = type.side() * type.side();
  for (std::size_t i = 0; i < codes.size(); ++i) {
    const float real = net.image.as<float>()[i % type.channels() * pixels + i / type.channels()];
    codes.as<std::uint8_t>()[i] = to_code(real / type.e.scale, type.e.zero_point);
  }
  return codes;
}

tensor channels_first(const tensor& codes) {
  const std::size_t channels = codes.columns();
  const std::size_t pixels = codes.size() / channels;
  tensor result(codes.type(), {1, channels, codes.dims()[1], codes.dims()[2]});
  for (std::size_t i = 0; i < codes.size(); ++i) {
    result.as<std::byte>()[i % channels * pixels + i / channels] = codes.as<std::byte>()[i];
  }
  return result;
}

tensor without_wrapping(const step& conv, const tensor& x, const tensor& y) {
  tensor result = conv.make_output();
  std::memcpy(result.data(), y.data(), y.size_bytes());
  const std::size_t channels = conv.y.channels();
  const auto largest_sum = static_cast<std::int64_t>(conv.weights.size() / channels * 255 * 128);
  for (std::size_t m = 0; m < channels; ++m) {
    const std::int64_t bias = conv.bias.as<std::int32_t>()[m];
    if (std::abs(bias) + largest_sum <= INT32_MAX) continue;
    const float scale = conv.x[0].e.scale * conv.scales.as<float>()[m] / conv.y.e.scale;
    for (std::size_t pixel = 0; pixel < y.size() / channels; ++pixel) {
      const auto sum = static_cast<float>(window_sum(conv, x, pixel, m) + bias);
      result.as<std::uint8_t>()[pixel * channels + m] = to_code(sum * scale, conv.y.e.zero_point);
    }
  }
  return result;
}

}  // namespace bench
