#include "host/confinement.h"

#include <fmt/core.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <future>

#include "base/error.h"
#include "base/paths.h"
#include "host/caches.h"
#include "host/landlock.h"
#include "host/write_watch.h"

namespace cuarch {
namespace {

// The path must not change what a command does. PyTorch adds no targets once a flag of nvcc has the letters
// "arch" in it, as an include folder's may. And the dynamic linker can't preload from every path.
fs::path start_of_folder() {
  const std::string parent = fs::canonical(temporary_folder());
  const bool would_matter = contains(parent, "arch") || parent.find_first_of(" :;$") != std::string::npos;
  return fs::path(would_matter ? "/tmp" : parent) / "cu-";
}

WriteRules rules_for(const fs::path& folder, const fs::path& project, const std::vector<fs::path>& writable) {
  struct statvfs disk{};
  if (statvfs(folder.c_str(), &disk) == 0 && (disk.f_flag & ST_NOEXEC) != 0) {
    throw InputError(fmt::format("no program may run from the temporary folder {}, which is mounted `noexec`",
                                 folder.parent_path().string()),
                     "set TMPDIR to a folder on another file system");
  }
  WriteRules rules{
      .folder = fs::canonical(folder), .writable = download_caches(), .kept = {fs::canonical(project)}};
  for (const fs::path& path : writable) {
    if (!fs::exists(path)) {
      fs::create_directories(path);
    }
    rules.writable.push_back(fs::canonical(path));
  }
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto environment = env(name)) {
      rules.kept.push_back(fs::weakly_canonical(*environment));
    }
  }
  return rules;
}

// Landlock can't tell the new entries of a shared folder from the old. Alone, it gets shared memory only.
std::vector<fs::path> open_to_landlock(const WriteRules& rules, bool is_watched) {
  std::vector<fs::path> paths = rules.writable;
  paths.push_back(rules.folder);
  const auto is_in_memory = [](const fs::path& kept) { return is_within(kept, "/dev/shm"); };
  if (is_watched) {
    append(paths, WriteRules::shared_folders());
  } else if (std::ranges::none_of(rules.kept, is_in_memory)) {
    paths.emplace_back("/dev/shm");
  }
  return paths;
}

// Python and git try these in passing, and do just as well without.
bool is_needless_write(const fs::path& path) {
  const std::string& text = path.native();
  return contains(text, "/__pycache__/") || (contains(text, ".git/") && contains(text, "/objects/"));
}

}  // namespace

Confinement::Confinement(const fs::path& project, const std::vector<fs::path>& writable)
    : temporary_(start_of_folder()),
      rules_(rules_for(temporary_.path(), project, writable)),
      janitor_([this] {
        std::ranges::for_each(rules_.claimed(), remove_tree);
        remove_tree(rules_.folder);
      }) {}

bool Confinement::is_enforced() { return landlock_version() > 0; }

bool Confinement::stops_writes() { return is_enforced() || can_watch_writes(); }

ConfinedResult Confinement::run(const Strings& command, ProcessOptions options, const fs::path& scratch,
                                const std::optional<fs::path>& caches) const {
  fs::create_directories(scratch);
  Strings variables = private_cache_variables(scratch, caches.value_or(scratch));
  append(variables, options.environment);
  options.environment = variables;
  options.janitor = &janitor_;

  // Both guards bind a thread for good, so the command gets one of its own, and this one answers the watch.
  const bool wants_watch = can_watch_writes();
  std::promise<Descriptor> started;
  std::future<ProcessResult> process = std::async(std::launch::async, [&] {
    Descriptor watch = wants_watch ? watch_this_thread() : Descriptor();
    const bool is_watched = watch.get() >= 0;
    started.set_value(std::move(watch));
    // The first Landlock would break every build that moves a file, so the watch does without it.
    if (landlock_version() > (is_watched ? 1 : 0)) {
      landlock_this_thread(open_to_landlock(rules_, is_watched));
    }
    return run_process(command, options);
  });
  std::vector<fs::path> denied;
  if (const Descriptor watch = started.get_future().get()) {
    const auto is_over = [&] {
      return process.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    };
    denied = answer_writes(watch, rules_, is_over);
  }
  std::erase_if(denied, is_needless_write);
  return {process.get(), denied};
}

void Confinement::require_room() const {
  constexpr uintmax_t kLeastRoom = 1 << 20;
  std::error_code error;
  if (fs::space(folder(), error).available < kLeastRoom) {
    throw InputError(fmt::format("the temporary folder {} is full", folder().parent_path().string()),
                     "free some space there, or set TMPDIR to a folder with more");
  }
}

std::optional<fs::path> fatal_denial(const ConfinedResult& result) {
  const std::string output = result.out + result.err;
  const bool says_denied = contains(lower(output), "permission denied");
  const auto is_named = [&](const fs::path& path) {
    return contains(output, (path / "").parent_path().string());
  };
  if (const auto named = std::find_if(result.denied.rbegin(), result.denied.rend(), is_named);
      named != result.denied.rend()) {
    return *named;
  }
  if (says_denied && !result.denied.empty()) {
    return result.denied.back();
  }
  const bool is_untold = Confinement::is_enforced() && !can_watch_writes();
  if (is_untold && (says_denied || contains(output, "cross-device link"))) {
    return fs::path();
  }
  return std::nullopt;
}

}  // namespace cuarch
