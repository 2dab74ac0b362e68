#include "harness/idle.hpp"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <thread>

namespace bench {
namespace {

bool is_running(const std::filesystem::directory_entry& thread) {
  std::string status;
  std::getline(std::ifstream(thread.path() / "stat"), status);
  return status.find(") R ") != std::string::npos;
}

}  // namespace

void wait_until_other_threads_sleep() {
  using clock = std::chrono::steady_clock;
  const auto deadline = clock::now() + std::chrono::seconds(10);
  while (std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/task"), is_running) >
         1) {
    if (clock::now() > deadline) throw std::runtime_error("a thread pool never stops spinning");
    std::this_thread::yield();
  }
}

}  // namespace bench
