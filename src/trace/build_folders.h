// The folders that CMake and Meson have configured in a workspace.
#pragma once

#include "trace/stand_in/workspace.h"

namespace cuarch::trace {

struct CmakeOption {
  std::string name;
  std::string value;
  bool is_switch = false;
  Strings choices;  // as its property or its help lists them
};

std::vector<CmakeOption> cmake_options(const Workspace& workspace);

// The commands that build what was only configured. Unless all are asked for, they are those for a folder
// with a step that may call nvcc, and that no compile_commands.json shows: FindCUDA's, a custom command, or
// an ExternalProject.
Strings commands_to_go_on(const Workspace& workspace, bool all);

}  // namespace cuarch::trace
