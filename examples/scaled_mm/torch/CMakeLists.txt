# The operator has no device code and no kernel includes PyTorch, so this needs only PyTorch's headers and
# three of its libraries. find_package(Torch) works too, but asks for cuBLAS and the rest of a full toolkit.
find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import torch; print(torch.__path__[0], torch.__version__, torch.version.cuda, sep=';')"
  OUTPUT_VARIABLE torch_facts OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
if(NOT failed)
  list(POP_FRONT torch_facts torch_root torch_version torch_cuda)
endif()
if(failed OR torch_cuda STREQUAL "None")
  message(FATAL_ERROR "The wheel is built against an installed CUDA build of PyTorch: install one, and "
                      "pass --no-build-isolation to pip.")
endif()

add_library(_C MODULE operator.cpp)
set_target_properties(_C PROPERTIES PREFIX "" INSTALL_RPATH $ORIGIN)
target_include_directories(_C SYSTEM PRIVATE ${torch_root}/include)
target_link_directories(_C PRIVATE ${torch_root}/lib)
target_link_libraries(_C PRIVATE scaled_mm c10 c10_cuda torch_cpu)

file(CONFIGURE OUTPUT _build.py CONTENT "TORCH_VERSION = \"${torch_version}\"\n")
install(TARGETS scaled_mm _C DESTINATION scaled_mm)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_build.py DESTINATION scaled_mm)
