#include "audit/environment.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "audit/inferred_build.h"
#include "audit/libraries.h"
#include "packaging/package_version.h"

namespace cuarch::audit {
namespace {

using binary::File;

std::set<int> majors_of(const InstalledFiles& installed) {
  std::set<int> majors;
  for (const File* file : installed.files) {
    if (const auto major = cuda_major(*file)) {
      majors.insert(*major);
    }
  }
  if (majors.empty() && installed.declared_major) {
    majors = {*installed.declared_major};
  }
  if (const auto major = nvidia_distribution_major(installed.name); major && !majors.empty()) {
    majors = {*major};
  }
  return majors;
}

// Such a package loads the build that goes with PyTorch. Without one, its verdict is that of its best build.
Files files_in_use(Files files, const std::set<int>& majors, std::optional<int> torch_major) {
  if (majors.size() > 1 && torch_major && majors.contains(*torch_major)) {
    std::erase_if(files,
                  [&](const File* file) { return cuda_major(*file).value_or(*torch_major) != *torch_major; });
  }
  return files;
}

// A toolkit's folder also holds samples and tools, under names of their own.
bool is_in_toolkit(const File& file) { return contains("/" + file.path, "/usr/local/cuda"); }

bool is_cu_file(const binary::SourceFile& source) { return source.path.ends_with(".cu"); }

// NVIDIA's runtime, compilers and headers are what such a package uses, and launch nothing themselves.
std::string doubt_about(const InstalledFiles& package, bool has_cuda_sources) {
  const Files& files = package.files;
  const auto calls_cuda = [](const File* file) {
    return file->loads_gpu_code || !cuda_libraries(*file).empty();
  };
  // A compiler's tests bring some PTX and cubins to link to.
  const auto has_kernels = [](const File* file) {
    return file->has_device_code() &&
           (file->format == binary::Format::library || !contains(file->path, "/tests/"));
  };
  if (std::ranges::any_of(files, has_kernels) || is_nvidia_distribution(package.name)) {
    return "";
  }
  if (std::ranges::any_of(files, calls_cuda)) {
    return "it calls CUDA, and any kernels that it launches are compiled at run time or lie elsewhere";
  }
  return has_cuda_sources ? "it has CUDA sources, which it may compile at run time" : "";
}

// `torch-2.8.0`, as the folder of a source archive or of a wheel's metadata is called.
InstalledFiles named_as(const std::string& folder) {
  const size_t dash = std::min(folder.rfind('-'), folder.size());
  return {.name = normalize_package_name(folder.substr(0, dash)),
          .version = folder.substr(std::min(dash + 1, folder.size()))};
}

// `pip download` leaves a source archive where a package has no wheel. Its files are in one folder, with
// PKG-INFO at the top.
std::vector<InstalledFiles> source_archives(const binary::Package& package) {
  std::vector<InstalledFiles> archives;
  for (const binary::SourceFile& mark : package.sources) {
    const fs::path folder = fs::path(mark.path).parent_path();
    const std::string archive = folder.parent_path().filename().string();
    const bool is_at_top = archive.empty() ? package.type == binary::Package::Type::archive
                                           : contains(archive, ".tar.") || archive.ends_with(".zip");
    if (is_cu_file(mark) || mark.owner || !is_at_top || folder.extension() == ".egg-info") {
      continue;
    }
    const auto is_inside = [&](const std::string& path) { return path.starts_with(folder.string() + "/"); };
    const auto is_kernel_source = [&](const binary::SourceFile& source) {
      return is_cu_file(source) && is_inside(source.path);
    };
    InstalledFiles unbuilt = named_as(folder.filename().string());
    const bool has_wheel = std::ranges::count(package.installed, unbuilt.name, &binary::Installed::name) > 0;
    if (!has_wheel && package.container_images.empty() &&
        std::ranges::any_of(package.sources, is_kernel_source)) {
      unbuilt.doubt = "it is a source archive, whose kernels are compiled when it is installed";
      unbuilt.is_unbuilt = true;
      archives.push_back(std::move(unbuilt));
    }
  }
  return archives;
}

// Of `nvidia-nccl-cu12` and `nvidia-nccl-cu13`, the one whose copy is on disk.
size_t true_owner(const binary::Package& package, const File& file) {
  for (const size_t rival : file.rivals) {
    const auto major = nvidia_distribution_major(package.installed[rival].name);
    if (major && major == cuda_major(file)) {
      return rival;
    }
  }
  return *file.owner;
}

enum class Lack { code, driver_for_some, driver_for_all };

Lack lack_in(const Verdict& verdict) {
  if (verdict.blocked.empty()) {
    return Lack::code;
  }
  return verdict.something_loads ? Lack::driver_for_some : Lack::driver_for_all;
}

// Whether it is made for a CUDA version that this driver doesn't have, so that no call of it can work.
bool is_for_newer_cuda(const PackageReport& package, const Rig& rig) {
  const auto verdict = std::ranges::find(package.verdicts, rig, &Verdict::rig);
  return verdict != package.verdicts.end() && lack_in(*verdict) == Lack::driver_for_all && verdict->floor &&
         verdict->floor->cause == DriverFloor::Cause::cuda_major;
}

}  // namespace

std::vector<InstalledFiles> files_by_package(const binary::Package& package) {
  std::vector<InstalledFiles> rows;
  rows.reserve(package.installed.size());
  for (const binary::Installed& installed : package.installed) {
    rows.push_back({.name = installed.name, .version = installed.version});
  }
  // NVIDIA's libraries get a row of their own in a folder that they share.
  std::map<std::pair<std::string, bool>, Files> unowned;
  for (const File& file : package.files) {
    if (file.owner) {
      rows[true_owner(package, file)].files.push_back(&file);
    } else if (file.has_device_code()) {
      const std::string folder = fs::path(file.path).parent_path().string();
      unowned[{folder.empty() ? "./" : folder + "/", is_nvidia_library(file)}].push_back(&file);
    }
  }
  std::set<size_t> with_sources;
  for (const binary::SourceFile& source : package.sources) {
    if (source.owner && is_cu_file(source)) {
      with_sources.insert(*source.owner);
    }
  }
  for (size_t index = 0; index < rows.size(); ++index) {
    rows[index].doubt = doubt_about(rows[index], with_sources.contains(index));
  }
  for (const auto& [key, files] : unowned) {
    const auto& [folder, are_nvidias] = key;
    const bool shares_folder = are_nvidias && unowned.contains({folder, false});
    rows.push_back({.name = shares_folder ? folder + " (NVIDIA's)" : folder, .files = files});
  }
  append(rows, source_archives(package));
  return rows;
}

InstalledFiles files_of_input(const binary::Package& package) {
  const bool has_code = std::ranges::any_of(package.files, &File::has_device_code);
  if (const auto archives = source_archives(package); !has_code && archives.size() == 1) {
    return archives.front();
  }
  InstalledFiles whole =
      package.is_wheel() ? named_as(package.distributions.front()) : InstalledFiles{.name = package.path};
  for (const File& file : package.files) {
    whole.files.push_back(&file);
  }
  whole.doubt = doubt_about(whole, std::ranges::any_of(package.sources, is_cu_file));
  return whole;
}

JudgedPackage judge_installed(const Facts& facts, const InstalledFiles& installed, const Rigs& gpus,
                              std::optional<int> torch_major) {
  PackageReport report{
      .name = installed.name, .version = installed.version, .cuda_majors = majors_of(installed)};
  const Files in_use = files_in_use(installed.files, report.cuda_majors, torch_major);
  Files with_code = in_use;
  std::erase_if(with_code, [](const File* file) { return !file->has_device_code(); });
  for (const File* file : with_code) {
    for (const auto& [target, count] : count_targets(*file)) {
      report.targets.push_back(target);
    }
  }
  normalize(report.targets);

  Inventory inventory(facts, with_code);
  // A folder has no version, and no name to go by.
  Build build = inferred_build(inventory, installed.version.empty() ? Strings{} : Strings{installed.name});
  if (!installed.doubt.empty()) {
    build.doubt = installed.doubt;
  }
  const auto is_nvidias = [](const File* file) { return is_nvidia_library(*file) || is_in_toolkit(*file); };
  const bool has_only_nvidias = !with_code.empty() && std::ranges::all_of(with_code, is_nvidias);
  report.is_optional = is_nvidia_distribution(installed.name) || has_only_nvidias ||
                       (!build.doubt.empty() && !installed.is_unbuilt);
  if (!with_code.empty() || !build.doubt.empty()) {
    report.verdicts = judge(facts, build, gpus);
    for (const Rig& gpu : gpus) {
      report.counts.push_back(inventory.count_all(gpu));
    }
  }
  return {.report = std::move(report),
          .files_in_use = in_use,
          .inventory = std::move(inventory),
          .build = std::move(build)};
}

bool is_environment(const binary::Package& package) {
  if (!package.container_images.empty()) {
    return std::ranges::any_of(package.files, &File::has_device_code);
  }
  const auto is_unowned = [](const File& file) { return !file.owner && file.has_device_code(); };
  // A wheel's RECORD need not be complete, and its dist-info lies at its top.
  const bool is_wheel = package.type == binary::Package::Type::archive && package.distributions.size() == 1;
  const size_t count = package.installed.size() + source_archives(package).size();
  if (is_wheel || count == 0) {
    return false;
  }
  return count > 1 || std::ranges::any_of(package.files, is_unowned);
}

std::optional<int> major_of_torch(const std::string& name, const std::set<int>& cuda_majors) {
  const bool is_torch = name == "torch" || name == "libtorch";
  return is_torch && !cuda_majors.empty() ? std::optional(*cuda_majors.rbegin()) : std::nullopt;
}

std::vector<JudgedPackage> judge_packages(const Facts& facts, const std::vector<InstalledFiles>& packages,
                                          const Rigs& gpus) {
  std::optional<int> torch_major;
  for (const InstalledFiles& row : packages) {
    torch_major = std::max(torch_major, major_of_torch(row.name, majors_of(row)));
  }
  std::vector<JudgedPackage> judged;
  for (const InstalledFiles& row : packages) {
    if (!row.doubt.empty() || std::ranges::any_of(row.files, &File::has_device_code)) {
      judged.push_back(judge_installed(facts, row, gpus, torch_major));
    }
  }
  std::ranges::stable_sort(judged, {}, [](const JudgedPackage& each) {
    return std::pair(each.report.is_optional, std::string_view(each.report.name));
  });
  return judged;
}

Verdicts required_verdicts(const std::vector<PackageReport>& packages) {
  std::vector<Verdicts> each;
  for (const PackageReport& package : packages) {
    if (!package.is_optional) {
      each.push_back(package.verdicts);
    }
  }
  Verdicts verdicts = all_of(each);
  for (Verdict& verdict : verdicts) {
    for (const PackageReport& package : packages) {
      if (verdict.passes() && package.is_optional && is_for_newer_cuda(package, verdict.rig)) {
        verdict.answer = std::min(verdict.answer, Answer::gap);
        verdict.missing.push_back(package.name);
      }
    }
  }
  return verdicts;
}

Findings optional_findings(const Facts& facts, const std::vector<PackageReport>& packages,
                           Severity severity) {
  constexpr size_t kMostNames = 8;
  std::map<Lack, std::pair<Rigs, Strings>> lacking;
  for (const PackageReport& package : packages) {
    for (const Verdict& verdict : package.is_optional ? package.verdicts : Verdicts{}) {
      if (!verdict.passes() && verdict.answer != Answer::unknown &&
          verdict.obstacle != Obstacle::driver_too_new) {
        auto& [rigs, names] = lacking[lack_in(verdict)];
        rigs.push_back(verdict.rig);
        names.push_back(package.name);
      }
    }
  }
  const std::map<Lack, std::string_view> problems = {
      {Lack::code, "have no code for"},
      {Lack::driver_for_some, "need a newer driver for some of their code on"},
      {Lack::driver_for_all, "need a newer driver to start at all on"}};
  Findings findings;
  for (auto& [lack, found] : lacking) {
    auto& [rigs, names] = found;
    sort_unique(rigs);
    remove_repeats(names);
    Strings described;
    for (const Rig& rig : rigs) {
      described.push_back(rig.describe(facts));
    }
    findings.push_back({.code = lack == Lack::code ? Code::no_kernel_image : Code::driver_too_old,
                        .severity = lack == Lack::driver_for_all ? Severity::warning : severity,
                        .message = fmt::format("these libraries {} {}: {}", problems.at(lack),
                                               join_and(described, "or"), some_of(names, kMostNames)),
                        .hint = "only a program that calls them fails. If yours does, take them for another "
                                "CUDA version, with any package that brings them, such as PyTorch",
                        .subject = {.gpus = strs(gpus_of(rigs))}});
  }
  return findings;
}

}  // namespace cuarch::audit
