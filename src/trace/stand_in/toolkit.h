// The folder that a traced build takes for its CUDA toolkit. data/trace/toolkit.json lists its files.
#pragma once

#include "cuda/nvcc_command.h"
#include "trace/stand_in/workspace.h"

namespace cuarch::trace {

// With a real toolkit, the headers are that one's. If cuDNN's, NCCL's or NVSHMEM's is not installed, it
// fails with these words and its name.
inline constexpr std::string_view kLacksHeader = "cuarch: the toolkit lacks ";

// Returns the variables by which builds find it, as NAME=VALUE.
Strings write_toolkit(const Workspace& workspace, const Settings& settings);

// Whether it comes with a whole toolkit, but not with nvcc and the runtime alone.
bool is_header_of_library(const std::string& name);

// The real nvcc with the options of a command, but for those that are named. Its inputs are not there.
Strings real_nvcc_command(const RealToolkit& real, const NvccCommand& command, const Strings& left_out);
// It comes after the real toolkit's own folder, and adds the headers that this one lacks.
std::string more_headers_flag(const Workspace& workspace);

}  // namespace cuarch::trace
