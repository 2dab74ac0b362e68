# How the project's own programs are compiled. None of this reaches users of qarith::qarith.

option(QARITH_WARNINGS_AS_ERRORS "Fail the build of tests and examples on a warning" OFF)

get_property(multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(NOT multi_config AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# Cross compilers lag behind, and the Arm back ends and Windows are tested through them.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16
   AND NOT CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "qarith's own build needs GCC 16, not ${CMAKE_CXX_COMPILER_VERSION}")
endif()

# The headers stay valid C++20, which the package and platform tests check.
if(NOT CMAKE_CXX_STANDARD)
  set(CMAKE_CXX_STANDARD 23)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_library(qarith_warnings INTERFACE)
target_compile_options(qarith_warnings INTERFACE
  -Wall -Wextra -Wpedantic -Wconversion -Wshadow
  $<$<BOOL:${QARITH_WARNINGS_AS_ERRORS}>:-Werror>)
target_link_libraries(qarith_compiled PRIVATE qarith_warnings)

# Large buffers belong in scratch memory: WebAssembly's whole stack is 64 KiB, and musl's is 128.
if(QARITH_OPTIMISATION STREQUAL -O2)
  target_compile_options(qarith_compiled PRIVATE -Wframe-larger-than=24576)
endif()

# A ctest entry that says what could not run here.
function(qarith_skip_test name)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo SKIPPED)
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION SKIPPED)
endfunction()
