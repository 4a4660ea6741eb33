#pragma once

#include <optional>
#include <string>

#include "cuda/facts.h"

namespace cuarch {

// A driver, known by its version (535.104.05), by its branch (535), or by the "CUDA Version" that
// nvidia-smi shows (12.2), which is the newest toolkit whose PTX it can compile.
class Driver {
 public:
  // Throws InputError.
  static Driver parse(const Facts& facts, std::string_view text);

  // Whether it is at least `floor`, a driver version. A branch or a CUDA version stands for the driver
  // that shipped with that toolkit. Nothing is returned where the facts can't tell.
  std::optional<bool> meets(const Version& floor, Os os = Os::linux_) const;

  // The newest known toolkit that it fully supports; nothing if it is older than all.
  std::optional<CudaVersion> cuda(Os os = Os::linux_) const;
  const std::optional<Version>& version() const { return version_; }
  std::string str() const;  // to follow the word "driver": "535.104.05", or "for CUDA 12.2"

 private:
  const Facts* facts_ = nullptr;
  std::optional<Version> version_;
  std::optional<CudaVersion> cuda_;
};

}  // namespace cuarch
