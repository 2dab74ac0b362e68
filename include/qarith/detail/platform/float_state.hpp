// Shields arithmetic from the caller's rounding mode, flush-to-zero setting and unmasked traps.
#pragma once

#include <cstdint>

#include "compiler.hpp"

#if !defined(QARITH_X86) && !defined(QARITH_X87) && !defined(QARITH_ARM)
#include <cfenv>
#endif

namespace qarith::detail::inline QARITH_BUILD {

// Holds a control register at its defaults. Writing one is slow, so that is done only if need be.
template <class Register>
class held_at_defaults {
 public:
  held_at_defaults() : saved_(Register::read()) {
    if (differs()) Register::write(Register::defaults);
  }
  ~held_at_defaults() {
    if (differs()) Register::write(saved_);
  }
  held_at_defaults(const held_at_defaults&) = delete;
  held_at_defaults& operator=(const held_at_defaults&) = delete;

 private:
  [[nodiscard]] bool differs() const { return (saved_ & ~Register::ignored) != Register::defaults; }
  typename Register::word saved_;
};

#if defined(__SSE__)
struct sse_control {
  using word = std::uint32_t;
  static constexpr word defaults = 0x1F80;
  static constexpr word ignored = 0x3F;  // the flags that record exceptions
  static word read() {
    word value = 0;
    asm volatile("stmxcsr %0" : "=m"(value));
    return value;
  }
  static void write(word value) { asm volatile("ldmxcsr %0" : : "m"(value) : "memory"); }
};
#endif

#if defined(QARITH_X87)
// The unit is set to round to a double's 53 bits. At its usual 64, storing a double would round it
// a second time. Floats are still rounded twice, which is harmless: see ieee::divide.
struct x87_control {
  using word = std::uint16_t;
  static constexpr word defaults = 0x023F;
  static constexpr word ignored = 0xF0C0;  // reserved
  static word read() {
    word value = 0;
    asm volatile("fnstcw %0" : "=m"(value));
    return value;
  }
  static void write(word value) {
    // Unmasking a trap whose flag is set would fire it in the caller's next instruction.
    constexpr word trap_masks = 0x3F;
    if ((value & trap_masks) != trap_masks) asm volatile("fnclex");
    asm volatile("fldcw %0" : : "m"(value) : "memory");
  }
};
#endif

#if defined(QARITH_ARM)
struct arm_control {
  using word = std::uint64_t;
  static constexpr word defaults = 0;
  static constexpr word ignored = 0;
  static word read() {
    word value = 0;
    asm volatile("mrs %0, fpcr" : "=r"(value));
    return value;
  }
  static void write(word value) { asm volatile("msr fpcr, %0" : : "r"(value) : "memory"); }
};
#endif

// Sets IEEE 754's default modes on this thread for its lifetime, then restores the caller's.
class default_float_state {
 public:
  default_float_state(const default_float_state&) = delete;
  default_float_state& operator=(const default_float_state&) = delete;

#if defined(QARITH_X86) || defined(QARITH_X87) || defined(QARITH_ARM)
  default_float_state() = default;

 private:
#if defined(__SSE__)
  held_at_defaults<sse_control> sse_;
#endif
#if defined(QARITH_X87)
  held_at_defaults<x87_control> x87_;
#endif
#if defined(QARITH_ARM)
  held_at_defaults<arm_control> arm_;
#endif
#else
  default_float_state() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~default_float_state() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

}  // namespace qarith::detail::inline QARITH_BUILD
