# A manifest is planned once in each configure run, when it is first needed. Its plan is kept in a folder
# of the build tree: plan.cmake, which sets `_cuarch_*` variables, and include/cuarch_plan.h.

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
    set_property(GLOBAL PROPERTY "_CUARCH_ARGUMENTS_${plan_dir}" "${arguments}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${_cuarch_inputs})
    _cuarch_write("${plan_dir}/include/cuarch_plan.h" "${_cuarch_header}")
    # The header's text is most of the script, and is not needed again.
    string(FIND "${output}" "set(_cuarch_header " header_start)
    string(SUBSTRING "${output}" 0 ${header_start} output)
    file(WRITE "${plan_dir}/plan.cmake" "${output}")
    message(STATUS "cuarch: ${_cuarch_summary}")
    if(messages)
      message(NOTICE "${messages}\n")
    endif()
  endif()
  return(PROPAGATE plan_dir)
endfunction()
