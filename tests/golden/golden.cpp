// Checks the golden hashes and some edge cases on every back end that the CPU runs, on one thread
// and two, and in each of the caller's floating-point modes. It needs nothing but the headers, so
// it builds with any flags. An argument names the back end that must be chosen by default.
#include <array>
#include <bit>
#include <cfenv>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#if !defined(__wasm__)
#include <thread>
#endif

#include "golden/library.hpp"

namespace {

// The modes beyond rounding that a caller may have changed, as bits of one word.
#if defined(__x86_64__) || defined(__i386__)
// The low half is SSE's register: flush results and operands to zero. The high half is the x87's,
// which cannot flush: round to 24 bits, and trap on overflow.
constexpr std::uint64_t odd_modes = 0x0308'0000'8040;
std::uint64_t control_register() {
  std::uint16_t x87 = 0;
  std::uint32_t sse = 0;
  asm volatile("fnstcw %0\n\tstmxcsr %1" : "=m"(x87), "=m"(sse));
  return std::uint64_t{x87 ^ 0x037FU} << 32 | (sse & ~0x3FU);  // the x87's default reads as 0
}
void set_control_register(std::uint64_t value) {
  const auto x87 = static_cast<std::uint16_t>(value >> 32 ^ 0x037F);
  const auto sse = static_cast<std::uint32_t>(value);
  asm volatile("fnclex\n\tfldcw %0\n\tldmxcsr %1" : : "m"(x87), "m"(sse));
}
#elif defined(__aarch64__)
constexpr std::uint64_t odd_modes = 1 << 24;  // flush to zero
std::uint64_t control_register() {
  std::uint64_t value = 0;
  asm volatile("mrs %0, fpcr" : "=r"(value));
  return value;
}
void set_control_register(std::uint64_t value) { asm volatile("msr fpcr, %0" : : "r"(value)); }
#elif defined(__arm__) && defined(__ARM_FP)
constexpr std::uint64_t odd_modes = 1 << 24;  // flush to zero
std::uint64_t control_register() {
  std::uint32_t value = 0;
  asm volatile("vmrs %0, fpscr" : "=r"(value));
  return value & 0x07FFFF00;  // without the results of comparisons, and the exceptions' flags
}
void set_control_register(std::uint64_t value) {
  asm volatile("vmsr fpscr, %0" : : "r"(static_cast<std::uint32_t>(value)));
}
#else
constexpr std::uint64_t odd_modes = 0;
std::uint64_t control_register() { return static_cast<std::uint64_t>(std::fegetround()); }
void set_control_register(std::uint64_t /*value*/) {}
#endif

struct setting {
  const char* name;
  int rounding;
  bool odd;
  std::size_t threads;
};

#if defined(__wasm__)
constexpr setting settings[] = {
    {"defaults", FE_TONEAREST, false, 1},
    {"two parts", FE_TONEAREST, false, 2},
};
constexpr const char* left_out = " (no other modes or threads exist here)";

void run_on_two_threads(void* /*pool*/, std::size_t /*parts*/, qarith::task task) {
  task(1);
  task(0);
}
#else
constexpr setting settings[] = {
    {"defaults", FE_TONEAREST, false, 1},
    {"rounding up, two threads", FE_UPWARD, false, 2},
    {"rounding down, odd modes", FE_DOWNWARD, true, 1},
    {"rounding towards zero, odd modes, two threads", FE_TOWARDZERO, true, 2},
};
constexpr const char* left_out = "";

// The second thread starts in the caller's mode.
void run_on_two_threads(void* /*pool*/, std::size_t /*parts*/, qarith::task task) {
  std::thread second(task, 1);
  task(0);
  second.join();
}
#endif

// Values that random inputs seldom meet, and that some kind of float unit gets wrong. Floats are
// written in hexadecimal or as bits, so that neither the compiler nor the caller's mode rounds
// them.

using bytes = std::array<std::int8_t, 2>;
using words = std::array<std::int32_t, 2>;
using reals = std::array<float, 2>;

bool has_bits(const reals& x, std::uint32_t first, std::uint32_t second) {
  const std::uint32_t expected[] = {first, second};
  return std::memcmp(static_cast<const void*>(x.data()), expected, sizeof expected) == 0;
}

// Rounding by adding 1.5 * 2^52 in the x87's 64 bits first makes ties of these.
bool near_ties(const qarith::context& context) {
  constexpr qarith::encoding<std::int8_t> unit;
  constexpr reals x{0x1.7ff972p0f, 0x1.000d1cp-1f};  // 1.4999 and 0.5001
  static_assert(unit.quantize(x[0]) == 1 && unit.quantize(x[1]) == 1);
  static_assert(unit.quantize(-x[0]) == -1 && unit.quantize(-x[1]) == -1);
  static_assert(unit.quantize(2.5f) == 2 && unit.quantize(-1.5f) == -2);
  bytes from_reals{};
  bytes from_words{};
  const words n{14999, 5001};
  qarith::quantize_linear(x, unit, from_reals, context);
  qarith::quantize_linear(n, qarith::encoding<std::int8_t>(10000.0f), from_words, context);
  return from_reals == bytes{1, 1} && from_words == bytes{1, 1} &&
         bytes{unit.quantize(x[0]), unit.quantize(x[1])} == bytes{1, 1};
}

// Rounded to 64 bits and then to 53, each quotient would be a tie, and go to the even neighbour.
bool quotients_round_once(const qarith::context& context) {
  const auto code = [&](float bias, float scale) {
    const reals both{bias, -bias};
    words y{};
    qarith::quantize_bias(both, qarith::encoding<std::uint8_t>(scale),
                          qarith::encoding<std::int8_t>(), y, context);
    return y[0] == -y[1] ? y[0] : 0;
  };
  return code(0xC05FFDp30f, 0xBFFFFDp0f) == 1075838977 &&
         code(0xC7C48Bp30f, 0xBFFFF9p0f) == 1117182829;
}

template <class Code>
bool dequantizes_to(const std::array<Code, 2>& q, float scale, std::uint32_t first,
                    std::uint32_t second, const qarith::context& context) {
  const qarith::encoding<Code> e(scale);
  reals y{};
  qarith::dequantize_linear(q, e, y, context);
  return has_bits(y, first, second) &&
         has_bits({e.dequantize(q[0]), e.dequantize(q[1])}, first, second);
}

// The NEON of 32-bit Arm would give zeros. The scale is 1e-40.
bool subnormal_scale(const qarith::context& context) {
  constexpr std::uint32_t scale = 71362;
  return dequantizes_to(bytes{-3, 127}, std::bit_cast<float>(scale), 0x80000000 | 3 * scale,
                        127 * scale, context);
}

// The x87 would keep all of 2^24 + 1. It would also set bit 22 of a signalling NaN that it only
// moved, and the second code has the bits of one.
bool wide_codes(const qarith::context& context) {
  return dequantizes_to(words{(1 << 24) + 1, -0x7FFFFF}, 3.0f, 0x4C400000, 0xCBBFFFFE, context);
}

bool signalling_nans(const qarith::context& context) {
  const std::uint32_t bits[] = {0x7F800001, 0xFFBFFFFF};
  reals x{};
  std::memcpy(x.data(), bits, sizeof bits);
  bytes y{};
  qarith::quantize_linear(x, qarith::encoding<std::int8_t>(), y, context);
  return y == bytes{-128, -128};
}

// No formula says which codes the search finds, so this hash is the library's own. The weights are
// ordinary, too small for a normal half, and subnormal.
bool gguf_quantizer(const qarith::context& context) {
  golden::source random;
  golden::hash h;
  for (const std::uint32_t exponent : {120U, 105U, 0U}) {
    const oracle::floats w = random.reals({256, 5}, exponent, exponent + 3);
    for (const test::file_form& form : test::gguf_forms()) {
      const auto type = static_cast<qarith::gguf_type>(form.ggml_type);
      std::vector<std::uint8_t> file(qarith::gguf_bytes(type, {256, 5}));
      qarith::quantize_gguf(type, qarith::view(w.values, w.shape), file, context);
      for (const std::uint8_t byte : file) h.add(byte);
    }
  }
  return h.value == 0x6c92812744414870;
}

struct edge_case {
  const char* name;
  bool (*holds)(const qarith::context&);
};

constexpr edge_case edge_cases[] = {
    {"near ties", near_ties},
    {"quotients round once", quotients_round_once},
    {"a subnormal scale", subnormal_scale},
    {"wide codes", wide_codes},
    {"signalling NaNs", signalling_nans},
    {"the GGUF quantizer", gguf_quantizer},
};

}  // namespace

int main(int argc, char** argv) {
  int passed = 0;
  int failed = 0;
  const char* const chosen = qarith::name(qarith::selected_isa());
  if (argc > 1 && std::strcmp(argv[1], chosen) != 0) {
    std::printf("FAILED: %s was chosen, not %s\n", chosen, argv[1]);
    ++failed;
  }
  for (const qarith::isa backend : qarith::all_isas) {
    std::printf("%s: %s\n", qarith::name(backend),
                qarith::is_supported(backend) ? "checked" : "not on this CPU");
    for (const setting& s : settings) {
      if (!qarith::is_supported(backend)) break;
      std::fesetround(s.rounding);
      set_control_register((control_register() & ~odd_modes) | (s.odd ? odd_modes : 0));
      const std::uint64_t before = control_register();
      const golden::by_library library{{backend, {s.threads, run_on_two_threads}}};
      const auto record = [&](const char* name, bool holds) {
        const bool right = holds && control_register() == before;
        if (!right) std::printf("FAILED: %s, with %s\n", name, s.name);
        ++(right ? passed : failed);
      };
      for (const auto& c : golden::cases<golden::by_library>) {
        record(c.name, c.hash_with(library) == c.expected);
      }
      for (const edge_case& c : edge_cases) record(c.name, c.holds(library.context));
    }
  }
  std::printf("golden: %d passed, %d failed%s\n", passed, failed, left_out);
  return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
