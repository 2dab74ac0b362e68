# A project of its own, so that the library's build never looks for the peers. See ./run.
cmake_minimum_required(VERSION 4.4)
project(qarith_benchmarks LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(benchmark REQUIRED)
find_package(CLI11 REQUIRED)
find_package(dnnl REQUIRED)
find_package(fmt REQUIRED)
find_package(OpenMP REQUIRED)
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_path(ORT_INCLUDE_DIR onnxruntime_cxx_api.h
          PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED)

# The program loads ONNX Runtime's library from the wheel that ./run unpacks before a run.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS requirements.txt)
file(STRINGS requirements.txt ort_requirement REGEX "^onnxruntime==")
string(REPLACE "onnxruntime==" "" ort_version ${ort_requirement})
cmake_path(SET ort_dir NORMALIZE ${CMAKE_BINARY_DIR}/../onnxruntime-${ort_version}/onnxruntime/capi)
set_source_files_properties(peers/ort_library.cpp PROPERTIES COMPILE_DEFINITIONS
                            ORT_LIBRARY_PATH="${ort_dir}/libonnxruntime.so.${ort_version}")

# ExecuTorch's package has a current XNNPACK, with the cpuinfo and pthreadpool that it needs. ./run
# gets it only before a run.
cmake_path(SET executorch_dir NORMALIZE ${CMAKE_BINARY_DIR}/../executorch/executorch/lib)

# A user's ordinary build: no -march, so the back end is chosen at run time.
# The references must not fuse a multiply and an add on CPUs where compilers do so by default.
add_compile_options(-O2 -ffp-contract=off -Wall -Wextra -Wconversion)
# The flag, not the imported target: that names the system's libgomp, and oneDNN brings its own.
add_compile_options(${OpenMP_CXX_FLAGS})
add_link_options(${OpenMP_CXX_FLAGS})
link_libraries(fmt::fmt)
include_directories(.)

# ./run builds llama.cpp only before a run, so here its libraries need not exist yet.
cmake_path(SET llama_dir NORMALIZE ${CMAKE_BINARY_DIR}/../llama)
add_library(ggml_cpu OBJECT peers/ggml_cpu.cpp)
target_compile_definitions(ggml_cpu PRIVATE GGML_LIBRARY_DIR="${llama_dir}/build/bin")
target_include_directories(ggml_cpu SYSTEM PUBLIC ${llama_dir}/source/include
                           ${llama_dir}/source/ggml/include)
target_link_directories(ggml_cpu PUBLIC ${llama_dir}/build/bin)
target_link_libraries(ggml_cpu PUBLIC ggml ggml-base)

# Only subject/ and model/ can see qarith, and a change to the kernels rebuilds only
# qarith::compiled.
set(QARITH_CHECKOUT ${CMAKE_SOURCE_DIR}/.. CACHE PATH "The checkout of qarith to measure")
add_subdirectory(${QARITH_CHECKOUT} qarith EXCLUDE_FROM_ALL)
file(GLOB subject_sources CONFIGURE_DEPENDS subject/*.cpp)
add_library(subject OBJECT ${subject_sources})
target_link_libraries(subject PRIVATE qarith::compiled)

file(GLOB sources CONFIGURE_DEPENDS data/*.cpp harness/*.cpp peers/*.cpp suites/*.cpp)
list(FILTER sources EXCLUDE REGEX "/ggml_cpu.cpp$")
add_executable(qarith_benchmark main.cpp ${sources})
target_include_directories(qarith_benchmark SYSTEM PRIVATE ${ORT_INCLUDE_DIR})
target_compile_definitions(qarith_benchmark PRIVATE ORT_API_MANUAL_INIT)
target_link_libraries(qarith_benchmark PRIVATE subject benchmark::benchmark CLI11::CLI11
                      DNNL::dnnl ggml_cpu onnx_proto ${CMAKE_DL_LIBS} executorch_backend_xnnpack
                      executorch_threadpool)
# The peers need the C++ runtime that was installed beside them, which is newer than the system's.
cmake_path(SET peer_libraries NORMALIZE ${CMAKE_BINARY_DIR}/../peers/lib)
target_link_directories(qarith_benchmark PRIVATE ${peer_libraries} ${executorch_dir})
# The references are plain loops over large data, and GCC vectorises them only at -O3.
set_source_files_properties(data/product.cpp PROPERTIES COMPILE_OPTIONS -O3)

add_executable(qarith_model model/main.cpp model/decoder.cpp model/libllama.cpp
               model/speed_report.cpp model/timing.cpp data/tensor.cpp)
target_link_libraries(qarith_model PRIVATE qarith::compiled CLI11::CLI11 cpuinfo ggml_cpu llama)
# Like ggml's, the model's float kernels are built for each width of vector.
function(add_float_kernels name x86_level)
  add_library(${name} OBJECT model/floats.cpp)
  target_compile_definitions(${name} PRIVATE KERNELS=${name})
  target_compile_options(${name} PRIVATE -O3 -ffp-contract=fast)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_compile_options(${name} PRIVATE -march=${x86_level})
  endif()
  target_link_libraries(qarith_model PRIVATE ${name})
endfunction()
add_float_kernels(narrow_kernels x86-64-v3)
add_float_kernels(wide_kernels x86-64-v4)
