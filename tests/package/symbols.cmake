include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)

# Mangled names give each namespace its length, so "6qarith" must be followed by the version's.
execute_process(COMMAND ${NM} ${LIBRARY} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REPLACE "." "_" release "v${VERSION}")
string(LENGTH ${release} length)
string(REPLACE "6qarith${length}${release}" "versioned" symbols "${symbols}")
if(symbols MATCHES "[^\n]*6qarith[^\n]*" OR NOT symbols MATCHES versioned)
  message(FATAL_ERROR "A symbol is outside qarith::${release}: ${CMAKE_MATCH_0}")
endif()
