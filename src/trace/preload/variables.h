// How a trace steers paths.cpp, and the scripts that stand in for compilers.
#pragma once

namespace cuarch::trace {

inline constexpr const char* kWorkspaceVariable = "CUARCH_TRACE_FOLDER";
// If it is set, a source that the build deletes is kept below the folder that it names.
inline constexpr const char* kKeepVariable = "CUARCH_TRACE_KEEP";
// If it is set, every compiler and toolkit is the real one.
inline constexpr const char* kRealVariable = "CUARCH_TRACE_REAL";

}  // namespace cuarch::trace
