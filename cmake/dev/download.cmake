# Fetches what downloads.txt pins.

set(CUARCH_DOWNLOADS "${PROJECT_BINARY_DIR}/downloads" CACHE PATH "Where fetched files are kept")

# Sets `out` to the file and its SHA-256, or to nothing if there is none for that processor.
function(cuarch_pin name machine out)
  file(STRINGS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/downloads.txt" row REGEX "^${name} (any|${machine}) ")
  string(REGEX MATCH "[^ ]+ [^ ]+$" pin "${row}")
  string(REPLACE " " ";" pin "${pin}")
  set(${out} "${pin}" PARENT_SCOPE)
endfunction()

function(cuarch_download_file remote)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  message(STATUS "Fetching ${remote}")
  set(command "${PROJECT_SOURCE_DIR}/scripts/pypi-files" --packed)
  if(remote MATCHES "[.]conda$")
    set(command "${PROJECT_SOURCE_DIR}/scripts/conda-files")
  endif()
  execute_process(COMMAND "${Python_EXECUTABLE}" ${command} "${CUARCH_DOWNLOADS}" "${remote}"
    RESULT_VARIABLE status ERROR_VARIABLE errors)
  if(NOT status EQUAL 0)
    string(REGEX MATCH "[^\n]+\n*$" reason "${errors}")
    message(FATAL_ERROR "cuarch could not fetch ${remote}: ${reason}\n"
      "Set PIP_INDEX_URL or CONDA_CHANNEL_ALIAS to use a mirror. Or install the libraries with "
      "`scripts/setup build`, and nothing is fetched.")
  endif()
endfunction()

# Unpacks the file that is pinned under `name`, and sets `out` to the folder with its content.
function(cuarch_download name machine out)
  cuarch_pin(${name} ${machine} pin)
  list(GET pin 0 remote)
  list(GET pin 1 expected)
  get_filename_component(file_name "${remote}" NAME)
  set(packed "${CUARCH_DOWNLOADS}/${file_name}")
  set(folder "${PROJECT_BINARY_DIR}/fetched/${file_name}")
  string(REGEX REPLACE "[.]tar[.]gz$" "" top_folder "${file_name}")
  if(remote MATCHES "[.]conda$")
    set(${out} "${folder}" PARENT_SCOPE)
  else()
    set(${out} "${folder}/${top_folder}" PARENT_SCOPE)
  endif()
  if(EXISTS "${folder}/.complete")
    return()
  endif()

  if(NOT EXISTS "${packed}")
    cuarch_download_file("${remote}")
  endif()
  file(SHA256 "${packed}" found)
  if(NOT found STREQUAL expected)
    message(FATAL_ERROR "${packed} has the SHA-256 ${found}, and cuarch pins ${expected}.\n"
      "Delete it and try again. If that gives the same, the index has another file under that name.")
  endif()
  file(ARCHIVE_EXTRACT INPUT "${packed}" DESTINATION "${folder}")
  # A .conda is a zip of two archives: the package's files, and its licence.
  file(GLOB inner_archives "${folder}/*.tar.zst")
  foreach(inner IN LISTS inner_archives)
    file(ARCHIVE_EXTRACT INPUT "${inner}" DESTINATION "${folder}")
  endforeach()
  file(TOUCH "${folder}/.complete")
endfunction()
