#include "trace/python_packages.h"

#include <map>

#include "base/error.h"
#include "host/pip.h"
#include "trace/build_command.h"
#include "trace/stop_words.h"

namespace cuarch::trace {
namespace {

// By the module or program. Many a setup.py counts on these without saying so, since PyTorch brings some
// along.
std::optional<std::string> usual_tool(const std::string& name) {
  const std::map<std::string, std::string> renamed = {{"pkg_resources", "setuptools<81"},
                                                      {"distutils", "setuptools"},
                                                      {"yaml", "PyYAML"},
                                                      {"mesonpy", "meson-python"},
                                                      {"skbuild", "scikit-build"}};
  const Strings alike = split(
      "pip setuptools setuptools_scm wheel packaging numpy cython pybind11 cmake ninja meson "
      "scikit_build_core jinja2 psutil filelock typing_extensions");
  if (renamed.contains(name)) {
    return renamed.at(name);
  }
  return std::ranges::count(alike, name) > 0 ? std::optional(name) : std::nullopt;
}

// The module or program, in lower case.
std::string missing_in(const std::string& log) {
  const std::string error = lower(error_in(log));
  for (const std::string start : {"no module named ", "cannot import '"}) {
    if (const size_t at = error.find(start); at != std::string::npos) {
      const Strings words = split(error.substr(at + start.size()), "'. \n");
      return words.empty() ? "" : words.front();
    }
  }
  // A setup.py tends to catch this one, and raise its own.
  const std::string start = "No package metadata was found for ";
  if (const size_t at = log.rfind(start); at != std::string::npos) {
    return log.substr(at + start.size(), log.find('\n', at) - at - start.size());
  }
  if (contains(error, "or higher is required.  you are running version")) {
    return "cmake";
  }
  for (const std::string program : {"cmake", "ninja", "meson"}) {
    const bool is_lack = contains(error, program + ": not found") || contains(error, "find " + program) ||
                         contains(error, "detect " + program) ||
                         contains(error, "directory: '" + program + "'");
    if (is_lack && !find_program(program)) {
      return program;
    }
  }
  return "";
}

std::string name_in(const std::string& requirement) {
  const std::string name = lower(requirement.substr(0, requirement.find_first_of(" <>=!~;[(@")));
  return replace_all(name, "-", "_");
}

}  // namespace

std::vector<Strings> packages_to_try(const fs::path& folder, const std::string& log) {
  // setuptools refuses what it is too old for.
  const bool is_too_old = contains(log, "invalid pyproject.toml config");
  const std::string missing = is_too_old ? "setuptools" : name_in(missing_in(log));
  if (missing.empty() || missing == "torch") {
    return {};
  }
  Strings declared = build_requirements(folder);
  std::erase_if(declared, [](const std::string& each) {
    return name_in(each).starts_with("torch") || contains(each, "@");
  });
  std::vector<Strings> sets;
  for (const std::string& requirement : declared) {
    if (name_in(requirement) == missing) {
      sets.push_back({requirement});
    }
  }
  if (const auto tool = usual_tool(missing)) {
    sets.push_back({*tool});
  } else if (!declared.empty()) {
    sets.push_back(declared);
  }
  return sets;
}

std::optional<fs::path> fetch_packages(const Strings& requirements, const fs::path& scratch) {
  try {
    return fetch_wheels(requirements, scratch);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace cuarch::trace
