cmake_minimum_required(VERSION 4.4)

file(STRINGS include/qarith/version.hpp version REGEX "^#define QARITH_VERSION_")
list(TRANSFORM version REPLACE "^[^0-9]*([0-9]+).*" "\\1")
list(JOIN version . version)
project(qarith VERSION ${version} DESCRIPTION "Exact, fast quantized arithmetic" LANGUAGES CXX)

include(GNUInstallDirs)

add_library(qarith INTERFACE)
add_library(qarith::qarith ALIAS qarith)
target_compile_features(qarith INTERFACE cxx_std_20)
target_include_directories(qarith INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

# GCC for 64-bit Windows may spill AVX registers to a stack that is not aligned for them.
target_compile_options(qarith INTERFACE
  $<$<AND:$<PLATFORM_ID:Windows>,$<COMPILE_LANG_AND_ID:CXX,GNU>>:-Wa,-muse-unaligned-vector-move>)

include(cmake/compiled.cmake)

option(QARITH_INSTALL "Install the headers and the CMake package" ${PROJECT_IS_TOP_LEVEL})
if(QARITH_INSTALL)
  include(cmake/install.cmake)
endif()

# A parent project gets the two targets and nothing else, whatever its own BUILD_TESTING says.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

option(BUILD_TESTING "Build the tests, which need Catch2 and Boost.Multiprecision" ON)
option(QARITH_BUILD_EXAMPLES "Build the examples" ON)
include(cmake/build_settings.cmake)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
if(QARITH_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
