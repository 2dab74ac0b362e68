include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)

# Macros are expanded, but the standard headers are replaced by empty ones, so that only qarith's own
# text is left.
file(GLOB_RECURSE headers ${ROOT}/include/*.hpp)
foreach(header IN LISTS headers)
  file(STRINGS ${header} lines REGEX "^#include <[a-z_]+>")
  list(TRANSFORM lines REPLACE ".*<(.*)>.*" "${WORK}/empty/\\1")
  foreach(stub IN LISTS lines)
    file(WRITE ${stub} "")
  endforeach()
endforeach()
execute_process(COMMAND ${CXX} -std=c++20 -O2 -E -P -nostdinc -Iempty -DQARITH_SEPARATE_COMPILATION
  -x c++ ${ROOT}/include/qarith/qarith.hpp
  WORKING_DIRECTORY ${WORK} OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)

# Clang 14 has a fault that this builtin avoids.
string(REPLACE "__builtin_is_constant_evaluated" "" text "${text}")
string(REGEX MATCHALL "[^a-z_](asm|__[a-z]+|_mm|#pragma)[^\n]*" extensions "${text}")
if(extensions OR NOT text MATCHES "class linear")
  message(FATAL_ERROR "Not standard: ${extensions}")
endif()
