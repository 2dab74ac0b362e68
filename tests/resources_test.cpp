// Memory: what the operators allocate, and tensors too large for the cache.
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <thread>
#include <vector>

#include "oracle/operators.hpp"
#include "support/allocation_count.hpp"
#include "support/backends.hpp"
#include "support/buffer.hpp"
#include "support/random.hpp"

namespace test {
namespace {

template <class Call>
std::size_t allocations_in(Call call) {
  const std::size_t before = allocation_count();
  call();
  return allocation_count() - before;
}

TEST_CASE("memory: a repeated call allocates nothing") {
  constexpr std::size_t size = 70;
  generator random(30);
  const dimensions shape{size, size};
  const qarith::encoding<std::uint8_t> per_tensor{0.5f, 128};
  const auto per_row = qarith::per_axis<std::uint8_t>(0, std::vector(size, 0.5f));
  const std::vector<std::uint8_t> zero_points(size, 3);

  for (const layout memory : all_layouts) {
    CAPTURE(memory);
    buffer<float> x(shape, memory);
    buffer<std::uint8_t> a(shape, memory);
    const buffer<std::int8_t> b(random.codes(s8, shape), memory);
    buffer<std::int32_t> sums(shape, memory);
    const qarith::packed_weights w(b.view(), 0);
    // Packing must allocate, which shows that the counter works.
    REQUIRE(allocations_in([&] { return qarith::packed_weights(b.view(), 0); }) > 0);

    on_every_backend([&](const qarith::context& context) {
      const auto calls = [&] {
        qarith::quantize_linear(x.view(), per_tensor, a.view(), context);
        qarith::quantize_linear(x.view(), per_row, a.view(), context);
        qarith::dequantize_linear(a.view(), per_tensor, x.view(), context);
        qarith::dequantize_linear(a.view(), per_row, x.view(), context);
        qarith::matmul_integer(a.view(), b.view(), sums.view(), {.b_zero_point = 1}, context);
        qarith::matmul_integer(a.view(), w, sums.view(),
                               {.a_zero_point = qarith::per_row(zero_points)}, context);
      };
      calls();
      CHECK(allocations_in(calls) == 0);
    });
  }
}

// tests/platforms/run also runs this under Valgrind, which sees a branch on an unset byte.
TEST_CASE("memory: ragged results from a new workspace are defined") {
  const qarith::encoding<std::uint8_t> halves{0.5f, 0};
  for (const std::size_t n : dimensions{1, 9, 33}) {
    const std::vector<float> x(12, 1);
    const qarith::linear layer(
        qarith::quantize_weights(qarith::view(std::vector<float>(4 * n, 1), {4, n})));
    on_every_backend([&](qarith::context context) {
      qarith::workspace memory;
      context.workspace = &memory;
      std::vector<std::uint8_t> y(3 * n);
      layer(qarith::view(x, {3, 4}), quantized(y, halves), context);
      CHECK(y == std::vector<std::uint8_t>(3 * n, 8));
    });
  }
}

TEST_CASE("memory: a thread keeps at most 16 MB after any call and a workspace keeps it all") {
  constexpr std::size_t k = 4096;
  const std::vector<float> row(k, 1);
  const qarith::linear layer(qarith::quantize_weights<qarith::int4>(qarith::view(row, {k, 1})));
  const qarith::linear wide(qarith::quantize_weights(qarith::view(row.data(), {1, 1000})));
  std::vector<std::int8_t> y(5000);
  std::vector<float> sums(std::size_t{2500} * 1000);
  const auto run_layer = [&](std::size_t m, const qarith::context& context) {
    layer(qarith::view(row.data(), {m, k}, {0, 1}),
          quantized(qarith::view(y.data(), {m, 1}), qarith::encoding<std::int8_t>(64)), context);
    CHECK(y[m - 1] == 64);
  };
  std::thread([&] {
    const std::size_t before = aligned_bytes_held();
    // Each of these needs 10 MB or more, the strided residual in another scratch buffer.
    for (const std::size_t m : dimensions{2500, 5000}) {
      wide(qarith::view(row, {2500, 1}, {1, 1}), sums,
           {.residual = residual(qarith::view(row, {2500, 1000}, {1, 1}))});
      run_layer(m, {});
      CHECK(aligned_bytes_held() - before <= 16'000'000);
    }
  }).join();
  qarith::workspace memory;
  run_layer(5000, {.workspace = &memory});
  CHECK(memory.size_bytes() > 20'000'000);
}

TEST_CASE("memory: a 4-bit layer on very many rows of floats holds only a strip of them") {
  constexpr std::size_t m = 3001, k = 1000, n = 3;
  generator random(32);
  const floats w = random.activations({k, n});
  const qarith::linear layer(qarith::quantize_weights<qarith::int4>(
      qarith::view(w.values, {k, n}), {.groups = qarith::by_block(0, 32)}));
  // Each row starts one value after the last, so only the last row holds the NaN.
  floats x = random.activations({m + k - 1});
  x.values.back() = std::numeric_limits<float>::quiet_NaN();
  for (const std::size_t bits : dimensions{8, 16}) {
    on_every_backend([&](qarith::context context) {
      qarith::workspace memory;
      context.workspace = &memory;
      std::vector<float> y(m * n), one(n);
      layer(qarith::view(x.values.data(), {m, k}, {1, 1}), y, {.input_bits = bits}, context);
      CHECK(memory.size_bytes() < m * k);
      for (const std::size_t row : dimensions{0, 257, 1500, m - 2}) {
        layer(qarith::view(&x.values[row], {k}), one, {.input_bits = bits}, context);
        CHECK(std::equal(one.begin(), one.end(), &y[row * n]));
      }
      CHECK(std::isnan(y.back()));
    });
  }
}

TEST_CASE("memory: packed weights take at most 1.1 times their codes at layer sizes") {
  for (const dimensions& shape : {dimensions{384, 384}, {384, 1536}, {3072, 768}, {770, 1000}}) {
    CAPTURE(shape);
    const std::vector<std::int8_t> codes(element_count(shape), 1);
    const std::vector<std::int8_t> zero_points(shape[1], -1);
    on_every_backend([&](const qarith::context& context) {
      const qarith::packed_weights w(qarith::view(codes, {shape[0], shape[1]}),
                                     qarith::per_column(zero_points), context);
      CHECK(w.size_bytes() >= codes.size());
      CHECK(10 * w.size_bytes() <= 11 * codes.size());
    });
  }
}

// Copies of one row, ending at a guard page. The oracle then needs to work out that row alone.
template <class T>
class repeated_rows {
 public:
  template <class Value>
  repeated_rows(std::size_t count, const oracle::tensor<Value>& row)
      : count_(count),
        row_(row.values.begin(), row.values.end()),
        memory_(count * row_bytes(), guarded_end::back) {}

  qarith::tensor_view<T> view() { return qarith::view(row(0), {count_, row_.size()}); }

  void fill() {
    for (std::size_t i = 0; i < count_; ++i) std::memcpy(row(i), row_.data(), row_bytes());
  }
  void clear() { std::memset(row(0), 0, count_ * row_bytes()); }

  std::size_t wrong_rows() const {
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < count_; ++i) {
      if (std::memcmp(row(i), row_.data(), row_bytes()) != 0) ++wrong;
    }
    return wrong;
  }

 private:
  T* row(std::size_t i) const { return static_cast<T*>(memory_.data()) + i * row_.size(); }
  std::size_t row_bytes() const { return row_.size() * sizeof(T); }

  std::size_t count_;
  std::vector<T> row_;
  guarded_memory memory_;
};

TEST_CASE("memory: quantize and dequantize are exact on unaligned tensors of many megabytes") {
  constexpr std::size_t rows = 8191;
  constexpr std::size_t columns = 1031;
  generator random(31);
  const auto check = [&](const parameters& plain, const auto& encoding) {
    const floats reals = random.reals({columns}, plain);
    const integers codes = oracle::quantize(reals, plain, s8);
    repeated_rows<float> x(rows, reals);
    repeated_rows<std::int8_t> q(rows, codes);
    repeated_rows<float> y(rows, oracle::dequantize(codes, plain));
    x.fill();
    on_every_backend([&](const qarith::context& context) {
      q.clear();
      y.clear();
      qarith::quantize_linear(x.view(), encoding, q.view(), context);
      qarith::dequantize_linear(q.view(), encoding, y.view(), context);
      CHECK(q.wrong_rows() == 0);
      CHECK(y.wrong_rows() == 0);
    });
  };
  check({{0.1f}, {-3}}, qarith::encoding<std::int8_t>{0.1f, -3});
  const parameters per_column = random.encoding(s8, columns, -1);
  check(per_column, qarith::per_axis<std::int8_t>(-1, per_column.scales, per_column.zero_points));
}

// A call that iterated over the long axis, or allocated for it, would not finish.
TEST_CASE("memory: an empty tensor costs nothing however long its other axes are") {
  using namespace qarith;
  constexpr std::size_t length = std::size_t{1} << (5 * sizeof(std::size_t));
  const encoding<std::uint8_t> unit;
  const auto codes = [&](const shape& dims) {
    return quantized(view(std::vector<std::uint8_t>(), dims), unit);
  };
  const auto reals = [](const shape& dims) { return view(std::vector<float>(), dims); };
  std::vector<std::int32_t> sums;
  std::vector<float> y;

  const linear layer(codes({length, 0}));
  layer(reals({0, length}), y);
  CHECK(layer.weights().codes.shape() == shape{length, 0});
  matmul_integer(codes({0, length}), packed_weights(codes({length, 0})), sums);
  matmul_integer(codes({length, 0}), codes({0, 0}), sums);
  for (const std::size_t k : dimensions{0, length}) {
    const linear four_bits(
        quantized(view_as<int4>(std::vector<std::uint8_t>(), {k, 0}), blocked<int4>(0, 32, y)));
    four_bits(reals({length - k, k}), y);
    CHECK(four_bits.weights().codes.shape() == shape{k, 0});
  }
  quantize_linear(reals({length, 0}), codes({length, 0}));
  qlinear_add(codes({length, 0}), codes({1, 0}), codes({length, 0}));
  max_pool(codes({0, 1, length}), codes({0, 1, length}), {.kernel_shape = {3}, .pads = {1, 1}});
  qlinear_conv(codes({0, 1, length}),
               quantized(view(std::vector<std::uint8_t>(1), {1, 1, 1}), unit),
               codes({0, 1, length}));
  qlinear_conv(codes({1, 0, length}), codes({0, 0, 1}), codes({1, 0, length}));
  conv(codes({0, length, 1}))(reals({0, length, 1}), y);
}

}  // namespace
}  // namespace test
