// The doctor finds these in an installed environment. Here it is shown the one that the wheels would make.

#include "doctor/machine/wheel_checks.h"
#include "doctor/nvidia_libraries.h"
#include "doctor/words.h"
#include "install/listed.h"

namespace cuarch::install {
namespace {

Distribution distribution_of(const Download& download) {
  std::string metadata;
  for (const std::string& requirement : download.summary.requirements) {
    metadata += "Requires-Dist: " + requirement + "\n";
  }
  Distribution distribution = described_distribution(download.name, download.version, metadata);
  for (const auto& [path, digest] : download.summary.libraries) {
    // A wheel has no links, so `libcudnn.so.9` may lie there as `libcudnn.so.9.1.0`.
    for (fs::path name = path; name.has_extension(); name.replace_extension()) {
      distribution.libraries.push_back(name);
    }
  }
  return distribution;
}

PythonEnv environment_of(const std::vector<Download>& downloads) {
  PythonEnv python;
  std::map<std::string, std::pair<Strings, std::set<std::string>>> owners_and_digests;
  for (const Download& download : downloads) {
    python.distributions.push_back(distribution_of(download));
    for (const auto& [path, digest] : download.summary.libraries) {
      owners_and_digests[path].first.push_back(download.name);
      owners_and_digests[path].second.insert(digest.empty() ? download.name : digest);
    }
  }
  std::ranges::sort(python.distributions, {}, &Distribution::name);
  for (auto& [path, found] : owners_and_digests) {
    if (auto& [owners, digests] = found; digests.size() > 1) {
      std::ranges::sort(owners);
      python.overwritten.push_back({.path = path, .owners = owners});
    }
  }
  return python;
}

Causes unmet_needs(const PythonEnv& python, const Download& download, std::optional<int> torch_major) {
  const Use* use = download.is_wheel ? download.summary.use_beside(torch_major) : nullptr;
  // What NVIDIA's libraries need of each other matters only to a program that calls them.
  if (use == nullptr || (use->package.report.is_optional && !use->package.build.units.empty())) {
    return {};
  }
  const std::set<int>& majors = download.summary.cuda_majors;
  const std::optional<int> major = majors.size() == 1 ? *majors.begin() : torch_major;
  Causes causes;
  for (const std::string& name : use->needs) {
    const std::optional<NvidiaLibrary> known = NvidiaLibrary::named(name);
    Cause cause = missing_library(python, download.name, name, major);
    if (!cause.details.contains("holder") && !(known && known->is_driver)) {
      cause.kind = "library-in-no-package";
      cause.details["version"] = download.version;
      add_cause(causes, std::move(cause));
    }
  }
  return causes;
}

}  // namespace

Findings find_clashes(const Facts& facts, const std::vector<Download>& downloads,
                      std::optional<int> torch_major) {
  const Observations seen{.python = environment_of(downloads), .has_files = true};
  std::set<std::string> with_gpu_code;
  for (const Download& download : downloads) {
    if (!download.summary.uses.empty()) {
      with_gpu_code.insert(download.name);
    }
  }
  Causes causes = overwritten_causes(seen.python, with_gpu_code);
  for (Cause& cause : causes) {
    cause.details["only-listed"] = "listed";
  }
  append(causes, companion_causes(facts, seen.python));
  append(causes, pip_toolkit_causes(seen.python));
  for (const Download& download : downloads) {
    append(causes, unmet_needs(seen.python, download, torch_major));
  }
  Findings findings;
  for (const Cause& cause : causes) {
    findings.push_back(finding_of(facts, seen, cause));
    findings.back().cause = cause.package + " " + join(cause.names, " ");
  }
  return findings;
}

}  // namespace cuarch::install
