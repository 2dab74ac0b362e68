// What XNNPACK's operator and subgraph baselines share.
#pragma once

#include <fmt/core.h>

#include <memory>
#include <stdexcept>

#include "harness/options.hpp"
#include "peers/xnnpack_api.hpp"

namespace bench::xnnpack {

inline void check(int status) {
  if (status != 0) throw std::runtime_error(fmt::format("XNNPACK failed with status {}", status));
}

inline pthreadpool* pool() {
  static const std::shared_ptr<pthreadpool> threads(
      pthreadpool_create(static_cast<std::size_t>(options().threads)), pthreadpool_destroy);
  return threads.get();
}

}  // namespace bench::xnnpack
