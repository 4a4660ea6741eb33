# Lays the build tree out like an installation (bin/cuarch, share/cmake/cuarch), and installs the same.

include(CMakePackageConfigHelpers)
set(package_dir share/cmake/cuarch)
file(GLOB package_files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/cmake" cmake/*.cmake cmake/internal/*.cmake)
foreach(name IN LISTS package_files)
  configure_file("cmake/${name}" "${package_dir}/${name}" COPYONLY)
endforeach()
# Every release keeps what the ones before it offered.
write_basic_package_version_file("${PROJECT_BINARY_DIR}/${package_dir}/cuarchConfigVersion.cmake"
  COMPATIBILITY AnyNewerVersion ARCH_INDEPENDENT)

install(TARGETS cuarch RUNTIME DESTINATION bin)
install(DIRECTORY "${PROJECT_BINARY_DIR}/${package_dir}/" DESTINATION ${package_dir})
