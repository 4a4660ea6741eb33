// Builds write into their tree: objects, generated sources, version files. So each trace gets a copy.
//
// What git tracks is always copied. Other files may be sources too, or gigabytes of checkpoints. They are
// copied while they are few and small, the nearest first. The rest is the bulk, which is only linked to. If
// the build turns out to need its own copy of some of it, the tracer asks for that and tries again.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/files.h"

namespace cuarch::trace {

struct CopyOptions {
  fs::path project;                   // with no link in its path
  std::optional<std::string> commit;  // what git tracks is as it was then
  fs::path workspaces;                // never copied, even if it lies in the project
  std::vector<fs::path> writable;     // linked to, since the build may write there
  std::vector<fs::path> wanted;       // copied even if they are bulk
  bool links_to_bulk = true;          // if nothing would stop a write through a link, the bulk is left out
  bool is_offline = false;            // so a submodule's commit is not fetched
};

struct TreeCopy {
  // The project's folder, or its repository's: a project may reach above its own folder.
  fs::path original_top;
  fs::path top;
  fs::path project;             // in the copy
  std::set<std::string> files;  // as they were before the build, relative to `project`
  std::vector<fs::path> bulk;   // in the original

  // The same text, with the original's paths leading into the copy, and the reverse.
  std::string into_copy(const std::string& text) const;
  std::string out_of_copy(const std::string& text) const;
};

// Copies a project into `folder`, with its file times, and without earlier builds. A virtual environment
// becomes one of the copy's own, which reads the packages of the original. Throws InputError.
TreeCopy copy_tree(const CopyOptions& options, const fs::path& folder);

}  // namespace cuarch::trace
