# cuarch_add_kernels(<target> [MODULE <module>])
# cuarch_add_kernels(<target> GROUP <group> [SOURCES <file>...])
#
# Adds to a target the sources of every built group of a module (by default, of the groups that name
# none), or of one group. SOURCES are further files of that group, such as generated or fetched ones; like
# its own, they are left out if the group is not built. Calls add up.
#
# From then on cuarch manages the target. Each CUDA source gets its planned flags and no other target
# flags, every source gets the module's defines, and <cuarch_plan.h> is on the include path.
function(cuarch_add_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MODULE;GROUP" "SOURCES")
  list(REMOVE_ITEM arg_KEYWORDS_MISSING_VALUES SOURCES)
  if(arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES OR (DEFINED arg_MODULE AND DEFINED arg_GROUP)
     OR (DEFINED arg_SOURCES AND NOT DEFINED arg_GROUP))
    message(FATAL_ERROR "cuarch_add_kernels() takes a target, and then `MODULE <module>` or "
      "`GROUP <group> [SOURCES <file>...]`. It was given: ${ARGV}")
  elseif(NOT TARGET ${target})
    message(FATAL_ERROR "cuarch_add_kernels(): there is no target `${target}`. Make it first, with "
      "add_library() or add_executable().")
  endif()
  _cuarch_plan(cuarch_add_kernels)

  get_property(earlier_plan TARGET ${target} PROPERTY _CUARCH_PLAN_DIR)
  if(NOT earlier_plan)
    set_property(TARGET ${target} PROPERTY _CUARCH_PLAN_DIR "${plan_dir}")
    target_include_directories(${target} PRIVATE "${plan_dir}/include")
    # By way of properties, CMake passes the text on without reading anything into it.
    target_compile_options(${target} PRIVATE
      "$<TARGET_PROPERTY:${target},_CUARCH_$<IF:$<COMPILE_LANGUAGE:CUDA>,CUDA,HOST>_DEFINES>")
  elseif(NOT earlier_plan STREQUAL plan_dir)
    message(FATAL_ERROR "cuarch_add_kernels(): ${target} already has kernels of another manifest. Give "
      "each manifest a target of its own.")
  endif()

  if(DEFINED arg_GROUP)
    set(selection "--group=${arg_GROUP}")
  elseif(DEFINED arg_MODULE)
    set(selection "--module=${arg_MODULE}")
  else()
    set(selection "--module=.")
  endif()
  foreach(source IN LISTS arg_SOURCES)
    get_filename_component(path "${source}" ABSOLUTE)
    get_filename_component(generated "${source}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
    if(NOT EXISTS "${path}")
      set(path "${generated}")
    endif()
    list(APPEND selection "--add-source=${arg_GROUP}=${path}")
  endforeach()
  set_property(TARGET ${target} APPEND PROPERTY _CUARCH_SELECTION ${selection})

  # All calls so far are planned together, since a source in two groups gets the targets of both.
  get_property(arguments GLOBAL PROPERTY "_CUARCH_ARGUMENTS_${plan_dir}")
  get_property(selection TARGET ${target} PROPERTY _CUARCH_SELECTION)
  list(APPEND arguments --sources ${selection})
  _cuarch_ask()
  set_property(TARGET ${target} PROPERTY _CUARCH_SCRIPT "${output}")

  get_property(present TARGET ${target} PROPERTY SOURCES)
  list(REMOVE_ITEM _cuarch_sources "" ${present})
  target_sources(${target} PRIVATE ${_cuarch_sources})
  # A new file that matches a pattern reconfigures the build.
  foreach(pattern IN LISTS _cuarch_patterns)
    if(pattern MATCHES "^(.*)/\\*\\*(.*/)?([^/]*)$")
      file(GLOB_RECURSE ignored CONFIGURE_DEPENDS "${CMAKE_MATCH_1}/*${CMAKE_MATCH_3}")
    else()
      file(GLOB ignored CONFIGURE_DEPENDS "${pattern}")
    endif()
  endforeach()
  _cuarch_finish_later(${target})
endfunction()
