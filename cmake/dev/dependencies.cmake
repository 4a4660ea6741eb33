# Finds the libraries that cuarch is built from, and names the packages to install when one is missing.

function(cuarch_missing library debian conda)
  message(FATAL_ERROR "cuarch needs ${library} to build, and it was not found.\n"
    "  Debian, Ubuntu:  apt-get install ${debian}\n"
    "  conda-forge:     conda install -c conda-forge ${conda}\n"
    "`scripts/setup build` installs all of cuarch's libraries at once.")
endfunction()

macro(cuarch_require package debian conda)
  find_package(${package} QUIET)
  if(NOT ${package}_FOUND)
    cuarch_missing(${package} ${debian} ${conda})
  endif()
endmacro()

find_package(Threads REQUIRED)
cuarch_require(CLI11 libcli11-dev cli11)
cuarch_require(fmt libfmt-dev fmt)
cuarch_require(nlohmann_json nlohmann-json3-dev nlohmann_json)
cuarch_require(tomlplusplus libtomlplusplus-dev tomlplusplus)

# From fmt 12 on, <fmt/core.h> has fmt::format only on request.
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)
endif()

# One source file uses toml++, so it is taken as headers even where a shared library is offered.
add_library(cuarch_toml INTERFACE)
target_include_directories(cuarch_toml SYSTEM INTERFACE
  $<TARGET_PROPERTY:tomlplusplus::tomlplusplus,INTERFACE_INCLUDE_DIRECTORIES>)
