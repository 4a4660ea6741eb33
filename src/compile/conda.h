// Packages of conda-forge, in folders of cuarch's cache. micromamba checks each against its hash.
#pragma once

#include "base/files.h"
#include "base/text.h"

namespace cuarch {

// Both return the folder, which may be there already. They throw InputError, and then leave nothing behind.
fs::path install_from_conda(const fs::path& name, const Strings& packages);
// The packages alone, in the versions that go with `beside`. A library's headers take a thousandth of its
// bytes. One that has no such version is left out, and a source that needs it is then reported as not
// checked.
fs::path install_alone_from_conda(const fs::path& name, const Strings& packages, const std::string& beside);

}  // namespace cuarch
