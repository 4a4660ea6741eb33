cuarch_library(base LINKS cuarch::toml cuarch::md ALONE toml_parse.cpp)
target_link_libraries(cuarch_base PUBLIC cuarch::fmt cuarch::json Threads::Threads)
set_property(SOURCE version.cpp PROPERTY COMPILE_DEFINITIONS CUARCH_VERSION="${PROJECT_VERSION}")

file(GLOB data_files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/data/*.*" "${PROJECT_SOURCE_DIR}/data/*/*.*")
set(embedded "${PROJECT_BINARY_DIR}/generated/embedded.cpp")
cuarch_embed("${embedded}" ${data_files})
target_sources(cuarch_base PRIVATE "${embedded}")
set_property(SOURCE "${embedded}" PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
