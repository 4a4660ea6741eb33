// The `slim` command for a package that is over a size limit.

#include <fmt/core.h>

#include <algorithm>

#include "audit/cut.h"
#include "audit/inferred_build.h"
#include "base/bytes.h"
#include "base/quote.h"
#include "coverage/judge.h"

namespace cuarch::audit {
namespace {

using binary::Package;

struct CutChoice {
  Gpus gpus;
  bool keep_ptx = false;
};

// From the one that gives up the least: ever fewer of the oldest GPUs, and then each GPU alone.
std::vector<CutChoice> cut_choices(const Facts& facts, const Package& package) {
  const Inventory inventory(facts, {&package, 1});
  const Build build = inferred_build(inventory, package.distributions);
  Gpus gpus = inventory.built_gpus();
  std::erase_if(gpus, [&](Gpu gpu) {
    return facts.find_gpu(gpu) == nullptr || !may_meet(facts, build.processor, gpu) ||
           !judge(facts, build, gpu).passes();
  });
  std::vector<CutChoice> choices;
  for (auto oldest = gpus.begin(); oldest != gpus.end(); ++oldest) {
    choices.push_back({.gpus = {oldest, gpus.end()}, .keep_ptx = true});
    choices.push_back({.gpus = {oldest, gpus.end()}});
  }
  std::ranges::reverse(gpus);
  for (const Gpu gpu : gpus) {
    choices.push_back({.gpus = {gpu}});
  }
  return choices;
}

// On the low side. A file loses whole pages only, and zipped bytes are known to within a few percent.
uint64_t saving_of(const Cut& cut, const binary::File& file, bool is_wheel) {
  constexpr uint64_t kPageAndRecord = 8192;
  uint64_t dropped = 0;
  for (const binary::Container& container : file.containers) {
    const Targets kept = cut.kept_targets(container);
    for (const binary::Image& image : container.images) {
      const bool can_go = container.role != binary::Role::data && image.target() && !image.concatenated;
      if (can_go && !std::ranges::binary_search(kept, *image.target())) {
        dropped += is_wheel ? image.zipped : image.stored;
      }
    }
  }
  return is_wheel ? dropped - dropped / 25 : dropped - std::min(dropped, kPageAndRecord);
}

Files files_to_cut(const Package& package) {
  Files files = device_files({&package, 1});
  std::erase_if(files, [&](const binary::File* file) { return exemption_of(*file).has_value(); });
  return files;
}

std::string advice_for(const Facts& facts, const Package& package, uint64_t limit) {
  const Files files = files_to_cut(package);
  const std::string slim = "cuarch slim " + shell_quote(package.path);
  const std::string compress = fmt::format("`{} --compress --dry-run` tells", slim);
  for (const CutChoice& choice : cut_choices(facts, package)) {
    const Cut cut(facts, choice.gpus, choice.keep_ptx);
    uint64_t size = package.size;
    for (const binary::File* file : files) {
      size -= std::min(size, saving_of(cut, *file, is_wheel_file(package)));
    }
    if (size <= limit) {
      return fmt::format(
          "`{} --gpu {}{} --out slim` would leave about {}, and {} whether it fits with every GPU", slim,
          join(strs(choice.gpus), ","), choice.keep_ptx ? " --keep-ptx" : "", format_bytes(size), compress);
    }
  }
  return fmt::format("no choice of GPUs is enough by itself, and {} what compression saves", compress);
}

}  // namespace

bool is_wheel_file(const Package& package) {
  return package.type == Package::Type::archive && package.path.ends_with(".whl");
}

bool can_be_slimmed(const Package& package) {
  std::error_code ignored;
  const bool is_on_disk =
      fs::is_regular_file(package.path, ignored) || fs::is_directory(package.path, ignored);
  const bool is_taken = package.type != Package::Type::archive || is_wheel_file(package);
  return is_on_disk && is_taken && package.container_images.empty() && !files_to_cut(package).empty();
}

std::optional<uint64_t> estimate_compressed(const Package& package) {
  constexpr size_t kSmallestSample = 20;
  uint64_t all = 0;
  uint64_t sampled = 0;
  uint64_t sampled_after = 0;
  size_t count = 0;
  for (const binary::File* file : files_to_cut(package)) {
    for (const binary::Container& container : file->containers) {
      for (const binary::Image& image : container.images) {
        if (container.role == binary::Role::data || !image.readable() || image.concatenated) {
          continue;
        }
        const uint64_t size = is_wheel_file(package) ? image.zipped : image.stored;
        all += size;
        if (image.as_zstd != 0) {
          sampled += size;
          sampled_after += std::min(size, image.as_zstd);
          ++count;
        }
      }
    }
  }
  if (count < kSmallestSample || sampled == 0) {
    return std::nullopt;
  }
  const double saved_share = 1 - static_cast<double>(sampled_after) / static_cast<double>(sampled);
  return package.size - std::min(package.size, static_cast<uint64_t>(saved_share * static_cast<double>(all)));
}

std::string slim_advice(const Facts& facts, const Package& package, uint64_t limit) {
  if (!can_be_slimmed(package)) {
    return "";
  }
  if (is_wheel_file(package) && package.members.empty()) {
    // Only `size` has counted the zipped bytes of each image.
    const Package measured =
        binary::read_package(package.path, {.depth = binary::Depth::names, .for_size = true});
    return advice_for(facts, measured, limit);
  }
  return advice_for(facts, package, limit);
}

}  // namespace cuarch::audit
