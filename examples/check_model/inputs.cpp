#include "inputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "seeded.hpp"
#include "tensor_spec.hpp"

namespace check {
namespace {

namespace fs = std::filesystem;

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> text, Args&&... args) {
  throw std::runtime_error(fmt::format(text, std::forward<Args>(args)...));
}

std::string contents(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) refuse("cannot read the input file {}", path.string());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

class input_maker {
 public:
  input_maker(const runtime& ort, input_options options)
      : ort_(ort), options_(std::move(options)), asked_(options_.lengths), random_(options_.seed) {
    for (const auto& constant : ort.graph().initializer()) defaults_[constant.name()] = &constant;
    for (const auto& input : ort.graph().input()) {
      if (!defaults_.contains(input.name())) required_.push_back(input.name());
    }
    check_options();
  }

  named_values make() && {
    for (const std::string& argument : options_.files) read(argument);
    for (const auto& input : ort_.graph().input()) {
      if (values_.contains(input.name())) continue;
      if (defaults_.contains(input.name()) && !options_.fills.contains(input.name()) &&
          !options_.shapes.contains(input.name())) {
        values_[input.name()] = ort_.load(*defaults_.at(input.name()));
      } else {
        make_up(input);
      }
    }
    return std::move(values_);
  }

 private:
  [[nodiscard]] const onnx::ValueInfoProto* find(const std::string& name) const {
    const auto& inputs = ort_.graph().input();
    const auto found = std::ranges::find(inputs, name, &onnx::ValueInfoProto::name);
    return found == inputs.end() ? nullptr : &*found;
  }

  [[nodiscard]] const onnx::ValueInfoProto& declared(const std::string& name) const {
    if (find(name) == nullptr) {
      refuse("the model has no input '{}'. It has: {}", name, fmt::join(required_, ", "));
    }
    return *find(name);
  }

  // A misspelt name would otherwise be ignored.
  void check_options() const {
    for (const auto& [name, dims] : options_.shapes) static_cast<void>(declared(name));
    for (const auto& [name, value] : options_.fills) static_cast<void>(declared(name));
    std::set<std::string> symbols;
    for (const auto& input : ort_.graph().input()) {
      for (const auto& dim : input.type().tensor_type().shape().dim()) {
        if (!dim.dim_param().empty()) symbols.insert(dim.dim_param());
      }
    }
    for (const auto& [name, length] : options_.lengths) {
      if (!symbols.contains(name)) {
        refuse("no input has a dimension '{}'. They have: [{}]", name, fmt::join(symbols, ", "));
      }
    }
  }

  [[nodiscard]] const onnx::ValueInfoProto& next_without_file(const fs::path& path) const {
    for (const std::string& name : required_) {
      if (!values_.contains(name)) return declared(name);
    }
    refuse("the model has no input left for {}", path.string());
  }

  void read(const std::string& argument) {
    const std::size_t equals = argument.find('=');
    if (fs::is_directory(argument)) {
      read_folder(argument);
    } else if (equals == std::string::npos || fs::exists(argument)) {
      read_file(argument, nullptr);
    } else {
      read_file(argument.substr(equals + 1), &declared(argument.substr(0, equals)));
    }
  }

  // The layout of ONNX's own test data.
  void read_folder(const fs::path& folder) {
    const auto file = [&](int i) { return folder / fmt::format("input_{}.pb", i); };
    if (!fs::exists(file(0))) refuse("{} holds no input_0.pb", folder.string());
    for (int i = 0; fs::exists(file(i)); ++i) read_file(file(i), nullptr);
  }

  void read_file(const fs::path& path, const onnx::ValueInfoProto* input) {
    if (path.extension() == ".npy" || path.extension() == ".npz") {
      refuse("{}: NumPy's formats are not read. Save the array with tofile()", path.string());
    }
    onnx::TensorProto tensor;
    if (path.extension() == ".pb") {
      if (!tensor.ParseFromString(contents(path)) || !tensor.has_data_type()) {
        refuse("{} is truncated, or is not an ONNX TensorProto", path.string());
      }
      if (tensor.data_location() == onnx::TensorProto::EXTERNAL) {
        refuse("{} refers to external data. Save the tensor with its values embedded",
               path.string());
      }
      if (input == nullptr) input = find(tensor.name());
      if (input == nullptr) input = &next_without_file(path);
    } else {
      if (input == nullptr) input = &next_without_file(path);
      tensor.set_data_type(input->type().tensor_type().elem_type());
      tensor.set_raw_data(contents(path));
      for (const std::int64_t length : shape_of_file(*input, path)) tensor.add_dims(length);
    }
    if (values_.contains(input->name()) || options_.fills.contains(input->name())) {
      refuse("input '{}' is set twice: by {} and by {}", input->name(), path.string(),
             values_.contains(input->name()) ? "an earlier file" : "--fill");
    }
    try {
      accept(*input, ort_.load(tensor), path.string());
    } catch (const Ort::Exception& e) {
      refuse("{} does not hold {} [{}]: {}", path.string(), type_name(tensor.data_type()),
             fmt::join(tensor.dims(), ", "), e.what());
    }
  }

  [[nodiscard]] std::vector<std::int64_t> shape_for(const onnx::ValueInfoProto& input) const {
    if (options_.shapes.contains(input.name())) return options_.shapes.at(input.name());
    if (!input.type().tensor_type().has_shape()) {
      refuse("the model gives input '{}' no tensor shape. Set one with --shape", input.name());
    }
    const onnx::TensorShapeProto& shape = input.type().tensor_type().shape();
    std::vector<std::int64_t> dims;
    for (int axis = 0; axis < shape.dim_size(); ++axis) {
      const auto& dim = shape.dim(axis);
      if (dim.dim_value() > 0) {
        dims.push_back(dim.dim_value());
      } else if (options_.lengths.contains(dim.dim_param())) {
        dims.push_back(options_.lengths.at(dim.dim_param()));
      } else {
        dims.push_back(usual_length(shape, axis));
      }
    }
    return dims;
  }

  // The size of a file of raw values sets one open dimension: the only one whose usual length is
  // above 1, as a sequence's is, or else the first.
  [[nodiscard]] std::vector<std::int64_t> shape_of_file(const onnx::ValueInfoProto& input,
                                                        const fs::path& path) const {
    std::vector<std::int64_t> dims = shape_for(input);
    const auto& type = input.type().tensor_type();
    const auto bytes = [&] {
      return Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), dims.data(), dims.size(),
                                      to_runtime_type(type.elem_type()))
          .GetTensorSizeInBytes();
    };
    std::vector<std::int64_t*> open, longer;
    for (int axis = 0; !options_.shapes.contains(input.name()) && axis < type.shape().dim_size();
         ++axis) {
      const auto& dim = type.shape().dim(axis);
      if (dim.dim_value() > 0 || options_.lengths.contains(dim.dim_param())) continue;
      open.push_back(&dims[static_cast<std::size_t>(axis)]);
      if (*open.back() != 1) longer.push_back(open.back());
    }
    const std::uintmax_t size = fs::file_size(path);
    if (!open.empty()) {
      std::int64_t& length = *(longer.size() == 1 ? longer : open).front();
      length = 1;
      length = static_cast<std::int64_t>(
          std::max<std::uintmax_t>(size / std::max<std::size_t>(bytes(), 1), 1));
    }
    if (bytes() != size) {
      refuse("{} has {} bytes, but {} [{}] has {}. Give its shape with --dim or --shape",
             path.string(), size, type_name(type.elem_type()), fmt::join(dims, ", "), bytes());
    }
    return dims;
  }

  void make_up(const onnx::ValueInfoProto& input) try {
    const std::vector<std::int64_t> dims = shape_for(input);
    const bool filled = options_.fills.contains(input.name());
    const std::int32_t type = input.type().tensor_type().elem_type();
    const bool holds_fractions =
        type_name(type).find("FLOAT") != std::string::npos || type == onnx::TensorProto::DOUBLE;
    if (const double fill = filled ? options_.fills.at(input.name()) : 0;
        !holds_fractions && fill != std::trunc(fill)) {
      refuse("--fill gives {} the value {}, but its type is {}", input.name(), fill,
             type_name(type));
    }
    const std::vector<double> values =
        filled ? std::vector(element_count(dims), options_.fills.at(input.name()))
               : usual_values(ort_.graph(), input, dims, random_);
    onnx::TensorProto doubles;
    doubles.set_name("doubles");
    doubles.set_data_type(onnx::TensorProto::DOUBLE);
    doubles.mutable_dims()->Add(dims.begin(), dims.end());
    doubles.mutable_double_data()->Add(values.begin(), values.end());

    // ONNX Runtime converts them to whichever type the input has.
    onnx::NodeProto cast;
    cast.set_op_type("Cast");
    cast.add_input("doubles");
    cast.add_output("cast");
    onnx::AttributeProto& to = *cast.add_attribute();
    to.set_name("to");
    to.set_type(onnx::AttributeProto::INT);
    to.set_i(type);
    accept(input, ort_.run(cast, {{}, {{"doubles", &doubles}}}, {"cast"}).at("cast"),
           (filled ? "--fill" : fmt::format("seed {}", options_.seed)) +
               (options_.shapes.contains(input.name()) ? " and --shape" : ""));
  } catch (const Ort::Exception& e) {
    refuse("cannot generate values for input '{}': {}", input.name(), e.what());
  }

  // Also notes the lengths of its symbolic dimensions, so that later inputs match it.
  void accept(const onnx::ValueInfoProto& input, shared_value value, const std::string& source) {
    const auto info = value->GetTensorTypeAndShapeInfo();
    const std::vector<std::int64_t> dims = info.GetShape();
    const int element_type = to_onnx_type(info.GetElementType());
    const std::string given =
        fmt::format("{} [{}]", type_name(element_type), fmt::join(dims, ", "));

    const auto& type = input.type().tensor_type();
    const auto fits = [](const auto& dim, std::int64_t length) {
      return dim.dim_value() <= 0 || dim.dim_value() == length;
    };
    if (type.elem_type() != element_type ||
        (type.has_shape() && !std::ranges::equal(type.shape().dim(), dims, fits))) {
      std::vector<std::string> wanted;
      for (const auto& dim : type.shape().dim()) {
        wanted.push_back(dim.dim_value() > 0 ? std::to_string(dim.dim_value()) : "any");
      }
      refuse("input '{}' must be {} [{}], but is {} from {}", input.name(),
             type_name(type.elem_type()), fmt::join(wanted, ", "), given, source);
    }
    if (options_.shapes.contains(input.name()) && options_.shapes.at(input.name()) != dims) {
      refuse("--shape sets input '{}' to [{}], but it is {} from {}", input.name(),
             fmt::join(options_.shapes.at(input.name()), ", "), given, source);
    }

    std::vector<std::string> symbols;
    for (int axis = 0; axis < type.shape().dim_size(); ++axis) {
      const std::string& symbol = type.shape().dim(axis).dim_param();
      if (symbol.empty()) continue;
      const std::int64_t length = dims[static_cast<std::size_t>(axis)];
      if (asked_.contains(symbol) && asked_.at(symbol) != length) {
        refuse("--dim sets {} to {}, but it is {} from {}", symbol, asked_.at(symbol), length,
               source);
      }
      options_.lengths.emplace(symbol, length);
      symbols.push_back(symbol);
    }
    fmt::print("input {}: {} from {}", input.name(), given, source);
    if (!symbols.empty()) fmt::print("; its open dimensions: {}", fmt::join(symbols, ", "));
    fmt::print("\n");
    values_[input.name()] = std::move(value);
  }

  const runtime& ort_;
  input_options options_;
  std::map<std::string, std::int64_t> asked_;  // the lengths that --dim gave
  std::mt19937 random_;
  std::map<std::string, const onnx::TensorProto*> defaults_;
  std::vector<std::string> required_;  // the inputs that have no default, in the model's order
  named_values values_;
};

}  // namespace

named_values make_inputs(const runtime& ort, input_options options) {
  return input_maker(ort, std::move(options)).make();
}

}  // namespace check
