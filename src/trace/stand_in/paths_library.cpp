#include "base/embedded.h"
#include "trace/stand_in/install.h"

CUARCH_INCLUDE_FILE(paths, "libcuarch_paths.so");

namespace cuarch::trace {

std::string_view paths_library() { return {paths_begin, paths_end}; }

}  // namespace cuarch::trace
