// What `cuarch check` checks.
#pragma once

#include <optional>

#include "compile/compile_check.h"
#include "project/lock_steps.h"
#include "release/matrix/affected.h"

namespace cuarch {

struct CheckFlags {
  std::optional<std::string> since;
  std::optional<CompileOptions> compile;
  std::optional<bool> compiles_sources;  // by default those of a traced build, and a probe for a plan
  Strings compile_flags;
  Progress progress;
};

struct CheckResult {
  VariantBuilds builds;
  std::optional<BuildChanges> lock;     // against cuarch.lock, if there is one
  std::vector<CompileResult> compiled;  // one for each build, or none without --compile
  std::optional<std::vector<AffectedVariant>> affected;
  Findings findings;
};

CheckResult check_project(const Manifest& manifest, const CheckFlags& flags, Policy& policy);

}  // namespace cuarch
