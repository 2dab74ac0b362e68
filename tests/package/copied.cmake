include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)

file(COPY ${ROOT}/include DESTINATION ${WORK})
file(WRITE ${WORK}/empty.cpp "int main() {}\n")
run(${CXX} -std=c++20 -O2 empty.cpp -o empty.exe)

# The time is only printed, since it depends on the machine and its load.
run(${CMAKE_COMMAND} -E time
  ${CXX} -std=c++20 -O2 -Iinclude ${ROOT}/tests/package/consumer/main.cpp -o consumer.exe)
run(${WORK}/consumer.exe)

file(SIZE ${WORK}/empty.exe empty_size)
file(SIZE ${WORK}/consumer.exe consumer_size)
math(EXPR added "${consumer_size} - ${empty_size}")
message(STATUS "Calling all three operators adds ${added} bytes")
if(added GREATER_EQUAL 500000)
  message(FATAL_ERROR "That is not under 500 KB")
endif()
