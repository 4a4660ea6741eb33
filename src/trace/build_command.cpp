#include "trace/build_command.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/glob.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/quote.h"
#include "base/toml.h"
#include "cuda/arch_list.h"
#include "host/git.h"
#include "host/pip.h"
#include "packaging/environment.h"

namespace cuarch::trace {
namespace {

// A build in one of these is not the project's.
constexpr std::string_view kFoldersAside =
    "third_party third-party thirdparty 3rdparty external extern vendor deps dependencies build examples "
    "example "
    "samples demo demos test tests bench benchmarks docs";

Toml build_system_of(const fs::path& folder) {
  const fs::path path = folder / "pyproject.toml";
  const Toml document = fs::exists(path) ? Toml::parse({display_path(path), read_text(path)}) : Toml{};
  const Toml* system = document.find("build-system");
  return system == nullptr ? Toml{} : *system;
}

std::vector<Way> ways_in(const fs::path& folder) {
  using enum Way::Tool;
  const auto has = [&](const char* name) { return fs::is_regular_file(folder / name); };
  const auto by_pip = [] {
    return Way{python, shell_quote(find_python()) + " -m pip wheel --no-deps --wheel-dir dist ."};
  };
  const std::string backend = build_system_of(folder).find_string("build-backend").value_or("");
  std::vector<Way> ways;
  // Other backends leave the compiling to a setup.py, or to nobody.
  if (backend == "scikit_build_core.build" || backend == "mesonpy" || backend.starts_with("py_build_cmake")) {
    ways.push_back(by_pip());
  }
  if (has("setup.py")) {
    ways.push_back({python, shell_quote(find_python()) + " setup.py build_ext"});
  }
  if (has("CMakeLists.txt")) {
    ways.push_back({cmake, "cmake -B build"});
  }
  if (has("meson.build")) {
    ways.push_back({meson, "meson setup build"});
  }
  // Checking is enough to run the build scripts.
  if (has("Cargo.toml")) {
    ways.push_back({cargo, "cargo check"});
  }
  if (has("Makefile") || has("makefile") || has("GNUmakefile")) {
    ways.push_back({make, "make"});
  } else if (has("configure") && has("Makefile.in")) {
    ways.push_back({other, "sh configure && make"});
  }
  if (ways.empty() && !backend.empty()) {
    ways.push_back(by_pip());
  }
  return ways;
}

bool is_pytorchs_spelling(const std::string& archs) {
  const auto is_number = [](std::string word) {
    word = word.substr(0, word.ends_with("+PTX") ? word.find('+') : word.size());
    return contains(word, ".") && Arch::parse(word);
  };
  return std::ranges::all_of(split(archs, " ;"), is_number);
}

// Words such as `all-major` mean more to CMake than the targets that they come to.
bool is_cmakes_word(const std::string& archs) { return archs == "all" || archs == "all-major"; }

}  // namespace

std::vector<Way> usual_ways(const fs::path& project) {
  std::vector<Way> ways = ways_in(project);
  for (const fs::path& folder : children(project)) {
    const std::string name = folder.filename();
    const bool is_aside = std::ranges::count(split(kFoldersAside), lower(name)) > 0 || name.starts_with('.');
    std::vector<Way> own = is_aside || !fs::is_directory(folder) ? std::vector<Way>() : ways_in(folder);
    if (own.empty() || expand_glob(folder, "**/*.cu").empty()) {
      continue;
    }
    for (const Way& way : own) {
      ways.push_back({way.tool, fmt::format("cd {} && {}", shell_quote("./" + name), way.command), name});
    }
  }
  if (ways.empty()) {
    throw InputError(fmt::format("{} has no setup.py, CMakeLists.txt, meson.build, Makefile or Cargo.toml",
                                 display_path(project)),
                     "name the project's folder, or give its build command after `--`");
  }
  return ways;
}

Strings build_requirements(const fs::path& folder) {
  return build_system_of(folder).find_strings("requires");
}

void refuse_installing(const std::string& command) {
  const Strings words = split(command, " \t\n;&|()'\"");
  for (size_t at = 1; at < words.size(); ++at) {
    const std::string& word = words[at];
    const bool is_folder = words[at - 1] == "-B" || words[at - 1] == "--prefix" || words[at - 1] == "-p";
    const bool installs = word == "install" || word == "--install" || word == "--target=install" ||
                          word == "develop" || (word == "sync" && words[at - 1] == "uv");
    if (installs && !is_folder) {
      throw InputError(
          fmt::format(
              "the command has `{}` in it, and what a trace builds is empty and must not be installed", word),
          "give the step that only builds, such as `pip wheel --no-deps .`, `python setup.py build_ext` or "
          "`make`");
    }
  }
}

std::vector<fs::path> new_output_files(const std::string& command) {
  std::vector<fs::path> files;
  for (size_t at = command.find('>'); at != std::string::npos; at = command.find('>', at + 1)) {
    const std::string_view rest = trim(std::string_view(command).substr(at + 1));
    const Strings words = shell_split(rest.substr(0, rest.find_first_of("\n;&|)")));
    const fs::path file = words.empty() ? "" : words.front();
    const bool is_plain = file.is_absolute() && file.native().find_first_of("$`*?\\'\"") == std::string::npos;
    if (is_plain && fs::is_directory(file.parent_path()) && !fs::exists(fs::symlink_status(file)) &&
        is_within(fs::canonical(file.parent_path()), "/tmp")) {
      files.push_back(file);
    }
  }
  return files;
}

Strings arch_list_variables(const Facts& facts, const Toolkit& toolkit, const std::string& archs,
                            Gpus (*native_gpus)()) {
  const ArchList list = parse_arch_list(facts, archs);
  const Targets targets = resolve(facts, list, toolkit, list.has(ArchWord::native) ? native_gpus() : Gpus{});
  return {"CUARCH_ARCHS=" + archs,
          "TORCH_CUDA_ARCH_LIST=" + (is_pytorchs_spelling(archs) ? archs : to_torch_list(targets)),
          "CUDAARCHS=" + (is_cmakes_word(archs) ? archs : to_cmake_list(targets)),
          "CUARCH_GENCODE=" + join(to_gencode_flags(targets), " ")};
}

Strings sheltering_variables(bool offline) {
  // This machine's compiler need not be the one that builds the release.
  Strings variables = {"CUDA_VISIBLE_DEVICES=", "TORCH_DONT_CHECK_COMPILER_ABI=1",
                       "FORCE_CUDA=" + env("FORCE_CUDA").value_or("1")};
  append(variables, git_locations());
  append(variables,
         split("FETCHCONTENT_BASE_DIR CPM_SOURCE_CACHE SKBUILD_BUILD_DIR PIP_WHEEL_DIR PYTORCH_NVCC "
               "CARGO_TARGET_DIR UV_PROJECT_ENVIRONMENT "
               "CMAKE_C_COMPILER_LAUNCHER CMAKE_CXX_COMPILER_LAUNCHER CMAKE_CUDA_COMPILER_LAUNCHER"));
  if (offline) {
    append(variables,
           {"GIT_ALLOW_PROTOCOL=file", "PIP_NO_INDEX=1", "UV_OFFLINE=1", "CARGO_NET_OFFLINE=true"});
  }
  return variables;
}

}  // namespace cuarch::trace
