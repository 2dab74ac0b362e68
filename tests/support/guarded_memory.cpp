#include "support/guarded_memory.hpp"

#include <new>

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace test {
namespace {

#ifdef _WIN32
std::size_t page_size() {
  SYSTEM_INFO info;
  GetSystemInfo(&info);
  return info.dwPageSize;
}
void* reserve(std::size_t size) { return VirtualAlloc(nullptr, size, MEM_RESERVE, PAGE_NOACCESS); }
bool make_usable(void* start, std::size_t size) {
  return VirtualAlloc(start, size, MEM_COMMIT, PAGE_READWRITE) != nullptr;
}
void release(void* start, std::size_t /*size*/) { VirtualFree(start, 0, MEM_RELEASE); }
#else
std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }
void* reserve(std::size_t size) {
  void* start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? nullptr : start;
}
bool make_usable(void* start, std::size_t size) {
  return mprotect(start, size, PROT_READ | PROT_WRITE) == 0;
}
void release(void* start, std::size_t size) { munmap(start, size); }
#endif

}  // namespace

guarded_memory::guarded_memory(std::size_t size, guarded_end end) {
  const std::size_t page = page_size();
  const std::size_t usable = (size / page + 1) * page;
  mapped_size_ = page + usable + page;
  mapping_ = static_cast<std::byte*>(reserve(mapped_size_));
  if (mapping_ == nullptr) throw std::bad_alloc();
  if (!make_usable(mapping_ + page, usable)) {
    release(mapping_, mapped_size_);
    throw std::bad_alloc();
  }
  data_ = mapping_ + page + (end == guarded_end::front ? 0 : usable - size);
}

guarded_memory::~guarded_memory() { release(mapping_, mapped_size_); }

}  // namespace test
