include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)

# <complex.h> defines I in GNU modes, and <windows.h> defines min and max. Not every standard library
# survives those two, so the standard headers that qarith uses come before them.
file(GLOB_RECURSE headers ${ROOT}/include/*.hpp)
set(includes)
foreach(header IN LISTS headers)
  file(STRINGS ${header} lines REGEX "^#include <[a-z_]+>")
  list(APPEND includes ${lines})
endforeach()
list(REMOVE_DUPLICATES includes)
list(JOIN includes "\n" includes)

file(WRITE ${WORK}/macros.hpp "${includes}
#include <complex.h>
#ifndef I
#define I _Complex_I
#endif
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
")
run(${CXX} -std=gnu++20 -fsyntax-only -include macros.hpp -I${ROOT}/include
  ${ROOT}/tests/package/consumer/main.cpp)
