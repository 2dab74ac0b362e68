// std::mdspan is read and written with its own strides.
#include <array>
#include <qarith/qarith.hpp>
#include <vector>
#include <version>
#if defined(__cpp_lib_mdspan)
#include <mdspan>
#endif

#include "support/catch.hpp"

TEST_CASE("mdspan: each layout is read and written with its own strides") {
#if defined(__cpp_lib_mdspan)
  using namespace qarith;
  using reals = std::vector<float>;
  using matrix = std::dextents<int, 2>;
  const linear identity(
      quantized(view(std::vector<std::int8_t>{1, 0, 0, 1}, {2, 2}), encoding<std::int8_t>{}));
  const reals x{255, 3, 2, 255};
  reals y(4);

  identity(std::mdspan(x.data(), 2, 2), y);
  CHECK(y == x);
  identity(std::mdspan<const float, matrix, std::layout_left>(x.data(), 2, 2), y);
  CHECK(y == reals{255, 2, 3, 255});
  y.assign(7, 0);
  identity(view(x, {2, 2}),
           std::mdspan(y.data(), std::layout_stride::mapping(matrix(2, 2), std::array{2, 4})));
  CHECK(y == reals{255, 0, 2, 0, 3, 0, 255});
  CHECK(view(std::mdspan<const float, std::extents<int>>(x.data())).rank() == 0);
#else
  SKIP_TEST("this standard library has no std::mdspan");
#endif
}
