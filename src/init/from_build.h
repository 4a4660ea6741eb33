// From an existing build's command lines to a manifest that plans the same targets.
#pragma once

#include <memory>

#include "cuda/facts.h"
#include "init/compile_commands.h"
#include "init/draft.h"

namespace cuarch {

// The newest toolkit that accepts the most of the build's targets, for a build whose nvcc is not here.
const Toolkit& likely_toolkit(const Facts& facts, const std::vector<Compilation>& compilations);

// Groups the sources by their targets, for the toolkit `draft.cuda`. The result is run through the planner,
// and whatever comes out differently from the build is a finding. `draft.archs` is kept only if no source
// had a target.
void draft_from_build(Draft& draft, const std::shared_ptr<const Facts>& facts,
                      const std::vector<Compilation>& compilations);

}  // namespace cuarch
