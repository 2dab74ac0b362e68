// Chooses the back end for a call. These are entry points, like those of entry.hpp.
#pragma once

#include <cstdint>

#include "backend_list.hpp"
#include "linkage.hpp"

#if defined(QARITH_HAS_DEFINITIONS)
#include "cpu.hpp"
#endif

namespace qarith::inline QARITH_RELEASE {
enum class isa : std::int32_t;
}

namespace qarith::detail::entry::inline QARITH_ENTRIES {

// The fastest back end that the CPU supports, up to `cap`.
template <class = isa>
isa select_backend(isa cap) noexcept;

#if defined(QARITH_HAS_DEFINITIONS)
template <class Isa>
[[gnu::noinline]] Isa fastest_up_to(Isa cap) noexcept {
  Isa fastest = Isa::portable;
  if (cap == fastest) return fastest;
  [[maybe_unused]] const cpu_features& features = cpu();
#define QARITH_TRY(name)                  \
  if (features.name) fastest = Isa::name; \
  if (cap == Isa::name) return fastest;
  QARITH_BACKENDS(QARITH_TRY)
#undef QARITH_TRY
  return cap == Isa::best ? fastest : Isa::portable;
}

template <class Isa>
isa select_backend(isa cap) noexcept {
  if (cap != Isa::best) return fastest_up_to<Isa>(cap);
  static const Isa fastest = fastest_up_to(Isa::best);
  return fastest;
}
#endif

}  // namespace qarith::detail::entry::inline QARITH_ENTRIES
