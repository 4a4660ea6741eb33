# A manifest is planned once in each configure run, when it is first needed. `plan_dir` is its folder in the
# build tree, which has include/cuarch_plan.h, and the start of the names of the global properties that keep
# the program's answers. So a call of a public function costs no process, however many calls there are.

# Leaves a file untouched if it already holds `content`, so that nothing is rebuilt for it.
function(_cuarch_write path content)
  file(WRITE "${path}.new" "${content}")
  file(COPY_FILE "${path}.new" "${path}" ONLY_IF_DIFFERENT)
  file(REMOVE "${path}.new")
endfunction()

# Runs `cuarch <arguments> --format cmake` and evaluates its output in the caller's scope.
macro(_cuarch_ask)
  _cuarch_run(${arguments} --format cmake)
  _cuarch_require_success()
  cmake_language(EVAL CODE "${output}")
endmacro()

# Keeps the `_cuarch_NAME/KEY` variables of the last answer.
function(_cuarch_keep_answers)
  get_cmake_property(names VARIABLES)
  list(FILTER names INCLUDE REGEX "^_cuarch_.*/")
  foreach(name IN LISTS names)
    set_property(GLOBAL PROPERTY "${plan_dir}/${name}" "${${name}}")
  endforeach()
endfunction()

# Asks again about the plan in `plan_dir`, with more arguments.
function(_cuarch_ask_more)
  get_property(arguments GLOBAL PROPERTY "_CUARCH_ARGUMENTS_${plan_dir}")
  list(APPEND arguments ${ARGN})
  _cuarch_ask()
  _cuarch_keep_answers()
endfunction()

# Stops unless the plan has this group or module, as its `key` tells. The program says so, with a suggestion.
function(_cuarch_require_known kind name key)
  get_property(is_known GLOBAL PROPERTY "${plan_dir}/_cuarch_${name}/${key}" SET)
  if(NOT is_known)
    _cuarch_ask_more("--${kind}=${name}")
  endif()
endfunction()

# Sets `files` to those of a group. One listing serves all groups; the end of the configure run makes up for
# any file that the project generates or removes after it.
function(_cuarch_files_of group)
  set(key "${plan_dir}/_cuarch_${group}/FILES")
  # The second question is asked only to stop with the reason.
  foreach(selection IN ITEMS "" "--group=${group}")
    get_property(is_listed GLOBAL PROPERTY "${key}" SET)
    if(NOT is_listed)
      _cuarch_ask_more(--sources ${selection})
    endif()
  endforeach()
  get_property(files GLOBAL PROPERTY "${key}")
  set(files "${files}" PARENT_SCOPE)
endfunction()

# Sets `plan_dir` to the folder of the plan that applies in this directory. `caller` is for messages.
function(_cuarch_plan caller)
  if(NOT CMAKE_CUDA_COMPILER_LOADED)
    message(FATAL_ERROR "${caller}() plans for the CUDA compiler, which isn't known yet. Call it after "
      "project(... LANGUAGES CUDA), enable_language(CUDA) or find_package(Torch).")
  elseif(NOT CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA")
    message(FATAL_ERROR "cuarch plans for nvcc, and the CUDA compiler here is ${CMAKE_CUDA_COMPILER_ID}. "
      "Set CMAKE_CUDA_COMPILER to an nvcc.")
  endif()
  get_property(plan_dir DIRECTORY PROPERTY "_CUARCH_PLAN_DIR_${CUARCH_MANIFEST}")
  if(plan_dir)
    return(PROPAGATE plan_dir)
  endif()

  _cuarch_plan_arguments("${CMAKE_CUDA_COMPILER}")
  # Only the manifest knows the variables that set its options. A plan that fails without them may do with them.
  _cuarch_run(${arguments} --format cmake)
  cmake_language(EVAL CODE "${output}")
  if(_cuarch_option_variables)
    _cuarch_record_environment(${_cuarch_option_variables})
    foreach(variable IN LISTS _cuarch_option_variables)
      _cuarch_pass_variable(${variable} "${${variable}}")
    endforeach()
    _cuarch_ask()
  endif()
  _cuarch_require_success()

  list(GET _cuarch_inputs 0 manifest)
  file(RELATIVE_PATH id "${CMAKE_SOURCE_DIR}" "${manifest}")
  string(MAKE_C_IDENTIFIER "${id}" id)
  set(plan_dir "${CMAKE_BINARY_DIR}/cuarch-plans/${id}")
  set_property(DIRECTORY PROPERTY "_CUARCH_PLAN_DIR_${CUARCH_MANIFEST}" "${plan_dir}")
  get_property(is_planned GLOBAL PROPERTY "_CUARCH_ARGUMENTS_${plan_dir}" SET)
  if(NOT is_planned)
    _cuarch_pass_variable(_CUARCH_COMPILER_IS_CHECKED TRUE)
    set_property(GLOBAL PROPERTY "_CUARCH_ARGUMENTS_${plan_dir}" "${arguments}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${_cuarch_inputs})
    _cuarch_keep_answers()
    message(STATUS "cuarch: ${_cuarch_summary}")
    if(messages)
      message(NOTICE "${messages}\n")
    endif()
    # The header is no part of the script, since CMake reads a quoted text in quadratic time.
    _cuarch_run(${arguments} --format header)
    _cuarch_require_success()
    _cuarch_write("${plan_dir}/include/cuarch_plan.h" "${output}")
  endif()
  return(PROPAGATE plan_dir)
endfunction()
