include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)

file(WRITE ${WORK}/bad.cpp "#include <qarith/encoding.hpp>
int main(int argc, char**) { return qarith::encoding<std::int8_t>(1, 127 + argc).zero_point(); }")
run(${CXX} -std=c++20 -fno-exceptions -I${ROOT}/include bad.cpp -o bad.exe)
execute_process(COMMAND ${WORK}/bad.exe RESULT_VARIABLE result ERROR_VARIABLE output)
if(NOT result MATCHES "[Aa]bort" OR NOT output MATCHES "qarith: encoding: zero point 128")
  message(FATAL_ERROR "It ended with '${result}' and printed '${output}'")
endif()
