# Compiles and runs the C++ in the manual. The blocks of one page follow each other in one function.
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})

set(bodies "")
foreach(page IN LISTS pages)
  file(READ ${page} text)
  string(APPEND bodies "  {\n")
  while(text MATCHES "```cpp\n([^`]*)```(.*)")
    set(text "${CMAKE_MATCH_2}")
    string(REGEX REPLACE "#include [^\n]*" "" block "${CMAKE_MATCH_1}")
    string(APPEND bodies "${block}")
  endwhile()
  string(APPEND bodies "  }\n")
endforeach()

file(CONFIGURE OUTPUT manual.cpp @ONLY CONTENT "#undef NDEBUG
#include <cassert>
#include <iostream>
#include <qarith/qarith.hpp>
#include <vector>

int main() {
@bodies@}
")
add_executable(qarith_manual ${CMAKE_CURRENT_BINARY_DIR}/manual.cpp)
target_link_libraries(qarith_manual PRIVATE qarith_test_settings)
add_test(NAME "manual: its code compiles and its assertions hold" COMMAND qarith_manual)
