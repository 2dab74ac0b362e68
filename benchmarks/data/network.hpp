// The image classifiers that capture_networks.py saved, and their operators one at a time.
#pragma once

#include <array>

#include "data/tensor.hpp"

namespace bench {

// Of uint8 codes.
struct encoding {
  float scale = 1;
  int zero_point = 0;
};

// One image in codes, without the codes.
struct image_type {
  shape dims;  // [1, H, W, C]
  encoding e = {};

  std::size_t side() const { return dims[1]; }
  std::size_t channels() const { return dims[3]; }
  std::size_t size() const { return dims[1] * dims[2] * dims[3]; }
};

enum class op { conv, dense, add, multiply, max_pool, average_pool, global_average_pool, sigmoid };

const char* name(op kind);

// Images and windows are square.
struct step {
  op kind;
  std::string name = {};
  std::vector<image_type> x = {};
  image_type y = {};
  std::size_t kernel = 1, stride = 1, pad = 0, group = 1;
  tensor weights = {};  // int8 [M, C / group, kernel, kernel], whose zero point is 0
  tensor scales = {};   // [M]
  tensor bias = {};     // int32 [M]
  // Where x comes from in a network: 0 is the quantized image, and i + 1 the output of step i.
  std::vector<std::size_t> sources = {};

  bool is_depthwise() const { return group > 1; }
  std::size_t multiplications() const { return y.side() * y.side() * weights.size(); }
  tensor make_output() const { return {dtype::u8, y.dims}; }
};

// The codes of a step's x.
using operands = std::vector<tensor>;

struct network {
  std::string name;
  std::string path;  // of the ONNX file
  tensor image;      // float [1, 3, H, W]
  std::vector<step> steps;

  tensor make_logits() const { return {dtype::f32, {1, steps.back().y.channels()}}; }
  // The last step that reads a source, or 0 if none does.
  std::size_t last_reader(std::size_t source) const;
  // Whether step i is a convolution that only feeds an addition in step i + 1.
  bool precedes_add(std::size_t i) const;
  // Which of that addition's operands is not the convolution's output.
  std::size_t residual_of(std::size_t i) const { return steps[i + 1].sources[0] == i + 1 ? 1 : 0; }
};

inline constexpr std::array network_names{"resnet18", "resnet50", "mobilenetv2"};

network load_network(const std::string& folder, const std::string& name);

// The network's file, with weights of the given type that stand for the same real values.
std::string serialized_network(const network& net, dtype weight_type);

// The first step's input.
tensor quantized_image(const network& net);

// A copy of [1, H, W, C] codes as [1, C, H, W].
tensor channels_first(const tensor& codes);

// A copy of a convolution's output, with every channel whose sum and bias might leave int32
// computed again in 64 bits.
tensor without_wrapping(const step& conv, const tensor& x, const tensor& y);

}  // namespace bench
