// Layers called while a thread or the program ends, after its scratch memory has been freed.
#include <cstdio>
#include <cstdlib>
#include <qarith/qarith.hpp>
#include <thread>
#include <vector>

namespace {

int calls_made = 0;

void call_a_layer() {
  const std::vector<float> w(std::size_t{300} * 40, 127);
  const qarith::linear layer(qarith::quantize_weights(qarith::view(w, {300, 40})));
  std::vector<float> y(40);
  layer(std::vector<float>(300, 255), y);
  if (y != std::vector<float>(40, 300 * 127 * 255)) std::abort();
  ++calls_made;
}

struct calls_when_destroyed {
  ~calls_when_destroyed() { call_a_layer(); }
};

struct counts_calls_last {
  ~counts_calls_last() {
    std::printf("%d calls\n", calls_made);
    if (calls_made != 6) std::abort();
  }
} const counter;

const calls_when_destroyed at_exit;

// The object is made before the thread's first call, and so is destroyed after the thread's memory.
void run_thread(bool calls_first) {
  thread_local const calls_when_destroyed at_thread_exit;
  if (calls_first) call_a_layer();
}

}  // namespace

int main() {
  std::thread(run_thread, true).join();
  std::thread(run_thread, false).join();
  run_thread(true);
}
