cuarch_library(slim USES audit LINKS cuarch::zstd cuarch::deflate cuarch::minizip)
