# cuarch_unity(<target>)
#
# Compiles the sources of each folder as one. Most of a source's time goes into the standard library's and
# nlohmann/json's templates, so this cuts the build and the lint to a fraction. The two sources that hold a
# whole header library stay apart. -DCUARCH_UNITY=OFF suits many cores, or many small edits.
option(CUARCH_UNITY "Compile the sources of each folder as one" ON)

function(cuarch_unity target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${CUARCH_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources EXCLUDE REGEX "/(toml_parse|command_line|embedded)\\.cpp$")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_property(SOURCE "${source}" PROPERTY UNITY_GROUP ${folder})
  endforeach()
endfunction()
