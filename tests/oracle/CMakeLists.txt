# Does not link qarith, so that including any of it here is a compile error.
add_library(qarith_oracle STATIC between_layers.cpp convolution.cpp imports.cpp layers.cpp
  operators.cpp rounding.cpp weights.cpp)
target_include_directories(qarith_oracle PUBLIC ..)
target_link_libraries(qarith_oracle PRIVATE qarith_multiprecision qarith_warnings)

# The oracle takes most of the suite's time and is not the code under test.
target_compile_options(qarith_oracle PRIVATE -O2 -fno-sanitize=all)

# The files that use Boost are compiled as one, so that its templates are compiled only once.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(qarith_oracle PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  set_source_files_properties(operators.cpp rounding.cpp weights.cpp PROPERTIES UNITY_GROUP exact)
endif()
