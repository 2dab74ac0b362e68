// Imports a file whose every tensor ends at a guard page, and is gone when the import returns.
#pragma once

#include <cstring>
#include <list>

#include "support/guarded_memory.hpp"
#include "support/import_file.hpp"

namespace test {

inline qarith::block_weights guarded_import(const oracle::weight_file& file,
                                            const qarith::context& ctx = {}) {
  std::list<guarded_memory> copies;
  return import_file(file, ctx, [&](const auto& v) {
    const std::size_t size = v.size() * sizeof v[0];
    void* const at = copies.emplace_back(size, guarded_end::back).data();
    return size == 0 ? at : std::memcpy(at, v.data(), size);
  });
}

}  // namespace test
