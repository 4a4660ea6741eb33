// pip is asked through small Python programs, so that its settings for indexes, proxies, certificates and
// credentials all apply. They are in data/install/ and data/trace/.
#pragma once

#include "base/process.h"

namespace cuarch {

// The active environment's comes first, since it may have settings for pip. Throws InputError.
std::string find_python();

// Writes the script and the modules that it may import to `folder`, and runs it. Throws InputError.
ProcessResult run_pip_script(const std::string& script, const fs::path& folder, const Strings& arguments,
                             ProcessOptions options);

// The last line of what it said.
std::string complaint_of(const ProcessResult& result);

// The folder `name` of cuarch's cache, or of `scratch`. If it is not there yet, `fill` makes it under another
// name, so it is never seen half made.
fs::path cached_folder(const fs::path& name, const fs::path& scratch,
                       const std::function<void(const fs::path&)>& fill);

// Installs wheels apart from any environment, and returns their folder. Throws InputError.
fs::path fetch_wheels(const Strings& requirements, const fs::path& scratch);

}  // namespace cuarch
