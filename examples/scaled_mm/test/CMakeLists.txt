add_executable(scaled_mm_test main.cpp compare.cpp refusals.cpp)
target_link_libraries(scaled_mm_test PRIVATE scaled_mm CUDA::cudart_static)
# Beside the library, so that the two can be copied to a machine with a GPU.
set_target_properties(scaled_mm_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                                BUILD_RPATH_USE_ORIGIN ON)

add_test(NAME refusals COMMAND scaled_mm_test refusals)
foreach(input int8 fp8)
  add_test(NAME ${input} COMMAND scaled_mm_test compare ${input})
  set_tests_properties(${input} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
