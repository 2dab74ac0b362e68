include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)

configure(${ROOT} build -DBUILD_TESTING=OFF)
run(${CMAKE_COMMAND} --install build --prefix ${WORK}/staged)

# Package managers move what was installed, so no absolute path may be recorded in it.
file(RENAME ${WORK}/staged ${WORK}/prefix)
run_consumer(-DCMAKE_PREFIX_PATH=${WORK}/prefix)
