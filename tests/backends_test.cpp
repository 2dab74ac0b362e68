// Run-time dispatch, and one entry for each back end that says whether this machine checked it.
#include "support/backends.hpp"

#include <string>

#include "oracle/operators.hpp"
#include "support/buffer.hpp"
#include "support/random.hpp"

namespace test {
namespace {

void require_selectable(qarith::isa backend) {
  if (!qarith::is_supported(backend)) SKIP_TEST("this CPU cannot run " << qarith::name(backend));
  REQUIRE(qarith::selected_isa({.max_isa = backend}) == backend);
}

// The entries come from the library's own list, so a new back end needs no change here.
template <std::size_t Index = 0>
bool register_backend_tests() {
  if constexpr (Index < std::size(qarith::all_isas)) {
    static const std::string title = std::string("back end: ") +
                                     qarith::name(qarith::all_isas[Index]) +
                                     " is checked on this machine";
    REGISTER_TEST_CASE(+[] { require_selectable(qarith::all_isas[Index]); }, title);
    register_backend_tests<Index + 1>();
  }
  return true;
}
[[maybe_unused]] const bool registered = register_backend_tests();

TEST_CASE("back end: the best supported one runs unless the caller caps the choice") {
  qarith::isa best = qarith::isa::portable;
  for (const qarith::isa cap : qarith::all_isas) {
    if (qarith::is_supported(cap)) best = cap;
    const qarith::isa selected = qarith::selected_isa({.max_isa = cap});
    CHECK(qarith::is_supported(selected));
    CHECK(selected == best);
  }
  CHECK(qarith::selected_isa() == best);
}

TEST_CASE("back end: weights packed under one cap run under any other") {
  generator random(20);
  const integers a = random.codes(u8, {11, 45});
  const integers b = random.codes(s8, {45, 53});
  const integers expected = oracle::matmul(a, scalar(131), b, scalar(-3));
  const buffer<std::uint8_t> left(a);
  const buffer<std::int8_t> right(b);
  buffer<std::int32_t> output(expected.shape);
  on_every_backend([&](const qarith::context& packing) {
    const qarith::packed_weights w(right.view(), -3, packing);
    on_every_backend([&](const qarith::context& running) {
      qarith::matmul_integer(left.view(), w, output.view(), {.a_zero_point = 131}, running);
      output.consume(expected);
    });
  });
}

}  // namespace
}  // namespace test
