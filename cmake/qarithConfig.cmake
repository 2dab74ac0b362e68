# What find_package(qarith) reads. There is no dependency to look for.
include(${CMAKE_CURRENT_LIST_DIR}/qarithTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/compiled.cmake)
