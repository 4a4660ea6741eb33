// `cuarch.lock`: the plan of every variant and platform, as it was last accepted.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "plan/planner.h"

namespace cuarch {

struct LockedGroup {
  std::string module;
  Targets targets;
  // The requested GPUs that it serves. They are recorded, not derived, since facts may change.
  Gpus by_cubin;
  Gpus by_ptx;
  Strings defines;
  Strings flags;
  std::string reason;  // if it is not built

  bool operator==(const LockedGroup&) const = default;
};

struct LockedBuild {
  CudaVersion cuda;
  Gpus gpus;  // requested, and built by the toolkit
  std::map<std::string, LockedGroup> groups;

  bool operator==(const LockedBuild&) const = default;
};

struct Lock {
  std::string facts;                          // their revision
  std::string manifest;                       // a fingerprint of all that the manifest says about planning
  std::map<std::string, LockedBuild> builds;  // by "variant/platform"
};

fs::path lock_path(const Manifest& manifest);
std::string lock_key(const Plan& plan);

Lock make_lock(const Manifest& manifest, const std::vector<Plan>& plans);
std::string format_lock(const Lock& lock);
// Nothing if there is no file. Throws InputError if it is damaged, or of a newer format.
std::optional<Lock> read_lock(const fs::path& path);

// `coverage-lost` for each loss, and `lock-stale` for each build that differs in any way.
Findings compare_with_lock(const Manifest& manifest, const std::vector<Plan>& plans, const Lock& old);

}  // namespace cuarch
