// Cuts a job into parts for the caller's executor.
#pragma once

#include <cstddef>

#include "../../context.hpp"
#include "memory.hpp"
#include "scratch.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// The least work that is worth another thread. Each amount takes several microseconds, which is
// what waking a thread can cost.
inline constexpr double elements_worth_a_thread = 128 * 1024;
inline constexpr double codes_worth_a_thread = 256 * 1024;  // to pack

// As many parts as there are threads, but none with less than `worth_a_thread` of the work.
inline std::size_t count_parts(const context& ctx, double work, double worth_a_thread) {
  const std::size_t threads = ctx.executor.concurrency();
  if (threads <= 1 || work < 2 * worth_a_thread) return 1;
  return static_cast<std::size_t>(least(work / worth_a_thread, static_cast<double>(threads)));
}

// One of `parts` near-equal pieces of [0, total), cut at multiples of `unit`.
inline interval share(std::size_t total, std::size_t unit, std::size_t part, std::size_t parts) {
  if (parts == 1) return {0, total};
  const std::size_t units = divide_up(total, unit);
  const auto cut = [&](std::size_t i) {
    return least((units / parts * i + least(i, units % parts)) * unit, total);
  };
  return {cut(part), cut(part + 1)};
}

template <class Body>
void run_parts(const context& ctx, std::size_t parts, const Body& body) {
  ctx.executor.parallel_for(parts, task(body));
}

// Runs `body(worker, part)` for each part, on a worker that `make(arena)` lays out in scratch
// memory. The calling thread borrows it all beforehand, so that no part can fail.
template <class Make, class Body>
void run_workers(const context& ctx, std::size_t parts, const Make& make, const Body& body) {
  arena sizing;
  make(sizing);
  const scratch memory(ctx, scratch_use::threads, parts * sizing.used());
  run_parts(ctx, parts, [&](std::size_t part) {
    arena own(memory.data() + part * sizing.used());
    auto worker = make(own);
    body(worker, part);
  });
}

}  // namespace qarith::detail::inline QARITH_BUILD
