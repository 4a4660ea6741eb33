#pragma once

#include "base/files.h"
#include "base/text.h"

namespace cuarch::run {

// Writes the programs of preload/ and the pytest plugin to a folder, and returns the variables that make a
// command use them. They are part of cuarch's one file, so there is nothing else to install or to find.
Strings install_stand_ins(const fs::path& folder);
// The same for the plugin for pytest.
Strings install_plugin(const fs::path& folder);

}  // namespace cuarch::run
