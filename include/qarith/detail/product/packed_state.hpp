// What a packed_weights holds.
#pragma once

#include <memory>

#include "../entry.hpp"
#include "formats/packed_panels.hpp"

namespace qarith::detail::inline QARITH_BUILD {

struct packed_state : weights_summary {
  packed_panels panels;
  std::shared_ptr<void> storage;
};

}  // namespace qarith::detail::inline QARITH_BUILD
