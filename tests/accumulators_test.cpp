// requantize and dequantize_accumulators find each accumulator's scales without the operands'
// shapes.
#include <qarith/qarith.hpp>
#include <vector>

#include "support/errors.hpp"
#include "support/random.hpp"

namespace test {
namespace {

using namespace qarith;
using reals = std::vector<float>;
using code = std::uint8_t;

TEST_CASE("accumulators: an axis that could be two of theirs is refused") {
  const std::vector<std::int32_t> sums(4, 1);
  std::vector<code> y(4);
  const auto run = [&](int axis) {
    requantize(view(sums, {2, 2, 1}), per_axis<code>(axis, reals{1, 10}), encoding<code>{},
               quantized(y, encoding<code>{}));
  };
  require_error({"requantize: ", "ambiguous", "from the back"}, [&] { run(0); });
  run(-2);
  CHECK(y == std::vector<code>{1, 10, 1, 10});
  run(-3);
  CHECK(y == std::vector<code>{1, 1, 10, 10});
}

TEST_CASE("accumulators: a matrix times a vector may have row scales and one bias") {
  const std::vector<std::int32_t> sums{1, 2, 3};
  reals y(3);
  dequantize_accumulators(sums, per_axis<code>(0, reals{1, 10, 100}), encoding<code>{2}, y);
  CHECK(y == reals{2, 40, 600});
  dequantize_accumulators(sums, encoding<code>{}, encoding<code>{}, y, {.bias = reals{5}});
  CHECK(y == reals{6, 7, 8});
}

TEST_CASE("accumulators: rank 2 is always M by N even for a batch times a vector") {
  const std::vector<std::int32_t> sums(6, 1);
  const auto row_scales = per_axis<code>(-2, reals{1, 10, 100});
  reals y(6);
  require_error({"[..., M, N]", "[B, M, 1]"}, [&] {
    dequantize_accumulators(view(sums, {2, 3}), row_scales, encoding<code>{}, y);
  });
  require_error({"[B, 1, N]"}, [&] {
    dequantize_accumulators(view(sums, {2, 3}), encoding<code>{},
                            per_axis<code>(2, reals{1, 10, 100}), y);
  });
  dequantize_accumulators(view(sums, {2, 3, 1}), row_scales, encoding<code>{}, y);
  CHECK(y == reals{1, 10, 100, 1, 10, 100});
}

// An operand with an entry for each row of a or column of b, for each batch, or for both.
auto random_operand(generator& random, const dimensions& dims, std::size_t k_axis) {
  const std::size_t axis = random.size(0, dims.size() - 1);
  const std::size_t count = axis == k_axis ? element_count(dims) / dims[axis] : dims[axis];
  reals scales;
  for (std::size_t i = 0; i < count; ++i) scales.push_back(static_cast<float>(i + 1) / 8);
  const int named = static_cast<int>(axis) - static_cast<int>(random.size(0, 1) * dims.size());
  const integers values = random.codes({0, 3}, dims);
  return quantized(
      view(std::vector<code>(values.values.begin(), values.values.end()), dims),
      axis == k_axis ? blocked<code>(named, dims[axis], scales) : per_axis<code>(named, scales));
}

TEST_CASE("accumulators: the separate steps equal qlinear_matmul or say that they cannot tell") {
  generator random(110);
  int equal = 0;
  for (int round = 0; round < 600; ++round) {
    dimensions result(random.size(2, 4));
    for (std::size_t& dim : result) dim = random.size(1, 4);
    // One operand has all the batch axes. The other may lack some, or have 1 for them.
    dimensions operands[2] = {result, result};
    dimensions& lesser = operands[random.size(0, 1)];
    lesser.erase(lesser.begin(),
                 lesser.begin() + static_cast<long>(random.size(0, lesser.size() - 2)));
    if (lesser.size() > 2 && random.size(0, 2) == 0) lesser[0] = 1;
    operands[0].back() = operands[1].end()[-2] = 5;
    const auto a = random_operand(random, operands[0], operands[0].size() - 1);
    const auto b = random_operand(random, operands[1], operands[1].size() - 2);
    CAPTURE(operands[0], operands[1], a.encoding.axis(), b.encoding.axis());

    std::vector<std::int32_t> sums(element_count(result));
    std::vector<code> expected(sums.size());
    std::vector<code> actual(sums.size());
    const encoding<code> e{0.25f};
    qlinear_matmul(a, b, quantized(expected, e));
    matmul_integer(a, b, sums);
    try {
      requantize(view(sums, result), a.encoding, b.encoding, quantized(actual, e));
      REQUIRE(actual == expected);
      ++equal;
    } catch (const error& refusal) {
      CAPTURE(refusal.what());
      REQUIRE(std::string(refusal.what()).find("ambiguous") != std::string::npos);
    }
  }
  CHECK(equal > 500);
}

}  // namespace
}  // namespace test
