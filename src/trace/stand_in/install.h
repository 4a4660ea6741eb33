// Lays out the stand-ins in a workspace: a toolkit as build tools expect to find one, and scripts that take
// the place of the host compilers and of ccache.
#pragma once

#include "trace/stand_in/workspace.h"

namespace cuarch::trace {

// The real C++ compiler: that of CXX, or `c++`.
std::optional<fs::path> find_host_compiler();

// For a kernel that can't confine: Python, uv and conda then ask before they write outside the workspace.
void turn_away_installers(const Workspace& workspace);

// Adds the variables that lead a build to them, as NAME=VALUE. Throws InputError.
void install_stand_ins(const Workspace& workspace, const Settings& settings, Strings& variables);

// The bytes of trace/preload/paths.cpp as a library.
std::string_view paths_library();

}  // namespace cuarch::trace
