// Which toolkits build a GPU or a target. Each toolkit adds the new GPUs and drops the old ones, so a toolkit
// can be wrong at either end, and advice has to name the right one.
#pragma once

#include <optional>
#include <string>

#include "cuda/facts.h"
#include "diag/finding.h"

namespace cuarch {

struct ToolkitRange {
  CudaVersion first;
  CudaVersion last;
  bool was_dropped = false;  // the toolkits after `last` refuse it

  // In any spelling of that GPU. Nothing if no toolkit builds it.
  static std::optional<ToolkitRange> of_gpu(const Facts& facts, Arch arch);
  // In this very spelling.
  static std::optional<ToolkitRange> of_arch(const Facts& facts, Arch arch);

  bool excludes(CudaVersion cuda) const { return cuda < first || (was_dropped && cuda > last); }

  // The rest is about a toolkit that refuses it. One of unknown version is taken to be too new if any is.
  bool needs_newer_than(std::optional<CudaVersion> cuda) const;
  Code code_for(std::optional<CudaVersion> cuda) const;
  // "12.8 or newer", or "12.9 or older".
  std::string in_place_of(std::optional<CudaVersion> cuda) const;
};

}  // namespace cuarch
