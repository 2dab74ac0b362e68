# Shared by the package tests, which are given ROOT, WORK, CXX, GENERATOR and TARGET.
cmake_minimum_required(VERSION 4.4)

file(REMOVE_RECURSE ${WORK})
file(MAKE_DIRECTORY ${WORK})

function(run)
  execute_process(COMMAND ${ARGN} WORKING_DIRECTORY ${WORK} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

function(configure source build)
  run(${CMAKE_COMMAND} -S ${source} -B ${build} -G ${GENERATOR} -DCMAKE_CXX_COMPILER=${CXX} ${ARGN})
endfunction()

function(run_consumer)
  configure(${ROOT}/tests/package/consumer consumer -DTARGET=${TARGET} -DCMAKE_BUILD_TYPE=Debug
    -DCMAKE_EXPORT_COMPILE_COMMANDS=ON ${ARGN})
  file(READ ${WORK}/consumer/compile_commands.json commands)
  if(NOT commands MATCHES "-O2[^\n]*qarith.cpp" OR commands MATCHES "-O2[^\n]*main.cpp")
    message(FATAL_ERROR "In a debug build, qarith::compiled alone must be optimised: ${commands}")
  endif()
  # The other tests link an optimised build of the library, which takes three times as long.
  run(${CMAKE_COMMAND} consumer -DQARITH_OPTIMISATION=-O0 --no-warn-unused-cli)
  run(${CMAKE_COMMAND} --build consumer --target run_consumer)
endfunction()
