# Finds what the tests need. A pinned release is downloaded only where no package is installed.
include(FetchContent)

find_package(Catch2 QUIET)
if(NOT Catch2_FOUND OR Catch2_VERSION VERSION_LESS 2.13)
  FetchContent_Declare(Catch2
    GIT_REPOSITORY https://github.com/catchorg/Catch2.git GIT_TAG v3.16.0 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(Catch2)
  list(APPEND CMAKE_MODULE_PATH ${catch2_SOURCE_DIR}/extras)
else()
  list(APPEND CMAKE_MODULE_PATH ${Catch2_DIR})
endif()
include(Catch)

add_library(qarith_multiprecision INTERFACE)
find_path(QARITH_BOOST_INCLUDE_DIR boost/multiprecision/cpp_int.hpp)
if(QARITH_BOOST_INCLUDE_DIR)
  target_include_directories(qarith_multiprecision SYSTEM INTERFACE ${QARITH_BOOST_INCLUDE_DIR})
else()
  # Standalone Multiprecision needs Boost.Config alone. Naming a SOURCE_SUBDIR without a
  # CMakeLists.txt takes the headers and leaves Boost's own build out.
  foreach(library config multiprecision)
    FetchContent_Declare(boost_${library}
      GIT_REPOSITORY https://github.com/boostorg/${library}.git GIT_TAG boost-1.91.0 GIT_SHALLOW ON
      SOURCE_SUBDIR include)
    FetchContent_MakeAvailable(boost_${library})
    target_include_directories(qarith_multiprecision SYSTEM INTERFACE
      ${boost_${library}_SOURCE_DIR}/include)
  endforeach()
  target_compile_definitions(qarith_multiprecision INTERFACE BOOST_MP_STANDALONE)
endif()

# Optional, and never downloaded: ONNX and Protobuf take far longer to build than all of qarith.
find_package(Protobuf QUIET)
if(Protobuf_FOUND)
  find_package(ONNX QUIET)
endif()

find_package(Threads REQUIRED)
