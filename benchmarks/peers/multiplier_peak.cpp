#include "peers/peers.hpp"

namespace bench {

#if defined(__x86_64__)

namespace {

// Twelve independent instructions hide the latency of each.
#define BENCH_TWELVE(instructions)                                                            \
  asm volatile(".irp r,2,3,4,5,6,7,8,9,10,11,12,13\n" instructions "\n.endr" ::               \
                   : "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", \
                     "xmm11", "xmm12", "xmm13", "xmm14")

template <class Round>
contender repeat(std::size_t rounds, Round round) {
  return {"the multipliers' peak", [=] {
#pragma omp parallel for schedule(static)
            for (std::size_t i = 0; i < rounds; ++i) round();
            asm volatile("vzeroupper");
          }};
}

}  // namespace

void add_multiplier_peak(contenders& yardsticks, const std::string& back_end,
                         std::size_t multiplications) {
  const std::size_t rounds = multiplications / 12 / (back_end == "avx512_vnni" ? 64 : 32);
  if (back_end == "avx512_vnni") {
    yardsticks.push_back(repeat(rounds, [] { BENCH_TWELVE("vpdpbusd %%zmm0, %%zmm1, %%zmm\\r"); }));
  } else if (back_end == "avx_vnni") {
    yardsticks.push_back(
        repeat(rounds, [] { BENCH_TWELVE("%{vex%} vpdpbusd %%ymm0, %%ymm1, %%ymm\\r"); }));
  } else if (back_end == "avx2") {
    yardsticks.push_back(repeat(rounds, [] {
      BENCH_TWELVE("vpmaddubsw %%ymm0, %%ymm1, %%ymm14\n vpaddw %%ymm14, %%ymm\\r, %%ymm\\r");
    }));
  }
}

#else

void add_multiplier_peak(contenders&, const std::string&, std::size_t) {}

#endif

}  // namespace bench
