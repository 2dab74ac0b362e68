// Memory between two inaccessible pages, so that a stray access faults in every build, including
// the masked and assembly accesses that sanitizers do not see.
#pragma once

#include <cstddef>

namespace test {

// Only one end of a buffer can touch a guard page, unless it fills whole pages.
enum class guarded_end { front, back };

class guarded_memory {
 public:
  guarded_memory(std::size_t size, guarded_end end);
  guarded_memory(const guarded_memory&) = delete;
  guarded_memory& operator=(const guarded_memory&) = delete;
  ~guarded_memory();

  void* data() const { return data_; }

 private:
  std::byte* mapping_;
  std::size_t mapped_size_;
  std::byte* data_;
};

}  // namespace test
