/// @file
/// How a call runs: on which back end, on whose threads, and in whose memory. No part of it changes
/// a result.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include "detail/core/access.hpp"
#include "detail/core/workspace_state.hpp"
#include "detail/platform/selection.hpp"

namespace qarith::inline QARITH_RELEASE {

/// A back end, named for the instructions that it uses. Within an architecture they are in order
/// from slowest to fastest. Every one gives the same bits.
enum class isa : std::int32_t {
  portable,     ///< Any CPU.
  avx2,         ///< x86-64 with AVX2 and FMA.
  avx_vnni,     ///< The same with 256-bit VNNI.
  avx512_vnni,  ///< x86-64 with AVX-512 and VNNI.
  neon,         ///< Any AArch64 CPU.
  neon_dot,     ///< AArch64 with the dot product.
  neon_i8mm,    ///< AArch64 with the 8-bit matrix multiply.
  best,         ///< As a cap: none.
};

/// The back end's name, such as "avx2". The text lives as long as the program.
QARITH_INLINE constexpr const char* name(isa set) noexcept {
  constexpr const char* names[] = {"portable", "avx2",     "avx_vnni",  "avx512_vnni",
                                   "neon",     "neon_dot", "neon_i8mm", "best"};
  const auto index = static_cast<std::size_t>(set);
  return index < std::size(names) ? names[index] : "unknown";
}

/// One operator call, cut into parts. Copy it freely, but run it only until parallel_for returns.
class task {
 public:
  /// Does nothing.
  QARITH_INLINE constexpr task() noexcept = default;

  /// Refers to `body`, which must outlive it. A part is `body(part)`, and must not throw.
  template <std::invocable<std::size_t> Body>
    requires(!std::same_as<Body, task>)
  QARITH_INLINE explicit task(const Body& body QARITH_LIFETIMEBOUND) noexcept
      : function_(&call<Body>), state_(&body) {}
  /// A temporary would be gone before it ran.
  template <std::invocable<std::size_t> Body>
    requires(!std::same_as<Body, task>)
  explicit task(const Body&& body) = delete;

  /// Runs one part. Parts may run in any order, and on any threads.
  QARITH_INLINE void operator()(std::size_t part) const noexcept {
    if (function_ != nullptr) function_(state_, part);
  }

 private:
  template <class Body>
  static void call(const void* body, std::size_t part) {
    (*static_cast<const Body*>(body))(part);
  }

  void (*function_)(const void* body, std::size_t part) = nullptr;
  const void* state_ = nullptr;
};

/// The caller's own threads. `concurrency()` says how many there are. `parallel_for(parts, t)` must
/// call `t(0)` to `t(parts - 1)` once each, and return when all are done. There are never more
/// parts than threads.
template <class Pool>
concept thread_pool = requires(Pool& pool, std::size_t parts, task t) {
  { pool.concurrency() } -> std::convertible_to<std::size_t>;
  pool.parallel_for(parts, t);
};

/// How an operator borrows the caller's threads. The library starts none of its own, and keeps jobs
/// of a few microseconds on the calling thread.
class executor {
 public:
  /// A function that does what a thread_pool's `parallel_for` does.
  using launcher = void (*)(void* pool, std::size_t parts, task t);

  /// Runs everything on the calling thread.
  QARITH_INLINE constexpr executor() noexcept = default;

  /// Calls `launch(pool, parts, t)` with up to `threads` parts.
  QARITH_INLINE constexpr executor(std::size_t threads, launcher launch,
                                   void* pool = nullptr) noexcept
      : threads_(threads), launch_(launch), pool_(pool) {}

  /// Refers to a pool, which must outlive this object.
  template <thread_pool Pool>
    requires(!std::same_as<const Pool, const executor>)
  QARITH_INLINE executor(Pool& pool QARITH_LIFETIMEBOUND)  // NOLINT(google-explicit-constructor)
      : executor(static_cast<std::size_t>(pool.concurrency()), &launch_on<Pool>,
                 const_cast<void*>(static_cast<const void*>(&pool))) {}
  /// A temporary pool would be gone before it was used.
  template <thread_pool Pool>
    requires(!std::same_as<Pool, executor>)
  executor(const Pool&& pool) = delete;

  /// The most parts that a call is cut into.
  [[nodiscard]] QARITH_INLINE constexpr std::size_t concurrency() const noexcept {
    return threads_;
  }

  /// Runs parts 0 to `parts - 1`, and returns when all are done.
  QARITH_INLINE void parallel_for(std::size_t parts, task t) const {
    if (parts > 1 && launch_ != nullptr) return launch_(pool_, parts, t);
    for (std::size_t part = 0; part < parts; ++part) t(part);
  }

 private:
  template <class Pool>
  static void launch_on(void* pool, std::size_t parts, task t) {
    static_cast<Pool*>(pool)->parallel_for(parts, t);
  }

  std::size_t threads_ = 1;
  launcher launch_ = nullptr;
  void* pool_ = nullptr;
};

/// Scratch memory that grows to the largest call and is then reused, so that a repeated call
/// allocates nothing. Threads may share one: a call that finds it in use takes its own thread's.
/// A call without one does so too, but a thread keeps at most 16 MB.
/// It must not be moved or destroyed during a call.
class workspace {
 public:
  /// Holds no memory yet.
  QARITH_INLINE constexpr workspace() noexcept = default;
  /// Takes the other's memory, and leaves it empty.
  QARITH_INLINE workspace(workspace&& other) noexcept {
    detail::swap_buffers(state_, other.state_);
  }
  /// Frees its own memory, takes the other's, and leaves that one empty.
  QARITH_INLINE workspace& operator=(workspace&& other) noexcept {
    workspace taken(static_cast<workspace&&>(other));
    detail::swap_buffers(state_, taken.state_);
    return *this;
  }
  QARITH_INLINE ~workspace() {
    for (const detail::scratch_slot& slot : state_.slots) detail::release{}(slot.memory);
  }

  /// How much memory it holds, in bytes.
  [[nodiscard]] QARITH_INLINE std::size_t size_bytes() const noexcept {
    std::size_t total = 0;
    for (const detail::scratch_slot& slot : state_.slots) total += slot.bytes;
    return total;
  }

 private:
  friend detail::access;
  detail::workspace_state state_;
};

/// The last argument of every operator. It follows the options, or stands in their place.
struct context {
  /// The fastest back end that the CPU supports, up to this one, does the work. A cap from another
  /// architecture leaves only the portable one.
  isa max_isa = isa::best;
  /// The threads. By default only the calling one.
  qarith::executor executor = {};
  /// Scratch memory, which must outlive the call. By default each calling thread has its own, which
  /// is freed when the thread ends.
  qarith::workspace* workspace = nullptr;
};

/// The back ends that are built for this architecture, slowest first.
inline constexpr std::array all_isas{isa::portable QARITH_BACKENDS(QARITH_LIST_ISA)};

namespace detail::entry::inline QARITH_ENTRIES {
QARITH_EMIT(select_backend);
}

inline namespace QARITH_BUILD {

/// Whether this CPU can run a back end.
inline bool is_supported(isa set) noexcept {
  return set == isa::best || detail::entry::select_backend(set) == set;
}

/// The back end that a call with this context runs on.
inline isa selected_isa(const context& ctx = {}) noexcept {
  return detail::entry::select_backend(ctx.max_isa);
}

}  // namespace QARITH_BUILD
}  // namespace qarith::inline QARITH_RELEASE
