# Builds and runs the main example with a compiler and CMake alone: cmake -P cmake/run_example.cmake
cmake_minimum_required(VERSION 4.4)

get_filename_component(root ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)
set(build ${root}/build-example)

# One program builds fastest from the headers, since it compiles only the operators that it calls.
execute_process(
  COMMAND ${CMAKE_COMMAND} -S ${root} -B ${build} -DBUILD_TESTING=OFF
    -DQARITH_EXAMPLE_LIBRARY=qarith::qarith -DCMAKE_CXX_FLAGS_RELEASE=-O2
  OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
execute_process(
  COMMAND ${CMAKE_COMMAND} --build ${build} --config Release --target run_quantized_matmul
  COMMAND_ERROR_IS_FATAL ANY)
