add_library(qarith_test_support STATIC
  allocation_count.cpp
  checked_calibration.cpp
  checked_conv.cpp
  checked_elementwise.cpp
  checked_layers.cpp
  checked_matmul.cpp
  comparison.cpp
  guarded_memory.cpp
  layout.cpp
  random.cpp
  threads.cpp)
target_link_libraries(qarith_test_support PUBLIC qarith_test_settings qarith_oracle)
target_precompile_headers(qarith_test_support PRIVATE catch.hpp <qarith/qarith.hpp> <algorithm>
  <cmath> <functional> <numeric> <random> <thread>)

# These loop over every element of every operand, so optimising them pays.
set_source_files_properties(comparison.cpp guarded_memory.cpp layout.cpp random.cpp PROPERTIES
  COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)

# Version 2 of Catch2 is a header. Its prebuilt main is optional, and suits the host alone.
if(NOT TARGET Catch2::Catch2WithMain OR (CMAKE_CROSSCOMPILING AND Catch2_VERSION MATCHES "^2"))
  file(CONFIGURE OUTPUT catch_main.cpp
    CONTENT "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n")
  target_sources(qarith_test_support PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/catch_main.cpp)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/catch_main.cpp PROPERTIES
    SKIP_PRECOMPILE_HEADERS ON)
  target_link_libraries(qarith_test_support PUBLIC Catch2::Catch2)
else()
  target_link_libraries(qarith_test_support PUBLIC Catch2::Catch2WithMain)
endif()
if(Catch2_VERSION MATCHES "^2")
  target_compile_definitions(qarith_test_support PUBLIC QARITH_TEST_CATCH2_V2)
endif()
