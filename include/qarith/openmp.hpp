/// @file
/// An executor on OpenMP. It is not part of qarith.hpp: include it, and build with `-fopenmp`.
#pragma once

#if !defined(_OPENMP)
#error "qarith/openmp.hpp needs OpenMP: build with -fopenmp"
#endif

#include <omp.h>

#include <cstddef>

#include "context.hpp"

namespace qarith::inline QARITH_RELEASE {
inline namespace QARITH_BUILD {

/// Runs parts on up to so many of OpenMP's threads; with 0, on as many as OpenMP would use.
inline executor openmp_executor(std::size_t threads = 0) noexcept {
  const auto launch = [](void* /*pool*/, std::size_t parts, task t) {
    const auto count = static_cast<int>(parts);
#pragma omp parallel for num_threads(count) schedule(static, 1)
    for (int part = 0; part < count; ++part) t(static_cast<std::size_t>(part));
  };
  return {threads != 0 ? threads : static_cast<std::size_t>(omp_get_max_threads()), launch};
}

}  // namespace QARITH_BUILD
}  // namespace qarith::inline QARITH_RELEASE
