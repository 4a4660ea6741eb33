// What cuarch asks of git. Paths are relative to the folder given.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/files.h"
#include "base/text.h"

namespace cuarch {

// The variables by which git tells its hooks where the repository is. They would lead a copy's git there.
Strings git_locations();

// The nearest folder at or above this one that has a `.git`.
std::optional<fs::path> repository_root(const fs::path& folder);

// The commit at which the checked-out branch left `ref`. All of these throw InputError if git fails.
std::string fork_point(const fs::path& folder, const std::string& ref);
// The files of the whole repository that differ from the commit: edited, removed or new, committed or not.
Strings changed_files(const fs::path& folder, const std::string& commit);
// A file's text at a commit; nothing if it wasn't there.
std::optional<std::string> text_at(const fs::path& folder, const std::string& commit,
                                   const std::string& path);

// The last commit that changed a file. Empty if git can't tell, as are the next two.
std::string last_change(const fs::path& folder, const std::string& path);
// The new path of each file that was renamed since a commit, by its old path.
std::map<std::string, std::string> moved_files(const fs::path& folder, const std::string& commit);
// The files at or below a folder that git tracks, submodules' too.
Strings tracked_files(const fs::path& folder);
// Those of its submodules, and of theirs, that have no files.
Strings empty_submodules(const fs::path& folder);
// What git ignores in a repository, without its submodules. A whole folder is one entry, with a slash.
Strings ignored_files(const fs::path& repository);
// Makes a copy of a repository's files a repository of its own, which reads the original's history.
void lend_history(const fs::path& repository, const fs::path& copy);
// Makes a repository's files those of a commit. Ignored files and submodules stay, and edits are lost.
void check_out_over(const fs::path& repository, const std::string& commit);
// Makes the submodules of a copy those that its HEAD names. One that the original has left empty stays so.
void check_out_submodules(const fs::path& original, const fs::path& copy, bool may_fetch);

}  // namespace cuarch
