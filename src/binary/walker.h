// Binaries come wrapped: a library in a `.tar.zst` in a `.conda`, or objects in a `.a` in a wheel. Each layer
// is told by its content and opened in turn, and nothing is unpacked to disk.
#pragma once

#include <mutex>

#include "binary/archive/archive.h"
#include "binary/found.h"
#include "binary/sniff.h"
#include "packaging/install_record.h"

namespace cuarch::binary {

// Descends through archives and compression to the binaries, and adds those to a package. Its functions
// may be called from several threads, and throw InputError.
class Walker {
 public:
  Walker(Package& package, const ReadOptions& options) : package_(package), options_(options) {}

  // A whole file. `path` is its place in the package, and empty if the file is the package.
  void read(const std::string& path, Bytes bytes, unsigned threads);
  // The same from front to back. Only a pipe has no size.
  void read(const std::string& path, ByteStream& content, std::optional<uint64_t> size, unsigned threads);
  // Whether `--exclude` leaves this path out.
  bool skips(const std::string& path) const;
  // Whether a file with this start needs read() at all.
  static bool considers(const std::string& path, Bytes start);
  // Records the name of a Python distribution, if this is the path of its metadata.
  void note_distribution(const std::string& path);
  void add(Found found);
  // Completes the package, after the last read().
  void finish();

 private:
  struct Place {
    std::string path;
    std::string name;  // the same, but that of the package itself at the top
    Budget& budget;
    Found* found = nullptr;      // where what is found here goes
    bool in_layer = false;       // of what may be a Docker image
    bool at_layer_root = false;  // so that the paths of its members start afresh
    unsigned threads = 1;
    int nesting = 0;
    std::vector<File>* objects = nullptr;  // within a static library: where its files go
    uint64_t offset = 0;                   // and where in it this one starts

    // One layer down. Without a name, that is this file's own content, decompressed.
    Place inside(const std::string& member) const;
  };

  void visit(const Place& place, ByteStream& content, std::optional<uint64_t> size);
  void dispatch(const Place& place, Content kind, ByteStream& content, std::optional<uint64_t> size);
  void visit_archive(const Place& place, Content kind, ByteStream& content, std::optional<Bytes> whole);
  void visit_static_library(const Place& place, ByteStream& content, std::optional<uint64_t> size);
  void visit_compressed(const Place& place, Content kind, ByteStream& content);
  void visit_member(const Place& place, ByteStream& content, std::optional<uint64_t> size);
  void visit_layer(const Place& place, ByteStream& content, std::optional<uint64_t> size);
  void visit_binary(const Place& place, Content kind, ByteStream& content, std::optional<Bytes> whole);
  void visit_other(const Place& place, Bytes start, ByteStream& content);
  void visit_metadata(const Place& place, ByteStream& content);
  void visit_record(const Place& place, const InstallRecord& record, ByteStream& content);
  void visit_tar(const Place& place, ByteStream& content);
  void add_tar_member(const Place& tar, const Member& member, ByteStream& content, FileTree& tree);
  void pass_over(const Place& place, std::string reason);
  void add(const Place& place, Found found);
  void reject(const Place& place, Bytes start);
  MemberVisitor members_of(const Place& place);
  bool excluded(const std::string& path) const;
  void add(const Place& place, File file);
  Depth depth_at(const Place& place) const;
  std::string describe(const Place& place) const;

  Package& package_;
  const ReadOptions& options_;
  Found found_;
  std::mutex mutex_;
};

}  // namespace cuarch::binary
