// Executors: the same bits on any number of threads, and one layer shared between threads.
#include "support/threads.hpp"

#include <atomic>
#include <qarith/qarith.hpp>
#include <thread>

#include "support/catch.hpp"
#include "support/random_layers.hpp"

namespace test {
namespace {

factor random_factor(generator& random, const dimensions& shape) {
  return {s8, random.codes(s8, shape), random.codes(s8, {})};
}

TEST_CASE("threads: a product cut by rows or columns or batches has the same bits") {
  generator random(60);
  const auto parts_for = [&](const dimensions& a, const dimensions& b) {
    const factor left = random_factor(random, a);
    return on_threads(3, [&] { checked_matmul(left, random_factor(random, b)); });
  };
  CHECK(parts_for({701, 200}, {200, 33}) > 1);
  CHECK(parts_for({3, 700}, {700, 1601}) > 1);
  CHECK(parts_for({5, 37, 300}, {5, 300, 101}) > 1);
}

TEST_CASE("threads: a layer has the same bits") {
  generator random(61);
  const coded b = random_weights(random, 400, 330);
  const layer_options options = random_output(random, 330);
  const floats x = random.activations({37, 400});
  CHECK(on_threads(2, [&] { checked_dynamic_layer(x, layout::dense, true, b, options); }) > 1);
  const coded a = random_operand(random, u8, {900, 2});
  const coded wide = random_weights(random, 2, 300);
  CHECK(on_threads(2, [&] { checked_layer(a, wide, u8, {{0.1f}, {9}}); }) > 1);
}

TEST_CASE("threads: ranges and quantize and dequantize have the same bits") {
  generator random(62);
  const floats x = random.activations({523, 1009});
  coded q;
  CHECK(on_threads(3, [&] { q = checked_dynamic_quantize(x, true); }) > 1);
  CHECK(on_threads(3, [&] { checked_dequantize(q.codes, q.encoding, u8); }) > 1);
}

TEST_CASE("threads: 4-bit codes whose rows start in mid-byte have the same bits") {
  generator random(65);
  parameters e = random.encoding(s4, std::size_t{523} * 32, 1);
  e.block_size = 32;
  const floats x = random.activations({523, 1009});
  CHECK(on_threads(3, [&] { checked_dequantize(checked_quantize(x, e, s4), e, s4); }) > 1);
  const coded b = random_blocked_weights(random, u4, 1101, 601, 64);
  CHECK(on_threads(2, [&] {
          checked_blocked_layer(random.activations({7, 1101}), layout::dense, b);
        }) > 1);
  const coded narrow = random_blocked_weights(random, s4, 500, 33, 128);
  CHECK(on_threads(2, [&] {
          checked_blocked_layer(random.activations({151, 500}), layout::dense, narrow);
        }) > 1);
}

TEST_CASE("threads: small jobs stay on the calling thread") {
  generator random(63);
  const coded b = random_weights(random, 64, 64);
  CHECK(on_threads(8, [&] {
          checked_dynamic_layer(random.activations({16, 64}), layout::dense, true, b);
        }) == 0);
}

struct shared_layer {
  static constexpr std::size_t m = 40, k = 400, n = 330;
  generator random{64};
  std::vector<float> x = random.activations({m, k}).values;
  qarith::linear layer{
      qarith::quantize_weights(qarith::view(random.activations({k, n}).values, {k, n}))};

  std::vector<float> run(const qarith::context& context = {}) const {
    std::vector<float> y(m * n);
    layer(qarith::view(x, {m, k}), y, {}, context);
    return y;
  }
};

TEST_CASE_METHOD(shared_layer, "threads: many may call one layer at once") {
  std::vector<std::vector<float>> results(4);
  {
    std::vector<std::jthread> callers;
    callers.reserve(results.size());
    for (auto& result : results) callers.emplace_back([&] { result = run(); });
  }
  for (const auto& result : results) CHECK(result == run());
}

TEST_CASE_METHOD(shared_layer, "threads: many may share one context and its workspace") {
  qarith::workspace memory;
  const qarith::context context{.workspace = &memory};
  const std::vector<float> expected = run();
  std::atomic<int> wrong = 0;
  {
    std::vector<std::jthread> callers;
    callers.reserve(4);
    for (int i = 0; i < 4; ++i) {
      callers.emplace_back([&] {
        for (int call = 0; call < 20; ++call) {
          if (run(context) != expected || memory.size_bytes() > x.size() * 100) ++wrong;
        }
      });
    }
  }
  CHECK(wrong == 0);
  CHECK(memory.size_bytes() > 0);
}

TEST_CASE("threads: a K in several slices has the same bits") {
  generator random(66);
  const coded a = random_operand(random, u8, {3, 34'000});
  const coded b = random_operand(random, s8, {34'000, 35}, 35, 1);
  CHECK(on_threads(2, [&] { checked_layer(a, b); }) > 1);
}

TEST_CASE_METHOD(shared_layer, "threads: a pool may run another call on the thread that waits") {
  struct stealing_pool {
    const shared_layer& other;
    std::vector<float> stolen = {};

    static std::size_t concurrency() { return 2; }
    void parallel_for(std::size_t parts, qarith::task task) {
      for (std::size_t part = 0; part < parts; ++part) {
        task(part);
        stolen = other.run();
      }
    }
  };
  shared_layer other;
  for (float& value : other.x) value *= 3;
  stealing_pool pool{other};
  CHECK(run({.executor = pool}) == run());
  CHECK(pool.stolen == other.run());
}

}  // namespace
}  // namespace test
