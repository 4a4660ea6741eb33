// What the driver does with each container. A large library has thousands of containers, but only a few
// kinds of them, so each kind is judged once.
#pragma once

#include <vector>

#include "audit/audit.h"

namespace cuarch::audit {

using Files = std::vector<const binary::File*>;

// The containers of one file that no GPU or driver can tell apart.
struct Cohort {
  const binary::File* file = nullptr;
  // The file's. It holds for old PTX in it too, since the host code around that is as new as the cubins.
  std::optional<int> major;
  Targets targets;
  std::vector<const binary::Container*> members;

  const binary::Container& first() const { return *members.front(); }
  bool is_data() const { return first().role == binary::Role::data; }
};

struct Pick {
  Status status = Status::none;  // never `partial`
  std::optional<Target> target;
  size_t image = 0;           // its index in each member
  std::vector<Floor> floors;  // every one that applies

  bool runs() const { return status >= Status::ptx; }
  std::optional<Floor> highest() const;
};

class Coverage {
 public:
  Coverage(const Facts& facts, Files files, std::optional<Driver> driver = {});

  const Facts& facts() const { return *facts_; }
  const Files& files() const { return files_; }
  const std::optional<Driver>& driver() const { return driver_; }
  // Without the containers that don't count.
  const std::vector<Cohort>& cohorts(size_t file) const { return cohorts_.at(file); }

  // With `without`, as if that target had not been built.
  Pick pick(const Cohort& cohort, Gpu gpu, std::optional<Target> without = {}) const;
  Verdict of_file(size_t file, Gpu gpu) const;
  Verdict of_all(Gpu gpu) const;

  // Every GPU of the facts, and any other that there is a cubin for.
  Gpus all_gpus() const;
  // The same without Tegra GPUs, unless the files are for Arm or have cubins for them.
  Gpus likely_gpus() const;
  // The GPUs that some cubin was built for.
  Gpus built_gpus() const;

 private:
  const Facts* facts_;
  Files files_;
  std::optional<Driver> driver_;
  std::vector<std::vector<Cohort>> cohorts_;
};

Coverage coverage_of(const Facts& facts, std::span<const binary::Package> packages,
                     const std::optional<Driver>& driver = {});

// Whether `a` asks for a newer driver than `b`.
bool is_higher(const Floor& a, const Floor& b);

// "7.0 to 8.9, 12.0": `some` as runs of neighbours in `all`.
std::string gpu_ranges(const Gpus& some, const Gpus& all);

}  // namespace cuarch::audit
