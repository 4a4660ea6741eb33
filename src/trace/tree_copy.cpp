#include "trace/tree_copy.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <map>

#include "base/error.h"
#include "base/interrupts.h"
#include "base/paths.h"
#include "host/git.h"
#include "trace/host_command.h"
#include "trace/private_environment.h"
#include "trace/stand_in/workspace.h"

namespace cuarch::trace {
namespace {

constexpr uintmax_t kLargestTinyFile = uintmax_t{16} << 10;
constexpr uintmax_t kLargestSmallFile = uintmax_t{8} << 20;
constexpr uintmax_t kLargestWantedFile = uintmax_t{2} << 30;

// What git knows of a file.
enum class Standing { tracked, unknown, ignored };

// How much more may be copied of the files of one standing.
struct Budget {
  size_t entries = 0;
  uintmax_t bytes = 0;
};

// A build folder has its own path written all through it, and a conda environment can't be moved.
bool is_left_behind(const fs::path& folder) {
  constexpr const char* kMarks[] = {"CMakeCache.txt", "meson-private", "conda-meta", "CACHEDIR.TAG"};
  std::error_code error;
  const auto has = [&](const char* name) { return fs::exists(folder / name, error); };
  const bool is_needed = has("CMakeLists.txt") || has("meson.build") || has("pyvenv.cfg");
  return folder.filename() == "CMakeFiles" || folder.filename() == "__pycache__" ||
         (!is_needed && std::ranges::any_of(kMarks, has));
}

bool is_of_earlier_build(const fs::path& file, Standing standing) {
  return (file.extension() == ".o" && standing != Standing::tracked) || file.filename() == "CMakeCache.txt" ||
         file.filename() == ".ninja_log";
}

// Whether a rule of make could have made it from a CUDA source. Without git, only its name tells. Unlike
// `Makefile`, a program or a stamp has its name in lower case.
bool may_be_built(const fs::path& file, Standing standing, bool has_git) {
  static const Strings endings = split(".o .obj .a .so .ptx .cubin .fatbin .bin .out .exe .inc .stamp .done");
  const std::string name = file.filename().string();
  const bool is_bare = !file.has_extension() && name == lower(name) && !name.starts_with(".git");
  return (standing != Standing::tracked && (has_git || is_bare || standing == Standing::ignored)) ||
         std::ranges::count(endings, file.extension().string()) > 0 || contains(name, ".so.");
}

// Nothing if the folder can't be read, or has more than `most`.
std::optional<std::vector<fs::path>> names_in(const fs::path& folder, size_t most) {
  std::vector<fs::path> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (names.size() == most) {
      return std::nullopt;
    }
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return error ? std::nullopt : std::optional(names);
}

class TreeCopier {
 public:
  TreeCopier(const CopyOptions& options, TreeCopy& copy) : options_(options), copy_(copy) {}

  void run(const Strings& tracked) {
    for (const std::string& file : tracked) {
      fs::path path = copy_.original_top / file;
      while (path != copy_.original_top && tracked_.insert(path.string()).second) {
        path = path.parent_path();
      }
    }
    add_ignored_of(copy_.original_top);
    fs::create_directories(copy_.project);
    add_children({copy_.original_top, copy_.top, Standing::tracked});
    copy_queued();
    if (!tracked.empty() && !fs::is_directory(copy_.top / ".git")) {
      lend_history(copy_.original_top, copy_.top);
    }
    // Ignored files and links come after the commit's, which may take their places or add links of their own.
    if (options_.commit) {
      check_out_over(copy_.top, *options_.commit);
      check_out_submodules(copy_.original_top, copy_.top, !options_.is_offline);
    }
    is_checked_out_ = true;
    take_stock();
    queue_.insert(queue_.end(), ignored_entries_.begin(), ignored_entries_.end());
    copy_queued();
    for (const auto& [link, text] : links_) {
      if (can_place(link)) {
        fs::create_symlink(text, link);
      }
    }
    renew_sources();
  }

 private:
  struct Entry {
    fs::path from;
    fs::path to;
    Standing standing;
  };

  void add_ignored_of(const fs::path& repository) {
    std::error_code error;
    for (const std::string& name :
         fs::exists(repository / ".git", error) ? ignored_files(repository) : Strings{}) {
      ignored_.insert((repository / name / "").parent_path().string());
    }
  }

  Standing standing_of(const fs::path& path, Standing of_folder) const {
    if (tracked_.contains(path.string())) {
      return Standing::tracked;
    }
    const bool is_ignored = of_folder == Standing::ignored || ignored_.contains(path.string());
    return is_ignored || is_virtual_environment(path) ? Standing::ignored : Standing::unknown;
  }

  // It is wanted, or lies on the way to something that is, or within it.
  bool is_wanted(const fs::path& path) const {
    const auto is_related = [&](const fs::path& each) {
      return is_within(each, path) || is_within(path, each);
    };
    return std::ranges::any_of(options_.wanted, is_related);
  }

  bool is_writable(const fs::path& path) const {
    const auto opens_it = [&](const fs::path& folder) {
      return is_within(path, folder) && !is_within(options_.project, folder);
    };
    return std::ranges::any_of(options_.writable, opens_it);
  }

  bool can_place(const fs::path& to) const {
    return !fs::exists(fs::symlink_status(to)) && fs::is_directory(fs::symlink_status(to.parent_path()));
  }

  void copy_queued() {
    for (; !queue_.empty(); queue_.pop_front()) {
      throw_if_interrupted();
      const Entry entry = queue_.front();
      std::error_code error;
      const fs::file_status status = fs::symlink_status(entry.from, error);
      if (entry.standing == Standing::ignored && !is_checked_out_) {
        ignored_entries_.push_back(entry);
      } else if (options_.commit && is_checked_out_ && !fs::is_directory(status) && !can_place(entry.to)) {
        continue;
      } else if (fs::is_symlink(status) && !is_checked_out_) {
        fs::copy_symlink(entry.from, entry.to);
      } else if (fs::is_symlink(status)) {
        add_link(entry, fs::read_symlink(entry.from));
      } else if (is_writable(entry.from) || fs::is_character_file(status)) {
        links_[entry.to] = entry.from;
      } else if (fs::is_directory(status)) {
        add_folder(entry);
      } else if (fs::is_regular_file(status) && !is_of_earlier_build(entry.from, entry.standing)) {
        add_file(entry);
      }
    }
  }

  void add_bulk(const Entry& entry) {
    copy_.bulk.push_back(entry.from);
    if (options_.links_to_bulk) {
      links_[entry.to] = entry.from;
    }
  }

  void copy_file(const fs::path& from, const fs::path& to) {
    fs::copy_file(from, to);
    fs::permissions(to, fs::perms::owner_write, fs::perm_options::add);
    // A time in the future would pass for that of a file which the build has made.
    fs::last_write_time(to, std::min(fs::last_write_time(from), start_));
  }

  void add_file(const Entry& entry) {
    const uintmax_t size = fs::file_size(entry.from);
    Budget& budget = budgets_[entry.standing];
    const bool is_small = size <= kLargestSmallFile &&
                          (size <= std::max(budget.bytes, kLargestTinyFile) || is_wanted(entry.from));
    const bool is_named = std::ranges::count(options_.wanted, entry.from) > 0 && size <= kLargestWantedFile;
    if (may_be_built(entry.from, entry.standing, !tracked_.empty())) {
      newest_product_ = std::max(newest_product_, fs::last_write_time(entry.from));
    }
    if (entry.standing != Standing::tracked && (!(is_small || is_named) || !is_readable(entry.from))) {
      add_bulk(entry);
      return;
    }
    budget.bytes -= std::min(size, budget.bytes);
    copy_file(entry.from, entry.to);
    if (is_checked_out_) {
      note_file(entry.to);
    }
  }

  void add_folder(const Entry& entry) {
    std::error_code error;
    const bool is_project = is_within(options_.project, entry.from);
    if (entry.from == options_.workspaces || (!is_project && is_left_behind(entry.from))) {
      return;
    }
    fs::create_directory(entry.to, error);
    if (!fs::is_directory(fs::symlink_status(entry.to, error))) {
      return;
    }
    if (entry.standing == Standing::ignored && is_virtual_environment(entry.from)) {
      add_environment(entry);
      return;
    }
    if (entry.standing != Standing::ignored) {
      add_ignored_of(entry.from);
    }
    add_children(entry);
  }

  void add_children(const Entry& folder) {
    Budget& budget = budgets_[folder.standing];
    const bool is_whole = folder.standing == Standing::tracked || is_wanted(folder.from);
    const auto names = names_in(folder.from, is_whole ? SIZE_MAX : budget.entries);
    if (!names && folder.standing == Standing::tracked) {
      throw InputError(fmt::format("cannot read the folder {}", folder.from.string()),
                       "check its permissions");
    }
    if (!names) {
      std::error_code error;
      fs::remove(folder.to, error);
      newest_product_ = start_;
      add_bulk(folder);
      return;
    }
    budget.entries -= std::min(names->size(), budget.entries);
    for (const fs::path& name : *names) {
      const Entry child{folder.from / name, folder.to / name,
                        standing_of(folder.from / name, folder.standing)};
      // Of the rest of a repository, a project gets what git tracks.
      const bool is_elsewhere =
          folder.standing == Standing::tracked && !is_within(child.from, options_.project);
      if (name == ".git") {
        add_git(child.from, child.to);
      } else if (child.standing == Standing::tracked || !is_elsewhere) {
        queue_.push_back(child);
      }
    }
  }

  // git reads the history from the original, and writes only to the copy.
  void add_git(const fs::path& from, const fs::path& to) {
    std::error_code error;
    if (fs::is_regular_file(from, error) && is_readable(from) && !leads_git_outside(from)) {
      copy_file(from, to);
    }
    const bool is_git_folder = fs::exists(from / "HEAD", error) && fs::exists(from / "objects", error);
    for (const fs::directory_entry& entry : fs::directory_iterator(from, error)) {
      const fs::path name = entry.path().filename();
      fs::create_directories(entry.is_directory() ? to / name : to);
      if (is_git_folder && name == "objects") {
        write_scratch(to / "objects/info/alternates", entry.path().string() + "\n");
      } else if (!is_git_folder ||
                 (name != "worktrees" && name != "lfs" && name != "hooks" && name != "annex")) {
        add_git(entry.path(), to / name);
      }
    }
  }

  // A submodule's or a linked worktree's `.git` is a file that names its real folder.
  bool leads_git_outside(const fs::path& file) const {
    if (file.filename() != ".git") {
      return false;
    }
    const std::string text = read_text(file);
    const fs::path named = trim(std::string_view(text).substr(text.find(':') + 1));
    return named.is_absolute() ||
           !is_within((file.parent_path() / named).lexically_normal(), copy_.original_top);
  }

  void add_environment(const Entry& entry) {
    for (const fs::path& part : make_private_environment(entry.from, entry.to)) {
      const Entry child{entry.from / part, entry.to / part, Standing::ignored};
      if (part.parent_path().filename() == "site-packages" && !is_wanted(child.from)) {
        add_bulk(child);
      } else {
        queue_.push_back(child);
      }
    }
  }

  // What a link leads to elsewhere is copied in its place, unless that would never end.
  void add_link(const Entry& link, const fs::path& text) {
    std::error_code error;
    const fs::path target = fs::weakly_canonical(link.from.parent_path() / text, error);
    if (error || (target != options_.project && is_within(options_.project, target))) {
      return;
    }
    const auto [first, is_new] = followed_.try_emplace(target, link.to);
    if (is_within(target, options_.project)) {
      const fs::path place = copy_.project / target.lexically_relative(options_.project);
      links_[link.to] = place.lexically_relative(link.to.parent_path());
    } else if (!is_new) {
      links_[link.to] = first->second;
    } else {
      const bool is_ignored = link.standing == Standing::ignored || is_virtual_environment(target);
      queue_.push_back({target, link.to, is_ignored ? Standing::ignored : Standing::unknown});
    }
  }

  void note_file(const fs::path& file) {
    copy_.files.insert(file.lexically_relative(copy_.project).string());
  }

  // Notes the files so far, and takes the links out to be led anew.
  void take_stock() {
    std::vector<fs::path> links;
    for (auto entry = fs::recursive_directory_iterator(copy_.top);
         entry != fs::recursive_directory_iterator(); ++entry) {
      if (entry->path().filename() == ".git") {
        entry.disable_recursion_pending();
      } else if (entry->is_symlink()) {
        links.push_back(entry->path());
      } else if (entry->is_regular_file()) {
        note_file(entry->path());
      }
    }
    for (const fs::path& link : links) {
      add_link({copy_.out_of_copy(link.string()), link, Standing::unknown}, fs::read_symlink(link));
      fs::remove(link);
    }
  }

  // make skips a source that is older than what was built from it, and the trace would miss that source.
  void renew_sources() const {
    const fs::file_time_type now = fs::file_time_type::clock::now();
    for (const std::string& file : copy_.files) {
      // A host source that git does not track may itself be a stale product.
      const bool is_tracked =
          tracked_.empty() || tracked_.contains((options_.project / file).lexically_normal());
      const bool is_source = file.ends_with(".cu") || (is_host_source(file) && is_tracked);
      if (is_source && fs::last_write_time(copy_.project / file) <= newest_product_) {
        fs::last_write_time(copy_.project / file, now);
      }
    }
  }

  const CopyOptions& options_;
  TreeCopy& copy_;
  const fs::file_time_type start_ = fs::file_time_type::clock::now();
  fs::file_time_type newest_product_ = fs::file_time_type::min();
  std::map<Standing, Budget> budgets_ = {{Standing::unknown, {50000, uintmax_t{512} << 20}},
                                         {Standing::ignored, {10000, uintmax_t{32} << 20}}};
  std::set<std::string> tracked_;  // with the folders that hold them
  std::set<std::string> ignored_;
  std::deque<Entry> queue_;
  std::vector<Entry> ignored_entries_;
  bool is_checked_out_ = false;
  std::map<fs::path, fs::path> links_;     // to be made, with their texts
  std::map<fs::path, fs::path> followed_;  // what links lead to, and where it was copied
};

}  // namespace

std::string TreeCopy::into_copy(const std::string& text) const {
  return replace_folder(text, original_top, top);
}

std::string TreeCopy::out_of_copy(const std::string& text) const {
  return replace_all(text, top.string(), original_top.string());
}

TreeCopy copy_tree(const CopyOptions& options, const fs::path& folder) {
  const fs::path& original = options.project;
  const std::optional<fs::path> repository = repository_root(original);
  const bool is_in_repository = repository && (*repository == original || !tracked_files(original).empty());
  if (options.commit && !is_in_repository) {
    throw InputError(fmt::format("git tracks no file in {}", display_path(original)),
                     "`--since` needs a project that is in a repository");
  }
  TreeCopy copy{.original_top = is_in_repository ? *repository : original};
  copy.top = folder / copy.original_top.filename();
  const fs::path subfolder = original.lexically_relative(copy.original_top);
  copy.project = subfolder == "." ? copy.top : copy.top / subfolder;
  TreeCopier(options, copy).run(is_in_repository ? tracked_files(*repository) : Strings{});
  return copy;
}

}  // namespace cuarch::trace
