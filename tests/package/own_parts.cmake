include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)

file(READ ${ROOT}/docs/internals.md text)
string(REGEX MATCH "```c\\+\\+\n([^`]*)```" program "${text}")
file(WRITE ${WORK}/parts.cpp "${CMAKE_MATCH_1}")
run(${CXX} -std=c++20 -I${ROOT}/include parts.cpp -o parts.exe)
run(${WORK}/parts.exe)
