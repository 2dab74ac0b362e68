// Decides which files compile the library's own code: every file that calls it, or just one.
#pragma once

#include "../../version.hpp"

#if defined(QARITH_IMPLEMENTATION) && !defined(QARITH_SEPARATE_COMPILATION)
#define QARITH_SEPARATE_COMPILATION
#endif

// QARITH_ENTRIES names the namespace of the functions in entry.hpp. Unlike QARITH_BUILD, it must
// not depend on a file's compiler flags when one file compiles those functions for all the others.
#if defined(QARITH_SEPARATE_COMPILATION)
#define QARITH_ENTRIES compiled
#else
#define QARITH_ENTRIES QARITH_BUILD
#endif

// An audit's report holds standard containers, whose layout _GLIBCXX_DEBUG changes. The functions
// that pass one are in this namespace, so that a mix of the two layouts fails to link.
#if defined(_GLIBCXX_DEBUG)
#define QARITH_REPORT_ENTRIES built_with_GLIBCXX_DEBUG
#else
#define QARITH_REPORT_ENTRIES built_without_GLIBCXX_DEBUG
#endif

// Defined where this file sees the bodies of those functions, and not only their declarations.
#if defined(QARITH_IMPLEMENTATION) || !defined(QARITH_SEPARATE_COMPILATION)
#define QARITH_HAS_DEFINITIONS
#endif

// Follows the body of each such function. In the one file that compiles them for the others, it
// emits the form that handles every dtype.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name of a template
#if defined(QARITH_IMPLEMENTATION)
#define QARITH_EMIT(function) template decltype(function<>) function<>
#else
#define QARITH_EMIT(function) static_assert(true)
#endif
// NOLINTEND(bugprone-macro-parentheses)
