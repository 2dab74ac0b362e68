// How the library's own code reaches what its public types keep private.
#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "../platform/compiler.hpp"

namespace qarith::detail {

// Each such type names this as a friend, and holds its private data in a member `state_`.
struct access {
  template <class X>
  QARITH_INLINE static constexpr const auto& state(const X& x) noexcept {
    return x.state_;
  }

  template <class X>
  QARITH_INLINE static constexpr auto& state_to_change(X& x) noexcept {
    return x.state_;
  }

  // Calls a private constructor.
  template <class X, class... Args>
  QARITH_INLINE static constexpr X make(Args&&... args) {
    return X(static_cast<Args&&>(args)...);
  }
};

template <class T, class... Choices>
concept one_of = (std::same_as<std::remove_cv_t<T>, Choices> || ...);

}  // namespace qarith::detail
