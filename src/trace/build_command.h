// The command that a trace runs, and what it runs it with.
#pragma once

#include <optional>

#include "base/files.h"
#include "cuda/facts.h"

namespace cuarch::trace {

// One way to build a project.
struct Way {
  enum class Tool { other, python, cmake, meson, make, cargo };

  Tool tool = Tool::other;
  std::string command;  // a line for the shell, to which options can be added
  fs::path folder;      // within the project
};

// The usual ones for the files in a folder, and then in those right below it. Throws InputError if it has
// none.
std::vector<Way> usual_ways(const fs::path& project);

// The `build-system.requires` of a folder's pyproject.toml.
Strings build_requirements(const fs::path& folder);

// Throws InputError for a command that would install the empty binaries of a trace.
void refuse_installing(const std::string& command);

// The new temporary files to which a command sends its output, as in `make >/tmp/logs/make.log`. The user has
// asked for those, and nothing is lost by writing them.
std::vector<fs::path> new_output_files(const std::string& command);

// The variables from which builds read an arch list, as NAME=VALUE. Each has the list as it was written if
// that is its own spelling, and else the same targets in its spelling. Nothing is fitted to the toolkit.
Strings arch_list_variables(const Facts& facts, const Toolkit& toolkit, const std::string& archs,
                            Gpus (*native_gpus)());

// Keeps a build from the user's build folders and GPUs, and with `offline` from the network. It also has the
// switch that most projects take to build for CUDA. A name alone unsets.
Strings sheltering_variables(bool offline);

}  // namespace cuarch::trace
