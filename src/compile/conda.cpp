#include "compile/conda.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "host/pip.h"

namespace cuarch {
namespace {

constexpr std::chrono::minutes kDownloadPatience{30};
constexpr const char* kRattler = "py-rattler==0.30.0";

fs::path cache_folder() {
  const std::optional<fs::path> cache = cache_directory();
  if (!cache) {
    throw InputError("there is no folder to put it in", "set CUARCH_CACHE_DIR or HOME");
  }
  return *cache;
}

// The user's own has their mirrors.
fs::path micromamba() {
  if (const auto own = find_program(env("MAMBA_EXE").value_or("micromamba"))) {
    return *own;
  }
  const auto fetch = [](const fs::path& folder) {
    const TempDir scripts;
    const Strings variables = {with_first_entry("PYTHONPATH", fetch_wheels({kRattler}, cache_folder()))};
    const ProcessResult result = run_pip_script("fetch_micromamba.py", scripts.path(), {folder},
                                                {.timeout = kDownloadPatience, .environment = variables});
    if (!result.ok()) {
      throw InputError("conda-forge did not give micromamba: " + complaint_of(result));
    }
  };
  return cached_folder("micromamba", cache_folder(), fetch) / "bin/micromamba";
}

// Installs into one prefix. Its index and downloads are kept as long as it lives.
class Installer {
 public:
  explicit Installer(fs::path prefix) : prefix_(std::move(prefix)), root_(cache_folder() / "downloads-") {}

  void install(const Strings& words) const {
    if (!create(words)) {
      throw InputError("conda-forge has no " + join(words, " with "));
    }
  }

  // The exact builds of those packages that go with `beside`. None if one of them has no such build.
  Strings builds_of(const Strings& packages, const std::string& beside) const {
    Strings question = {"--dry-run", beside};
    append(question, packages);
    const std::optional<Json> answer = create(question);
    if (!answer) {
      return {};
    }
    Strings builds;
    for (const Json& package : answer->at("actions").at("LINK")) {
      const std::string name = package.at("name");
      if (std::ranges::count(packages, name) > 0) {
        builds.push_back(
            fmt::format("{}={}={}", name, package.value("version", ""), package.value("build", "")));
      }
    }
    return builds;
  }

 private:
  // micromamba's report, or nothing if the channel has no such packages.
  std::optional<Json> create(const Strings& words) const {
    Strings command = {micromamba(), "create",     "--quiet",       "--json",     "--yes",
                       "--prefix",   prefix_,      "--root-prefix", root_.path(), "--override-channels",
                       "--channel",  "conda-forge"};
    append(command, words);
    const ProcessResult result = run_process(command, {.timeout = kDownloadPatience});
    Json answer = Json::parse(result.out, nullptr, /*allow_exceptions=*/false);
    if (answer.contains("solver_problems")) {
      return std::nullopt;
    }
    if (!result.ok() || !answer.is_object()) {
      throw InputError("micromamba failed with " + result.failure());
    }
    return answer;
  }

  fs::path prefix_;
  TempDir root_;
};

}  // namespace

fs::path install_from_conda(const fs::path& name, const Strings& packages) {
  return cached_folder(name, cache_folder(),
                       [&](const fs::path& prefix) { Installer(prefix).install(packages); });
}

fs::path install_alone_from_conda(const fs::path& name, const Strings& packages, const std::string& beside) {
  return cached_folder(name, cache_folder(), [&](const fs::path& prefix) {
    const Installer installer(prefix);
    Strings builds = installer.builds_of(packages, beside);
    if (builds.empty()) {
      for (const std::string& package : packages) {
        append(builds, installer.builds_of({package}, beside));
      }
    }
    if (builds.empty()) {
      throw InputError("conda-forge has none of them for " + beside);
    }
    builds.emplace_back("--no-deps");
    installer.install(builds);
  });
}

}  // namespace cuarch
