// What is read from a path: its binaries, their containers of GPU code, and the images in those.
//
// nvcc compiles a `.cu` file once for each target, and packs the resulting images into one container (a
// "fatbin"). The linker strings the containers together, so a library has about one for each source file.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "cuda/facts.h"
#include "packaging/environment.h"

namespace cuarch::binary {

// How far to look into each image. Each step costs more than the one before it.
enum class Depth {
  headers,  // targets, sizes and toolkits, and whether a container holds anything
  names,    // the kernels of one image of each container
  kernels,  // the name and size of every kernel
  code,     // the instructions of small kernels, to tell stubs
};

// What a kernel does, as far as Depth::code can tell.
enum class Body : uint8_t {
  real,
  tiny,   // leaves nothing behind but a message, or an error in some threads
  empty,  // returns at once
  traps,  // always ends in a trap or a failed assert
};

struct Kernel {
  const std::string* name = nullptr;  // mangled. Within one Package, equal names are one pointer.
  uint32_t size = 0;                  // bytes of code
  Body body = Body::real;
};

enum class ImageKind : uint8_t { cubin, ptx, lto, other };
enum class Compression : uint8_t { none, lz4, zstd, unknown };

// One target's code.
struct Image {
  ImageKind kind = ImageKind::other;
  Compression compression = Compression::none;
  bool obfuscated = false;
  // By `nvcc --concat`, which compresses several images as one. Its `offset` and `stored` are a share of
  // that.
  bool concatenated = false;
  uint16_t raw_kind = 0;   // as in the header
  uint16_t isa_major = 0;  // of PTX
  uint16_t isa_minor = 0;
  Arch arch;
  int source_sm = 0;    // of a cubin: the PTX that it was compiled from, if that was read
  uint64_t offset = 0;  // of its header, in its File; 0 for a bare cubin or PTX
  uint64_t stored = 0;  // with its header
  uint64_t unpacked = 0;
  uint64_t zipped = 0;          // in a wheel: see binary/zip_shares.h
  uint64_t as_zstd = 0;         // if it is in the sample of ReadOptions::zstd_level
  std::vector<Kernel> kernels;  // from Depth::kernels on

  // Nothing for LTO-IR and unknown kinds.
  std::optional<Target> target() const;
  std::string label() const;  // "sm_90a", "compute_80", "lto_90", "kind-0x80_100"
  bool readable() const { return target() && !obfuscated && compression != Compression::unknown; }
};

enum class Role : uint8_t {
  registered,  // the CUDA runtime hands it to the driver, which picks an image
  data,        // lies in a data section: the library picks among such containers itself
  link_input,  // for device linking (-rdc); dead weight in a finished library
};

struct Container {
  Role role = Role::registered;
  uint64_t offset = 0;                 // of its header, in its File; 0 for a bare cubin or PTX
  bool empty = false;                  // known to hold no kernel and no variable
  std::optional<CudaVersion> toolkit;  // that built its cubins
  std::string source;                  // the `.cu` file, where the container says
  std::string example;                 // the name of one of its kernels, for messages; may be empty
  std::vector<Image> images;
  // What `slim` took out, where the file still says: see binary/gpu/cut_record.h.
  Targets cut_targets;
  std::vector<Kernel> cut_kernels;  // of a container that lost all of its targets

  // Those of its first readable cubin, or else of its last image. From Depth::names on.
  std::span<const Kernel> sample_kernels() const;
  Targets targets() const;        // sorted, each once
  Targets built_targets() const;  // the same, with those that were cut
  // No compiler leaves a container without an image.
  bool was_cut() const { return images.empty() || !cut_targets.empty(); }
};

enum class Format : uint8_t { library, program, object, fatbin, cubin, ptx };

// What the dynamic linker sees of a host binary.
struct Linkage {
  std::string soname;
  Strings needed;
  Strings undefined;            // C++ symbols that something else must define
  std::vector<size_t> defined;  // std::hash of each C++ symbol that it exports, sorted
  Strings namespaces;           // the outermost ones in which it defines functions of its own
  bool complete = true;         // false if the symbols were out of reach
};

// A section of a host binary. GPU code lies inside those of data.
struct HostSection {
  enum class Kind : uint8_t { code, data, debug };

  Kind kind = Kind::data;
  uint64_t offset = 0;
  uint64_t size = 0;
  uint64_t zipped = 0;
};

// One binary. The objects of a static archive are one File, and offsets count from the archive's start.
struct File {
  std::string path;  // within its archive or folder; as given, for a file on its own
  Format format = Format::library;
  Os os = Os::linux_;
  std::string machine;  // "x86_64", "aarch64"; empty for bare GPU code
  uint64_t size = 0;
  uint64_t loaded_size = 0;      // the span that 32-bit offsets in its code must reach
  Depth depth = Depth::headers;  // to which it was read
  bool was_read_deeper = false;  // its kernels are listed, and those of the other files are not
  std::vector<Container> containers;
  Linkage linkage;
  std::optional<size_t> owner;        // an index into Package::installed
  std::vector<size_t> rivals;         // the others that have installed a file in the same place
  bool loads_gpu_code = false;        // it has none, and names the driver's function for loading some
  bool has_nvidia_licence = false;    // by the metadata of its package
  bool is_in_source_tree = false;     // of an editable install; outside the folder, its path is absolute
  std::vector<HostSection> sections;  // only with ReadOptions::for_size
  std::optional<uint64_t> zipped;     // of a member of a wheel: see binary/zip_shares.h

  std::string name() const { return path.substr(path.rfind('/') + 1); }
  // Whether a container decides where the file runs. Link inputs do so only until they are linked.
  bool counts(const Container& container) const {
    return !container.empty && (container.role != Role::link_input || format == Format::object);
  }
  bool has_device_code() const;
};

// Something inside an input that was passed over.
struct Unread {
  std::string path;
  std::string reason;
  bool is_damaged = false;  // it has the name of a binary, and is empty or no binary at all
};

// A `.cu` file, or the PKG-INFO that marks its folder as a Python source distribution.
struct SourceFile {
  std::string path;
  std::optional<size_t> owner;  // an index into Package::installed
};

// A package that pip or conda has a record of.
struct Installed {
  std::string name;  // in lower case, with `-`
  std::string version;

  auto operator<=>(const Installed&) const = default;
};

// How many bytes of a ZIP one of its members takes, and which parts of the member take them.
struct ZippedMember {
  struct Mark {
    uint64_t offset = 0;  // the member's content up to here
    uint64_t zipped = 0;  // takes this much
  };

  std::string path;
  uint64_t size = 0;
  uint64_t zipped = 0;
  std::vector<Mark> marks;  // ascending
  bool is_binary = false;   // whether a File stands for it
};

// An image of Docker or OCI, whose layers were laid over each other.
struct ContainerImage {
  std::string name;      // "app:1"; may be empty
  std::string platform;  // "linux/amd64"; may be empty
  size_t layers = 0;
  Strings variables;  // as NAME=VALUE
};

class NamePool;

// One path that a user named.
struct Package {
  enum class Type : uint8_t { file, archive, folder };

  std::string path;
  Type type = Type::file;
  Depth depth = Depth::headers;
  uint64_t size = 0;        // on disk
  std::vector<File> files;  // sorted by path; host-only binaries too
  std::vector<Unread> unread;
  Strings distributions;  // its `*.dist-info` folders, without that ending: "vllm-0.10.2+cu129"
  std::shared_ptr<NamePool> names;
  std::vector<Installed> installed;   // at any depth; sorted, each once, also those without binaries
  std::vector<ZippedMember> members;  // if it is a ZIP, and only with ReadOptions::for_size
  std::vector<ContainerImage> container_images;  // the one that it is, and any that lie in it
  std::vector<LeftOut> left_out;
  std::vector<SourceFile> sources;
  std::map<std::string, std::string> texts;  // of the members that ReadOptions::keep selects

  bool is_wheel() const { return type == Type::archive && distributions.size() == 1; }
};

struct ReadOptions {
  Depth depth = Depth::headers;
  Depth depth_in_archives = Depth::headers;  // counts where it is deeper than `depth`
  Strings deeper;   // sorted: the paths of the files to read to Depth::code, whatever `depth` is
  Strings exclude;  // patterns for path_selected()
  Strings keep;     // patterns for path_matches(): the text files of an archive that the caller needs
  std::function<void(const std::string&)> progress;  // called from several threads
  // Also what only `size` needs: host sections, cubins outside containers, and the bytes in a ZIP.
  bool for_size = false;
  int zstd_level = 0;    // if not 0, a sample of the images that are looked into is compressed at that level
  std::string platform;  // chooses among Docker images: "linux/arm64", "aarch64"
  // Also test the checksums of a ZIP's members that can hold no code.
  bool check_every_member = false;
  // Without this, a Docker image yields only an entry in Package::container_images.
  bool opens_image = true;
};

// Whether a path can be read only once: `-`, which is standard input, or a pipe.
bool is_pipe(const fs::path& path);

// Reads a binary, an archive, a Docker image or a folder, told by content. Throws InputError for one that
// is damaged, of no known format, or past a limit.
Package read_package(const fs::path& path, const ReadOptions& options = {});

// The names and contents of a ZIP's members that match a pattern of path_matches(), sorted. Throws
// InputError, also for such a member of more than `limit` bytes.
std::vector<std::pair<std::string, std::string>> read_zip_members(const fs::path& path,
                                                                  std::string_view pattern,
                                                                  size_t limit = kMaxTextBytes);

}  // namespace cuarch::binary
