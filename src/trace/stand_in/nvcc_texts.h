// What nvcc prints about itself, in the forms that build tools parse.
#pragma once

#include <string>

#include "cuda/nvcc_command.h"
#include "trace/stand_in/workspace.h"

namespace cuarch::trace {

// `--version`
std::string version_text(const Version& nvcc);
// `--help`, as far as scripts read it: the options of this toolkit, and its targets.
std::string help_text(const Toolkit& toolkit);
std::string ptxas_help_text(const Toolkit& toolkit);
// `--list-gpu-arch`, `--list-gpu-code`, or both.
std::string gpu_list_text(const Facts& facts, const Toolkit& toolkit, bool virtual_names, bool real_names);
// With the default, if the command names none.
std::vector<Arch> front_ends_of(const Toolkit& toolkit, const NvccCommand& command);
// The `-D` flags that tell a source which of them it is being read for.
Strings arch_macros(const Toolkit& toolkit, const NvccCommand& command, Arch arch);
// `--verbose` and `--dryrun`. CMake learns the toolkit's folders, the default target and the link line here.
std::string steps_text(const Workspace& workspace, const Toolkit& toolkit, const NvccCommand& command);

}  // namespace cuarch::trace
