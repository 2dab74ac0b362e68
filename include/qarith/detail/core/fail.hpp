// Builds an error's message, and throws it.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <span>

#include "../../error.hpp"

namespace qarith::detail::inline QARITH_BUILD {

class message {
 public:
  // One part of a message: text, a number or a list of dimensions.
  class part {
   public:
    // NOLINTBEGIN(google-explicit-constructor): parts are written as a plain list
    constexpr part(const char* text) : kind_(kind::text), pointer_(text) {}
    constexpr part(float real) : part(double{real}) {}
    constexpr part(double real, int digits = 9) : kind_(kind::real), digits_(digits), real_(real) {}
    constexpr part(std::signed_integral auto n) : kind_(kind::integer), integer_(n) {}
    constexpr part(std::unsigned_integral auto n) : kind_(kind::count), count_(n) {}
    constexpr part(std::span<const std::size_t> dims)
        : kind_(kind::dims), pointer_(dims.data()), count_(dims.size()) {}
    // NOLINTEND(google-explicit-constructor)

   private:
    friend message;
    enum class kind : char { text, real, integer, count, dims } kind_;
    // Each kind sets only what it uses, which keeps the code at every call of fail() short.
    int digits_;
    const void* pointer_;
    union {
      double real_;
      long long integer_;
      unsigned long long count_;
    };
  };

  [[gnu::cold, gnu::noinline]] void append(const part& p) {
    switch (p.kind_) {
      case part::kind::text:
        return advance(std::snprintf(end(), room(), "%s", static_cast<const char*>(p.pointer_)));
      case part::kind::real:
        return advance(std::snprintf(end(), room(), "%.*g", p.digits_, p.real_));
      case part::kind::integer:
        return advance(std::snprintf(end(), room(), "%lld", p.integer_));
      case part::kind::count:
        return advance(std::snprintf(end(), room(), "%llu", p.count_));
      case part::kind::dims:
        append("[");
        for (std::size_t i = 0; i < p.count_; ++i) {
          if (i != 0) append(", ");
          append(static_cast<const std::size_t*>(p.pointer_)[i]);
        }
        return append("]");
    }
  }
  [[nodiscard]] const char* text() const { return text_; }

 private:
  char* end() { return text_ + length_; }
  [[nodiscard]] std::size_t room() const { return sizeof text_ - length_; }
  void advance(int written) {
    const auto wanted = static_cast<std::size_t>(written);
    length_ += wanted < room() ? wanted : room() - 1;
  }

  char text_[640] = {};
  std::size_t length_ = 0;
};

// Throws qarith::error with the message "operation: parts...".
[[noreturn, gnu::cold, gnu::noinline]] inline void fail(
    const char* operation, std::initializer_list<message::part> parts) {
  message m;
  m.append(operation);
  m.append(": ");
  for (const message::part& p : parts) m.append(p);
#if defined(__cpp_exceptions)
  throw error(m.text());
#else
  std::fprintf(stderr, "qarith: %s\n", m.text());
  std::abort();
#endif
}

// Rejects a number that was cast to an enumeration whose enumerators run from 0 to `last`.
template <class Enum>
QARITH_INLINE void validate_enumerator(const char* operation, const char* argument, Enum value,
                                       Enum last) {
  if (static_cast<unsigned>(value) > static_cast<unsigned>(last)) [[unlikely]] {
    fail(operation, {argument, " is ", static_cast<int>(value),
                     " but its enumerators run from 0 to ", static_cast<int>(last)});
  }
}

}  // namespace qarith::detail::inline QARITH_BUILD
