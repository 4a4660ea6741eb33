// Finds a project's own options by their names: those that turn CUDA on, and those of a part that is in the
// way.
#pragma once

#include "trace/build_command.h"
#include "trace/build_folders.h"

namespace cuarch::trace {

// A way's command gets `word`, or its environment `variable`.
struct Setting {
  std::string word;
  std::string variable;

  const std::string& str() const { return word.empty() ? variable : word; }
};

// The likeliest first. `options` are those that CMake had, if that is the way.
std::vector<Setting> cuda_switches(const fs::path& project, const Way& way,
                                   const std::vector<CmakeOption>& options);
// The names of all that the project's build files have.
Strings switch_names(const fs::path& project);
// The same for the variables and options that may take an arch list.
Strings arch_option_names(const fs::path& project);

// Turns off the part that an error of CMake's is about, unless that is to do with CUDA.
std::optional<Setting> way_around(const std::string& error, const std::vector<CmakeOption>& options);

bool has_failed_download(const std::string& log);

}  // namespace cuarch::trace
