#include "doctor/toolkit_range.h"

namespace cuarch {

std::optional<ToolkitRange> ToolkitRange::of_gpu(const Facts& facts, Arch arch) {
  const Gpu gpu = facts.gpu_of(arch.sm);
  const Toolkit* oldest = facts.first_toolkit(gpu, arch.suffix);
  if (oldest == nullptr) {
    return std::nullopt;
  }
  const Toolkit* newest = facts.last_toolkit(gpu, arch.suffix);
  return ToolkitRange{
      .first = oldest->version, .last = newest->version, .was_dropped = newest != &facts.toolkits().back()};
}

std::optional<ToolkitRange> ToolkitRange::of_arch(const Facts& facts, Arch arch) {
  std::optional<ToolkitRange> range;
  for (const Toolkit& toolkit : facts.toolkits()) {
    if (toolkit.accepts(arch)) {
      range = ToolkitRange{.first = range ? range->first : toolkit.version,
                           .last = toolkit.version,
                           .was_dropped = &toolkit != &facts.toolkits().back()};
    }
  }
  return range;
}

bool ToolkitRange::needs_newer_than(std::optional<CudaVersion> cuda) const {
  return !was_dropped || (cuda && *cuda < first);
}

Code ToolkitRange::code_for(std::optional<CudaVersion> cuda) const {
  return needs_newer_than(cuda) ? Code::toolkit_too_old : Code::toolkit_too_new;
}

std::string ToolkitRange::in_place_of(std::optional<CudaVersion> cuda) const {
  if (!needs_newer_than(cuda)) {
    return last.str() + " or older";
  }
  return first.str() + " or newer";
}

}  // namespace cuarch
