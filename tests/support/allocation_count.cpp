#include "support/allocation_count.hpp"

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

#ifdef _WIN32
#include <malloc.h>
#endif

namespace {

std::atomic<std::size_t> count{0}, held{0};

constexpr std::align_val_t default_alignment{__STDCPP_DEFAULT_NEW_ALIGNMENT__};

void* allocate(std::size_t size, std::align_val_t alignment) noexcept {
  ++count;
#ifdef _WIN32
  return _aligned_malloc(size, static_cast<std::size_t>(alignment));
#else
  void* memory = nullptr;
  return posix_memalign(&memory, static_cast<std::size_t>(alignment), size) == 0 ? memory : nullptr;
#endif
}

void release(void* memory) noexcept {
#ifdef _WIN32
  _aligned_free(memory);
#else
  std::free(memory);
#endif
}

}  // namespace

std::size_t test::allocation_count() { return count; }
std::size_t test::aligned_bytes_held() { return held; }

// The standard array forms call these.
void* operator new(std::size_t size, std::align_val_t alignment) {
  // The size is kept before the block.
  const auto before = static_cast<std::size_t>(alignment);
  void* const memory = allocate(before + size, alignment);
  if (memory == nullptr) throw std::bad_alloc();
  *static_cast<std::size_t*>(memory) = size;
  held += size;
  return static_cast<std::byte*>(memory) + before;
}
void* operator new(std::size_t size) {
  void* memory = allocate(size, default_alignment);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  return allocate(size, default_alignment);
}
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t alignment) noexcept {
  if (memory == nullptr) return;
  void* const first = static_cast<std::byte*>(memory) - static_cast<std::size_t>(alignment);
  held -= *static_cast<std::size_t*>(first);
  release(first);
}
void operator delete(void* memory, std::size_t, std::align_val_t alignment) noexcept {
  operator delete(memory, alignment);
}
