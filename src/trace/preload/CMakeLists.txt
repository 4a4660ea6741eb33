add_library(cuarch_paths SHARED paths.cpp)
cuarch_stand_in(cuarch_paths libcuarch_paths.so c dl gcc)
