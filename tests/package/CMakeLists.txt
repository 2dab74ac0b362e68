# Tests of qarith as others receive it. Each script builds in a folder of its own.
function(add_package_test name script)
  set(target qarith ${ARGN})
  list(GET target -1 target)
  add_test(NAME "package: ${name}" COMMAND ${CMAKE_COMMAND}
    -DROOT=${PROJECT_SOURCE_DIR} -DWORK=${CMAKE_CURRENT_BINARY_DIR}/${script}_${target} -DTARGET=${target}
    -DCXX=${CMAKE_CXX_COMPILER} -DGENERATOR=${CMAKE_GENERATOR} -DOPENMP=${OpenMP_CXX_FOUND}
    -DVERSION=${PROJECT_VERSION} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:qarith_compiled>
    -P ${CMAKE_CURRENT_SOURCE_DIR}/${script}.cmake)
  set_tests_properties("package: ${name}" PROPERTIES LABELS package)
endfunction()

add_package_test("BUILD_TESTING=OFF looks for no dependency" no_dependencies)
add_package_test("an installed copy is found by find_package" installed)
find_package(Git QUIET)
if(Git_FOUND)
  add_package_test("FetchContent from a git URL adds the library alone" fetched)
endif()

# Each of these builds the whole library again.
option(QARITH_TEST_COMPILED_PACKAGES "Also test qarith::compiled as others receive it" OFF)
if(QARITH_TEST_COMPILED_PACKAGES)
  add_package_test("qarith::compiled works from an installed copy" installed compiled)
  add_package_test("qarith::compiled works by FetchContent" fetched compiled)
else()
  qarith_skip_test("package: qarith::compiled needs QARITH_TEST_COMPILED_PACKAGES")
endif()

add_package_test("with separate compilation users include only standard C++" standard)
add_package_test("the manual's source of rows and epilogue join the driver" own_parts)
add_package_test("a copy of include/ needs no flags and adds under 500 KB" copied)
add_package_test("each header compiles alone" headers)
add_package_test("the headers compile after macros named I and min and max" macros)
add_package_test("a wrong type gives one compile error that names the rule" compile_errors)
add_package_test("without exceptions an error is printed and the program aborts" no_exceptions)
add_package_test("every symbol has the version in its name" symbols)

# GCC has no lifetimebound attribute.
find_program(QARITH_CLANG clang++-22)
if(QARITH_CLANG)
  block()
    set(CMAKE_CXX_COMPILER ${QARITH_CLANG})
    add_package_test("Clang warns about a view or an option that dangles" dangling)
  endblock()
else()
  qarith_skip_test("package: the warnings about dangling views need clang++-22")
endif()

# The longest starts first, so that it does not end by running alone.
set_tests_properties("package: each header compiles alone" PROPERTIES COST 100)
