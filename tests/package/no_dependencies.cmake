include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)

configure(${ROOT} build -DBUILD_TESTING=OFF --trace-redirect=${WORK}/trace.txt)

file(STRINGS ${WORK}/trace.txt searches REGEX "\\): +(find_package|FetchContent_Declare)\\(")
if(searches)
  message(FATAL_ERROR "The build looked for a dependency: ${searches}")
endif()
