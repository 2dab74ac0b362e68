// Runs a layer on the program's own threads, here oneTBB's. Any pool will do once it has the two
// members below. For OpenMP there is qarith::openmp_executor in <qarith/openmp.hpp>.
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <cmath>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <qarith/qarith.hpp>
#include <vector>

namespace {

struct tbb_pool {
  tbb::task_arena arena;

  std::size_t concurrency() const { return static_cast<std::size_t>(arena.max_concurrency()); }

  // Calls task(0) to task(parts - 1), and returns when all are done.
  void parallel_for(std::size_t parts, qarith::task task) {
    arena.execute(
        [&] { tbb::parallel_for(std::size_t{0}, parts, task, tbb::static_partitioner()); });
  }
};

}  // namespace

int main() {
  constexpr std::size_t size = 512;
  std::vector<float> values(size * size);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
  const auto matrix = qarith::view(values, {size, size});

  tbb_pool pool;
  const qarith::context on_pool{.executor = pool};
  const qarith::linear layer(qarith::quantize_weights(matrix, {}, on_pool), {}, on_pool);

  std::vector<float> alone(size * size);
  std::vector<float> shared(size * size);
  layer(matrix, alone);
  layer(matrix, shared, {}, on_pool);
  std::printf("1 thread and %zu give %s\n", pool.concurrency(),
              alone == shared ? "the same bits" : "different results");
  return alone == shared ? EXIT_SUCCESS : EXIT_FAILURE;
}
