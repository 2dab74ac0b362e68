// Borrows scratch memory for the length of a call.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstring>
#include <utility>

#if defined(__MINGW32__)
#include <cxxabi.h>
#endif

#include "../../context.hpp"
#include "memory.hpp"
#include "workspace_state.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// Frees a thread's buffers when it ends, and marks them as taken for good. The destructors of other
// thread-local or static objects may still make calls, which then use memory of their own.
inline void retire(void* thread_state) {
  for (scratch_slot& slot : static_cast<workspace_state*>(thread_state)->slots) {
    slot.taken = true;
    release{}(slot.memory);
  }
}

inline workspace_state& thread_workspace() {
#if defined(__MINGW32__) && !defined(__clang__)
  // This GCC frees a thread's variables before it runs their destructors, so the few words of the
  // state are on the heap, and stay there.
  thread_local workspace_state* const own = [] {
    auto* const made = new workspace_state;
    abi::__cxa_thread_atexit(&retire, made, nullptr);
    return made;
  }();
  return *own;
#else
  // It has no destructor, so it stays usable for as long as the thread runs any code.
  constinit thread_local workspace_state own;
  struct retirement {
    ~retirement() { retire(&own); }
  };
  // Control must not pass the definition of a thread-local object that has been destroyed.
  constinit thread_local bool will_retire = false;
  if (!will_retire) [[unlikely]] {
    will_retire = true;
    QARITH_PER_THREAD const retirement at_exit;
  }
  return own;
#endif
}

// Borrows a buffer from the context's workspace. If there is no workspace, or another call
// holds its buffer, this borrows the thread's own. That can be held too, when a pool runs a
// second call on a thread that is waiting in the first. The memory then comes from the heap,
// for this call alone.
class scratch {
 public:
  [[gnu::noinline]] scratch(const context& ctx, scratch_use use, std::size_t bytes) {
    if (bytes == 0) return;
    scratch_slot* const slot = free_slot(ctx, static_cast<std::size_t>(use));
    held_.slot = slot;
    if (slot != nullptr && slot->bytes.load(std::memory_order_relaxed) >= bytes) [[likely]] {
      memory_ = slot->memory;
      return;
    }
    grow(bytes, use == scratch_use::threads ? most(ctx.executor.concurrency(), 1) : 1);
    // Kernels compute lanes past a tile's last column and then drop them. Left unset, those lanes
    // would make Valgrind report the caller's results as undefined.
    if (use == scratch_use::threads) std::memset(memory_, 0, bytes);
  }
  scratch(const scratch&) = delete;
  scratch& operator=(const scratch&) = delete;
  ~scratch() {
    if (held_.slot == nullptr && memory_ != nullptr) release{}(memory_);
  }

  [[nodiscard]] std::byte* data() const { return memory_; }

 private:
  // A workspace keeps all that its calls need, but a thread keeps no more than this.
  static constexpr std::size_t most_kept = 16'000'000;

  QARITH_SETUP void grow(std::size_t bytes, std::size_t threads) {
    scratch_slot* const slot = held_.slot;
    memory_ = static_cast<std::byte*>(allocate(bytes));
    if (slot == nullptr) return;
    const auto replace = [](scratch_slot& s, std::byte* memory, std::size_t size) {
      release{}(std::exchange(s.memory, memory));
      s.bytes.store(size, std::memory_order_relaxed);
    };
    bool own = false;
    std::size_t busy = bytes / threads;
    std::size_t idle = 0;
    for (const scratch_slot& s : thread_workspace().slots) {
      own |= &s == slot;
      if (&s != slot) (s.taken ? busy : idle) += s.bytes / s.threads;
    }
    if (own && busy > most_kept) {
      std::exchange(held_.slot, nullptr)->taken = false;
      return;
    }
    for (scratch_slot& s : thread_workspace().slots) {
      if (own && busy + idle > most_kept && !s.taken) replace(s, nullptr, 0);
    }
    replace(*slot, memory_, bytes);
    slot->threads = threads;
  }

  static scratch_slot* free_slot(const context& ctx, std::size_t use) {
    if (ctx.workspace != nullptr) {
      auto& shared = const_cast<scratch_slot&>(access::state(*ctx.workspace).slots[use]);
      if (!shared.taken.exchange(true, std::memory_order_acquire)) return &shared;
    }
    scratch_slot& own = thread_workspace().slots[use];
    if (own.taken.load(std::memory_order_relaxed)) return nullptr;
    own.taken.store(true, std::memory_order_relaxed);
    return &own;
  }

  // A member, so that the slot is given back even if the constructor's allocation throws.
  struct hold {
    scratch_slot* slot = nullptr;
    ~hold() {
      if (slot != nullptr) slot->taken.store(false, std::memory_order_release);
    }
  } held_;
  std::byte* memory_ = nullptr;
};

// An object whose arrays are in scratch memory. T's constructor takes an arena last.
template <class T>
class in_scratch {
 public:
  template <class... Args>
  in_scratch(const context& ctx, scratch_use use, const Args&... args)
      : memory_(ctx, use, bytes_for(args...)), place_(memory_.data()), value_(args..., place_) {}

  T* operator->() { return &value_; }
  T& operator*() { return value_; }

 private:
  template <class... Args>
  static std::size_t bytes_for(const Args&... args) {
    arena sizes;
    [[maybe_unused]] const T sized(args..., sizes);
    return sizes.used();
  }

  scratch memory_;
  arena place_;
  T value_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
