cuarch_library(trace USES run APART preload)

# stand_in/paths_library.cpp holds it with `.incbin`.
set(folder "${CMAKE_CURRENT_BINARY_DIR}/preload")
set_target_properties(cuarch_paths PROPERTIES LIBRARY_OUTPUT_DIRECTORY "$<1:${folder}>")
add_dependencies(cuarch_trace cuarch_paths)
set_source_files_properties(stand_in/paths_library.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_DEFINITIONS CUARCH_STAND_INS="${folder}" OBJECT_DEPENDS "${folder}/libcuarch_paths.so")
