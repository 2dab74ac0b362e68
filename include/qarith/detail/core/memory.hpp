// Aligned storage, and the size arithmetic that goes with it.
#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>

#include "../platform/compiler.hpp"

namespace qarith::detail::inline QARITH_BUILD {

inline constexpr std::size_t cache_line = 64;

constexpr std::size_t divide_up(std::size_t n, std::size_t unit) {
  return n / unit + (n % unit != 0 ? 1 : 0);
}
constexpr std::size_t round_up(std::size_t n, std::size_t unit) {
  return (n + unit - 1) / unit * unit;
}
constexpr std::size_t round_down(std::size_t n, std::size_t unit) { return n / unit * unit; }

// The greatest common divisor, by Euclid's algorithm. <numeric> would lengthen every build.
template <class Unsigned>
constexpr Unsigned common_divisor(Unsigned a, Unsigned b) {
  while (b != 0) {
    const Unsigned rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

// By value, unlike std::min and std::max, whose one shared copy may be built for another CPU.
template <class T>
constexpr T least(T a, std::type_identity_t<T> b) {
  return b < a ? b : a;
}
template <class T>
constexpr T most(T a, std::type_identity_t<T> b) {
  return a < b ? b : a;
}

// Half-open: [begin, end).
struct interval {
  std::size_t begin, end;
  [[nodiscard]] std::size_t size() const { return end - begin; }
};

inline void* allocate(std::size_t bytes) {
  return ::operator new(bytes, std::align_val_t{cache_line});
}

struct release {
  void operator()(void* memory) const { ::operator delete(memory, std::align_val_t{cache_line}); }
};

// An uninitialised array that starts on a cache line.
template <class T>
using buffer = std::unique_ptr<T[], release>;

template <class T>
buffer<T> make_buffer(std::size_t count) {
  return buffer<T>(static_cast<T*>(allocate(count * sizeof(T))));
}

// Cuts one allocation into aligned arrays. With no memory behind it, it only adds up their size.
class arena {
 public:
  arena() = default;
  explicit arena(std::byte* memory) : memory_(memory) {}

  template <class T>
  T* take(std::size_t count) {
    T* const array = memory_ != nullptr ? reinterpret_cast<T*>(memory_ + used_) : nullptr;
    used_ += round_up(count * sizeof(T), cache_line);
    return array;
  }
  [[nodiscard]] std::size_t used() const { return used_; }

 private:
  std::byte* memory_ = nullptr;
  std::size_t used_ = 0;
};

struct shared_storage {
  std::shared_ptr<void> memory;
  std::size_t bytes = 0;
};

[[gnu::noinline]] inline shared_storage allocate_shared(std::size_t bytes) {
  return {{allocate(bytes), release{}}, bytes};
}

// One allocation for all the arrays that `lay_out(arena)` takes. It runs twice: to add up their
// size, and then to place them.
template <std::invocable<arena&> LayOut>
QARITH_SETUP shared_storage allocate_shared(const LayOut& lay_out) {
  shared_storage storage;
  for (int pass = 0; pass < 2; ++pass) {
    arena memory(static_cast<std::byte*>(storage.memory.get()));
    lay_out(memory);
    if (pass == 0) storage = allocate_shared(memory.used());
  }
  return storage;
}

}  // namespace qarith::detail::inline QARITH_BUILD
