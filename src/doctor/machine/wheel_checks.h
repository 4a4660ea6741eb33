// Packages that pip installs together without complaint, and that don't go together. These checks read no
// file, so they serve any list of packages.
#pragma once

#include <set>
#include <string>

#include "doctor/cause.h"
#include "host/python_env.h"

namespace cuarch {

// "12.6" of "12.6.4.1" or "12.6.*".
std::optional<Version> major_and_minor(const std::string& version);

// `gpu_packages` are those that use CUDA. Other packages' libraries are none of our business.
Causes overwritten_causes(const PythonEnv& python, const std::set<std::string>& gpu_packages);
// From CUDA 13 on, pip can install a whole toolkit, each part in a wheel with a version of its own.
Causes pip_toolkit_causes(const PythonEnv& python);
// torchvision, torchaudio, and the packages that pin PyTorch's version.
Causes companion_causes(const Facts& facts, const PythonEnv& python);

// That a package does not get a library that it needs, with where the environment has that, or what would
// bring it. `cuda_major` is the package's.
Cause missing_library(const PythonEnv& python, const std::string& package, const std::string& library,
                      std::optional<int> cuda_major);

}  // namespace cuarch
