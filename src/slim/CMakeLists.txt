cuarch_library(slim USES audit LINKS cuarch::deflate cuarch::minizip)
