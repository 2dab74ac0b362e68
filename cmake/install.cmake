# Installs the headers and the files that find_package(qarith) reads.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_DATADIR}/cmake/qarith)

install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

install(TARGETS qarith EXPORT qarith)
install(EXPORT qarith NAMESPACE qarith:: FILE qarithTargets.cmake DESTINATION ${package_dir})
install(FILES cmake/qarithConfig.cmake cmake/compiled.cmake cmake/qarith.cpp
  DESTINATION ${package_dir})

# Before version 1, each minor release may break programs.
write_basic_package_version_file(${PROJECT_BINARY_DIR}/qarithConfigVersion.cmake
  COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/qarithConfigVersion.cmake DESTINATION ${package_dir})
