# scikit-build-core searches Python packages, and the CMake package lies beside the program, under the
# environment's prefix. This file leads from the one to the other.
set(_cuarch_prefix "${CMAKE_CURRENT_LIST_DIR}/..")
foreach(_cuarch_level RANGE 1 4)
  get_filename_component(_cuarch_prefix "${_cuarch_prefix}/.." ABSOLUTE)
  if(EXISTS "${_cuarch_prefix}/share/cmake/cuarch/cuarchConfig.cmake")
    include("${_cuarch_prefix}/share/cmake/cuarch/cuarchConfig.cmake")
    return()
  endif()
endforeach()
set(cuarch_FOUND FALSE)
set(cuarch_NOT_FOUND_MESSAGE "share/cmake/cuarch is missing from this Python environment: install cuarch again.")
