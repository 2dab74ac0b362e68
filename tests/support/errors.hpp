// Checks what a refused call tells its caller.
#pragma once

#include <initializer_list>
#include <qarith/error.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"

namespace test {

// Requires a qarith::error whose message holds each of the phrases.
template <class Call>
void require_error(std::initializer_list<const char*> phrases, const Call& call) {
  try {
    call();
  } catch (const qarith::error& error) {
    const std::string message = error.what();
    for (const char* phrase : phrases) {
      CAPTURE(message, phrase);
      CHECK(message.find(phrase) != std::string::npos);
    }
    return;
  }
  FAIL_CHECK("no error that says " << Catch::Detail::stringify(std::vector(phrases)));
}

}  // namespace test
