#include "data/product.hpp"

#include <algorithm>
#include <array>

namespace bench {

operand shifted(const operand& from, dtype type) {
  if (from.codes.type() == type) return from;
  const tensor codes(type, from.codes.dims());
  std::ranges::transform(from.codes.as<const std::byte>(), codes.as<std::byte>().begin(),
                         [](std::byte code) { return code ^ std::byte{0x80}; });
  return {codes, from.zero_point + (type == dtype::u8 ? 128 : -128)};
}

const char* name(b_form form) {
  return std::array{"packed", "plain", "transposed"}[static_cast<std::size_t>(form)];
}

product shifted(const product& from, dtype a_type, dtype b_type) {
  return {shifted(from.a, a_type), shifted(from.b, b_type), from.form};
}

std::string signs(const product& p) {
  return std::string(name(p.a.codes.type())) + name(p.b.codes.type());
}

tensor product::make_output() const {
  shape dims = a.codes.dims();
  dims.at(dims.size() - 1) = b.codes.columns();
  return {dtype::s32, dims};
}

tensor reference_product(const product& p) {
  const product same = shifted(p, dtype::u8, dtype::s8);
  const std::size_t m = p.a.codes.rows();
  const std::size_t k = p.a.codes.columns();
  const std::size_t n = p.b.codes.columns();
  const auto a = same.a.codes.as<const std::uint8_t>();
  const auto b = same.b.codes.as<const std::int8_t>();
  const auto centred = [](int code, int zero) { return static_cast<std::int16_t>(code - zero); };
  const int a_zero = same.a.zero_point;
  const int b_zero = same.b.zero_point;

  tensor result = p.make_output();
  for (std::size_t row = 0; row < a.size() / k; ++row) {
    const auto sums = result.as<std::int32_t>().subspan(row * n, n);
    for (std::size_t i = 0; i < k; ++i) {
      const std::int16_t factor = centred(a[row * k + i], a_zero);
      const auto b_row = b.subspan((row / m * k + i) * n, n);
      for (std::size_t j = 0; j < n; ++j) sums[j] += factor * centred(b_row[j], b_zero);
    }
  }
  return result;
}

}  // namespace bench
