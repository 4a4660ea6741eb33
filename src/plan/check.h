// What can be said of a whole release matrix from the manifest alone.
#pragma once

#include <vector>

#include "plan/planner.h"

namespace cuarch {

// Applies `[check] allow`, and remembers what it let through.
class Allowances {
 public:
  explicit Allowances(const Manifest& manifest) : manifest_(manifest), used_(manifest.allow.size()) {}

  bool allows(Code code, const Subject& subject);
  void filter(Findings& findings) { count_ += remove_allowed(manifest_, findings, &used_); }

  size_t count() const { return count_; }
  // A note for each entry on a coverage warning that matched nothing.
  Findings unused() const;

 private:
  const Manifest& manifest_;
  std::vector<bool> used_;
  size_t count_ = 0;
};

// The errors of each plan, a default variant that is too old, gaps in fallback chains, and GPUs that are
// reached only through PTX. `plans` are those of plan_variants().
Findings check_plans(const Manifest& manifest, const std::vector<Plan>& plans, Allowances& allowances);

}  // namespace cuarch
