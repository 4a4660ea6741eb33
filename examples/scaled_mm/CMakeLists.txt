cmake_minimum_required(VERSION 3.25)

find_package(cuarch REQUIRED)
cuarch_init()
project(scaled_mm LANGUAGES CXX CUDA)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)

find_package(CUDAToolkit REQUIRED)
find_package(NvidiaCutlass 3.8 REQUIRED)

# Every -gencode flag, kernel source and ENABLE_ define comes from cuarch.toml.
add_library(scaled_mm SHARED src/dispatch.cpp src/validate.cpp)
cuarch_add_kernels(scaled_mm)
target_include_directories(scaled_mm PUBLIC include)
target_include_directories(scaled_mm SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(scaled_mm PRIVATE nvidia::cutlass::cutlass CUDA::cudart_static)

if(SKBUILD)
  add_subdirectory(torch)
else()
  enable_testing()
  add_subdirectory(test)
endif()
