cuarch_library(cli USES install project run slim LINKS cuarch::cli11 ALONE command_line.cpp)

add_executable(cuarch main.cpp)
target_link_libraries(cuarch PRIVATE cuarch_cli)
set_target_properties(cuarch PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
