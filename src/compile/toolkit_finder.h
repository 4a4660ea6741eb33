// Finds a real toolkit for each version, and all else that it takes to compile with it.
#pragma once

#include <functional>

#include "host/nvcc.h"
#include "trace/real_toolkit.h"

namespace cuarch {

struct CompileOptions {
  Strings nvccs;         // tried before the usual install places
  bool install = false;  // what is missing is fetched
  unsigned jobs = 1;
  std::function<void(const std::string&)> progress;
  std::function<void(const std::string&)> tell;  // a line that stays
};

class ToolkitFinder {
 public:
  // Both throw InputError if a named nvcc is broken, or an installation fails.
  ToolkitFinder(const Facts& facts, const CompileOptions& options);
  // It asks each nvcc at most once. The libraries' headers are fetched only if they are wanted.
  std::optional<RealToolkit> find(CudaVersion version, bool wants_libraries);
  bool may_install() const { return options_.install; }

  // "no nvcc 12.3 was found (only 12.8)"
  std::string lack_of(CudaVersion version) const;
  static std::string how_to_get(CudaVersion version);

 private:
  std::optional<Nvcc> find_nvcc(CudaVersion version);
  std::optional<fs::path> libraries_for(CudaVersion version) const;
  fs::path host_compiler_for(const Nvcc& nvcc) const;

  const Facts& facts_;
  const CompileOptions& options_;
  std::vector<NvccPath> unasked_;
  std::vector<Nvcc> known_;
  Strings broken_;
};

}  // namespace cuarch
