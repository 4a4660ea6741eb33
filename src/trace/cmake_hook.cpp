#include "trace/cmake_hook.h"

#include <fmt/core.h>

#include "base/embedded.h"
#include "base/process.h"
#include "base/quote.h"

namespace cuarch::trace {
namespace {

std::vector<Strings> rows_of(const fs::path& notes) {
  std::vector<Strings> rows;
  for (const std::string& line : split(fs::exists(notes) ? read_text(notes) : "", "\n")) {
    rows.push_back(split(line, "\t"));
  }
  std::erase_if(rows, [](const Strings& row) { return row.size() < 2; });
  return rows;
}

BinaryKind kind_of_target(const std::string& type) {
  if (type == "SHARED_LIBRARY" || type == "MODULE_LIBRARY") {
    return BinaryKind::library;
  }
  return type == "EXECUTABLE" ? BinaryKind::program : BinaryKind::unknown;
}

}  // namespace

Strings install_cmake_hook(const Workspace& workspace, const fs::path& downloads, bool offline) {
  const fs::path hook = workspace.cmake() / "hook.cmake";
  write_scratch(hook, fmt::format("set(CUARCH_TRACE_NOTES {} CACHE INTERNAL \"\")\n"
                                  "set(CUARCH_TRACE_DOWNLOADS {} CACHE INTERNAL \"\")\n"
                                  "set(CUARCH_TRACE_OFFLINE {:d} CACHE INTERNAL \"\")\n{}",
                                  cmake_quote(workspace.folder().string()), cmake_quote(downloads.string()),
                                  offline, embedded("cmake_hook.cmake")));
  std::string toolchain;
  if (const auto own = env("CMAKE_TOOLCHAIN_FILE")) {
    toolchain = fmt::format("include({})\n", cmake_quote(*own));
  }
  toolchain += fmt::format(
      "get_property(_cuarch_is_trial GLOBAL PROPERTY IN_TRY_COMPILE)\n"
      "if(NOT _cuarch_is_trial)\n"
      "  list(PREPEND CMAKE_PROJECT_TOP_LEVEL_INCLUDES {})\n"
      "endif()\n",
      cmake_quote(hook.string()));
  write_scratch(workspace.cmake() / "toolchain.cmake", toolchain);
  return {"CMAKE_TOOLCHAIN_FILE=" + (workspace.cmake() / "toolchain.cmake").string(),
          "CMAKE_EXPORT_COMPILE_COMMANDS=ON"};
}

void install_offline_cmake(const Workspace& workspace, const fs::path& cmake) {
  std::string script(embedded("offline_cmake.sh.in"));
  script = replace_all(script, "@HIDDEN@", shell_quote((workspace.folder() / "hidden").string()));
  write_script(workspace.shims() / "cmake", replace_all(script, "@CMAKE@", shell_quote(cmake.string())));
}

CmakeNotes read_cmake_notes(const Workspace& workspace) {
  CmakeNotes notes;
  for (const Strings& row : rows_of(workspace.folder() / "targets")) {
    const bool has_file_name = row.size() > 2 && !contains(row[2], "$<");
    notes.targets[row[0]] = {.name = row[has_file_name ? 2 : 0], .kind = kind_of_target(row[1])};
  }
  for (const Strings& row : rows_of(workspace.folder() / "hidden")) {
    notes.hidden[row[0]] = fs::path(row[1]).lexically_normal();
  }
  return notes;
}

}  // namespace cuarch::trace
