# Each example is one file that checks its own result. The target run_<name> builds and runs it.
set(examples
  dot_product
  quantized_matmul)

foreach(example IN LISTS examples)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE qarith::qarith qarith_warnings)
  add_custom_target(run_${example} COMMAND ${example} USES_TERMINAL)
  add_test(NAME "example: ${example}" COMMAND ${example})
endforeach()
