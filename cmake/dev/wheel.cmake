# What only the Python wheel needs. pyproject.toml sends the usual installation to the wheel's data folder,
# which pip unpacks under the environment's prefix, so bin/cuarch and share/cmake/cuarch lie as they always do.
if(NOT SKBUILD)
  return()
endif()

# scikit-build-core looks for the package inside the Python one, whose config file leads to the real one.
install(FILES "${PROJECT_BINARY_DIR}/share/cmake/cuarch/cuarchConfigVersion.cmake"
        DESTINATION "${SKBUILD_PLATLIB_DIR}/cuarch/cmake")

option(CUARCH_PORTABLE "Build for other machines, as scripts/wheel does" OFF)
if(CUARCH_PORTABLE)
  target_link_options(cuarch_base INTERFACE -static-libstdc++ -static-libgcc LINKER:--gc-sections,--as-needed)
  # The wheel stays under 5 MB. These libraries are half of the code, and little time is spent in them.
  foreach(folder IN ITEMS cli compile init install lock manifest packaging pick plan project release run trace)
    target_compile_options(cuarch_${folder} PRIVATE -Os)
  endforeach()
  # Its compiler writes its own folder into every program as a place to look for libraries.
  install(CODE [[file(RPATH_REMOVE FILE "${CMAKE_INSTALL_PREFIX}/bin/cuarch")]])
endif()
