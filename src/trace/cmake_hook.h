// A trace's part in a CMake build, however deep a setup.py or pip starts it: data/trace/cmake_hook.cmake.
// CMake reads a toolchain file's name from the environment, and that file names the hook.
#pragma once

#include <map>
#include <string>

#include "coverage/traced.h"
#include "trace/stand_in/workspace.h"

namespace cuarch::trace {

// Returns the variables that lead CMake to it, as NAME=VALUE. `downloads` is shared by all workspaces.
Strings install_cmake_hook(const Workspace& workspace, const fs::path& downloads, bool offline);

// Puts a shim before that program. A setup.py asks for its targets by name, and those of a download that was
// left out don't exist.
void install_offline_cmake(const Workspace& workspace, const fs::path& cmake);

// What the hook saw.
struct CmakeNotes {
  struct Binary {
    std::string name;  // of its file, without `lib` or an ending
    BinaryKind kind = BinaryKind::unknown;
  };

  std::map<std::string, Binary> targets;
  std::map<std::string, fs::path> hidden;  // the folder of each download that was left out
};

CmakeNotes read_cmake_notes(const Workspace& workspace);

}  // namespace cuarch::trace
