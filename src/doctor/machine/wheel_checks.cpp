#include "doctor/machine/wheel_checks.h"

#include <fmt/core.h>

#include <algorithm>

#include "audit/libraries.h"
#include "cuda/pytorch.h"
#include "doctor/nvidia_libraries.h"
#include "pick/torch_builds.h"

namespace cuarch {
namespace {

// Of several owners, the one that PyTorch needs, or else one that has GPU code where the others have none.
const Distribution* wanted_owner(const PythonEnv& python, const Strings& owners,
                                 const std::set<std::string>& gpu_packages) {
  const Distribution* torch = python.find("torch");
  Strings for_gpus;
  for (const std::string& name : owners) {
    const auto major = audit::nvidia_distribution_major(name);
    const bool is_of_its_cuda =
        torch != nullptr && torch->declared_cuda && major == torch->declared_cuda->major;
    if (is_of_its_cuda || (torch != nullptr && torch->requirement(name) != nullptr)) {
      return python.find(name);
    }
    if (gpu_packages.contains(name) && !major) {
      for_gpus.push_back(name);
    }
  }
  return for_gpus.size() == 1 ? python.find(for_gpus.front()) : nullptr;
}

Cause overwritten_cause(const PythonEnv& python, const OverwrittenLibrary& library,
                        const std::set<std::string>& gpu_packages) {
  const Distribution* wanted = wanted_owner(python, library.owners, gpu_packages);
  const Distribution& kept = wanted != nullptr ? *wanted : *python.find(library.owners.back());
  const bool has_lost = wanted != nullptr && !library.winner.empty() && library.winner != wanted->name;
  Strings others = library.owners;
  std::erase(others, kept.name);
  return {.kind = "library-overwritten",
          .package = kept.name,
          .names = {library.path.filename().string()},
          .details = {{"owners", join_and(library.owners)},
                      {"winner", library.winner},
                      {"needed", wanted != nullptr ? wanted->name : ""},
                      {"lost", has_lost ? kept.name : ""},
                      {"others", join(others, " ")},
                      {"version", kept.version}},
          .at_most = has_lost ? Severity::error : Severity::warning};
}

// torchvision and torchaudio refuse, at import, a PyTorch that they were not built with.
std::optional<Cause> check_companion(const Facts& facts, const Distribution& torch, const Distribution& own) {
  const TorchFacts known(facts);
  const std::optional<Version> expected = companion_series(known.find(torch.version), own.name);
  const auto series = torch_series(own.version);
  if (expected && series && *series != *expected) {
    return Cause{.kind = "companion-of-other-release",
                 .package = own.name,
                 .details = {{"version", own.version}, {"expected", expected->str()}}};
  }
  // Both compare CUDA's major versions. Up to 2.11.0, torchaudio compares the minor ones too.
  const auto version = Version::parse(own.version.substr(0, own.version.find('+')));
  const bool compares_minors = own.name == "torchaudio" && version && *version < *Version::parse("2.11.1");
  if (compares_minors && own.declared_cuda && torch.declared_cuda &&
      own.declared_cuda->major == torch.declared_cuda->major && own.declared_cuda != torch.declared_cuda) {
    return Cause{.kind = "companion-of-other-cuda",
                 .package = own.name,
                 .needs = torch.declared_cuda,
                 .found = own.declared_cuda};
  }
  if (torch.declared_cuda && own.version.ends_with("+cpu")) {
    return Cause{.kind = "companion-without-cuda", .package = own.name};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Version> major_and_minor(const std::string& version) { return torch_series(version); }

Causes overwritten_causes(const PythonEnv& python, const std::set<std::string>& gpu_packages) {
  const auto uses_cuda = [&](const std::string& name) {
    return gpu_packages.contains(name) || audit::is_nvidia_distribution(name);
  };
  Causes causes;
  for (const OverwrittenLibrary& library : python.overwritten) {
    if (std::ranges::any_of(library.owners, uses_cuda)) {
      add_cause(causes, overwritten_cause(python, library, gpu_packages));
    }
  }
  return causes;
}

// nvcc's front end, its headers and the runtime's headers check each other's versions.
// `nvidia-cuda-nvcc-cu12` holds only ptxas, which goes with any of them.
Causes pip_toolkit_causes(const PythonEnv& python) {
  const Distribution* nvcc = python.find("nvidia-cuda-nvcc");
  const auto nvcc_version = nvcc != nullptr ? major_and_minor(nvcc->version) : std::nullopt;
  if (!nvcc_version) {
    return {};
  }
  // Other packages pin the runtime, so the compiler has to follow that.
  const Distribution* runtime = python.find("nvidia-cuda-runtime");
  const Version wanted = major_and_minor(runtime != nullptr ? runtime->version : "").value_or(*nvcc_version);
  Strings differing;
  Strings pins;
  for (const char* name : {"nvidia-cuda-nvcc", "nvidia-cuda-runtime", "nvidia-cuda-crt", "nvidia-nvvm"}) {
    const Distribution* part = python.find(name);
    const auto version = part != nullptr ? major_and_minor(part->version) : std::nullopt;
    if (version && version != nvcc_version) {
      differing.push_back(fmt::format("{} {}", name, part->version));
    }
    if (version && version != wanted) {
      pins.push_back(fmt::format("\"{}=={}.*\"", name, wanted.str()));
    }
  }
  if (differing.empty()) {
    return {};
  }
  return {
      {.kind = "pip-toolkit-mixed",
       .package = nvcc->name,
       .details = {{"version", nvcc->version}, {"others", join_and(differing)}, {"pins", join(pins, " ")}}}};
}

Causes companion_causes(const Facts& facts, const PythonEnv& python) {
  const Distribution* torch = python.find("torch");
  if (torch == nullptr) {
    return {};
  }
  Causes causes;
  for (const Distribution& own : python.distributions) {
    const bool is_companion = std::ranges::count(kTorchCompanions, own.name) > 0;
    const auto pinned = torch_series(own.torch_pin);
    if (auto cause = is_companion ? check_companion(facts, *torch, own) : std::nullopt) {
      causes.push_back(std::move(*cause));
    } else if (!own.libraries.empty() && pinned && pinned != torch_series(torch->version)) {
      causes.push_back(
          {.kind = "pins-other-torch", .package = own.name, .details = {{"pin", own.torch_pin}}});
    }
  }
  return causes;
}

Cause missing_library(const PythonEnv& python, const std::string& package, const std::string& library,
                      std::optional<int> cuda_major) {
  Cause cause{.kind = "library-missing", .package = package, .names = {library}};
  for (const Distribution& other : python.distributions) {
    const auto is_it = [&](const fs::path& path) {
      return lower(path.filename().native()) == lower(library) && !contains(path.native(), "/stubs/");
    };
    if (const auto copy = std::ranges::find_if(other.libraries, is_it); copy != other.libraries.end()) {
      cause.details = {{"holder", other.name}, {"folder", copy->parent_path().string()}};
      return cause;
    }
    if (std::ranges::count(other.lost_libraries, library) > 0) {
      cause.details = {{"loser", other.name}, {"version", other.version}};
    }
  }
  const std::optional<NvidiaLibrary> known = NvidiaLibrary::named(library);
  if (!known) {
    cause.details["of-torch"] = is_torch_library(library) ? "PyTorch" : "";
    return cause;
  }
  const Distribution* user = python.find(package);
  const Distribution* wheel = python.find(known->wheel_for(cuda_major));
  const RequiredPackage* pin = user != nullptr ? user->requirement(known->wheel_for(cuda_major)) : nullptr;
  cause.details["wheel"] = wheel != nullptr ? wheel->name + " " + wheel->version : "";
  cause.details["pin"] = pin != nullptr && !pin->lowest.empty() ? pin->name + "==" + pin->lowest : "";
  cause.details["requirement"] = known->requirement_for(cuda_major);
  return cause;
}

}  // namespace cuarch
