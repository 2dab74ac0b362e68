#include "support/threads.hpp"

#include <algorithm>
#include <thread>
#include <vector>

namespace test {
namespace {

qarith::executor current;

// A new thread for every part, so that nothing can lean on the state of the caller's.
struct fresh_threads {
  std::size_t threads;
  std::size_t most_parts = 0;

  std::size_t concurrency() const { return threads; }
  void parallel_for(std::size_t parts, qarith::task task) {
    most_parts = std::max(most_parts, parts);
    std::vector<std::jthread> running;
    for (std::size_t part = parts; part-- > 0;) running.emplace_back(task, part);
  }
};

}  // namespace

qarith::executor current_executor() { return current; }

std::size_t on_threads(std::size_t threads, const std::function<void()>& body) {
  struct restore {
    ~restore() { current = {}; }
  };
  fresh_threads pool{threads};
  const restore on_exit;
  current = pool;
  body();
  return pool.most_parts;
}

}  // namespace test
