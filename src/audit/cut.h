// What a cut for some GPUs keeps, and what one has cost. `slim` makes the cut; the audit foretells its
// saving, and judges what is left.
#pragma once

#include <optional>
#include <string>

#include "audit/inventory.h"

namespace cuarch::audit {

class Cut {
 public:
  Cut(const Facts& facts, Gpus gpus, bool keep_ptx);

  // Sorted: the targets that one of the GPUs picks in the container, with any driver.
  Targets picks(const binary::Container& container) const;
  // Those, and the PTX if that is asked for. A container without kernels that no GPU picks from keeps all of
  // its targets, since an empty one stands for missing code.
  Targets kept_targets(const binary::Container& container) const;

 private:
  Targets picks_among(const Targets& targets) const;
  Targets best_ptx(const Targets& targets) const;

  const Facts* facts_;
  Gpus gpus_;
  bool keep_ptx_;
  std::optional<Driver> newest_driver_;
};

// Why `slim` does not change some GPU code.
enum class Exemption {
  windows,
  nvidia,    // its licence forbids that
  unlinked,  // an object, a static library, or bare GPU code
  data_section,
  other_processor,
  inner_archive,
  link,            // to a file outside the folder, or the source tree of an editable install
  pointed_into,    // the host code points at something inside the container
  concatenated,    // the images of `nvcc --concat` stay together if one of them is needed
  unknown_images,  // LTO-IR, and kinds that cuarch does not know
};

// Of those, the ones that hold for a whole binary wherever it lies.
std::optional<Exemption> exemption_of(const binary::File& file);

// Whether an earlier cut took the GPU's code out of the container. So it did if the GPU picks nothing now, or
// picked `a` or `f` code, whose kernels the other images lack.
bool is_lost_to_cut(const Facts& facts, const binary::Container& container, Gpu gpu);
// Those of `gpus` for which that holds in some container.
Gpus gpus_lost_to_cut(const Inventory& inventory, Gpus gpus);

// Of all archives, `slim` takes only these.
bool is_wheel_file(const binary::Package& package);
// Whether `slim` takes the package, and it has GPU code that is not exempt.
bool can_be_slimmed(const binary::Package& package);

// A `slim` command that is estimated to bring the package within the limit, in a sentence. It gives up the
// oldest GPUs first. Empty if `slim` can't change the package.
std::string slim_advice(const Facts& facts, const binary::Package& package, uint64_t limit);
// Its size after `slim --compress`, from the sample of ReadOptions::zstd_level. Nothing if that is too small.
std::optional<uint64_t> estimate_compressed(const binary::Package& package);

}  // namespace cuarch::audit
