// The only list of back ends.
#pragma once

#include "compiler.hpp"

// Beside `portable`, slowest first. Each name is an isa, a namespace and a field of cpu_features.
#if defined(QARITH_X86)
#define QARITH_BACKENDS(X) X(avx2) X(avx_vnni) X(avx512_vnni)
#elif defined(QARITH_ARM)
#define QARITH_BACKENDS(X) X(neon) X(neon_dot) X(neon_i8mm)
#else
#define QARITH_BACKENDS(X)
#endif

#define QARITH_LIST_ISA(name) , isa::name
