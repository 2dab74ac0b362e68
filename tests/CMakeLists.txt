include(${PROJECT_SOURCE_DIR}/cmake/test_dependencies.cmake)

# The library is optimised whatever calls it. Optimising the tests too would cost far more time than
# it saved.
add_library(qarith_test_settings INTERFACE)
target_link_libraries(qarith_test_settings INTERFACE qarith::compiled qarith_warnings
  Threads::Threads)
target_compile_options(qarith_test_settings INTERFACE -O0)

# Tests compile while the library still does: only their linking waits for it.
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)

add_subdirectory(oracle)
add_subdirectory(support)

# Each Catch2 test case becomes a ctest entry. The pattern is what SKIP_TEST prints.
function(qarith_add_test_program name)
  add_library(${name}_objects OBJECT ${ARGN})
  target_link_libraries(${name}_objects PUBLIC qarith_test_support)
  target_precompile_headers(${name}_objects REUSE_FROM qarith_test_support)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${name}_objects)
  catch_discover_tests(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "SKIPPED:")
endfunction()

qarith_add_test_program(qarith_tests
  accumulators_test.cpp
  any_type_test.cpp
  audit_bias_test.cpp
  audit_binary_test.cpp
  audit_conv_test.cpp
  audit_evidence_test.cpp
  audit_layer_test.cpp
  audit_rounding_test.cpp
  audit_test.cpp
  backends_test.cpp
  bad_arguments_test.cpp
  between_layers_test.cpp
  blocked_elementwise_test.cpp
  blocked_layer_test.cpp
  calibration_test.cpp
  conv_test.cpp
  conv_usage_test.cpp
  elementwise_test.cpp
  enumerations_test.cpp
  gguf_quantizer_test.cpp
  golden/oracle_hashes_test.cpp
  import_gptq_test.cpp
  import_shapes_test.cpp
  import_test.cpp
  import_usage_test.cpp
  layer_test.cpp
  layer_usage_test.cpp
  layouts_test.cpp
  lifetimes_test.cpp
  matmul_test.cpp
  mdspan_test.cpp
  number_types_test.cpp
  oracle_test.cpp
  plain_range_test.cpp
  precision_test.cpp
  resources_test.cpp
  short_sums_test.cpp
  tiling_test.cpp
  true_result_test.cpp
  usage_test.cpp)

find_package(Eigen3 QUIET NO_MODULE)
if(Eigen3_FOUND)
  target_sources(qarith_tests_objects PRIVATE eigen_test.cpp)
  target_link_libraries(qarith_tests_objects PRIVATE Eigen3::Eigen)
else()
  qarith_skip_test("Eigen: its types need its headers")
endif()

# Programs of their own: one is built with ThreadSanitizer too, and the other needs OpenMP.
qarith_add_test_program(qarith_thread_tests threads_test.cpp)
find_package(OpenMP QUIET)
if(OpenMP_CXX_FOUND)
  qarith_add_test_program(qarith_openmp_tests openmp_test.cpp)
  target_link_libraries(qarith_openmp_tests_objects PUBLIC OpenMP::OpenMP_CXX)
  set_target_properties(qarith_openmp_tests_objects PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
else()
  qarith_skip_test("OpenMP: the executor needs a compiler that has it")
endif()

add_executable(qarith_golden golden/golden.cpp)
target_include_directories(qarith_golden PRIVATE .)
target_link_libraries(qarith_golden PRIVATE qarith_test_settings)
add_test(NAME "golden hashes: hold on every back end and thread count and floating-point mode"
  COMMAND qarith_golden)

add_executable(qarith_exit exit_test.cpp)
target_link_libraries(qarith_exit PRIVATE qarith_test_settings)
add_test(NAME "exit: layers run from static and thread-local destructors" COMMAND qarith_exit)

option(QARITH_EXTENDED_TESTS "Add the checks that take minutes" OFF)
if(QARITH_EXTENDED_TESTS)
  add_subdirectory(extended)
endif()

# The examples are many and short, so they share one reading of the headers.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(qarith_example_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_link_libraries(qarith_example_headers PRIVATE qarith::compiled qarith_warnings)
target_precompile_headers(qarith_example_headers PRIVATE <qarith/qarith.hpp> <algorithm> <iostream>
  <random>)

add_subdirectory(docs)
add_subdirectory(onnx)
if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(package)
endif()
