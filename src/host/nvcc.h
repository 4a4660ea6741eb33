// Finding an installed nvcc, and asking it about itself.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "cuda/facts.h"
#include "diag/finding.h"

namespace cuarch {

struct NvccPath {
  fs::path path;
  std::string source;  // what named it: "--nvcc", "CUDACXX", "CUDA_HOME", "PATH", ...
};

struct Nvcc {
  fs::path path;
  std::string source;
  CudaVersion version;
  std::string full_version;  // "12.8.93"
};

// The nvcc that a build would use: CUDACXX, CUDA_HOME, CUDA_PATH, PATH, then /usr/local/cuda.
std::optional<NvccPath> locate_nvcc();
// Every nvcc in the usual install places, each once, that of locate_nvcc() first.
std::vector<NvccPath> installed_nvccs();

// Runs `nvcc --version`. The path may be the toolkit's folder. Throws InputError if nvcc is missing, broken
// or hangs.
Nvcc query_nvcc(const NvccPath& nvcc);

// What a toolkit that the facts lack accepts, found by asking it. The answer is cached.
Toolkit probe_toolkit(const Nvcc& nvcc);

struct HostCompiler {
  std::string path;
  std::string family;  // "gcc" or "clang"
  int major = 0;
};

// The value of the last `-ccbin` among words that were split at `=` too.
std::optional<std::string> ccbin_in(const Strings& flags);
// The host compiler that nvcc would run: `named` (as for -ccbin), CUDAHOSTCXX, NVCC_CCBIN, or nvcc's own
// choice. Nothing if it is neither gcc nor clang, or doesn't answer.
std::optional<HostCompiler> host_compiler(const Nvcc& nvcc, const std::optional<std::string>& named = {});
// `host-compiler-too-new`, or nothing. It is only a warning if nvcc's `flags` or environment waive the check.
Findings check_host_compiler(const Facts& facts, const Toolkit& toolkit, const HostCompiler& compiler,
                             const Strings& flags = {});

}  // namespace cuarch
