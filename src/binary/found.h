// What a walk has found in a folder, an archive or one member, before it becomes a Package.
#pragma once

#include "base/error.h"
#include "binary/package.h"

namespace cuarch::binary {

class FileTree;

// An environment has hundreds of thousands of paths, so those that are only looked up are kept as hashes.
inline size_t path_hash(std::string_view path) { return std::hash<std::string_view>()(path); }

// The folder that holds a path; empty at the top.
std::string_view folder_of(std::string_view path);
std::string_view base_name(std::string_view path);

// The files that one installed package calls its own.
struct Claim {
  std::string path;           // of its record
  std::vector<size_t> files;  // path_hash() of each, as seen from the record's root; sorted
  Strings sources;            // the paths of an editable install's libraries
};

// A file that says something about its folder.
struct Landmark {
  std::string path;
  fs::path source_tree;  // if it marks an editable install
};

// A further name of a file: a symbolic or hard link.
struct Alias {
  std::string path;
  std::string original;
};

// An error that is held back, since a later layer may delete the file, or the layer may not be asked for.
struct Failure {
  std::string path;
  InputError error;
};

// JSON that may describe a Docker image.
struct ImageDocument {
  std::string path;
  std::string text;
};

// A tar that may be a layer of a Docker image. The paths in it start from its own root.
struct Layer {
  std::string path;
  std::shared_ptr<FileTree> tree;
  bool lacks_end = false;  // some tools write that, so only its digest can tell whether it is whole
};

// The SHA-256 of a file that may be a layer.
struct Digest {
  std::string path;
  std::string value;  // "sha256:HEX"
};

struct Found {
  std::vector<File> files;
  std::vector<Unread> unread;
  std::vector<Claim> claims;
  std::vector<Alias> aliases;
  std::vector<Failure> failures;
  std::vector<ImageDocument> documents;
  std::vector<Layer> layers;
  std::vector<Digest> digests;
  std::vector<SourceFile> sources;
  std::vector<Landmark> landmarks;
  std::vector<Landmark> nvidia_licences;  // each METADATA and conda record that names one
  std::vector<LeftOut> left_out;

  bool empty() const;
  void add(Found more);
  // Changes the start of every path that has this one.
  void rename(std::string_view from, std::string_view to);
  void remove_if(const std::function<bool(const std::string& path)>& is_unwanted);
};

}  // namespace cuarch::binary
