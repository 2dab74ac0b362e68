include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)

set(check ${CXX} -std=c++20 -fopenmp -I${ROOT}/include)
function(compile_alone header)
  message(STATUS ${header})
  # The second inclusion tests the guard.
  file(WRITE ${WORK}/alone.cpp "#include <${header}>\n#include <${header}>\n")
  run(${check} ${ARGN} -fsyntax-only alone.cpp)
endfunction()

# The standard headers take most of the time, so they are precompiled. That would hide a missing
# one, which the other package tests and the linter's build would still find. Kernel sources (.inl)
# are left out: they only have a meaning inside a back end.
set(standard "#if defined(__x86_64__)\n#include <immintrin.h>\n#endif\n")
foreach(name array atomic memory optional span stdexcept string vector)
  string(APPEND standard "#include <${name}>\n")
endforeach()
file(WRITE ${WORK}/standard.hpp "${standard}")
run(${check} -x c++-header standard.hpp -o standard.hpp.gch)

file(GLOB_RECURSE headers RELATIVE ${ROOT}/include ${ROOT}/include/*.hpp)
foreach(header IN LISTS headers)
  compile_alone(${header} -include standard.hpp)
endforeach()
