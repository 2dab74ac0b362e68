#include "support/comparison.hpp"

#include <algorithm>
#include <bit>

#include "support/catch.hpp"

namespace test {
namespace {

template <class Value, class Key>
void require_same_keys(const oracle::tensor<Value>& actual, const oracle::tensor<Value>& expected,
                       Key key) {
  REQUIRE(actual.shape == expected.shape);
  REQUIRE(actual.values.size() == expected.values.size());
  const auto [got, wanted] = std::ranges::mismatch(actual.values, expected.values, {}, key, key);
  if (got == actual.values.end()) return;
  INFO("element " << got - actual.values.begin() << " is " << *got << ", not " << *wanted);
  REQUIRE(key(*got) == key(*wanted));
}

}  // namespace

void require_identical(const integers& actual, const integers& expected) {
  require_same_keys(actual, expected, std::identity());
}

void require_identical(const floats& actual, const floats& expected) {
  require_same_keys(actual, expected, [](float x) { return std::bit_cast<std::uint32_t>(x); });
}

}  // namespace test
