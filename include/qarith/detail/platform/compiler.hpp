// Compiler and architecture differences, and the name that keeps differently built code apart.
#pragma once

#include "linkage.hpp"

#if defined(__x86_64__)
#define QARITH_X86 1
#elif defined(__aarch64__) && defined(__ARM_NEON)
#define QARITH_ARM 1
#endif

// Whether the compiler may use the x87 unit, whose registers have more digits than a double. 32-bit
// x86 does so even with SSE2 math, to convert 64-bit integers. GCC's method -1 is a mix of units.
#if defined(__i386__) ||    \
    (defined(QARITH_X86) && \
     (!defined(__SSE2_MATH__) || (__FLT_EVAL_METHOD__ == -1 && !defined(__clang__))))
#define QARITH_X87 1
#endif

#if !defined(QARITH_HAS_DEFINITIONS)
// The checks below apply only to the file that compiles the library's own code, and this is not it.
#elif !defined(__GNUC__) && !defined(__clang__)
#error "qarith needs GCC or Clang: its kernels use their vector extensions"
#elif __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "qarith needs a little-endian target"
#elif __FLT_MANT_DIG__ != 24 || __DBL_MANT_DIG__ != 53 || __SIZEOF_INT__ < 4
#error "qarith needs binary32 floats, binary64 doubles and an int of 32 bits"
#elif __FLT_EVAL_METHOD__ == 2 && !defined(QARITH_X87)
#error "qarith cannot round exactly here: this build works out doubles as long doubles"
#elif defined(QARITH_X86) && !defined(__SSE2__)
#error "qarith needs SSE2 on x86-64: it cannot be built with -mno-sse2 or -mgeneral-regs-only"
#endif

#if defined(__cpp_exceptions)
#define QARITH_EXCEPTIONS 1
#endif

// For vector primitives, and for members of types that pass between translation units: code that
// is always inlined leaves no copy for the linker to share.
// With separate compilation, what users include has only standard spellings.
#if defined(QARITH_HAS_DEFINITIONS)
#define QARITH_INLINE __attribute__((always_inline)) inline
#define QARITH_BIT_CAST(To, x) __builtin_bit_cast(To, x)
#else
#define QARITH_INLINE [[gnu::always_inline]] inline
#define QARITH_BIT_CAST(To, x) std::bit_cast<To>(x)
#endif

// The standard function is always true for Clang 14 in C++23.
#if defined(QARITH_HAS_DEFINITIONS) || (defined(__clang__) && __clang_major__ < 15)
#define QARITH_IS_CONSTANT_EVALUATED() __builtin_is_constant_evaluated()
#else
#define QARITH_IS_CONSTANT_EVALUATED() std::is_constant_evaluated()
#endif

// Marks a parameter, or `this`, that the result refers to, so that the compiler warns where the
// result outlives it.
#if __has_cpp_attribute(clang::lifetimebound) && !defined(__NVCC__)
#define QARITH_HAS_LIFETIMEBOUND
#define QARITH_LIFETIMEBOUND [[clang::lifetimebound]]
#else
#define QARITH_LIFETIMEBOUND
#endif

// Makes a function or a class a template, so that it is compiled only by programs that use it. That
// matters most for derived classes, whose virtual functions GCC compiles in case a call reaches
// them.
#define QARITH_IF_USED template <class = void>

// For a variable with a destructor. WebAssembly without threads has no runtime to call that for a
// thread_local one, and needs none.
#if defined(__wasm__) && !defined(__wasm_atomics__)
#define QARITH_PER_THREAD static
#else
#define QARITH_PER_THREAD thread_local
#endif

#define QARITH_PRAGMA(text) _Pragma(#text)
#if defined(__NVCC__)
// nvcc hands this pragma on to the host's compiler, but warns that it does not know it.
// clang-format off
#define QARITH_UNROLL_BY(count)        \
  QARITH_PRAGMA(nv_diagnostic push)    \
  QARITH_PRAGMA(nv_diag_suppress 1675) \
  QARITH_PRAGMA(GCC unroll count)      \
  QARITH_PRAGMA(nv_diagnostic pop)
// clang-format on
#else
#define QARITH_UNROLL_BY(count) QARITH_PRAGMA(GCC unroll count)
#endif
#define QARITH_UNROLL QARITH_UNROLL_BY(32)

// Functions between these two may use the named instructions, whatever the build's flags.
#if defined(__clang__)
#define QARITH_TARGET_BEGIN(features) \
  QARITH_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define QARITH_TARGET_END QARITH_PRAGMA(clang attribute pop)
#else
#define QARITH_TARGET_BEGIN(features) \
  QARITH_PRAGMA(GCC push_options) QARITH_PRAGMA(GCC target(features))
#define QARITH_TARGET_END QARITH_PRAGMA(GCC pop_options)
#endif

// These surround kernels that are simple loops, vectorised and unrolled by hand, and code that only
// hands them their work. In those, these passes of GCC's find nothing to gain on x86, and would
// take a third of the compile time. Kernels with many branches, such as the epilogues and AVX2's
// planner, are up to 20% slower without them.
#if defined(QARITH_X86) && !defined(__clang__) && !defined(__NVCC__) && __GNUC__ >= 12 && \
    defined(__OPTIMIZE__)
// clang-format off
#define QARITH_SIMPLE_BEGIN                                                                       \
  QARITH_PRAGMA(GCC push_options)                                                                 \
  QARITH_PRAGMA(GCC optimize("no-tree-loop-vectorize", "no-tree-slp-vectorize", "no-tree-pre",    \
      "no-gcse", "no-rerun-cse-after-loop", "no-cse-follow-jumps",                                \
      "no-thread-jumps", "no-code-hoisting", "no-tree-tail-merge", "no-store-merging",            \
      "no-crossjumping", "no-tree-vrp", "no-ipa-icf", "no-ipa-sra",                               \
      "no-partial-inlining", "no-reorder-blocks-and-partition", "no-tree-bit-ccp",                \
      "no-tree-dominator-opts", "no-tree-slsr", "no-ipa-modref", "no-ipa-cp", "no-peephole2"))
// clang-format on
#define QARITH_SIMPLE_END QARITH_PRAGMA(GCC pop_options)
// On x86 only CPUs without AVX2 run the portable kernels, so all but the products' inner loops are
// optimised less, which shortens every header-only build. QARITH_SIMPLE_END ends this too.
#define QARITH_SELDOM_BEGIN QARITH_PRAGMA(GCC push_options) QARITH_PRAGMA(GCC optimize("O1"))
// For functions that prepare or check, whose speed matters less than the time to compile them. The
// attribute `cold` would not do: the compiler then takes all that follows a call of one, in the
// user's code too, for a path that never runs, and optimises it for size.
#define QARITH_SETUP [[gnu::noinline, gnu::optimize("O1")]]
#else
#define QARITH_SETUP [[gnu::noinline]]
#define QARITH_SELDOM_BEGIN
#define QARITH_SIMPLE_BEGIN
#define QARITH_SIMPLE_END
#endif

// The linker keeps one copy of an inline function, and a copy built with -march=native would crash
// a caller built for older CPUs. So functions live in the inline namespace QARITH_BUILD, whose name
// has one digit for each flag that changes their code. Data types stay outside it.
// NOLINTBEGIN(bugprone-macro-parentheses): these build a name, not an expression
#define QARITH_DIGIT_PROBE_1 ,
#define QARITH_DIGIT_PICK(first, second, ...) second
#define QARITH_DIGIT_SPLIT(probe) QARITH_DIGIT_PICK(probe 1, 0, 0)
#define QARITH_DIGIT_PASTE(value) QARITH_DIGIT_SPLIT(QARITH_DIGIT_PROBE_##value)
#define QARITH_DIGIT(macro) QARITH_DIGIT_PASTE(macro)
// NOLINTEND(bugprone-macro-parentheses)
#define QARITH_JOIN_NOW(a, b, c, d, e) a##b##c##d##e
#define QARITH_JOIN(a, b, c, d, e) QARITH_JOIN_NOW(a, b, c, d, e)
#define QARITH_DIGITS(a, b, c, d, e) \
  QARITH_JOIN(QARITH_DIGIT(a), QARITH_DIGIT(b), QARITH_DIGIT(c), QARITH_DIGIT(d), QARITH_DIGIT(e))

#if defined(QARITH_X86) || defined(__i386__)
#define QARITH_TARGET_DIGITS                                                               \
  QARITH_JOIN(QARITH_DIGITS(QARITH_X87, __MMX__, __SSE__, __SSE2__, __SSE2_MATH__),        \
              QARITH_DIGITS(__SSE3__, __SSSE3__, __SSE4_1__, __SSE4_2__, __POPCNT__),      \
              QARITH_DIGITS(__AVX__, __AVX2__, __FMA__, __BMI__, __BMI2__),                \
              QARITH_DIGITS(__XOP__, __AVXVNNI__, __GFNI__, __APX_F__, __AVX512F__),       \
              QARITH_DIGITS(__AVX512VL__, __AVX512VNNI__, __AVX512VBMI__, __AVX512VBMI2__, \
                            __AVX512FP16__))
#else
#define QARITH_TARGET_DIGITS                                                                   \
  QARITH_JOIN(QARITH_DIGITS(__ARM_NEON, __ARM_FEATURE_FMA, __ARM_FEATURE_IDIV, __riscv_vector, \
                            __wasm_simd128__),                                                 \
              _,                                                                               \
              QARITH_DIGITS(__ARM_FEATURE_ATOMICS, __ARM_FEATURE_DOTPROD,                      \
                            __ARM_FEATURE_MATMUL_INT8, __ARM_FEATURE_SVE, __ARM_FEATURE_SVE2), \
              QARITH_DIGITS(__ARM_FEATURE_RCPC, __ARM_FEATURE_SHA3, __ARM_FEATURE_MOPS,        \
                            __ARM_FEATURE_CSSC, __ARM_FEATURE_FRINT), )
#endif
#define QARITH_BUILD QARITH_JOIN(build_, QARITH_DIGIT(QARITH_EXCEPTIONS), _, QARITH_TARGET_DIGITS, )
