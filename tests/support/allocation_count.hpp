// Counts heap allocations by replacing the global operator new.
#pragma once

#include <cstddef>

namespace test {

// By every thread, since the program started.
std::size_t allocation_count();

// The bytes of the blocks with an alignment of their own, as all of qarith's are, that are not yet
// freed.
std::size_t aligned_bytes_held();

}  // namespace test
