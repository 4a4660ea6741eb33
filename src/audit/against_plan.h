#pragma once

#include "audit/checks.h"
#include "plan/planner.h"

namespace cuarch::audit {

// One module as it was built, and the groups that the plan puts into it.
struct BuiltModule {
  const Plan& plan;
  std::vector<const GroupPlan*> groups;  // built, and not compiled at run time
  Files files;
  std::string name;  // for messages, in backticks
};

// Matches containers to groups: by kernel names where a group has `symbols`, and else by sets of targets.
Findings match_module(const BuiltModule& module);

}  // namespace cuarch::audit
