#include "node.hpp"

#include <algorithm>

#include "tensor.hpp"

namespace check {
namespace {

// ONNX lets one scale go with many zero points, and the reverse. A stride of 0 repeats the one.
qarith::const_any_view as_entries(const qarith::const_any_view& v, std::size_t count) {
  if (v.empty()) return v;
  return v.size() == 1 ? qarith::view(v.data(), v.type(), {count}, {0})
                       : qarith::view(v.data(), v.type(), {v.size()});
}

bool is_float_code(qarith::dtype type) {
  using enum qarith::dtype;
  return type == float8_e4m3fn || type == float8_e4m3fnuz || type == float8_e5m2 ||
         type == float8_e5m2fnuz || type == float4_e2m1;
}

}  // namespace

const std::string& label(const onnx::NodeProto& proto) {
  return proto.name().empty() && proto.output_size() > 0 ? proto.output(0) : proto.name();
}

const onnx::AttributeProto* find_attribute(const onnx::NodeProto& proto, std::string_view name) {
  const auto found = std::ranges::find(proto.attribute(), name, &onnx::AttributeProto::name);
  return found == proto.attribute().end() ? nullptr : &*found;
}

bool node::has_input(int i) const {
  return i != none && i < input_count() && !proto_.input(i).empty();
}

qarith::const_any_view node::input(int i) const {
  return has_input(i) ? view_of(*values_.at(proto_.input(i))) : qarith::const_any_view();
}

qarith::const_any_view node::output(int i) const { return view_of(*values_.at(proto_.output(i))); }

tensor_spec node::get_input_spec(int i) const { return get_spec(*values_.at(proto_.input(i))); }

bool node::is_channels_last() const {
  return integer("channels_last") != 0 || proto_.op_type() == "NhwcMaxPool";
}

operand node::encoded(const qarith::const_any_view& codes, int scale, int zero_point,
                      int axis) const {
  static constexpr float one = 1;
  return encoded(codes, has_input(scale) ? input(scale) : qarith::view(&one, {1}), zero_point,
                 axis);
}

operand node::encoded(const qarith::const_any_view& codes, const qarith::const_any_view& scales,
                      int zero_point, int axis) const {
  const qarith::dtype type = codes.type();
  // The zero point of float codes is always 0, and is there only to give their type.
  const qarith::const_any_view zeros = input(is_float_code(type) ? none : zero_point);

  if (const std::int64_t block = integer("block_size"); block > 0) {
    return qarith::quantized(codes, qarith::blocked(type, axis, block, scales, zeros));
  }
  const std::size_t count = std::max(scales.size(), zeros.size());
  return qarith::quantized(
      codes, qarith::per_axis(type, axis, as_entries(scales, count), as_entries(zeros, count)));
}

operand node::encoded_input(int first, int axis) const {
  return encoded(input(first), first + 1, first + 2, axis);
}

operand node::encoded_output(int scale, int axis) const {
  return encoded(output(), scale, scale + 1, axis);
}

std::int64_t node::integer(std::string_view name, std::int64_t otherwise) const {
  const auto* attribute = find_attribute(proto_, name);
  return attribute != nullptr ? attribute->i() : otherwise;
}

float node::real(std::string_view name, float otherwise) const {
  const auto* attribute = find_attribute(proto_, name);
  return attribute != nullptr ? attribute->f() : otherwise;
}

qarith::shape node::list(std::string_view name) const {
  const auto* attribute = find_attribute(proto_, name);
  return attribute != nullptr ? qarith::shape(attribute->ints()) : qarith::shape();
}

qarith::auto_pad node::auto_pad() const {
  const auto* attribute = find_attribute(proto_, "auto_pad");
  const std::string choice = attribute != nullptr ? attribute->s() : "";
  if (choice == "SAME_UPPER") return qarith::auto_pad::same_upper;
  if (choice == "SAME_LOWER") return qarith::auto_pad::same_lower;
  return choice == "VALID" ? qarith::auto_pad::valid : qarith::auto_pad::notset;
}

// Some exporters write pads beside auto_pad, which overrides them.
qarith::shape node::pads() const {
  return auto_pad() == qarith::auto_pad::notset ? list("pads") : qarith::shape();
}

qarith::conv_geometry node::conv_geometry() const {
  return {.strides = list("strides"),
          .pads = pads(),
          .dilations = list("dilations"),
          .group = static_cast<std::size_t>(integer("group", 1)),
          .auto_pad = auto_pad()};
}

qarith::pool_geometry node::pool_geometry() const {
  return {.kernel_shape = list("kernel_shape"),
          .strides = list("strides"),
          .pads = pads(),
          .dilations = list("dilations"),
          .auto_pad = auto_pad(),
          .ceil_mode = integer("ceil_mode") != 0,
          .count_include_pad = integer("count_include_pad") != 0};
}

}  // namespace check
