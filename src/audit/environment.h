// An environment or an image, package by package. `audit` and `doctor` share this.
//
// Taken as one build, PyTorch's thousands of kernels would hide a small extension that has none for the GPU.
// And NVIDIA's libraries come along with whatever needs some of them: that cuSPARSELt has nothing for a T4
// harms only a program that calls it. So each package gets its own verdicts, and those libraries fail
// nothing.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "audit/inventory.h"
#include "coverage/judge.h"

namespace cuarch::audit {

// One row of a report.
struct PackageReport {
  std::string name;  // for the files that no package owns, their folder
  std::string version;
  std::set<int> cuda_majors;  // several, if it ships a build for each
  Targets targets;
  bool is_optional = false;  // it is one of NVIDIA's libraries, or has no kernels of its own to judge
  // One of each for each GPU; none without GPU code.
  Verdicts verdicts;
  std::vector<ContainerCounts> counts;  // none where its files are not at hand
};

struct InstalledFiles {
  std::string name;
  std::string version;
  Files files;                        // those with host code alone too
  std::optional<int> declared_major;  // counts if the files don't tell
  std::string doubt;                  // why it may use a GPU, though it has no GPU code
  bool is_unbuilt = false;            // it is a source archive with CUDA sources
};

// It points into the files.
struct JudgedPackage {
  PackageReport report;
  Files files_in_use;  // of a package with a build for each CUDA major version, the one that would be loaded
  Inventory inventory;
  Build build;
};

// `torch_major` is the CUDA major version of the environment's PyTorch, if it has one.
JudgedPackage judge_installed(const Facts& facts, const InstalledFiles& installed, const Rigs& gpus,
                              std::optional<int> torch_major);

// Whether it is a Docker image, or has the records of several packages, or GPU code beside that of its
// only one.
bool is_environment(const binary::Package& package);
// Its packages, and a row for each folder with GPU code that belongs to none.
std::vector<InstalledFiles> files_by_package(const binary::Package& package);
// All of an input as one package, named by its metadata or else by its path.
InstalledFiles files_of_input(const binary::Package& package);
// Those that have GPU code or a doubt, the optional ones last.
std::vector<JudgedPackage> judge_packages(const Facts& facts, const std::vector<InstalledFiles>& packages,
                                          const Rigs& gpus);

// PyTorch's CUDA major version, if this is PyTorch.
std::optional<int> major_of_torch(const std::string& name, const std::set<int>& cuda_majors);

// Of all the packages together. An optional one counts only as a gap, and only if its CUDA version is too new
// for the driver. Empty if all are optional.
Verdicts required_verdicts(const std::vector<PackageReport>& packages);
// On the optional packages that lack code, or need a newer driver. One that can't start at all was not made
// for the same CUDA version as the rest, and is always a warning.
Findings optional_findings(const Facts& facts, const std::vector<PackageReport>& packages, Severity severity);

}  // namespace cuarch::audit
