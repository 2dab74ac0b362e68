// The one array type that data, peers and qarith's calls pass between them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace bench {

enum class dtype { u8, s8, s32, f32, u4, f16, bf16, e4m3fn, e5m2, s2 };

using shape = std::vector<std::size_t>;

// Row-major. Copies share their elements, so a closure keeps its operands alive by value.
class tensor {
 public:
  tensor() = default;
  tensor(dtype type, shape dims);  // filled with zeros

  dtype type() const { return type_; }
  const shape& dims() const { return dims_; }
  std::size_t rows() const { return dims_[dims_.size() - 2]; }
  std::size_t columns() const { return dims_.back(); }
  std::size_t size() const { return size_; }
  std::size_t size_bytes() const;
  void* data() const { return storage_.get(); }

  template <class T>
  std::span<T> as() const {
    return {static_cast<T*>(data()), size_};
  }

  // Compares bits, not values.
  bool operator==(const tensor& other) const;

 private:
  dtype type_ = dtype::u8;
  shape dims_;
  std::size_t size_ = 0;
  std::shared_ptr<void> storage_;
};

// Calls f with a value of the C++ type of 8-bit codes.
template <class F>
auto with_code_type(dtype type, F f) {
  return type == dtype::u8 ? f(std::uint8_t{}) : f(std::int8_t{});
}

// A tensor with every element set to the value.
tensor filled(dtype type, const shape& dims, double value);

// A copy of a matrix of 8-bit codes, with rows and columns exchanged.
tensor transpose(const tensor& codes);

// Between two tensors of uint8 codes, or of floats, of one shape. NaN counts as infinity.
double largest_difference(const tensor& a, const tensor& b);

const char* name(dtype type);
std::string name(const shape& dims);  // "2x3x4"

}  // namespace bench
