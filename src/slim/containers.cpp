#include "slim/containers.h"

#include <algorithm>
#include <mutex>

#include "audit/cut.h"
#include "base/parallel.h"
#include "binary/file_reader.h"
#include "binary/gpu/inspector.h"
#include "cuda/gpu_drivers.h"

namespace cuarch::slim {
namespace {

using binary::Container;
using binary::Image;
using binary::StoredImage;

// Their last driver is from before zstd, so what they pick has to stay as it is.
Gpus gpus_without_zstd(const Facts& facts) {
  Gpus gpus = facts.all_gpus();
  std::erase_if(gpus, [&](Gpu gpu) { return is_within_reach(facts, zstd_floor(facts), gpu); });
  return gpus;
}

// Concatenated images stay or go together. What is no cubin or PTX always stays.
bool has_any_of(const StoredImage& stored, const Targets& targets) {
  return std::ranges::any_of(stored.images, [&](const Image& image) {
    return !image.target() || std::ranges::binary_search(targets, *image.target());
  });
}

std::vector<binary::Kernel> kernels_of(Bytes container, binary::NamePool& names) {
  binary::Budget budget(container.size());
  const binary::File alone = binary::read_binary(
      binary::Content::fatbin, container, {.depth = binary::Depth::names, .names = names, .budget = budget});
  const std::span<const binary::Kernel> kernels = alone.containers.front().sample_kernels();
  return {kernels.begin(), kernels.end()};
}

void note_cut(Container& container, const std::vector<KeptImage>& kept, Bytes bytes,
              binary::NamePool& names) {
  Targets gone = container.targets();
  const bool had_targets = !gone.empty();
  bool has_targets = false;
  for (const KeptImage& each : kept) {
    for (const Image& image : each.stored.images) {
      has_targets = has_targets || image.target();
      std::erase(gone, image.target());
    }
  }
  append(container.cut_targets, gone);
  sort_unique(container.cut_targets);
  if (had_targets && !has_targets && container.cut_kernels.empty()) {
    container.cut_kernels = kernels_of(binary::container_bytes(bytes, container), names);
  }
}

Bytes compressed(const StoredImage& stored, int level, binary::Buffer& buffer) {
  try {
    binary::Unpacker unpacker(stored.images.front(), stored.unpadded_payload());
    return binary::zstd_frame(unpacker.whole(), level, buffer);
  } catch (const Damage& damage) {
    throw Damage(binary::unreadable_image(stored.images.front(), damage));
  }
}

// A thread holds an image, its frame and zstd's tables. So there are fewer threads for the very largest.
unsigned threads_for(uint64_t image_size) {
  constexpr uint64_t kMemory = uint64_t{200} << 20;
  constexpr uint64_t kLargestTables = uint64_t{12} << 20;  // at the default level
  const uint64_t each = image_size + image_size / 4 + std::min(4 * image_size, kLargestTables);
  return static_cast<unsigned>(std::clamp<uint64_t>(kMemory / each, 1, core_count()));
}

void add_image(Splice& images, const KeptImage& image, Bytes spool) {
  const StoredImage& stored = image.stored;
  if (!image.frame) {
    images.add(stored.header);
    images.add(stored.payload);
    return;
  }
  const uint64_t size = image.frame->size;
  images.add_copy(binary::zstd_image_header(stored.header, size, stored.images.front().unpacked));
  images.add(slice(spool, image.frame->offset, size, "a compressed image"));
  images.add_zeros(binary::padded(size) - size);
}

}  // namespace

KeptImages choose_images(const Facts& facts, const Recipe& recipe, Bytes bytes,
                         const std::vector<GpuSection>& sections, binary::File& file,
                         binary::NamePool& names) {
  const audit::Cut cut(facts, recipe.gpus, recipe.keep_ptx);
  const audit::Cut old_gpus(facts, gpus_without_zstd(facts), /*keep_ptx=*/false);
  KeptImages kept(file.containers.size());
  for (const GpuSection& section : sections) {
    for (const PlacedContainer& placed : section.containers) {
      Container& container = file.containers[placed.index];
      const bool keeps_all = recipe.gpus.empty() || placed.is_pointed_into;
      const Targets targets = keeps_all ? container.targets() : cut.kept_targets(container);
      const Targets for_old_gpus = old_gpus.picks(container);
      for (const StoredImage& stored : binary::stored_images(bytes, container)) {
        const Image& image = stored.images.front();
        const bool may_compress = image.readable() && !image.concatenated && !placed.is_pointed_into &&
                                  !has_any_of(stored, for_old_gpus);
        if (has_any_of(stored, targets)) {
          kept[placed.index].push_back({.stored = stored, .may_compress = may_compress});
        }
      }
      note_cut(container, kept[placed.index], bytes, names);
    }
  }
  return kept;
}

void compress_images(KeptImages& kept, int level, Draft& spool,
                     const std::function<void(uint64_t, uint64_t)>& progress) {
  const auto unpacked = [](const KeptImage* image) { return image->stored.images.front().unpacked; };
  std::vector<KeptImage*> images;
  uint64_t total = 0;
  for (std::vector<KeptImage>& container : kept) {
    for (KeptImage& image : container) {
      if (image.may_compress) {
        images.push_back(&image);
        total += unpacked(&image);
      }
    }
  }
  std::mutex mutex;
  uint64_t spooled = 0;
  uint64_t done = 0;
  const auto compress = [&](KeptImage& image) {
    binary::Buffer buffer;
    const Bytes frame = compressed(image.stored, level, buffer);
    const std::scoped_lock lock(mutex);
    if (binary::padded(frame.size()) < image.stored.payload.size()) {
      spool.append(frame);
      image.frame = Range{spooled, frame.size()};
      spooled += frame.size();
    }
    done += unpacked(&image);
    progress(done, total);
  };
  // The largest go first, in rounds of those that are over half as large as the round's first.
  std::ranges::stable_sort(images, std::greater(), unpacked);
  for (std::span<KeptImage*> rest = images; !rest.empty();) {
    const uint64_t largest = unpacked(rest.front());
    const unsigned threads = threads_for(largest);
    const auto is_in_round = [&](const KeptImage* image) {
      return threads == core_count() || unpacked(image) > largest / 2;
    };
    const auto count = static_cast<size_t>(std::ranges::partition_point(rest, is_in_round) - rest.begin());
    parallel_for(count, [&](size_t index) { compress(*rest[index]); }, threads);
    rest = rest.subspan(count);
  }
}

std::vector<Splice> new_containers(const KeptImages& kept, Bytes spool) {
  std::vector<Splice> containers;
  for (const std::vector<KeptImage>& own : kept) {
    Splice images;
    for (const KeptImage& image : own) {
      add_image(images, image, spool);
    }
    Splice& container = containers.emplace_back();
    container.add_copy(binary::container_header(images.size()));
    container.add(images);
  }
  return containers;
}

}  // namespace cuarch::slim
