# A project of its own, so that the library's build never looks for ONNX Runtime. See ./run.
cmake_minimum_required(VERSION 4.4)
project(qarith_check_model LANGUAGES CXX)

find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_path(ORT_INCLUDE_DIR onnxruntime_cxx_api.h
          PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)
find_library(ORT_LIBRARY onnxruntime REQUIRED)

# The time goes to qarith::compiled, which is always optimised, and to ONNX Runtime. So the program
# itself is built for a short wait: without optimisation, and reading its large headers once.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE None)
endif()
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_subdirectory(../.. qarith EXCLUDE_FROM_ALL)
include(../../cmake/build_settings.cmake)

add_executable(check_model compare.cpp inference.cpp inputs.cpp leeway.cpp main.cpp node.cpp
               replay.cpp report.cpp runtime.cpp seeded.cpp tensor.cpp tensor_spec.cpp walk.cpp)
set_target_properties(check_model PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(check_model SYSTEM PRIVATE ${ORT_INCLUDE_DIR})
include(config_keys.cmake)
write_config_keys(${ORT_INCLUDE_DIR} ${PROJECT_BINARY_DIR}/generated/config_keys.inc)
target_include_directories(check_model PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(check_model PRIVATE qarith::compiled qarith_warnings CLI11::CLI11 fmt::fmt
                      onnx_proto ${ORT_LIBRARY})
# ONNX Runtime needs the C++ runtime that was installed beside it, if that is newer than the system's.
cmake_path(GET ORT_LIBRARY PARENT_PATH ort_libraries)
target_link_directories(check_model PRIVATE ${ort_libraries})

# test.py builds this.
add_library(mock_runtime MODULE EXCLUDE_FROM_ALL mock_runtime.cpp)
target_include_directories(mock_runtime SYSTEM PRIVATE ${ORT_INCLUDE_DIR})
target_link_libraries(mock_runtime PRIVATE qarith_warnings ${CMAKE_DL_LIBS})
