// What a workspace holds.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "memory.hpp"

namespace qarith::detail {

// A call may hold one buffer for each purpose at once.
enum class scratch_use : std::uint8_t { threads, operands, results, images, filters, count };

// A buffer, which belongs to the call that set `taken`.
struct scratch_slot {
  std::atomic<bool> taken = false;
  std::atomic<std::size_t> bytes = 0;  // atomic only so that size_bytes() may read it at any time
  std::byte* memory = nullptr;
  std::size_t threads = 1;  // that the buffer was shared out among
};

struct workspace_state {
  scratch_slot slots[static_cast<std::size_t>(scratch_use::count)] = {};
};

QARITH_INLINE void swap_buffers(workspace_state& a, workspace_state& b) noexcept {
  for (std::size_t i = 0; i < static_cast<std::size_t>(scratch_use::count); ++i) {
    std::swap(a.slots[i].memory, b.slots[i].memory);
    a.slots[i].bytes = b.slots[i].bytes.exchange(a.slots[i].bytes);
  }
}

}  // namespace qarith::detail
