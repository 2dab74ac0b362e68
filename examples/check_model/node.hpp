// A node that ONNX Runtime has run, with its tensors and attributes in qarith's terms.
#pragma once

#include <cstdint>
#include <qarith/qarith.hpp>
#include <string>
#include <string_view>

#include "runtime.hpp"
#include "tensor_spec.hpp"

namespace check {

using operand = qarith::quantized_view<const qarith::any_type, qarith::any_encoding>;

// The node's own name, or else that of its output.
const std::string& label(const onnx::NodeProto& proto);

class node {
 public:
  // Stands for the position of an input that the operator does not have.
  static constexpr int none = -1;

  // `values` holds its inputs and its outputs. It refers to `proto` and `values`.
  node(const onnx::NodeProto& proto, const named_values& values, std::int64_t opset_version)
      : proto_(proto), values_(values), opset_version_(opset_version) {}

  // The version of the operator set of the node's own domain.
  [[nodiscard]] std::int64_t get_opset_version() const { return opset_version_; }

  [[nodiscard]] int input_count() const { return proto_.input_size(); }
  [[nodiscard]] bool has_input(int i) const;
  // An input that is left out gives an empty view, which qarith takes as no bias or zero point.
  [[nodiscard]] qarith::const_any_view input(int i) const;
  [[nodiscard]] qarith::const_any_view output(int i = 0) const;
  [[nodiscard]] tensor_spec get_input_spec(int i) const;

  // Pairs codes with the inputs at two positions. With several entries, those lie along `axis`, or
  // in blocks along it if the node has a block size. Without a scale it is 1.
  [[nodiscard]] operand encoded(const qarith::const_any_view& codes, int scale, int zero_point,
                                int axis = 0) const;
  // The same with explicit scales.
  [[nodiscard]] operand encoded(const qarith::const_any_view& codes,
                                const qarith::const_any_view& scales, int zero_point,
                                int axis) const;
  // The usual order of inputs: codes at `first`, then their scale, then their zero point.
  [[nodiscard]] operand encoded_input(int first, int axis = 0) const;
  [[nodiscard]] operand encoded_output(int scale, int axis = 0) const;

  [[nodiscard]] std::int64_t integer(std::string_view name, std::int64_t otherwise = 0) const;
  [[nodiscard]] float real(std::string_view name, float otherwise) const;
  [[nodiscard]] qarith::conv_geometry conv_geometry() const;
  [[nodiscard]] qarith::pool_geometry pool_geometry() const;
  [[nodiscard]] bool is_channels_last() const;

  // Shows the node's images as [N, C, ...], which ONNX Runtime may have stored as [N, ..., C].
  template <class T>
  [[nodiscard]] qarith::tensor_view<T> images(const qarith::tensor_view<T>& stored) const {
    return is_channels_last() ? qarith::channels_last(stored) : stored;
  }
  template <class T, class Encoding>
  [[nodiscard]] auto images(const qarith::quantized_view<T, Encoding>& stored) const {
    return qarith::quantized(images(stored.codes), stored.encoding);
  }

 private:
  [[nodiscard]] qarith::shape list(std::string_view name) const;
  [[nodiscard]] qarith::auto_pad auto_pad() const;
  [[nodiscard]] qarith::shape pads() const;

  const onnx::NodeProto& proto_;
  const named_values& values_;
  std::int64_t opset_version_;
};

// Null if there is none of that name.
const onnx::AttributeProto* find_attribute(const onnx::NodeProto& proto, std::string_view name);

}  // namespace check
