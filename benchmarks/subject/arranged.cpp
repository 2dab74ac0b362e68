#include "subject/arranged.hpp"

#include <fmt/format.h>

#include <bit>
#include <cstring>
#include <numeric>
#include <random>

namespace bench::subject {
namespace {

std::size_t bits_in(qarith::dtype type) {
  using enum qarith::dtype;
  return type == int4                        ? 4
         : type == int8 || type == uint8     ? 8
         : type == bfloat16 || type == int16 ? 16
                                             : 32;
}

// Calls visit(row-major index, bit offset in memory) for each element.
template <class Visit>
void for_each_element(const qarith::any_view& v, Visit visit) {
  shape index(v.rank());
  std::size_t offset = 0;
  for (std::size_t i = 0; i < v.size(); ++i) {
    visit(i, offset * bits_in(v.type()));
    for (std::size_t axis = v.rank(); axis-- > 0;) {
      offset += v.strides()[axis];
      if (++index[axis] < v.shape()[axis]) break;
      offset -= std::exchange(index[axis], 0) * v.strides()[axis];
    }
  }
}

std::uint32_t draw(qarith::dtype type, std::minstd_rand& random) {
  const auto four = static_cast<std::uint32_t>(random());
  const int bell = static_cast<int>((four & 63) + (four >> 6 & 63) + (four >> 12 & 63)) - 94;
  const auto real = std::bit_cast<std::uint32_t>(
      static_cast<float>(bell * 4096 + static_cast<int>(four >> 18 & 4095)) / 1e5f);
  if (type == qarith::dtype::float32) return real;
  if (type == qarith::dtype::bfloat16) return real >> 16;
  return static_cast<std::uint32_t>(type == qarith::dtype::uint8 ? bell + 128 : bell);
}

}  // namespace

std::string arrangement::name() const {
  return (order.empty() ? "rows" : fmt::format("{}", fmt::join(order, "."))) +
         (padding != 0 ? fmt::format("+{}", padding) : "") +
         (step != 1 ? fmt::format("*{}", step) : "");
}

arranged::arranged(qarith::dtype type, const shape& dims, const arrangement& how) {
  shape strides(dims.size());
  std::size_t reach = how.step;
  for (std::size_t i = dims.size(); i-- > 0;) {
    const std::size_t axis = how.order.empty() ? i : how.order[i];
    strides[axis] = reach;
    reach = reach * dims[axis] + (i + 1 == dims.size() ? how.padding : 0);
  }
  storage_ = tensor(dtype::u8, {reach * bits_in(type) / 8 + 8});
  view_ = qarith::view(storage_.data(), type, dims, strides);
  std::minstd_rand random(static_cast<unsigned>(view_.size() + bits_in(type)));
  const std::uint32_t mask = UINT32_MAX >> (32 - bits_in(type));
  for_each_element(view_, [&](std::size_t, std::size_t bit) {
    std::uint8_t* const at = &storage_.as<std::uint8_t>()[bit / 8];
    std::uint32_t word = 0;
    std::memcpy(&word, at, 4);
    word |= (draw(type, random) & mask) << bit % 8;
    std::memcpy(at, &word, 4);
  });
}

tensor arranged::bits() const {
  tensor all(dtype::s32, {view_.size()});
  const std::uint32_t mask = UINT32_MAX >> (32 - bits_in(view_.type()));
  for_each_element(view_, [&](std::size_t i, std::size_t bit) {
    std::uint32_t word = 0;
    std::memcpy(&word, &storage_.as<std::uint8_t>()[bit / 8], 4);
    all.as<std::uint32_t>()[i] = word >> bit % 8 & mask;
  });
  return all;
}

}  // namespace bench::subject
