// Forces each back end in turn within one process.
#pragma once

#include <qarith/qarith.hpp>

#include "support/catch.hpp"
#include "support/threads.hpp"

namespace test {

// Calls body(context) for each back end that this CPU runs. A failure names the back end.
template <class Body>
void on_every_backend(Body body) {
  for (const qarith::isa backend : qarith::all_isas) {
    if (!qarith::is_supported(backend)) continue;
    INFO("back end " << qarith::name(backend));
    body(qarith::context{.max_isa = backend, .executor = current_executor()});
  }
}

}  // namespace test
