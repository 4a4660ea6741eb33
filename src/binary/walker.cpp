#include "binary/walker.h"

#include <fmt/core.h>

#include <utility>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/error.h"
#include "base/glob.h"
#include "base/sha256.h"
#include "binary/archive/decoders.h"
#include "binary/environment_bounds.h"
#include "binary/file_reader.h"
#include "binary/file_tree.h"
#include "binary/image/image_index.h"
#include "binary/image/overlay.h"
#include "binary/object/excerpts.h"
#include "binary/owners.h"
#include "binary/zip_shares.h"
#include "packaging/editable.h"
#include "packaging/metadata.h"

namespace cuarch::binary {
namespace {

// A member of up to this size is unpacked whole, and then read like a file on disk.
constexpr uint64_t kSmallMember = uint64_t{8} << 20;

bool is_archive(Content kind) { return kind == Content::tar || kind == Content::zip || kind == Content::deb; }

bool is_metadata(std::string_view path) { return path.ends_with(".dist-info/METADATA"); }

bool is_source(std::string_view path) { return path.ends_with(".cu") || base_name(path) == "PKG-INFO"; }

// Whatever hands GPU code to the driver calls this function or a variant of it, often by looking up its name.
constexpr Bytes kModuleLoader = "cuModuleLoad";

bool names_module_loader(Bytes bytes) {
  constexpr size_t kRareLetter = 2;
  return find_bytes(bytes, kModuleLoader, kRareLetter) != Bytes::npos;
}

// A compressed file with a name such as `layer.tar` is listed by the digest of what it unpacks to. It has a
// checksum of its own.
bool has_layer_digest(const std::string& path, Bytes start) {
  const Content kind = sniff(start, path);
  if (is_compression(kind)) {
    return !contains(base_name(path), ".");
  }
  return kind == Content::tar || start.find_first_not_of('\0') == Bytes::npos;
}

// All of the content, if it is small or already in memory.
std::optional<Bytes> whole_of(ByteStream& content, std::optional<uint64_t> size) {
  if (!size) {
    const Bytes bytes = content.peek(kSmallMember + 1);
    return bytes.size() <= kSmallMember ? std::optional(bytes) : std::nullopt;
  }
  if (*size > kSmallMember && content.peek().size() < *size) {
    return std::nullopt;
  }
  return content.need(*size, "its content");
}

// glibc keeps what a large library's buffers took, and over the hundreds in an image that adds up.
void return_free_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

std::string hint_for(const Damage& damage) {
  if (dynamic_cast<const OutOfReach*>(&damage) != nullptr ||
      dynamic_cast<const Unsupported*>(&damage) != nullptr) {
    return "save and unpack it yourself, and name what comes out";
  }
  if (dynamic_cast<const LimitExceeded*>(&damage) != nullptr) {
    return "if you trust it, unpack it yourself and name the files";
  }
  return "download or build it again";
}

std::string normalize_member_name(std::string name) {
  std::ranges::replace(name, '\\', '/');
  while (name.starts_with("./")) {
    name.erase(0, 2);
  }
  return name;
}

void tidy_members(std::vector<ZippedMember>& members) {
  std::erase_if(members, [](const ZippedMember& member) { return member.path.ends_with('/'); });
  for (ZippedMember& member : members) {
    member.path = normalize_member_name(std::move(member.path));
  }
}

// A `.conda` keeps its files in `pkg-NAME.tar.zst`, which is no part of their paths.
bool is_conda_wrapper(std::string_view archive) {
  const std::string_view base = base_name(archive);
  return (base.starts_with("pkg-") || base.starts_with("info-")) && base.ends_with(".tar.zst");
}

// What comes before the names of an archive's members in their paths.
std::string member_prefix(const std::string& archive) {
  if (archive.empty()) {
    return "";
  }
  if (is_conda_wrapper(archive)) {
    return archive.substr(0, archive.size() - base_name(archive).size());
  }
  return archive + "/";
}

void shift_offsets(File& file, uint64_t distance) {
  for (HostSection& section : file.sections) {
    section.offset += distance;
  }
  for (Container& container : file.containers) {
    container.offset += distance;
    for (Image& image : container.images) {
      image.offset += distance;
    }
  }
}

}  // namespace

Walker::Place Walker::Place::inside(const std::string& member) const {
  if (nesting >= kMaxNesting) {
    throw LimitExceeded(
        fmt::format("archives are nested more than {} deep, which is the limit", kMaxNesting));
  }
  Place inner = *this;
  ++inner.nesting;
  if (!member.empty()) {
    inner.path = at_layer_root ? member : member_prefix(path) + member;
    inner.at_layer_root = false;
    inner.name = inner.path;
  }
  return inner;
}

Depth Walker::depth_at(const Place& place) const {
  if (std::ranges::binary_search(options_.deeper, place.name)) {
    return Depth::code;
  }
  return place.nesting > 0 ? std::max(options_.depth, options_.depth_in_archives) : options_.depth;
}

std::string Walker::describe(const Place& place) const {
  if (place.path.empty()) {
    return fmt::format("`{}`", package_.path);
  }
  return fmt::format("`{}` in `{}`", place.path, package_.path);
}

void Walker::add(Found found) {
  const std::scoped_lock lock(mutex_);
  found_.add(std::move(found));
}

void Walker::add(const Place& place, Found found) {
  const std::scoped_lock lock(mutex_);
  place.found->add(std::move(found));
}

void Walker::pass_over(const Place& place, std::string reason) {
  add(place, Found{.unread = {{.path = place.path, .reason = std::move(reason)}}});
}

void Walker::add(const Place& place, File file) {
  file.path = place.name;
  file.depth = depth_at(place);
  file.was_read_deeper = options_.depth < Depth::kernels && file.depth >= Depth::kernels;
  if (place.objects != nullptr) {
    shift_offsets(file, place.offset);
    place.objects->push_back(std::move(file));
    return;
  }
  const std::scoped_lock lock(mutex_);
  place.found->files.push_back(std::move(file));
}

void Walker::note_distribution(const std::string& path) {
  constexpr std::string_view kMetadata = ".dist-info/METADATA";
  if (path.ends_with(kMetadata) && path.find('/') == path.rfind('/')) {
    const std::scoped_lock lock(mutex_);
    package_.distributions.push_back(path.substr(0, path.size() - kMetadata.size()));
  }
}

bool Walker::excluded(const std::string& path) const {
  return std::ranges::any_of(options_.exclude,
                             [&](const std::string& pattern) { return path_selected(pattern, path); });
}

// An image without one of its parts would be another image, so these are left out only at the end.
bool Walker::skips(const std::string& path) const {
  return excluded(path) && !may_be_layer(path) && !may_describe_image(path);
}

bool Walker::considers(const std::string& path, Bytes start) {
  return sniff(start, path) != Content::unknown || promises_code(path) || is_foreign_archive(start, path) ||
         InstallRecord::at(path) || is_metadata(path) || may_describe_image(path) || is_source(path);
}

MemberVisitor Walker::members_of(const Place& place) {
  return [this, &place](const Member& member, ByteStream& content) {
    Place inner = place.inside(normalize_member_name(member.name));
    inner.offset = member.offset;
    if (!inner.in_layer) {
      note_distribution(inner.path);
    }
    if (!folders_marked_by(inner.path).empty()) {
      add(inner, Found{.landmarks = {{.path = inner.path}}});
    }
    if (skips(inner.path)) {
      return;
    }
    if (member.obstacle.empty()) {
      visit_member(inner, content, member.size);
      return;
    }
    if (promises_code(inner.name)) {
      throw InputError(fmt::format("cannot read {}: {}", describe(inner), member.obstacle),
                       "unpack the archive, and name the folder");
    }
    pass_over(inner, member.obstacle);
  };
}

void Walker::reject(const Place& place, Bytes start) {
  if (!place.path.empty() && !promises_code(place.name) && !is_foreign_archive(start, place.name)) {
    return;
  }
  const UnknownContent unknown = describe_unknown(start);
  const bool is_package = place.path.empty();
  if (is_package || unknown.kind == UnknownContent::Kind::failed_download) {
    const std::string_view verb = is_package && place.nesting > 0 ? "unpacks to a file that is" : "is";
    throw InputError(fmt::format("{} {} {}", describe(place), verb, unknown.description), unknown.hint);
  }
  // A ZIP holds a symbolic link as the text of its target.
  const bool is_link =
      start.size() < 256 && start.find_first_of(Bytes("\0\n ", 3)) == Bytes::npos && promises_code(start);
  if (unknown.kind != UnknownContent::Kind::harmless && !is_link) {
    const bool is_damaged = unknown.kind == UnknownContent::Kind::no_binary && promises_binary(place.name);
    const Unread unread{
        .path = place.path, .reason = "it is " + unknown.description, .is_damaged = is_damaged};
    add(place, Found{.unread = {unread}});
  }
}

void Walker::visit_metadata(const Place& place, ByteStream& content) {
  const Bytes text = content.peek(kMaxTextBytes);
  if (may_mark_editable(place.path)) {
    add(place, Found{.landmarks = {{place.path, editable_tree(place.path, text).value_or("")}}});
  } else if (has_nvidia_licence(text)) {
    add(place, Found{.nvidia_licences = {{.path = place.path}}});
  }
}

void Walker::visit_record(const Place& place, const InstallRecord& record, ByteStream& content) {
  constexpr size_t kLargestRecord = size_t{64} << 20;
  const Bytes text = content.peek(kLargestRecord + 1);
  if (text.size() > kLargestRecord) {
    pass_over(place, "it is a list of a package's files that is over the limit of 64 MiB");
    return;
  }
  std::optional<Claim> claim = read_claim(place.path, record, text);
  if (!claim) {
    pass_over(place, "it is a list of a package's files that is damaged");
    return;
  }
  add(place, Found{.claims = {std::move(*claim)}});
  if (record.metadata_path == place.path) {
    visit_metadata(place, content);
  }
}

// A file that is neither a binary nor an archive.
void Walker::visit_other(const Place& place, Bytes start, ByteStream& content) {
  constexpr size_t kLargestDocument = size_t{4} << 20;  // that a registry takes
  const bool is_json = trim(start).starts_with('{') || trim(start).starts_with('[');
  const auto selects = [&](const std::string& pattern) { return path_matches(pattern, place.path); };
  if (std::ranges::any_of(options_.keep, selects)) {
    std::string text(content.peek(kMaxTextBytes));
    const std::scoped_lock lock(mutex_);
    package_.texts[place.path] = std::move(text);
  }
  if (is_source(place.path)) {
    add(place, Found{.sources = {{.path = place.path}}});
  } else if (const auto record = InstallRecord::at(place.path)) {
    visit_record(place, *record, content);
  } else if (is_metadata(place.path) || may_mark_editable(place.path)) {
    visit_metadata(place, content);
  } else if (is_json && may_describe_image(place.path)) {
    const Bytes text = content.peek(kLargestDocument + 1);
    if (text.size() <= kLargestDocument && describes_image(text)) {
      add(place, Found{.documents = {{.path = place.path, .text = std::string(text)}}});
    }
  } else if (may_be_layer(place.path) && start.find_first_not_of('\0') == Bytes::npos) {
    // A tar without members is only its end mark.
    const Layer layer{
        .path = place.path, .tree = std::make_shared<FileTree>(), .lacks_end = start.size() < kSniffBytes};
    add(place, Found{.layers = {layer}});
  } else {
    reject(place, start);
  }
}

void Walker::add_tar_member(const Place& tar, const Member& member, ByteStream& content, FileTree& tree) {
  const std::string path = tree_path(member.name);
  if (path.empty() || (tar.at_layer_root && tree.add_whiteout(path))) {
    return;
  }
  if (member.type == Member::Type::folder) {
    tree.add_folder(path);
  } else if (member.type == Member::Type::symlink) {
    tree.add_symlink(path, member.link);
  } else if (member.type == Member::Type::hard_link) {
    tree.add_hard_link(path, tree_path(member.link));
  } else if (member.type == Member::Type::device) {
    tree.add_file(path, {});
  } else {
    Found found;
    Place collecting = tar;
    collecting.found = &found;
    members_of(collecting)({.name = path, .size = member.size, .offset = member.offset}, content);
    tree.add_file(path, std::move(found));
    if (tar.in_layer && member.size > kSmallMember) {
      return_free_memory();
    }
  }
}

void Walker::visit_tar(const Place& place, ByteStream& content) {
  const auto tree = std::make_shared<FileTree>();
  Place tar = place;
  tar.at_layer_root = may_be_layer(place.path);
  tar.in_layer = place.in_layer || tar.at_layer_root;
  // A layer that stops early is given the zeros that would end it.
  bool lacks_end = false;
  ByteStream ended([&] {
    static const std::string kZeros(1536, '\0');
    const Bytes chunk = content.take();
    const bool is_to_end = chunk.empty() && tar.at_layer_root && !std::exchange(lacks_end, true);
    return is_to_end ? Bytes(kZeros) : chunk;
  });
  read_tar(ended, place.budget,
           [&](const Member& member, ByteStream& inner) { add_tar_member(tar, member, inner, *tree); });
  if (tar.at_layer_root) {
    add(place, Found{.layers = {{.path = place.path, .tree = tree, .lacks_end = lacks_end}}});
    return;
  }
  // A conda or Debian package links to the files of the packages that it depends on.
  const bool is_partial = is_conda_wrapper(place.path) || tree->has("info/index.json") ||
                          base_name(place.path).starts_with("data.tar");
  const auto dangling = is_partial ? FileTree::DanglingLinks::expected : FileTree::DanglingLinks::named;
  FileTree* only = tree.get();
  add(place, FileTree::flatten({&only, 1}, member_prefix(place.path), dangling));
}

void Walker::visit_archive(const Place& place, Content kind, ByteStream& content,
                           std::optional<Bytes> whole) {
  if (place.path.empty()) {
    package_.type = Package::Type::archive;
  }
  if (kind == Content::tar) {
    visit_tar(place, content);
  } else if (kind == Content::deb) {
    read_ar(content, place.budget, members_of(place));
  } else if (whole) {
    // Only the outermost ZIP is read in parallel, which bounds both threads and memory.
    const unsigned threads = place.nesting == 0 ? place.threads : 1;
    const bool is_measured = options_.for_size && place.nesting == 0 && place.path.empty();
    read_zip(*whole, place.budget, threads, members_of(place), is_measured ? &package_.members : nullptr);
  } else {
    read_zip(content, place.budget, members_of(place));
  }
}

void Walker::visit_static_library(const Place& place, ByteStream& content, std::optional<uint64_t> size) {
  std::vector<File> objects;
  Place collecting = place;
  collecting.objects = &objects;
  read_ar(content, place.budget, members_of(collecting));
  File library{.format = Format::object, .size = size.value_or(content.position())};
  for (File& object : objects) {
    library.os = object.os;
    library.machine = object.machine;
    library.sections.insert(library.sections.end(), object.sections.begin(), object.sections.end());
    for (Container& container : object.containers) {
      if (container.source.empty()) {
        container.source = object.name();
      }
      library.containers.push_back(std::move(container));
    }
  }
  add(place, std::move(library));
}

void Walker::visit_compressed(const Place& place, Content kind, ByteStream& content) {
  const Source source = decompress(kind, content, place.threads > 1);
  ByteStream unpacked([&, total = uint64_t{0}]() mutable {
    constexpr uint64_t kProgressStep = uint64_t{64} << 20;
    const Bytes chunk = source ? source() : Bytes();
    if (options_.progress && (total + chunk.size()) / kProgressStep > total / kProgressStep) {
      options_.progress(fmt::format("unpacked {} of {}", format_bytes(total), place.name));
    }
    total += chunk.size();
    place.budget.check_stream(total);
    return chunk;
  });
  visit(place.inside(""), unpacked, std::nullopt);
}

void Walker::dispatch(const Place& place, Content kind, ByteStream& content, std::optional<uint64_t> size) {
  if (options_.progress && size.value_or(0) > kSmallMember) {
    options_.progress(fmt::format("reading {} ({})", place.name, format_bytes(*size)));
  }
  if (is_compression(kind)) {
    visit_compressed(place, kind, content);
    return;
  }
  if (kind == Content::ar) {
    visit_static_library(place, content, size);
    return;
  }
  const std::optional<Bytes> whole =
      kind == Content::tar || kind == Content::deb ? std::nullopt : whole_of(content, size);
  if (is_archive(kind)) {
    visit_archive(place, kind, content, whole);
  } else {
    visit_binary(place, kind, content, whole);
  }
}

void Walker::visit_binary(const Place& place, Content kind, ByteStream& content, std::optional<Bytes> whole) {
  const FileContext context{.depth = depth_at(place),
                            .names = *package_.names,
                            .budget = place.budget,
                            .threads = place.threads,
                            .for_size = options_.for_size,
                            .zstd_level = options_.zstd_level};
  if (whole) {
    File file = read_binary(kind, *whole, context);
    file.loads_gpu_code = !file.has_device_code() && names_module_loader(*whole);
    add(place, std::move(file));
    return;
  }
  bool is_named = false;
  std::string seam;  // the end of the last chunk
  ByteStream searched([&] {
    const Bytes chunk = content.take();
    seam += chunk.substr(0, kModuleLoader.size());
    is_named = is_named || names_module_loader(seam) || names_module_loader(chunk);
    seam = chunk.substr(chunk.size() - std::min(chunk.size(), kModuleLoader.size()));
    return chunk;
  });
  File file = read_binary(kind, searched, context);
  file.loads_gpu_code = !file.has_device_code() && is_named;
  add(place, std::move(file));
}

void Walker::visit(const Place& place, ByteStream& content, std::optional<uint64_t> size) {
  Content kind = Content::unknown;
  try {
    const Bytes start = content.peek(kSniffBytes).substr(0, kSniffBytes);
    kind = sniff(start, place.name);
    if (kind != Content::unknown) {
      dispatch(place, kind, content, size);
    } else {
      visit_other(place, start, content);
    }
    // Checksums are verified at the end.
    const bool is_binary = kind != Content::unknown && !is_compression(kind);
    if (is_binary || promises_code(place.name) || (options_.check_every_member && size)) {
      content.drain();
    }
  } catch (const Damage& damage) {
    // Packages carry compressed data files, some of them broken on purpose for their tests.
    const bool is_data =
        !place.path.empty() && !promises_code(place.name) &&
        (is_compression(kind) || kind == Content::zip || (kind == Content::unknown && !size));
    if (!is_data || dynamic_cast<const LimitExceeded*>(&damage) != nullptr) {
      throw InputError(fmt::format("cannot read {}: {}", describe(place), damage.what()), hint_for(damage));
    }
    pass_over(place, damage.what());
  }
}

void Walker::visit_layer(const Place& place, ByteStream& content, std::optional<uint64_t> size) {
  Sha256 digest;
  ByteStream hashed([&] {
    const Bytes chunk = content.take();
    digest.add(chunk);
    return chunk;
  });
  visit(place, hashed, size);
  hashed.drain();
  add(place, Found{.digests = {{.path = place.path, .value = "sha256:" + digest.finish()}}});
}

void Walker::visit_member(const Place& place, ByteStream& content, std::optional<uint64_t> size) {
  try {
    if (may_be_layer(place.path) &&
        has_layer_digest(place.path, content.peek(kSniffBytes).substr(0, kSniffBytes))) {
      visit_layer(place, content, size);
    } else {
      visit(place, content, size);
    }
  } catch (const InputError& error) {
    if (!place.in_layer && !may_be_layer(place.path)) {
      throw;
    }
    add(place, Found{.failures = {{.path = place.path, .error = error}}});
  }
}

void Walker::read(const std::string& path, ByteStream& content, std::optional<uint64_t> size,
                  unsigned threads) {
  Budget budget = size ? Budget(*size) : Budget();
  const Place place{.path = path,
                    .name = path.empty() ? package_.path : path,
                    .budget = budget,
                    .found = &found_,
                    .threads = threads};
  visit_member(place, content, size);
}

void Walker::read(const std::string& path, Bytes bytes, unsigned threads) {
  ByteStream content(bytes);
  read(path, content, bytes.size(), threads);
}

void Walker::finish() {
  const auto is_own_index = [](const ImageDocument& document) {
    return is_image_index(document.path) && !contains(document.path, "/");
  };
  if (!options_.opens_image && !found_.layers.empty() &&
      std::ranges::any_of(found_.documents, is_own_index)) {
    package_.container_images.emplace_back();
    return;
  }
  overlay_images(found_, package_, options_.platform);
  if (!package_.is_wheel()) {
    leave_out_foreign_folders(found_, package_);
  }
  if (package_.type != Package::Type::file) {
    found_.remove_if([&](const std::string& path) { return excluded(path); });
  }
  if (!found_.failures.empty()) {
    InputError error = found_.failures.front().error;
    error.hint += "; or leave it out with `--exclude PATTERN`";
    throw error;
  }
  package_.files = std::move(found_.files);
  package_.unread = std::move(found_.unread);
  package_.left_out = std::move(found_.left_out);
  package_.sources = std::move(found_.sources);
  std::ranges::sort(package_.sources, {}, &SourceFile::path);
  std::ranges::stable_sort(package_.files, {}, &File::path);
  std::ranges::stable_sort(package_.unread, {}, &Unread::path);
  std::ranges::sort(package_.distributions);
  for (const File& file : package_.files) {
    if (!file.linkage.complete) {
      package_.unread.push_back({file.path, "the libraries and symbols that it needs were out of reach"});
    }
  }
  tidy_members(package_.members);
  share_zipped_bytes(package_);
  assign_owners(package_, found_);
}

}  // namespace cuarch::binary
