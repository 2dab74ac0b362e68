# Checks that take minutes. They are configured with -DQARITH_EXTENDED_TESTS=ON: see ./run.
qarith_add_test_program(qarith_all_floats all_floats_test.cpp)
# This lets the reference vectorise.
target_compile_options(qarith_all_floats_objects PRIVATE -fno-trapping-math)
set_source_files_properties(all_floats_test.cpp PROPERTIES COMPILE_OPTIONS -O3
  SKIP_PRECOMPILE_HEADERS ON)

# Loosens one bound in a copy of the headers, and requires a wrong accumulator from the tests.
function(add_mutation name file from to)
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/${name})
  file(COPY ${PROJECT_SOURCE_DIR}/include DESTINATION ${copy})
  file(READ ${PROJECT_SOURCE_DIR}/include/qarith/detail/kernels/avx2/${file} text)
  string(REPLACE "${from}" "${to}" loosened "${text}")
  if(loosened STREQUAL text)
    message(FATAL_ERROR "${file} no longer holds '${from}'")
  endif()
  file(WRITE ${copy}/include/qarith/detail/kernels/avx2/${file} "${loosened}")
  add_executable(loosened_${name} ../short_sums_test.cpp
    ${PROJECT_SOURCE_DIR}/cmake/qarith.cpp)
  target_include_directories(loosened_${name} BEFORE PRIVATE ${copy}/include)
  target_link_libraries(loosened_${name} PRIVATE qarith_test_support)
  add_test(NAME "loosened bound: ${to} gives a wrong accumulator" COMMAND loosened_${name})
  set_tests_properties("loosened bound: ${to} gives a wrong accumulator" PROPERTIES
    PASS_REGULAR_EXPRESSION "comparison.cpp:[0-9]+: FAILED" SKIP_REGULAR_EXPRESSION "SKIPPED:")
endfunction()

option(QARITH_MUTATION_TESTS "Build the library again for each loosened bound" ON)
if(QARITH_MUTATION_TESTS AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_mutation(code short_sum_proof.inl "pair_energy = 127 * 127 - 1" "pair_energy = 127 * 127")
  add_mutation(pair short_sum_proof.inl "largest_pair = 128" "largest_pair = 129")
  add_mutation(lane short_sum_limits.inl "largest_lane = INT16_MAX" "largest_lane = 32768")
  add_mutation(unmeasured short_sum_limits.inl "excess_for(128 * 128" "excess_for(127 * 128")
  add_mutation(rounding short_sum_limits.inl "+= multiply_add_byte_pairs(size, -size)"
    "+= (multiply_add_byte_pairs(size, -size) + 31)")
endif()

if(CMAKE_CXX_COMPILER_ID MATCHES Clang)
  add_executable(qarith_fuzz fuzz.cpp)
  set(fuzzing -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(qarith_fuzz PRIVATE -O1 -g1 ${fuzzing})
  target_link_options(qarith_fuzz PRIVATE ${fuzzing})
  target_link_libraries(qarith_fuzz PRIVATE qarith::qarith qarith_oracle qarith_warnings)
  add_test(NAME "fuzz: ten minutes against the oracle"
    COMMAND qarith_fuzz -max_total_time=600 -max_len=1024 -len_control=0)
else()
  qarith_skip_test("fuzz: libFuzzer needs Clang")
endif()
