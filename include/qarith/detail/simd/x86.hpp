// The intrinsics of the x86 back ends. A test build defines QARITH_EMULATE_X86 and supplies them
// itself, to run these sources on a CPU that lacks the instructions.
#pragma once

#include "../kernels/prelude.hpp"

#if defined(QARITH_EMULATE_X86)
#define QARITH_X86_BEGIN(features)
#define QARITH_X86_END
#elif defined(QARITH_X86)
#if !defined(__clang__) && !defined(__NVCC__) && __GNUC__ >= 12 && __GNUC__ <= 15 && \
    !defined(_IMMINTRIN_H_INCLUDED)
// The unused parts of <immintrin.h> would take a sixteenth of a build's time. In these versions of
// GCC, the others need only that header's macro and one type. A program can still include it later.
#define QARITH_PARTS_ONLY
#define _IMMINTRIN_H_INCLUDED
typedef unsigned int __mmask32;
#else
#include <immintrin.h>
#endif
// Before Clang 19, clang-cl's <immintrin.h> may leave out all that the build's flags do not enable.
#if defined(QARITH_PARTS_ONLY) || (defined(_MSC_VER) && defined(__clang__))
// clang-format off: each of these needs the ones before it
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <fmaintrin.h>
#include <f16cintrin.h>
#include <avxvnniintrin.h>
#include <avx512fintrin.h>
#include <avx512bwintrin.h>
#include <avx512vnniintrin.h>
// clang-format on
#endif
#if defined(QARITH_PARTS_ONLY)
#undef QARITH_PARTS_ONLY
#undef _IMMINTRIN_H_INCLUDED
#endif
#define QARITH_X86_BEGIN(features) QARITH_TARGET_BEGIN(features)
#define QARITH_X86_END QARITH_TARGET_END
#endif
