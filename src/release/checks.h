// What `cuarch check` says about the release: PyTorch's builds, shared requirements files, and the places
// that repeat the default variant.
#pragma once

#include <vector>

#include "plan/planner.h"

namespace cuarch {

// `plans` are those of plan_variants(). Throws InputError for a mistake in `[release]`.
Findings check_release(const Manifest& manifest, const std::vector<Plan>& plans);

}  // namespace cuarch
