#include "data/layers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <limits>
#include <stdexcept>

#include "data/conversion.hpp"

namespace bench {
namespace {

constexpr const char* extension = ".layer";

tensor read_floats(std::istream& file, const shape& dims) {
  tensor values(dtype::f32, dims);
  file.read(static_cast<char*>(values.data()), static_cast<std::streamsize>(values.size_bytes()));
  return values;
}

}  // namespace

std::vector<std::string> list_layers(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == extension) names.push_back(entry.path().stem());
  }
  std::ranges::sort(names);
  return names;
}

layer load_layer(const std::filesystem::path& folder, const std::string& name, std::size_t rows) {
  const std::filesystem::path path = folder / (name + extension);
  std::ifstream file(path, std::ios::binary);
  std::array<std::uint32_t, 3> header{};
  file.read(reinterpret_cast<char*>(header.data()), sizeof header);
  const auto [saved_rows, k, n] = header;
  if (file && rows > saved_rows) {
    throw std::runtime_error(fmt::format("{} has {} rows, not {}", name, saved_rows, rows));
  }
  const tensor activations = read_floats(file, {rows, k});
  file.ignore(static_cast<std::streamsize>((saved_rows - rows) * k * sizeof(float)));
  layer result{activations, read_floats(file, {k, n}), read_floats(file, {n})};
  if (!file) throw std::runtime_error("cannot read " + path.string());
  return result;
}

const char* name(weight_scales scales) {
  return scales == weight_scales::per_tensor ? "per_tensor" : "per_channel";
}

scaled_operand quantize_activations(const tensor& x) {
  const auto [least, most] = std::ranges::minmax(x.as<const float>());
  const float low = std::min(least, 0.0f);
  const float scale = (std::max(most, 0.0f) - low) / 255;
  const auto zero_point = static_cast<int>(std::lrint(-low / scale));
  const tensor scales = filled(dtype::f32, {}, scale);
  return {{reference_conversion({x, scales, zero_point}), zero_point}, scales};
}

scaled_operand quantize_weights(const tensor& w, weight_scales kind) {
  const tensor scales = filled(dtype::f32, {w.columns()}, std::numeric_limits<float>::min());
  const auto columns = scales.as<float>();
  const auto values = w.as<const float>();
  for (std::size_t i = 0; i < values.size(); ++i) {
    float& scale = columns[i % columns.size()];
    scale = std::max(scale, std::abs(values[i]) / 127);
  }
  if (kind == weight_scales::per_tensor) std::ranges::fill(columns, std::ranges::max(columns));
  return {{reference_conversion({.input = w, .scales = scales, .axis = 1, .code_type = dtype::s8})},
          scales};
}

product quantize_layer(const layer& real, weight_scales scales) {
  return {quantize_activations(real.activations).values,
          quantize_weights(real.weights, scales).values};
}

}  // namespace bench
