#include "trace/stand_in/workspace.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/process.h"

namespace cuarch::trace {
namespace {

using Record = nlohmann::json;

// CBOR, since paths and flags need not be UTF-8.
void write_record(const fs::path& path, const Record& record) {
  std::string bytes;
  Record::to_cbor(record, bytes);
  write_scratch(path, bytes);
}

Record read_record(const fs::path& path) { return Record::from_cbor(read_file(path)); }

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Call, kind, id, directory, compiler, arguments, inputs, output, is_shared,
                                   prepended, appended, variables, objects, members, unseen, linker_flags)

std::shared_ptr<const Facts> Settings::read_facts() const {
  return std::make_shared<const Facts>(facts.text.empty() ? Facts::builtin() : Facts::extended(facts));
}

void Workspace::save(const Settings& settings) const {
  fs::create_directories(folder_ / "calls");
  write_record(folder_ / "settings", {{"nvcc", settings.nvcc.str()},
                                      {"facts", settings.facts.text},
                                      {"host_compiler", settings.host_compiler.string()},
                                      {"folder", settings.rules.folder},
                                      {"writable", settings.rules.writable},
                                      {"kept", settings.rules.kept},
                                      {"trusts_made_sources", settings.trusts_made_sources},
                                      {"known_trials", settings.known_trials},
                                      {"real_nvcc", settings.real.nvcc},
                                      {"real_host_compiler", settings.real.host_compiler}});
}

Settings Workspace::settings() const {
  if (!fs::exists(folder_ / "settings")) {
    throw InputError("this is a stand-in of `cuarch trace`, and that trace has ended",
                     "configure the build again with a real toolkit");
  }
  const Record json = read_record(folder_ / "settings");
  return {.nvcc = Version::parse(json.at("nvcc").get<std::string>()).value(),
          .facts = {"the facts file", json.at("facts")},
          .host_compiler = json.at("host_compiler").get<std::string>(),
          .rules = {json.at("folder").get<fs::path>(), json.at("writable"), json.at("kept")},
          .trusts_made_sources = json.at("trusts_made_sources"),
          .known_trials = json.at("known_trials"),
          .real = {.nvcc = json.at("real_nvcc").get<fs::path>(),
                   .host_compiler = json.at("real_host_compiler").get<fs::path>()}};
}

std::string Workspace::record(Call call) const {
  const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
  call.id = fmt::format("{:020}-{}", now, getpid());
  for (const char* name : {"CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "NVCC_CCBIN"}) {
    if (const auto value = env(name)) {
      call.variables.push_back(fmt::format("{}={}", name, *value));
    }
  }
  // A build may write one source after another to the same file.
  if (call.kind == Call::Kind::made_source && env(kKeepVariable)) {
    write_scratch(text_of(call), read_file(call.inputs.front(), kLargestSource));
  }
  write_record(folder_ / "calls" / call.id, call);
  return call.id;
}

std::vector<Call> Workspace::calls() const {
  std::vector<fs::path> files(fs::directory_iterator(folder_ / "calls"), fs::directory_iterator{});
  std::ranges::sort(files);
  std::vector<Call> calls;
  for (const fs::path& file : files) {
    // A stand-in that is at work this moment has not written its record yet.
    if (!fs::is_empty(file)) {
      calls.push_back(read_record(file).get<Call>());
    }
  }
  return calls;
}

void Workspace::require_writable(const fs::path& file) const {
  // Missing folders are made on the way.
  const fs::path path = fs::absolute(file);
  std::error_code error;
  const bool has_folder = fs::exists(path.parent_path(), error);
  const std::optional<fs::path> place = has_folder ? landing_place(path, true) : fs::weakly_canonical(path);
  if (!place || is_within(*place, folder_) || settings().rules.permit(*place)) {
    return;
  }
  // The copy links to a big library of an earlier build, and the new one takes the place of that link.
  if (const auto entry = landing_place(path, false); entry && is_within(*entry, tree())) {
    fs::remove(*entry);
  } else {
    record({.kind = Call::Kind::denied_write, .output = *place});
    throw InputError(fmt::format("cannot write {}: permission denied in a trace", place->string()));
  }
}

bool Workspace::is_made_by_build(const fs::path& file) const {
  std::error_code error;
  const fs::file_time_type written = fs::last_write_time(file, error);
  return !error && written >= fs::last_write_time(folder_ / "settings");
}

std::vector<fs::path> Workspace::made_files(const Strings& names) const {
  std::vector<fs::path> found;
  for (const fs::path& top : {tree(), temporary()}) {
    fs::recursive_directory_iterator entry(top, fs::directory_options::skip_permission_denied);
    for (; entry != fs::recursive_directory_iterator(); ++entry) {
      const fs::path& path = entry->path();
      const auto is_it = [&](const std::string& name) {
        return path.filename() == name || path.extension() == name;
      };
      if (path.filename() == ".git" || is_place_of_trials(path.string() + "/")) {
        entry.disable_recursion_pending();
      } else if (std::ranges::any_of(names, is_it) && !entry->is_symlink() && is_made_by_build(path)) {
        found.push_back(path);
      }
    }
  }
  std::ranges::sort(found);
  return found;
}

bool is_place_of_trials(std::string_view path) {
  constexpr std::string_view kPlaces[] = {"/CMakeFiles/CMakeTmp/", "/CMakeFiles/CMakeScratch/", "/cmTC_",
                                          "/CompilerId",           "/meson-private/",           "/conftest."};
  return std::ranges::any_of(kPlaces, [&](std::string_view place) { return contains(path, place); });
}

Strings Workspace::stand_in_command(const std::string& role) const {
  return {fs::read_symlink("/proc/self/exe").string(), std::string(kStandInFlag), role, folder_.string()};
}

void write_scratch(const fs::path& path, std::string_view content) {
  fs::create_directories(fs::absolute(path).parent_path());
  std::ofstream file(path, std::ios::binary);
  file << content << std::flush;
  if (!file) {
    throw InputError("cannot write " + path.string(), "free some space for temporary files, or set TMPDIR");
  }
}

void write_script(const fs::path& path, const std::string& lines) {
  write_scratch(path, "#!/bin/sh\n" + lines + "\n");
  fs::permissions(path, fs::perms::owner_exec, fs::perm_options::add);
}

}  // namespace cuarch::trace
