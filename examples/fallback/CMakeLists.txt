cmake_minimum_required(VERSION 3.25)

find_package(cuarch REQUIRED)
cuarch_init()
project(fallback LANGUAGES CXX CUDA)

add_executable(fallback src/main.cpp)
target_compile_features(fallback PRIVATE cxx_std_17)
target_include_directories(fallback SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
cuarch_add_kernels(fallback)

install(TARGETS fallback)
