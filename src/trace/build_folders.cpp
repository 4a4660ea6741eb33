#include "trace/build_folders.h"

#include <fmt/core.h>

#include <set>

#include "base/parallel.h"
#include "base/quote.h"

namespace cuarch::trace {
namespace {

// The outermost ones. Those within are a download's, or a sub-project's.
std::vector<fs::path> configured_folders(const Workspace& workspace) {
  std::set<fs::path> all;
  for (const fs::path& file : workspace.made_files({"CMakeCache.txt", "meson-info.json"})) {
    all.insert(file.filename() == "CMakeCache.txt" ? file.parent_path() : file.parent_path().parent_path());
  }
  std::vector<fs::path> outermost;
  for (const fs::path& folder : all) {
    if (outermost.empty() || !is_within(folder, outermost.back())) {
      outermost.push_back(folder);
    }
  }
  return outermost;
}

bool may_call_nvcc(std::string_view command) {
  const auto is_telling = [](const std::string& word) {
    const std::string name = fs::path(word).filename();
    return name == "nvcc" || name == "make" || name == "cargo" || name == "setup.py" || word == "--build" ||
           word.ends_with(".cu") || word.ends_with(".sh") || contains(word, ".cu.o") ||
           contains(word, "-stamp/");
  };
  return std::ranges::any_of(split(command, " \t\"';()"), is_telling);
}

// Ninja's files have a COMMAND only for custom steps. In a Makefile, the usual rules use CMake's variables.
bool has_hidden_step(const fs::path& file) {
  const auto is_hidden = [](const std::string& line) {
    const bool is_usual = contains(line, "_FLAGS)") || contains(line, "cmake_echo_color") ||
                          contains(line, "cmake_link_script") || contains(line, "cmake_depends");
    const bool is_custom = trim(line).starts_with("COMMAND = ") || (line.starts_with('\t') && !is_usual);
    return is_custom && may_call_nvcc(line);
  };
  return std::ranges::any_of(split(read_file(file, kLargestSource), "\n"), is_hidden);
}

// "OpenMP runtime (INTEL, COMP, NONE)"
Strings choices_in_help(const std::string& help) {
  const size_t open = help.rfind('(');
  return open == std::string::npos ? Strings{} : split(help.substr(open), "(), |/");
}

}  // namespace

std::vector<CmakeOption> cmake_options(const Workspace& workspace) {
  std::vector<CmakeOption> options;
  for (const fs::path& folder : configured_folders(workspace)) {
    std::string help;
    const fs::path cache = folder / "CMakeCache.txt";
    for (const std::string& line : split(fs::exists(cache) ? read_file(cache) : "", "\n")) {
      if (line.starts_with("//")) {
        help += line.substr(2);
        continue;
      }
      const std::string name = line.substr(0, line.find(':'));
      const std::string value = line.substr(line.find('=') + 1);
      const bool is_switch = line.starts_with(name + ":BOOL=");
      const auto listed =
          std::ranges::find(options, name.substr(0, name.find("-STRINGS")), &CmakeOption::name);
      if (name.ends_with("-STRINGS") && listed != options.end()) {
        listed->choices = split(value, ";");
      } else if ((is_switch || line.starts_with(name + ":STRING=")) && !name.starts_with("CMAKE_")) {
        options.push_back({name, value, is_switch, choices_in_help(help)});
      }
      help.clear();
    }
  }
  return options;
}

Strings commands_to_go_on(const Workspace& workspace, bool all) {
  const std::vector<Call> calls = workspace.calls();
  const std::vector<fs::path> rules = workspace.made_files({"build.ninja", "build.make"});
  Strings commands;
  for (const fs::path& folder : configured_folders(workspace)) {
    const auto is_built_there = [&](const Call& call) {
      const bool is_real = call.kind == Call::Kind::compile || call.kind == Call::Kind::host_compile;
      return is_real && is_within(call.output, folder);
    };
    const auto asks_for_more = [&](const fs::path& file) {
      return is_within(file, folder) && !contains(file.string(), "-subbuild/") &&
             (all || has_hidden_step(file));
    };
    if (std::ranges::any_of(calls, is_built_there) || std::ranges::none_of(rules, asks_for_more)) {
      continue;
    }
    // Each goes on after a step that fails.
    const bool is_ninja = fs::exists(folder / "build.ninja");
    const std::string place = shell_quote(folder.string());
    commands.push_back(fs::exists(folder / "CMakeCache.txt")
                           ? fmt::format("cmake --build {} --parallel {} -- {}", place, core_count(),
                                         is_ninja ? "-k 0" : "-k")
                           : fmt::format("ninja -C {} -k 0", place));
  }
  return commands;
}

}  // namespace cuarch::trace
