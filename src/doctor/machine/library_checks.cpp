#include "doctor/machine/library_checks.h"

#include <algorithm>
#include <map>

#include "audit/libraries.h"
#include "binary/object/demangle.h"
#include "doctor/machine/wheel_checks.h"

namespace cuarch {
namespace {

// Builds of one thing, such as `libops_cuda126.so` and `libops_cuda128.so`. The package loads the one that
// fits, so it is enough that one of them can.
struct Alternatives {
  std::vector<const ImportedFile*> files;
  bool has_gpu_code = false;

  const ImportedFile& best() const {
    const auto failures = [](const ImportedFile* file) {
      return std::ranges::count_if(file->uses, &LibraryUse::fails);
    };
    return **std::ranges::min_element(files, {}, failures);
  }
  bool fails() const { return std::ranges::any_of(best().uses, &LibraryUse::fails); }
};

std::vector<Alternatives> alternatives_in(const std::vector<ImportedFile>& files,
                                          const std::vector<OwnBinary>& binaries) {
  std::map<std::string, Alternatives> by_key;
  for (const ImportedFile& file : files) {
    const OwnBinary& binary = *std::ranges::find(binaries, file.path, &OwnBinary::path);
    by_key[binary.alternatives_key].files.push_back(&file);
    by_key[binary.alternatives_key].has_gpu_code |= binary.has_gpu_code;
  }
  std::vector<Alternatives> all;
  all.reserve(by_key.size());
  for (auto& [key, alternatives] : by_key) {
    all.push_back(std::move(alternatives));
  }
  // What the package can't do without comes first.
  std::ranges::stable_partition(all, &Alternatives::has_gpu_code);
  return all;
}

}  // namespace

LibraryChecker::LibraryChecker(const PythonEnv& python, bool has_driver)
    : python_(python), has_driver_(has_driver), importer_(python) {}

std::optional<Version> LibraryChecker::version_of(const fs::path& real_path) const {
  const auto is_it = [&](const OverwrittenLibrary& library) {
    std::error_code ignored;
    return fs::equivalent(library.path, real_path, ignored);
  };
  const Distribution* owner = importer_.owner_of(real_path);
  if (const auto shared = std::ranges::find_if(python_.overwritten, is_it);
      shared != python_.overwritten.end()) {
    owner = python_.find(shared->winner);
  }
  if (owner != nullptr && owner->name.starts_with("nvidia-")) {
    return major_and_minor(owner->version);
  }
  const std::string name = real_path.filename().string();
  const size_t marker = name.find(".so.");
  return marker == std::string::npos ? std::nullopt : major_and_minor(name.substr(marker + 4));
}

// The copy from one of NVIDIA's packages, where the loader takes one from outside the environment.
const InstalledLibrary* LibraryChecker::hidden_copy(const LibraryUse& use) const {
  if (!use.path || use.library.is_driver || use.is_installed) {
    return nullptr;
  }
  const InstalledLibrary* own = importer_.installed_copy(use.library.file);
  return own != nullptr && audit::is_nvidia_distribution(own->owner->name) ? own : nullptr;
}

// With the copy that loads, how it was found, and the environment's own if that is another.
Cause LibraryChecker::cause_about(std::string kind, const Distribution& package,
                                  const LibraryUse& use) const {
  Cause cause{.kind = std::move(kind),
              .package = package.name,
              .names = {use.library.file},
              .details = {{"file", use.user.filename().string()},
                          {"from", use.library.file},
                          {"path", use.path.value_or("").string()},
                          {"outside", use.folder.string()},
                          {"found-by", std::string(name_of(use.found_by))}},
              .library = library_named_in(use.library.file)};
  if (const InstalledLibrary* own = hidden_copy(use)) {
    cause.details["own-copy"] = own->path.string();
    cause.details["folder"] = own->path.parent_path().string();
  }
  if (const Distribution* owner = importer_.owner_of(use.path.value_or(""))) {
    const RequiredPackage* pin = package.requirement(owner->name);
    cause.details["owner"] = owner->name;
    cause.details["version"] = owner->version;
    cause.details["pin"] = pin != nullptr && !pin->lowest.empty() && pin->lowest != owner->version
                               ? pin->name + "==" + pin->lowest
                               : "";
  }
  return cause;
}

Cause LibraryChecker::loading_cause(const Distribution& package, const LibraryUse& use,
                                    std::optional<int> cuda_major) const {
  if (use.is_damaged) {
    return cause_about("library-damaged", package, use);
  }
  Cause missing = missing_library(python_, package.name, use.library.file, cuda_major);
  if (use.lacks.empty()) {
    if (const InstalledLibrary* own = importer_.installed_copy(use.library.file)) {
      missing.details = {{"holder", own->owner->name}, {"folder", own->path.parent_path().string()}};
    }
    missing.details["file"] = use.user.filename().string();
    missing.details["torch-loads-it"] = importer_.is_loaded_by_torch(use.library.file) ? "torch" : "";
    return missing;
  }
  Cause cause = cause_about(use.path ? "symbol-missing" : "symbol-nowhere", package, use);
  cause.names = {binary::demangle(use.lacks)};
  cause.details["absent-pin"] = missing.details["pin"];
  if (is_torch_symbol(use.lacks)) {
    cause.kind = "built-for-other-torch";
    cause.details["pin"] = package.torch_pin;
  }
  // Which of two wheels to keep is told once, for all that it breaks.
  for (const Cause& clash : overwritten_causes(python_, {})) {
    if (use.is_installed && std::ranges::count(clash.names, use.library.file) > 0) {
      cause.details["owners"] = clash.details.at("owners");
      cause.details["others"] = clash.details.at("others");
      cause.details["lost"] = clash.details.at("lost");
      cause.details["version"] = clash.details.at("version");
    }
  }
  return cause;
}

// Against the version that the package asks pip for, and against the environment's own copy.
std::optional<Cause> LibraryChecker::check_copy(const Distribution& package, const LibraryUse& use) const {
  const InstalledLibrary* own = importer_.installed_copy(use.library.file);
  if (own == nullptr) {
    return std::nullopt;
  }
  const std::optional<Version> loaded = version_of(*use.path);
  const RequiredPackage* pin = package.requirement(own->owner->name);
  Cause cause = cause_about("copy-older-than-pin", package, use);
  cause.details["loaded"] = loaded ? loaded->str() : "";
  if (pin != nullptr && loaded && loaded < major_and_minor(pin->lowest)) {
    cause.details["pin"] = pin->name + "==" + pin->lowest;
    // Its users refuse a cuDNN that is older than the one they were built with.
    cause.at_most = use.library.symbol_prefix == "cudnn" ? Severity::error : Severity::warning;
    return cause;
  }
  // A package that has no way to the environment's copy is meant to take the system's.
  const bool is_systems = use.found_by != FoundBy::ld_library_path && use.found_by != FoundBy::ld_preload;
  const bool is_older = loaded && loaded < major_and_minor(own->owner->version);
  if (hidden_copy(use) == nullptr || (is_systems && !is_older)) {
    return std::nullopt;
  }
  cause.kind = is_older ? "hidden-by-older-copy" : "hidden-by-copy";
  cause.details["version"] = own->owner->version;
  cause.at_most = loaded && !is_older ? Severity::note : Severity::warning;
  return cause;
}

std::optional<Cause> LibraryChecker::check_driver(const Distribution& package, const LibraryUse& use) const {
  if (use.library.file != "libcuda.so.1") {
    return std::nullopt;
  }
  if (use.path && contains(use.path->string(), "/stubs/")) {
    return cause_about("gets-stub-of-driver", package, use);
  }
  return has_driver_ && !use.path ? std::optional(cause_about("driver-off-path", package, use))
                                  : std::nullopt;
}

// A package that loads libraries by itself, and does not ask for NVIDIA's wheels, may not know of them.
std::optional<Cause> LibraryChecker::check_preload(const Distribution& package, const LibraryUse& use) const {
  const auto is_nvidias = [](const RequiredPackage& required) {
    return audit::is_nvidia_distribution(required.name) || required.name == "torch";
  };
  if (use.found_by != FoundBy::python || importer_.owner_of(*use.path) == &package ||
      package.name == "torch" || std::ranges::any_of(package.requirements, is_nvidias)) {
    return std::nullopt;
  }
  const bool has_torch = importer_.is_loaded_by_torch(use.library.file);
  return Cause{.kind = "may-preload",
               .package = package.name,
               .names = {use.library.file},
               .details = {{"folder", has_torch ? "" : use.folder.string()}}};
}

Causes LibraryChecker::check_foreign_parts(const Distribution& wheel) {
  Causes causes;
  for (const LibraryUse& use : importer_.parts_opened_in(wheel)) {
    const std::optional<Version> loaded =
        use.path && !use.is_installed ? version_of(*use.path) : major_and_minor(wheel.version);
    if (importer_.installed_copy(use.library.file) == nullptr && loaded != major_and_minor(wheel.version)) {
      add_cause(causes, cause_about("foreign-part", wheel, use));
    }
  }
  return causes;
}

// Packages ship plug-ins for add-ons such as TensorRT, which most of their users never install.
Severity LibraryChecker::severity_of(const LibraryUse& use, bool is_essential) const {
  if (use.is_part || (!use.path && importer_.is_loaded_by_torch(use.library.file))) {
    return Severity::warning;
  }
  if (is_essential || is_torch_symbol(use.lacks)) {
    return Severity::error;
  }
  return use.library.is_add_on && !use.path ? Severity::note : Severity::warning;
}

PackageLibraries LibraryChecker::check(const Distribution& package, const std::vector<OwnBinary>& binaries,
                                       std::optional<int> cuda_major) {
  const std::vector<ImportedFile> files = importer_.import_package(package, binaries);
  const std::vector<Alternatives> groups = alternatives_in(files, binaries);
  // A file with host code alone may be a plug-in, unless the package has nothing else that would load.
  const bool has_standalone_gpu_code = std::ranges::any_of(binaries, [&](const OwnBinary& binary) {
    return binary.has_gpu_code && std::ranges::count(files, binary.path, &ImportedFile::path) == 0;
  });
  const bool nothing_loads = !has_standalone_gpu_code && std::ranges::all_of(groups, &Alternatives::fails);

  PackageLibraries result{.package = package.name};
  std::set<std::string> listed;
  std::set<std::string> failed;
  const auto report = [&](const LibraryUse& use, std::optional<Cause> cause) {
    const fs::path copy = use.library.is_driver ? "" : use.path.value_or(use.user);
    if (cause && reported_.emplace(use.library.file, copy).second) {
      add_cause(result.causes, std::move(*cause));
    }
  };
  for (const Alternatives& group : groups) {
    for (const LibraryUse& use : group.best().uses) {
      if (!use.library.file.empty() && listed.insert(use.library.file).second) {
        result.uses.push_back(use);
      }
      if (use.library.is_driver || use.is_sound() || !failed.insert(use.library.file).second) {
        continue;
      }
      Cause cause = loading_cause(package, use, cuda_major);
      cause.at_most = severity_of(use, group.has_gpu_code || nothing_loads);
      cause.details["part"] = cause.at_most == Severity::error ? "" : "a part of ";
      if (cause.at_most == Severity::error && !result.obstacle) {
        result.obstacle = use;
      }
      report(use, std::move(cause));
    }
  }
  for (const LibraryUse& use : result.uses) {
    if (use.library.is_driver) {
      report(use, check_driver(package, use));
    } else if (use.is_sound()) {
      report(use, check_copy(package, use));
      if (auto cause = check_preload(package, use)) {
        add_cause(result.causes, std::move(*cause));
      }
    }
  }
  return result;
}

}  // namespace cuarch
