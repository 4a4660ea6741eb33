cmake_minimum_required(VERSION 3.25...4.1)
project(cuarch VERSION 0.1.0 LANGUAGES CXX)

option(CUARCH_BUILD_TESTS "Build the unit tests" OFF)
option(CUARCH_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${CUARCH_WERROR})

include(cmake/dev/dependencies.cmake)
include(cmake/dev/embed.cmake)
include(cmake/dev/unity.cmake)

# The library: everything that computes.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/src/cli/(commands/)?[^/]*$")
file(GLOB data_files CONFIGURE_DEPENDS data/*.*)
cuarch_embed("${PROJECT_BINARY_DIR}/generated/embedded.cpp" ${data_files})
add_library(cuarch_core STATIC ${core_sources} "${PROJECT_BINARY_DIR}/generated/embedded.cpp")
cuarch_unity(cuarch_core)
target_include_directories(cuarch_core PUBLIC src)
set_property(SOURCE src/util/version.cpp PROPERTY COMPILE_DEFINITIONS CUARCH_VERSION="${PROJECT_VERSION}")
target_link_libraries(cuarch_core PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                      PRIVATE cuarch_toml ${CMAKE_DL_LIBS})
include(src/binary/dependencies.cmake)

# The program: arguments in, rendered results out.
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
list(FILTER cli_sources EXCLUDE REGEX "/main\\.cpp$")
add_library(cuarch_cli STATIC ${cli_sources})
cuarch_unity(cuarch_cli)
target_link_libraries(cuarch_cli PUBLIC cuarch_core PRIVATE CLI11::CLI11)
add_executable(cuarch src/cli/main.cpp)
target_link_libraries(cuarch PRIVATE cuarch_cli)
set_target_properties(cuarch PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

include(cmake/dev/install.cmake)
include(cmake/dev/wheel.cmake)

if(CUARCH_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
