# Defines qarith::compiled, in a source tree and in an installed package alike. It is built with the
# user's own compiler, and only if something links it.
if(NOT TARGET qarith::compiled)
  add_library(qarith_compiled STATIC EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/qarith.cpp)
  add_library(qarith::compiled ALIAS qarith_compiled)
  target_link_libraries(qarith_compiled PUBLIC qarith::qarith)
  target_compile_definitions(qarith_compiled PUBLIC QARITH_SEPARATE_COMPILATION)
  set(QARITH_OPTIMISATION -O2 CACHE STRING "The flag that qarith::compiled is optimised with")
  # This follows the build type's own flags, so it holds in a debug build too.
  target_compile_options(qarith_compiled PRIVATE
    $<$<STREQUAL:${CMAKE_CXX_COMPILER_FRONTEND_VARIANT},MSVC>:/clang:>${QARITH_OPTIMISATION})
  set_target_properties(qarith_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON)
endif()
