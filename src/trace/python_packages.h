// The Python packages that a build lacks. pip would fetch them for a real one.
#pragma once

#include <optional>

#include "base/files.h"
#include "base/text.h"

namespace cuarch::trace {

// The sets of requirements that may bring what a build's log says is missing, the smallest first. They are
// the project's own `build-system.requires`, and the usual build tools. No name is ever taken from the log.
std::vector<Strings> packages_to_try(const fs::path& folder, const std::string& log);

// Nothing if pip can't get them. The build's own error then stands.
std::optional<fs::path> fetch_packages(const Strings& requirements, const fs::path& scratch);

}  // namespace cuarch::trace
