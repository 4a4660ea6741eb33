#include "host/git.h"

#include <fmt/core.h>

#include <set>

#include "base/error.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/quote.h"

namespace cuarch {
namespace {

ProcessResult try_git(const fs::path& folder, Strings arguments) {
  arguments.insert(arguments.begin(), "git");
  return run_process(
      arguments, {.timeout = std::chrono::seconds(120), .directory = folder, .environment = git_locations()});
}

std::string git(const fs::path& folder, const Strings& arguments) {
  const ProcessResult result = try_git(folder, arguments);
  if (result.ok()) {
    return result.out;
  }
  const std::string trust = "git config --global --add safe.directory " +
                            shell_quote(repository_root(folder).value_or(folder).string());
  throw InputError(
      fmt::format("`git {}` failed in {}: {}", arguments.front(), folder.string(), result.failure()),
      contains(result.err, "safe.directory")
          ? "it belongs to another user. If you trust it, run `" + trust + "`"
          : "`--since` needs git, and a manifest inside a repository");
}

}  // namespace

Strings git_locations() { return {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"}; }

std::optional<fs::path> repository_root(const fs::path& folder) {
  std::error_code error;
  for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
    if (fs::exists(above / ".git", error)) {
      return above;
    }
  }
  return std::nullopt;
}

std::string fork_point(const fs::path& folder, const std::string& ref) {
  const bool shallow = trim(git(folder, {"rev-parse", "--is-shallow-repository"})) == "true";
  ProcessResult commit;
  const bool looks_like_ref = !ref.empty() && !ref.starts_with('-');  // git would take a `-` for an option
  if (looks_like_ref) {
    commit = try_git(folder, {"rev-parse", "--verify", "--quiet", ref + "^{commit}"});
  }
  if (!commit.ok()) {
    throw InputError(fmt::format("git knows no commit `{}`", ref),
                     shallow ? "this clone is shallow: fetch the history first (`fetch-depth: 0` on GitHub)"
                             : "name a branch, tag or commit, such as `origin/main`, and fetch it first");
  }
  const std::string named(trim(commit.out));
  // Without a common ancestor, as in a shallow clone, the ref itself gives more changes, never fewer.
  const ProcessResult base = try_git(folder, {"merge-base", named, "HEAD"});
  return base.ok() ? std::string(trim(base.out)) : named;
}

Strings changed_files(const fs::path& folder, const std::string& commit) {
  std::string top = git(folder, {"rev-parse", "--show-toplevel"});
  if (top.ends_with('\n')) {
    top.pop_back();
  }
  const std::string names = git(top, {"diff", "--name-only", "--no-renames", "-z", commit, "--"}) +
                            git(top, {"ls-files", "--others", "--exclude-standard", "-z"});
  const fs::path here = fs::canonical(folder);
  std::set<std::string> paths;
  for (const std::string& name : split(names, {"\0", 1})) {
    paths.insert((fs::path(top) / name).lexically_relative(here).string());
  }
  return {paths.begin(), paths.end()};
}

std::optional<std::string> text_at(const fs::path& folder, const std::string& commit,
                                   const std::string& path) {
  const ProcessResult result = try_git(folder, {"cat-file", "blob", commit + ":./" + path});
  return result.ok() ? std::optional(decode_text(result.out, path)) : std::nullopt;
}

std::string last_change(const fs::path& folder, const std::string& path) {
  return std::string(trim(try_git(folder, {"log", "-1", "--format=%H", "--", path}).out));
}

std::map<std::string, std::string> moved_files(const fs::path& folder, const std::string& commit) {
  const ProcessResult listed = try_git(folder, {"diff", "--relative", "--find-renames", "--diff-filter=R",
                                                "--name-status", "-z", commit, "--"});
  const Strings words = split(listed.out, {"\0", 1});  // a score, the old path and the new one
  std::map<std::string, std::string> moves;
  for (size_t at = 0; at + 2 < words.size(); at += 3) {
    moves[words[at + 1]] = words[at + 2];
  }
  return moves;
}

Strings tracked_files(const fs::path& folder) {
  return split(try_git(folder, {"ls-files", "--recurse-submodules", "-z"}).out, {"\0", 1});
}

Strings empty_submodules(const fs::path& folder) {
  const Strings question = {"config", "--null", "--file", ".gitmodules", "--get-regexp", "\\.path$"};
  Strings empty;
  for (const std::string& entry :
       fs::exists(folder / ".gitmodules") ? split(try_git(folder, question).out, {"\0", 1}) : Strings{}) {
    const fs::path path = entry.substr(entry.find('\n') + 1);
    const bool lies_below = fs::is_directory(folder / path) &&
                            fs::canonical(folder / path) != fs::canonical(folder) &&
                            is_within(fs::canonical(folder / path), fs::canonical(folder));
    if (!lies_below) {
      continue;
    }
    if (fs::is_empty(folder / path)) {
      empty.push_back(path);
    }
    for (const std::string& inner : empty_submodules(folder / path)) {
      empty.push_back(path / inner);
    }
  }
  return empty;
}

Strings ignored_files(const fs::path& repository) {
  const Strings question = {"ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"};
  return split(try_git(repository, question).out, {"\0", 1});
}

void lend_history(const fs::path& repository, const fs::path& copy) {
  const fs::path clone = copy.string() + ".clone";
  git(repository, {"clone", "--quiet", "--shared", "--no-checkout", ".", clone.string()});
  fs::remove(copy / ".git");
  fs::rename(clone / ".git", copy / ".git");
  fs::remove(clone);
  git(copy, {"read-tree", "HEAD"});
}

void check_out_over(const fs::path& repository, const std::string& commit) {
  // The repository's own settings could name another work tree.
  const std::string here = "--work-tree=" + repository.string();
  // Without this, git would write every file anew, and their times would be lost.
  try_git(repository, {here, "update-index", "-q", "--refresh"});
  git(repository, {here, "reset", "--quiet", "--hard", "--no-recurse-submodules", commit});
  git(repository, {here, "clean", "--quiet", "--force", "-d"});
}

void check_out_submodules(const fs::path& original, const fs::path& copy, bool may_fetch) {
  // Each entry is "MODE TYPE COMMIT\tPATH".
  for (const std::string& entry : split(git(copy, {"ls-tree", "-r", "-z", "HEAD"}), {"\0", 1})) {
    if (!entry.starts_with("160000 ")) {
      continue;
    }
    const std::string commit = split(entry).at(2);
    const std::string path = entry.substr(entry.find('\t') + 1);
    const bool is_there = fs::exists(original / path / ".git");
    if (!is_there && fs::is_directory(original / path) && fs::is_empty(original / path)) {
      continue;
    }
    if (is_there && !fs::exists(copy / path / ".git")) {
      fs::create_directories(copy / path);
      lend_history(original / path, copy / path);
    }
    const auto has_commit = [&] {
      return try_git(copy / path, {"cat-file", "-e", commit + "^{commit}"}).ok();
    };
    if (!is_there && may_fetch) {
      try_git(copy, {"submodule", "update", "--init", "--recursive", "--", path});
    } else if (may_fetch && !has_commit()) {
      try_git(copy / path, {"fetch", "--quiet", "origin", commit});
    }
    if (!fs::exists(copy / path / ".git") || !has_commit()) {
      throw InputError(fmt::format("git lacks the commit {} of the submodule `{}`", commit, path),
                       "fetch that commit, or the submodule's whole history");
    }
    check_out_over(copy / path, commit);
    check_out_submodules(is_there ? original / path : copy / path, copy / path, may_fetch);
  }
}

}  // namespace cuarch
