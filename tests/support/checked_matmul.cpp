#include <algorithm>
#include <functional>

#include "oracle/operators.hpp"
#include "support/backends.hpp"
#include "support/buffer.hpp"
#include "support/checked.hpp"
#include "support/errors.hpp"

namespace test {
namespace {

using product_call = std::function<void(qarith::tensor_view<std::int32_t> output)>;

integers exact_product(const factor& a, const factor& b) {
  return oracle::matmul(a.codes, a.zero_points, b.codes, b.zero_points);
}

bool fits_int32(const integers& sums) {
  return std::ranges::all_of(sums.values, [](std::int64_t sum) { return s32.contains(sum); });
}

template <class A, class B>
void for_each_typed_call(const factor& a, const factor& b, qarith::overflow on_overflow,
                         const std::function<void(const product_call&)>& check) {
  const buffer<A> left(a.codes, a.memory);
  const buffer<B> right(b.codes, b.memory);
  const buffer<A> left_zeros(a.zero_points);
  const buffer<B> right_zeros(b.zero_points);

  qarith::matmul_options options{.on_overflow = on_overflow};
  if (a.zero_points.shape.empty()) {
    options.a_zero_point = a.zero_points.values[0];
  } else {
    options.a_zero_point = qarith::per_row(left_zeros.view());
  }
  const qarith::packed_matmul_options packed_options{options.a_zero_point, on_overflow};
  if (b.zero_points.shape.empty()) {
    options.b_zero_point = b.zero_points.values[0];
  } else {
    options.b_zero_point = qarith::per_column(right_zeros.view());
  }

  on_every_backend([&](const qarith::context& context) {
    check([&](const auto& y) {
      qarith::matmul_integer(left.view(), right.view(), y, options, context);
    });
    if (b.codes.shape.size() != 2) return;
    INFO("packed weights");
    const qarith::packed_weights w(right.view(), options.b_zero_point, context);
    check(
        [&](const auto& y) { qarith::matmul_integer(left.view(), w, y, packed_options, context); });
  });
}

// Hands `check` each way of computing the product: every back end, with b packed and not.
void for_each_call(const factor& a, const factor& b, qarith::overflow on_overflow,
                   const std::function<void(const product_call&)>& check) {
  CAPTURE(a.codes.shape, a.type.min, a.zero_points.shape, a.memory);
  CAPTURE(b.codes.shape, b.type.min, b.zero_points.shape, b.memory);
  with_byte_type(a.type, [&]<class A>(A) {
    with_byte_type(b.type,
                   [&]<class B>(B) { for_each_typed_call<A, B>(a, b, on_overflow, check); });
  });
}

}  // namespace

integers checked_matmul(const factor& a, const factor& b, product_options options) {
  CAPTURE(options.output, options.wrap);
  integers expected = exact_product(a, b);
  if (options.wrap) {
    for (std::int64_t& sum : expected.values) sum = oracle::wrap(sum, s32);
  }
  buffer<std::int32_t> output(expected.shape, options.output);
  const auto on_overflow = options.wrap ? qarith::overflow::wrap : qarith::overflow::error;
  for_each_call(a, b, on_overflow, [&](const product_call& multiply) {
    multiply(output.view());
    output.consume(expected);
  });
  return expected;
}

void require_overflow(const factor& a, const factor& b) {
  const integers exact = exact_product(a, b);
  REQUIRE_FALSE(fits_int32(exact));
  buffer<std::int32_t> output(exact.shape);
  for_each_call(a, b, qarith::overflow::error, [&](const product_call& multiply) {
    require_error({"matmul_integer: ", "int32"}, [&] { multiply(output.view()); });
  });
}

}  // namespace test
