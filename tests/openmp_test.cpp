// The OpenMP executor.
#include <omp.h>

#include <qarith/openmp.hpp>
#include <vector>

#include "support/catch.hpp"

namespace test {
namespace {

// Which thread ran each of three parts.
std::vector<int> threads_used() {
  std::vector<int> threads(3, -1);
  const auto record = [&](std::size_t part) { threads[part] = omp_get_thread_num(); };
  qarith::openmp_executor(3).parallel_for(3, qarith::task(record));
  return threads;
}

TEST_CASE("OpenMP: the executor gives each part a thread") {
  omp_set_dynamic(0);
  CHECK(threads_used() == std::vector{0, 1, 2});
  CHECK(qarith::openmp_executor().concurrency() == static_cast<std::size_t>(omp_get_max_threads()));
}

TEST_CASE("OpenMP: inside a parallel region every part still runs") {
  omp_set_max_active_levels(1);
  std::vector<int> threads;
#pragma omp parallel num_threads(2)
#pragma omp single
  threads = threads_used();
  CHECK(threads == std::vector{0, 0, 0});
}

}  // namespace
}  // namespace test
