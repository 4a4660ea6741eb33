# cuarch_init()
#
# Optional. Call it before CUDA is enabled and before Torch is found.
#
# CMake's compiler test dies on a CMAKE_CUDA_ARCHITECTURES that the toolkit can't build, and Torch stops on
# spellings that it doesn't know, both before a later call could help. This records the user's lists, and
# hands those two the same lists fitted to the toolkit, in spellings that they take. Targets that cuarch
# doesn't manage are built for those. It also reports a host compiler that nvcc will refuse.
function(cuarch_init)
  if(ARGC GREATER 0)
    message(FATAL_ERROR "cuarch_init() takes no arguments. To name a manifest, set CUARCH_MANIFEST.")
  endif()
  set(replaced "")
  # The compiler that CMake is going to choose.
  if(CMAKE_CUDA_COMPILER)
    list(GET CMAKE_CUDA_COMPILER 0 _cuarch_nvcc)
  elseif(NOT "$ENV{CUDACXX}" STREQUAL "")
    get_filename_component(_cuarch_nvcc "$ENV{CUDACXX}" PROGRAM PROGRAM_ARGS ignored)
  else()
    find_program(_cuarch_nvcc nvcc NO_CACHE PATHS ENV CUDA_PATH ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
  endif()
  if(NOT _cuarch_nvcc)
    return()
  endif()

  if(NOT CMAKE_CUDA_COMPILER_LOADED)
    # Only a warning, since this build may never enable CUDA.
    _cuarch_plan_arguments("${_cuarch_nvcc}")
    _cuarch_run(${arguments})
    if(messages MATCHES "error: (the host compiler [^\n]*)\n *(hint: [^\n]*)")
      message(WARNING "cuarch: host-compiler-too-new: ${CMAKE_MATCH_1}\n${CMAKE_MATCH_2}")
    endif()
  endif()
  _cuarch_record_environment(CUARCH_ARCHS TORCH_CUDA_ARCH_LIST CUDAARCHS CUARCH_VARIANT)
  _cuarch_stand_in(CMAKE_CUDA_ARCHITECTURES CUDAARCHS cmake)
  _cuarch_stand_in(TORCH_CUDA_ARCH_LIST TORCH_CUDA_ARCH_LIST torch)
  return(PROPAGATE ${replaced})
endfunction()

# Replaces a list that the user set, as a variable or in the environment. Adds its name to `replaced`.
function(_cuarch_stand_in variable environment_name spelling)
  _cuarch_user_list(${variable} name original)
  set(asked "${original}")
  if(asked STREQUAL "")
    set(asked "$CACHE{_CUARCH_ENV_${environment_name}}")
  endif()
  string(REPLACE ";" " " asked "${asked}")
  string(STRIP "${asked}" asked)
  if(asked STREQUAL "")
    # Torch takes an empty list for a list.
    unset(ENV{${environment_name}})
    return()
  endif()

  _cuarch_run(archs "--nvcc=${_cuarch_nvcc}" --to ${spelling} -- "${asked}")
  if(NOT status EQUAL 0)
    # If this list wins, the plan reports what is wrong with it. Until then, any GPU will do.
    _cuarch_run(archs "--nvcc=${_cuarch_nvcc}" --to ${spelling} 8.0)
  endif()
  string(STRIP "${output}" stand_in)
  if(spelling STREQUAL "torch" OR CMAKE_VERSION VERSION_LESS 4.0.2)
    string(REPLACE "f" "" stand_in "${stand_in}")
  endif()
  if(spelling STREQUAL "cmake" AND CMAKE_VERSION VERSION_LESS 3.25.1)
    string(REGEX REPLACE "([0-9])a" "\\1" stand_in "${stand_in}")
  endif()

  set_property(GLOBAL PROPERTY _CUARCH_ORIGINAL_NAME_${variable} ${name})
  set_property(GLOBAL PROPERTY _CUARCH_ORIGINAL_VALUE_${variable} "${original}")
  set_property(GLOBAL PROPERTY _CUARCH_STAND_IN_${variable} "${stand_in}")
  if(DEFINED ENV{${environment_name}})
    set(ENV{${environment_name}} "${stand_in}")
    if(spelling STREQUAL "cmake" AND NOT DEFINED CACHE{${variable}})
      set(_CUARCH_CACHED_FROM_CUDAARCHS "${stand_in}" CACHE INTERNAL "")
    endif()
  endif()
  set(${variable} "${stand_in}")
  list(APPEND replaced ${variable})
  return(PROPAGATE ${variable} replaced)
endfunction()
