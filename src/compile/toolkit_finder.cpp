#include "compile/toolkit_finder.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/glob.h"
#include "base/process.h"
#include "compile/conda.h"

namespace cuarch {
namespace {

constexpr std::string_view kLibraryHeaders =
    "libcublas-dev libcufft-dev libcurand-dev libcusolver-dev libcusparse-dev libnvjitlink-dev libcudnn-dev "
    "cuda-cupti-dev cuda-nvml-dev cuda-nvrtc-dev cuda-nvtx-dev cuda-profiler-api";

template <class Install>
fs::path installed(const std::string& what, const std::string& hint, Install install) {
  try {
    return install();
  } catch (const InputError& error) {
    throw InputError(fmt::format("cannot install {}: {}", what, error.what()),
                     error.hint.empty() ? hint : error.hint);
  }
}

// NVIDIA and conda have them under `targets`, pip and some distributions beside `bin`.
std::vector<fs::path> include_folders(const fs::path& top, const std::string& header) {
  std::vector<fs::path> folders;
  for (const char* pattern : {"targets/*/include/", "include/"}) {
    for (const std::string& found : expand_glob(top, pattern + header)) {
      folders.push_back(fs::canonical((top / found).parent_path()));
    }
  }
  std::erase(folders, "/usr/include");
  return folders;
}

bool has_header(const RealToolkit& toolkit, const char* name) {
  return std::ranges::any_of(toolkit.includes,
                             [&](const fs::path& folder) { return fs::exists(folder / name); });
}

}  // namespace

ToolkitFinder::ToolkitFinder(const Facts& facts, const CompileOptions& options)
    : facts_(facts), options_(options), unasked_(installed_nvccs()) {
  for (const std::string& path : options.nvccs) {
    known_.push_back(query_nvcc({path, "--nvcc"}));
  }
  std::ranges::reverse(unasked_);
}

std::optional<Nvcc> ToolkitFinder::find_nvcc(CudaVersion version) {
  while (std::ranges::count(known_, version, &Nvcc::version) == 0 && !unasked_.empty()) {
    try {
      known_.push_back(query_nvcc(unasked_.back()));
    } catch (const InputError& error) {
      broken_.emplace_back(error.what());
    }
    unasked_.pop_back();
  }
  if (const auto found = std::ranges::find(known_, version, &Nvcc::version); found != known_.end()) {
    return *found;
  }
  if (!options_.install) {
    return std::nullopt;
  }
  const std::string name = version.str();
  options_.progress("installing CUDA " + name);
  const std::string by_hand = version.major < 12 ? how_to_get(version)
                                                 : fmt::format(
                                                       "check the network. If conda-forge lacks it, install "
                                                       "CUDA {} from NVIDIA, and name it with `--nvcc`",
                                                       name);
  const fs::path prefix = installed("CUDA " + name, by_hand, [&] {
    if (version.major < 12) {
      throw InputError("conda-forge has nvcc only from 12.0 on");
    }
    return install_from_conda("toolkits/" + name, {"cuda-nvcc-impl=" + name, "cuda-cudart-dev=" + name});
  });
  return known_.emplace_back(query_nvcc({prefix, "cuarch's cache"}));
}

std::optional<fs::path> ToolkitFinder::libraries_for(CudaVersion version) const {
  const fs::path name = "headers/" + version.str();
  if (const auto cache = cache_directory(); cache && fs::exists(*cache / name)) {
    return fs::absolute(*cache / name);
  }
  if (!options_.install || version.major < 12) {
    return std::nullopt;
  }
  options_.progress(fmt::format("installing the headers of CUDA {}'s libraries", version.str()));
  return installed(fmt::format("the headers of CUDA {}'s libraries", version.str()),
                   "check the network, or leave out `--install`", [&] {
                     return install_alone_from_conda(name, split(kLibraryHeaders),
                                                     "cuda-version=" + version.str());
                   });
}

// Empty if nvcc's own choice will do, or if no other is to be had. nvcc then says so itself.
fs::path ToolkitFinder::host_compiler_for(const Nvcc& nvcc) const {
  const Toolkit& toolkit = facts_.toolkit(nvcc.version);
  const std::optional<HostCompiler> own = host_compiler(nvcc);
  if (own && !has_error(check_host_compiler(facts_, toolkit, *own))) {
    // Only CMake reads this variable by itself.
    return env("CUDAHOSTCXX") ? own->path : "";
  }
  // NVIDIA's headers lag behind the newest gcc that nvcc lets through.
  constexpr int kSurestGcc = 13;
  constexpr int kOldestGcc = 9;
  const int newest = std::min(toolkit.max_gcc.value_or(kSurestGcc), kSurestGcc);
  for (int major = newest; major >= kOldestGcc; --major) {
    if (const auto found = find_program(fmt::format("g++-{}", major))) {
      return *found;
    }
  }
  const fs::path name = fmt::format("compilers/gcc-{}", newest);
  const std::optional<fs::path> cache = cache_directory();
  if (!options_.install && !(cache && fs::exists(*cache / name))) {
    return {};
  }
  options_.progress(fmt::format("installing gcc {}", newest));
  return installed(fmt::format("gcc {}", newest),
                   fmt::format("check the network, or install g++-{} yourself", newest),
                   [&] { return install_from_conda(name, {fmt::format("gxx={}", newest)}) / "bin/g++"; });
}

std::optional<RealToolkit> ToolkitFinder::find(CudaVersion version, bool wants_libraries) {
  const std::optional<Nvcc> nvcc = find_nvcc(version);
  if (!nvcc) {
    return std::nullopt;
  }
  RealToolkit toolkit{
      .nvcc = fs::absolute(nvcc->path),
      .version = Version::parse(nvcc->full_version).value_or(Version::parse(version.str()).value()),
      .includes = include_folders(fs::canonical(nvcc->path).parent_path().parent_path(), "cuda_runtime.h"),
      .host_compiler = host_compiler_for(*nvcc)};
  const bool lacks_libraries =
      !toolkit.includes.empty() && !(has_header(toolkit, "cublas_v2.h") && has_header(toolkit, "cusparse.h"));
  if (const auto libraries = wants_libraries && lacks_libraries ? libraries_for(version) : std::nullopt) {
    append(toolkit.includes, include_folders(*libraries, "cublas_v2.h"));
    append(toolkit.includes, include_folders(*libraries, "cudnn.h"));
  }
  return toolkit;
}

std::string ToolkitFinder::lack_of(CudaVersion version) const {
  Strings versions;
  for (const Nvcc& nvcc : known_) {
    versions.push_back(nvcc.version.str());
  }
  sort_unique(versions);
  return fmt::format("no nvcc {} was found{}{}", version.str(),
                     versions.empty() ? "" : " (only " + join_and(versions) + ")",
                     broken_.empty() ? "" : "; " + join(broken_, "; "));
}

std::string ToolkitFinder::how_to_get(CudaVersion version) {
  if (version.major >= 12) {
    return "let `--install` fetch it, or name one with `--nvcc PATH`";
  }
  return fmt::format(
      "`--install` has none before 12.0. Install `cuda-toolkit-{}-{}` from NVIDIA's package repository, or "
      "use its Docker image `nvidia/cuda`, of that version and with `devel`. Or name one with `--nvcc PATH`",
      version.major, version.minor);
}

}  // namespace cuarch
