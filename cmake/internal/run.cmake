# Running the program, in the environment that the user configured with.

# Records the environment variables named, as one set, once in each configure run.
#
# A build that reconfigures by itself, say after an edit of the manifest, may run in another shell. It
# keeps the values that the user last ran `cmake` with, so that it doesn't change GPUs behind their back.
function(_cuarch_record_environment)
  set(command_line "")
  if(EXISTS /proc/self/cmdline)
    file(STRINGS /proc/self/cmdline command_line)
  endif()
  get_property(recorded GLOBAL PROPERTY _CUARCH_ENVIRONMENT)
  foreach(name IN LISTS ARGN)
    if(name IN_LIST recorded)
      continue()
    endif()
    set_property(GLOBAL APPEND PROPERTY _CUARCH_ENVIRONMENT ${name})
    if(NOT DEFINED CACHE{_CUARCH_ENV_${name}} OR NOT command_line MATCHES "--regenerate-during-build|--check-build-system")
      string(REPLACE "\n" " " value "$ENV{${name}}")
      set(_CUARCH_ENV_${name} "${value}" CACHE INTERNAL "")
    endif()
  endforeach()
endfunction()

# _cuarch_run(<arguments>...) sets `status`, `output` and `messages`.
function(_cuarch_run)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "")
  get_property(program GLOBAL PROPERTY _CUARCH_EXECUTABLE)
  get_property(names GLOBAL PROPERTY _CUARCH_ENVIRONMENT)
  set(settings "")
  foreach(name IN LISTS names)
    string(REPLACE ";" " " value "$CACHE{_CUARCH_ENV_${name}}")
    if(NOT value STREQUAL "$ENV{${name}}")
      list(APPEND settings "${name}=${value}")
    endif()
  endforeach()
  # A second CMake takes longer to start than the program takes to answer.
  set(launcher "")
  if(settings OR DEFINED ENV{COLUMNS})
    set(launcher "${CMAKE_COMMAND}" -E env --unset=COLUMNS ${settings} --)
  endif()
  execute_process(COMMAND ${launcher} "${program}" ${arg_UNPARSED_ARGUMENTS}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE messages ERROR_STRIP_TRAILING_WHITESPACE)
  return(PROPAGATE status output messages)
endfunction()

# Stops the configure run if the last _cuarch_run() failed.
function(_cuarch_require_success)
  if(NOT status EQUAL 0)
    # CMake reflows the lines of a message unless they are indented.
    string(REPLACE "\n" "\n " indented " ${messages}")
    message(FATAL_ERROR "cuarch can't plan this build:\n${indented}")
  endif()
endfunction()
