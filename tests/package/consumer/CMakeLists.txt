# A user's project. It names no C++ standard: the target must bring its own.
cmake_minimum_required(VERSION 4.4)
project(consumer LANGUAGES CXX)

if(QARITH_URL)
  include(FetchContent)
  FetchContent_Declare(qarith GIT_REPOSITORY ${QARITH_URL} GIT_TAG main)
  FetchContent_MakeAvailable(qarith)

  get_directory_property(extras DIRECTORY ${qarith_SOURCE_DIR} SUBDIRECTORIES)
  if(extras)
    message(FATAL_ERROR "As a subproject, qarith added ${extras}")
  endif()
else()
  foreach(incompatible 0.1 0.2)
    find_package(qarith ${incompatible} QUIET)
    if(qarith_FOUND)
      message(FATAL_ERROR "Version ${qarith_VERSION} was accepted as ${incompatible}")
    endif()
  endforeach()
  find_package(qarith 0.3 REQUIRED)
  find_package(qarith REQUIRED) # as a second part of a project may
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE qarith::${TARGET})
add_custom_target(run_consumer COMMAND consumer)
