#include <benchmark/benchmark.h>

#include "peers/peers.hpp"

namespace bench {
namespace {

// One word from each cache line moves all the data, whatever the instruction set. A core needs
// several streams to keep enough misses in flight.
std::uint64_t touch_every_line(std::span<const std::uint64_t> words) {
  constexpr std::size_t streams = 4;
  constexpr std::size_t words_in_line = 8;
  const std::size_t length = words.size() / streams;
  std::uint64_t sum = 0;
#pragma omp parallel for schedule(static) reduction(+ : sum)
  for (std::size_t i = 0; i < length; i += words_in_line) {
#pragma GCC unroll streams
    for (std::size_t stream = 0; stream < streams; ++stream) sum += words[stream * length + i];
  }
  return sum;
}

}  // namespace

contender memory_read(const tensor& data) {
  return {
      "a plain read", [data] {
        benchmark::DoNotOptimize(touch_every_line({static_cast<const std::uint64_t*>(data.data()),
                                                   data.size_bytes() / sizeof(std::uint64_t)}));
      }};
}

}  // namespace bench
