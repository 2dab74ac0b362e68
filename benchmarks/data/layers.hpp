// The real layers that capture_layers.py saved, and their usual 8-bit forms.
#pragma once

#include <filesystem>

#include "data/product.hpp"

namespace bench {

struct layer {
  tensor activations;  // [rows, K]
  tensor weights;      // [K, N]
  tensor bias;         // [N]
};

// The names of all layers in the folder, sorted.
std::vector<std::string> list_layers(const std::filesystem::path& folder);

// A layer with the first rows of its activations.
layer load_layer(const std::filesystem::path& folder, const std::string& name, std::size_t rows);

enum class weight_scales { per_tensor, per_channel };

const char* name(weight_scales scales);

struct scaled_operand {
  operand values;
  tensor scales;
};

// As DynamicQuantizeLinear does.
scaled_operand quantize_activations(const tensor& x);

// To symmetric int8, with a scale for each column even where they are all equal.
scaled_operand quantize_weights(const tensor& w, weight_scales kind);

// Asymmetric per-tensor uint8 activations times symmetric int8 weights.
product quantize_layer(const layer& real, weight_scales scales);

}  // namespace bench
