// An ELF file says where its sections are only at its end. So a file that streams past is searched for
// containers as it goes, and they are assigned to sections afterwards.

#include "binary/file_reader.h"

#include <fmt/core.h>

#include <utility>

#include "base/encoding.h"
#include "base/parallel.h"
#include "binary/gpu/cubin.h"
#include "binary/gpu/cut_record.h"
#include "binary/gpu/inspector.h"
#include "binary/gpu/loose_cubin.h"
#include "binary/gpu/ptx.h"
#include "binary/object/host_binary.h"

namespace cuarch::binary {
namespace {

HostLayout layout_of(Content content, const Excerpts& file, const FileContext& context) {
  HostLayout layout;
  if (content == Content::elf) {
    layout = read_elf(file);
  } else if (content == Content::pe) {
    layout = read_pe(file);
  } else if (content == Content::coff) {
    layout.file = {.format = Format::object, .os = Os::windows};
    layout.regions.push_back({.range = {0, file.size()}, .role = Role::registered});
  } else {
    layout.file = {.format = Format::fatbin};
    layout.regions.push_back({.range = {0, file.size()}, .role = Role::registered, .exclusive = true});
  }
  layout.file.size = file.size();
  if (context.for_size) {
    layout.file.sections = std::move(layout.sections);
  }
  std::erase_if(layout.regions, [](const Region& region) { return region.range.size == 0; });
  std::ranges::sort(layout.regions, {}, [](const Region& region) { return region.range.offset; });
  uint64_t end = 0;
  for (const Region& region : layout.regions) {
    if (region.range.end() > file.size()) {
      throw_out_of_bounds(fmt::format("the section `{}`", region.name));
    }
    if (end > region.range.offset) {
      throw Damage("its sections overlap: it is corrupt");
    }
    end = region.range.end();
  }
  return layout;
}

[[noreturn]] void throw_bad_container(uint64_t offset, std::string_view why) {
  throw Damage(
      fmt::format("the container of GPU code at offset {:#x} is truncated or corrupt: {}", offset, why));
}

// Keeps the hits that are containers of some region, and gives them its role.
std::vector<Hit> assign_to_regions(std::vector<Hit> hits, const std::vector<Region>& regions) {
  std::vector<Hit> kept;
  auto hit = hits.begin();
  for (const Region& region : regions) {
    while (hit != hits.end() && hit->begin < region.range.offset) {
      ++hit;
    }
    uint64_t covered = region.range.offset;
    for (; hit != hits.end() && hit->begin < region.range.end(); ++hit) {
      const bool inside = hit->end <= region.range.end();
      if (hit->is_loose) {
        if (inside && !region.exclusive) {
          kept.push_back(std::move(*hit));
        }
        continue;
      }
      if (region.exclusive && hit->begin > covered) {
        break;
      }
      if (region.exclusive && !hit->well_formed) {
        throw_bad_container(hit->begin, hit->damage);
      }
      if (region.exclusive && !inside) {
        throw_bad_container(hit->begin, "it runs past the end of its section");
      }
      if (!hit->well_formed || !inside || (!region.exclusive && hit->container.images.empty())) {
        continue;
      }
      covered = hit->padded_end;
      hit->container.role = region.role;
      kept.push_back(std::move(*hit));
    }
    if (region.exclusive && covered < region.range.end()) {
      throw_bad_container(covered, "it lacks its header");
    }
  }
  return kept;
}

File with_containers(HostLayout layout, std::vector<Hit> hits, const FileContext& context) {
  File file = std::move(layout.file);
  file.containers.reserve(hits.size());
  for (Hit& hit : hits) {
    if (!hit.damage.empty()) {
      // A library may have its own way with the containers that it loads itself.
      if (hit.container.role != Role::data) {
        throw_bad_container(hit.begin, hit.damage);
      }
      for (Image& image : hit.container.images) {
        image.compression = Compression::unknown;
      }
    }
    file.containers.push_back(std::move(hit.container));
  }
  apply_cut_record(layout.cut_record, file, context.names, context.budget);
  return file;
}

// The payload that concatenated images share. It is kept from one of them to the next, and so unpacked once.
class SharedPayload {
 public:
  Bytes content_of(const Image& image, const Payload& payload, Bytes stored) {
    if (!unpacker_ || offset_ != payload.offset) {
      unpacker_.emplace(Image{.compression = image.compression, .unpacked = payload.unpacked}, stored);
      offset_ = payload.offset;
    }
    // LZ4 would start over for each image.
    const uint64_t end =
        image.compression == Compression::lz4 ? payload.unpacked : payload.start + image.unpacked;
    return slice(unpacker_->prefix(end), payload.start, image.unpacked, "an image");
  }

  // A thread has one Unpacker at a time.
  void release() { unpacker_.reset(); }

 private:
  std::optional<Unpacker> unpacker_;
  uint64_t offset_ = 0;
};

// One image in twelve is compressed. The offset is mixed, since images follow each other in a cycle of
// targets.
void sample_compression(Image& image, Bytes payload, int level) {
  constexpr uint64_t kMixer = 0x9E3779B97F4A7C15;
  constexpr uint64_t kOneIn = 12;
  if (level == 0 || (image.offset * kMixer >> 32) % kOneIn != 0) {
    return;
  }
  Buffer buffer;
  image.as_zstd = zstd_frame(Unpacker(image, payload).whole(), level, buffer).size();
}

void inspect(Inspector& inspector, SharedPayload& shared, Hit& hit, size_t index, Bytes payload, bool is_last,
             bool verify, int zstd_level) {
  Image& image = hit.container.images[index];
  try {
    if (image.concatenated) {
      const Bytes content = shared.content_of(image, hit.payloads[index], payload);
      inspector.inspect_unpacked(hit.container, image, content, is_last, verify);
    } else {
      shared.release();
      inspector.inspect(hit.container, image, payload, is_last, verify);
      sample_compression(image, payload, zstd_level);
    }
  } catch (const Damage& damage) {
    hit.damage = image.concatenated ? unreadable_image(image, damage) : damage.what();
  }
}

void inspect_in_memory(Hit& hit, Bytes file, bool verify, const FileContext& context) {
  Inspector inspector(context.depth, context.names);
  SharedPayload shared;
  for (const ImageKind kind : {ImageKind::cubin, ImageKind::ptx}) {
    for (size_t index = 0; index < hit.payloads.size() && hit.damage.empty(); ++index) {
      const Image& image = hit.container.images[index];
      if (image.kind != kind) {
        continue;
      }
      const bool is_last = index + 1 == hit.payloads.size();
      const bool is_wanted = verify ? image.readable() : inspector.wants(hit.container, image, is_last);
      if (is_wanted) {
        const Payload& payload = hit.payloads[index];
        inspect(inspector, shared, hit, index, slice(file, payload.offset, payload.size, "an image"), is_last,
                verify, context.zstd_level);
      }
    }
  }
  inspector.finish(hit.container);
}

void inspect_all(std::vector<Hit>& hits, Bytes file, const FileContext& context) {
  // A little code is checked in full. Of a library's own containers, which may be tens of thousands, a
  // sample tells the toolkit.
  constexpr uint64_t kVerifyUpTo = uint64_t{1} << 20;
  constexpr size_t kDataSample = 32;
  uint64_t unpacked = 0;
  size_t data_with_cubin = 0;
  size_t data_without_cubin = 0;
  std::vector<Hit*> chosen;
  for (Hit& hit : hits) {
    if (hit.is_loose) {
      continue;
    }
    for (const Image& image : hit.container.images) {
      unpacked += image.unpacked;
    }
    bool is_in_sample = true;
    if (hit.container.role == Role::data) {
      const bool has_cubin = std::ranges::count(hit.container.images, ImageKind::cubin, &Image::kind) > 0;
      size_t& seen = has_cubin ? data_with_cubin : data_without_cubin;
      ++seen;
      is_in_sample = seen <= kDataSample;
    }
    if (context.depth > Depth::names || is_in_sample) {
      chosen.push_back(&hit);
    }
  }
  std::ranges::stable_sort(chosen, std::greater(), [](const Hit* hit) { return hit->end - hit->begin; });
  const bool verify = unpacked <= kVerifyUpTo;
  parallel_for(
      chosen.size(), [&](size_t index) { inspect_in_memory(*chosen[index], file, verify, context); },
      verify ? 1 : context.threads);
}

File read_bare_image(Content content, Bytes bytes, const FileContext& context) {
  File file{.format = content == Content::ptx ? Format::ptx : Format::cubin, .size = bytes.size()};
  std::string text;
  if (content == Content::ptx && (has_utf16_bom(bytes) || bytes.starts_with(kUtf8Bom))) {
    text = decode_text(std::string(bytes), "the PTX");
    bytes = text;
  }
  Container& container = file.containers.emplace_back();
  if (content == Content::ptx) {
    container.images.push_back(ptx_image(bytes));
  } else {
    container.images.push_back({.kind = ImageKind::cubin,
                                .arch = cubin_arch(bytes),
                                .stored = bytes.size(),
                                .unpacked = bytes.size()});
  }
  Inspector inspector(context.depth, context.names);
  inspector.inspect(container, container.images.front(), bytes, /*is_last=*/true, /*verify=*/true);
  inspector.finish(container);
  return file;
}

LooseReader loose_reader(const FileContext& context) {
  if (!context.for_size) {
    return nullptr;
  }
  return [&context](ByteStream& stream) {
    return read_loose_cubin(stream, context.depth, context.names, context.budget);
  };
}

std::vector<Hit> scan_regions(Bytes bytes, const std::vector<Region>& regions, const FileContext& context) {
  std::vector<Hit> hits;
  for (const Region& region : regions) {
    ByteStream stream(bytes.substr(0, region.range.end()));
    stream.skip(region.range.offset);
    std::ranges::move(scan_containers(stream, context.budget, nullptr, loose_reader(context)),
                      std::back_inserter(hits));
  }
  return assign_to_regions(std::move(hits), regions);
}

// Whether the chunk holds one of the signatures. Each matches only a few times, which bounds what is kept.
bool take_signature_match(std::vector<TableSignature>& signatures, uint64_t offset, Bytes chunk) {
  constexpr size_t kMostToKeep = size_t{2} << 20;
  for (TableSignature& signature : signatures) {
    if (signature.matches_left == 0 || offset + chunk.size() <= signature.from ||
        chunk.size() > kMostToKeep) {
      continue;
    }
    if (find_bytes(chunk, signature.bytes, signature.rare) == Bytes::npos) {
      continue;
    }
    --signature.matches_left;
    return true;
  }
  return false;
}

bool is_bare_image(Content content) { return content == Content::cubin || content == Content::ptx; }

std::vector<Hit> scan_stream(ByteStream& stream, const FileContext& context) {
  std::optional<Inspector> inspector;
  const auto visit = [&](Hit& hit, ByteStream& at_payload, size_t first, bool is_last_payload) {
    if (first == 0) {
      inspector.emplace(context.depth, context.names);
    }
    SharedPayload shared;
    const uint64_t size = hit.payloads.back().size;
    for (size_t index = first; index < hit.payloads.size() && hit.damage.empty(); ++index) {
      const bool is_last = is_last_payload && index + 1 == hit.payloads.size();
      if (!inspector->wants(hit.container, hit.container.images[index], is_last)) {
        continue;
      }
      const Bytes payload = at_payload.peek(size).substr(0, size);
      if (payload.size() < size) {
        break;
      }
      inspect(*inspector, shared, hit, index, payload, is_last, /*verify=*/false, context.zstd_level);
    }
    if (is_last_payload) {
      inspector->finish(hit.container);
    }
  };
  return scan_containers(stream, context.budget, visit, loose_reader(context));
}

}  // namespace

File read_binary(Content content, Bytes bytes, const FileContext& context) {
  if (is_bare_image(content)) {
    return read_bare_image(content, bytes, context);
  }
  constexpr size_t kWorthAThread = size_t{16} << 20;
  const Excerpts file(bytes);
  HostLayout layout = layout_of(content, file, context);
  std::vector<Hit> hits;
  const auto work = [&](size_t task) {
    if (task == 0) {
      layout.add_linkage(layout.file);
    } else {
      hits = scan_regions(bytes, layout.regions, context);
      inspect_all(hits, bytes, context);
    }
  };
  parallel_for(2, work, bytes.size() >= kWorthAThread ? context.threads : 1);
  return with_containers(std::move(layout), std::move(hits), context);
}

File read_binary(Content content, ByteStream& stream, const FileContext& context) {
  if (is_bare_image(content)) {
    const Bytes bytes = stream.peek(kMaxImageBytes + 1);
    if (bytes.size() > kMaxImageBytes) {
      throw LimitExceeded("it is over 1 GiB, the limit for one image");
    }
    return read_bare_image(content, bytes, context);
  }
  const Bytes start = stream.peek(kHeaderBytes);
  std::vector<Range> wanted;
  std::vector<TableSignature> signatures;
  if (content == Content::elf) {
    wanted = elf_excerpts(start);
    signatures = elf_table_signatures(start);
  } else if (content == Content::pe) {
    wanted = pe_excerpts(start);
  }
  Excerpts file(std::move(wanted));
  stream.watch([&](uint64_t offset, Bytes chunk) {
    const bool keep = take_signature_match(signatures, offset, chunk);
    file.feed(offset, chunk, keep);
  });
  // The stream outlives what the watcher refers to.
  const auto stop_watching = [](ByteStream* watched) { watched->watch(nullptr); };
  const std::unique_ptr<ByteStream, decltype(stop_watching)> guard(&stream, stop_watching);
  std::vector<Hit> hits = scan_stream(stream, context);
  HostLayout layout = layout_of(content, file, context);
  layout.add_linkage(layout.file);
  hits = assign_to_regions(std::move(hits), layout.regions);
  return with_containers(std::move(layout), std::move(hits), context);
}

}  // namespace cuarch::binary
