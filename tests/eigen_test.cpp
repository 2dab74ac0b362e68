// Eigen's dense types are read and written with their own strides.
#include <Eigen/Core>
#include <qarith/qarith.hpp>
#include <vector>

#include "support/allocation_count.hpp"
#include "support/errors.hpp"

namespace test {
namespace {

using namespace qarith;
using reals = std::vector<float>;

// Every row has the range [0, 255], so an identity layer gives it back exactly.
struct eigen_case {
  eigen_case() { m << 255, 2, 3, 255, 255, 6; }

  Eigen::MatrixXf m{3, 2};
  const linear layer{
      quantized(view(std::vector<std::int8_t>{1, 0, 0, 1}, {2, 2}), encoding<std::int8_t>{})};
};

TEST_CASE_METHOD(eigen_case, "Eigen: rows and blocks and transposes are inputs") {
  reals y(2);
  layer(m.row(1), y);
  CHECK(y == reals{3, 255});
  y.resize(6);
  layer(m, y);
  CHECK(y == reals{255, 2, 3, 255, 255, 6});
  const Eigen::MatrixXf turned = m.transpose();
  layer(transposed(turned), y);
  CHECK(y == reals{255, 2, 3, 255, 255, 6});
  y.resize(4);
  layer(turned.transpose().bottomRows(2), y);
  CHECK(y == reals{3, 255, 255, 6});
}

TEST_CASE_METHOD(eigen_case, "Eigen: they are outputs too and nothing beside them is written") {
  Eigen::MatrixXf y = Eigen::MatrixXf::Zero(3, 2);
  layer(view(reals{255, 9}, {1, 2}), y.row(1));
  CHECK(reals(y.data(), y.data() + 6) == reals{0, 255, 0, 0, 9, 0});
  layer(m, y);
  CHECK(reals(y.data(), y.data() + 6) == reals(m.data(), m.data() + 6));
  Eigen::MatrixXf wrong(2, 3);
  require_error({"[2, 3]", "[3, 2]"}, [&] { layer(m, wrong); });
}

TEST_CASE_METHOD(eigen_case, "Eigen: they are weights and scales and a bias") {
  const auto w = quantize_weights(m);
  CHECK((w.codes.shape() == shape{3, 2} && w.codes.data()[3] == 127 && w.codes.data()[1] == 1));
  CHECK(per_axis<std::int8_t>(0, m.row(1)).scales() == reals{3, 255});
  reals y(2);
  linear(layer.weights(), {.bias = m.row(2)})(reals{0, 0}, y);
  CHECK(y == reals{255, 6});
  CHECK(view(m.row(0), {2, 1}).strides()[0] == 3);
}

TEST_CASE_METHOD(eigen_case, "Eigen: a temporary matrix is kept and a block is referred to") {
  const auto copy = view(Eigen::MatrixXf(m));
  const auto fixed = view(Eigen::Vector2f(7, 8));
  const std::size_t before = allocation_count();
  const auto row = view(m.row(1));
  const std::size_t allocations = allocation_count() - before;
  CHECK((copy.data()[1] == 3 && fixed.data()[1] == 8));
  CHECK((allocations == 0 && row.data() == m.data() + 1));
}

}  // namespace
}  // namespace test
