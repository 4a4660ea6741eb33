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

std::string create(const fs::path& prefix, const Strings& words) {
  // Its downloads go there, and are not kept.
  const TempDir root(cache_folder() / "downloads-");
  Strings command = {micromamba(),    "create",     "--quiet",
                     "--yes",         "--prefix",   prefix,
                     "--root-prefix", root.path(),  "--override-channels",
                     "--channel",     "conda-forge"};
  append(command, words);
  const ProcessResult result = run_process(command, {.timeout = kDownloadPatience});
  if (!result.ok()) {
    throw InputError("micromamba failed with " + result.failure());
  }
  return result.out;
}

}  // namespace

fs::path install_from_conda(const fs::path& name, const Strings& packages) {
  return cached_folder(name, cache_folder(), [&](const fs::path& prefix) { create(prefix, packages); });
}

fs::path install_alone_from_conda(const fs::path& name, const Strings& packages, const std::string& beside) {
  return cached_folder(name, cache_folder(), [&](const fs::path& prefix) {
    Strings question = {"--dry-run", "--json", beside};
    append(question, packages);
    const Json answer = parse_json({"micromamba's answer", create(prefix, question)});
    Strings chosen = {"--no-deps"};
    for (const Json& package : answer.at("actions").at("LINK")) {
      const std::string own = package.at("name");
      if (std::ranges::count(packages, own) > 0) {
        chosen.push_back(
            fmt::format("{}={}={}", own, package.value("version", ""), package.value("build", "")));
      }
    }
    create(prefix, chosen);
  });
}

}  // namespace cuarch
