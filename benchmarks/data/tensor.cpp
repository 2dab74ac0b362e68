#include "data/tensor.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <new>
#include <numeric>
#include <utility>

namespace bench {
namespace {

// Every buffer starts on a cache line, so that no contender owes its time to the allocator.
constexpr std::align_val_t alignment{64};
// XNNPACK reads past the end of its inputs.
constexpr std::size_t padding = 64;

}  // namespace

tensor::tensor(dtype type, shape dims)
    : type_(type),
      dims_(std::move(dims)),
      size_(std::reduce(dims_.begin(), dims_.end(), std::size_t{1}, std::multiplies{})),
      storage_(::operator new(size_bytes() + padding, alignment),
               [](void* bytes) { ::operator delete(bytes, alignment); }) {
  std::memset(data(), 0, size_bytes() + padding);
}

std::size_t tensor::size_bytes() const {
  if (type_ == dtype::u4) return (size_ + 1) / 2;
  if (type_ == dtype::s2) return (size_ + 3) / 4;
  if (type_ == dtype::f16 || type_ == dtype::bf16) return 2 * size_;
  return type_ == dtype::s32 || type_ == dtype::f32 ? 4 * size_ : size_;
}

bool tensor::operator==(const tensor& other) const {
  return type_ == other.type_ && dims_ == other.dims_ &&
         std::memcmp(data(), other.data(), size_bytes()) == 0;
}

tensor filled(dtype type, const shape& dims, double value) {
  tensor result(type, dims);
  const auto fill = [&]<class T>(T) { std::ranges::fill(result.as<T>(), static_cast<T>(value)); };
  if (type == dtype::f32) {
    fill(float{});
  } else if (type == dtype::s32) {
    fill(std::int32_t{});
  } else {
    with_code_type(type, fill);
  }
  return result;
}

tensor transpose(const tensor& codes) {
  const std::size_t rows = codes.rows();
  const std::size_t columns = codes.columns();
  tensor result(codes.type(), {columns, rows});
  const auto from = codes.as<const std::byte>();
  const auto to = result.as<std::byte>();
  for (std::size_t i = 0; i < rows; ++i) {
    for (std::size_t j = 0; j < columns; ++j) to[j * rows + i] = from[i * columns + j];
  }
  return result;
}

double largest_difference(const tensor& a, const tensor& b) {
  const auto at = [](const tensor& t, std::size_t i) -> double {
    return t.type() == dtype::f32 ? t.as<float>()[i] : static_cast<float>(t.as<std::uint8_t>()[i]);
  };
  double largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    const double difference = std::abs(at(a, i) - at(b, i));
    largest = std::isnan(difference) ? HUGE_VAL : std::max(largest, difference);
  }
  return largest;
}

const char* name(dtype type) {
  return std::array{"u8", "s8", "s32", "f32", "u4", "f16", "bf16", "e4m3fn", "e5m2", "s2"}
      [static_cast<std::size_t>(type)];
}

std::string name(const shape& dims) { return fmt::format("{}", fmt::join(dims, "x")); }

}  // namespace bench
