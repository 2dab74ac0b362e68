include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)

# A fresh repository, so that uncommitted edits and unpacked archives are tested too.
file(COPY ${ROOT}/CMakeLists.txt ${ROOT}/cmake ${ROOT}/examples ${ROOT}/include ${ROOT}/tests
  DESTINATION ${WORK}/origin)
set(git git -C origin -c user.name=test -c user.email=test@example.invalid -c commit.gpgsign=false)
run(${git} init --quiet --initial-branch=main)
run(${git} add .)
run(${git} commit --quiet --message snapshot)

run_consumer(-DQARITH_URL=file://${WORK}/origin -DBUILD_TESTING=ON)
