// A tar is not a list of files but a list of changes: a member replaces an earlier one of its name, and a
// link gives a second name to what is already there. A Docker image is several tars that are applied in
// turn, in which two kinds of empty file delete what the layers below have left:
//
//   FOLDER/.wh.NAME        a whiteout: NAME is gone, with everything in it
//   FOLDER/.wh..wh..opq    the folder is opaque: everything that was in it is gone
//
// Only links, and members in which something was found, are kept by name. The rest are kept as hashes.
#pragma once

#include <map>
#include <unordered_map>

#include "binary/found.h"

namespace cuarch::binary {

// A path within a tree: no `.` or `..`, and no `/` at either end.
std::string tree_path(std::string_view name);

// What one tar does. Its functions take paths from tree_path().
class FileTree {
 public:
  void add_folder(const std::string& path);
  void add_file(const std::string& path, Found found);
  void add_symlink(const std::string& path, std::string target);
  void add_hard_link(const std::string& path, const std::string& original);
  // Returns false, and does nothing, if the path is neither kind of whiteout.
  bool add_whiteout(const std::string& path);

  bool has(std::string_view path) const;

  enum class DanglingLinks { named, expected };

  // What is left once the layers are applied, lowest first; it is moved out of them. Each file is there once,
  // with its other names as aliases. `prefix` is what the paths of what was found have before a tree's own.
  static Found flatten(std::span<FileTree* const> layers, const std::string& prefix, DanglingLinks dangling);

 private:
  class Stack;

  enum Mark : uint8_t { kFolder = 1, kLeaf = 2, kWhiteout = 4, kOpaque = 8 };

  struct Node {
    std::shared_ptr<Found> found;  // shared by hard links; null for a link that is still to be followed
    std::string target;            // where `found` was read, or where the link leads
    bool links_to_lower_layer = false;
  };

  uint8_t marks_of(std::string_view path) const;
  void replace(const std::string& path, Mark kind);
  void mark_parents(std::string_view path);
  // Whether this layer takes away what a lower one has at this path.
  bool hides(std::string_view path) const;

  std::unordered_map<size_t, uint8_t> marks_;  // by path_hash()
  std::map<std::string, Node> nodes_;
};

}  // namespace cuarch::binary
