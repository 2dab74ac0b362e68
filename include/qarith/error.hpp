/// @file
/// The one exception type.
#pragma once

#include <stdexcept>

#include "detail/platform/compiler.hpp"

/// Exact affine quantization arithmetic.
namespace qarith::inline QARITH_RELEASE {

/// A bad argument. The message names the operation, the value and the rule that it breaks. It is
/// thrown in release builds too, before any output is written. A program built without exceptions
/// prints the message and aborts instead.
class error : public std::invalid_argument {
 public:
  /// Copies the message.
  QARITH_INLINE explicit error(const char* message) : std::invalid_argument(message) {}
};

}  // namespace qarith::inline QARITH_RELEASE
