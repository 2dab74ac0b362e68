# ONNX's own node tests, in a program of their own because libonnx is optional.
set(QARITH_ONNX_NODE_TESTS /usr/share/libonnx-testdata/data/node CACHE PATH
  "A copy of ONNX's onnx/backend/test/data/node")
set(QARITH_EXTRA_ONNX_NODE_TESTS "" CACHE STRING "More such folders, from other ONNX releases")

# Every node test of these operators.
set(covered "^test_((de|dynamic)?quantizelinear|matmulinteger|qlinear(matmul|conv)|(basic_)?convinteger)")

if(NOT ONNX_FOUND OR NOT IS_DIRECTORY ${QARITH_ONNX_NODE_TESTS})
  qarith_skip_test("ONNX node tests: need libonnx and the folder QARITH_ONNX_NODE_TESTS")
  return()
endif()

add_executable(qarith_onnx_tests node_case.cpp node_test.cpp)
target_link_libraries(qarith_onnx_tests PRIVATE qarith_test_support
  $<IF:$<TARGET_EXISTS:ONNX::onnx_proto>,ONNX::onnx_proto,onnx_proto>)

foreach(folder IN LISTS QARITH_ONNX_NODE_TESTS QARITH_EXTRA_ONNX_NODE_TESTS)
  get_filename_component(source ${folder} NAME)
  file(GLOB cases RELATIVE ${folder} ${folder}/test_*)
  foreach(case IN LISTS cases)
    if(case MATCHES ${covered} AND NOT case MATCHES expanded)
      set(name "ONNX node tests: ${source}/${case}")
      add_test(NAME ${name} COMMAND qarith_onnx_tests)
      set_tests_properties(${name} PROPERTIES ENVIRONMENT QARITH_NODE_TEST=${folder}/${case})
    endif()
  endforeach()
endforeach()
