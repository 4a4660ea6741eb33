#pragma once

#include "init/draft.h"

namespace cuarch {

struct TreeSources {
  Strings sources;  // relative to the manifest, sorted
  Strings skipped;  // folders that hold .cu files of a build or of another project
};

// The .cu files under `folder`, spelled relative to `root`. Hidden folders are not entered.
TreeSources find_cuda_sources(const fs::path& folder, const fs::path& root);

// Puts every .cu file under `folder` in one group. Throws InputError if there is none.
void draft_from_tree(Draft& draft, const fs::path& folder);

}  // namespace cuarch
