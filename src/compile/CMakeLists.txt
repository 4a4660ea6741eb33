cuarch_library(compile USES trace)
