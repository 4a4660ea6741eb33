// PyTorch's build files are part of an extension's build: they turn TORCH_CUDA_ARCH_LIST into flags. But an
// installed PyTorch accepts one major version of CUDA, and is gigabytes. So a trace takes the real CMake
// files and cpp_extension.py of a release, about 2 MB, and puts a stand-in around them.
#pragma once

#include <string>

#include "trace/stand_in/workspace.h"

namespace cuarch::trace {

// The folder with the build files of a version such as "2.7.0" or "2.8.0+cu128", or of a wheel given by its
// path. Those of a version are cached; others go into `scratch`. Throws InputError.
fs::path torch_build_files(const std::string& release, bool with_headers, const fs::path& scratch);

// "2.7.0+cu128", also for the path of a wheel.
std::string torch_version_of(const std::string& release);

// These two fill the workspace's folder for PYTHONPATH.
void install_stand_in_torch(const Workspace& workspace, const fs::path& build_files,
                            const std::string& release, const Version& nvcc);
// Given `nvcc`, an installed PyTorch is used as it is, except that it passes for a build for that toolkit.
void write_sitecustomize(const Workspace& workspace, const std::optional<Version>& nvcc);

}  // namespace cuarch::trace
