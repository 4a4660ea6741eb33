cuarch_library(binary USES packaging
  LINKS cuarch::archive cuarch::zstd cuarch::lz4 cuarch::isal cuarch::iberty)
