// From what a build left in its workspace to what it compiled. Both the stand-in's calls and any
// compile_commands.json count, so that it is enough to configure a CMake or Meson build.
#pragma once

#include "trace/recording.h"
#include "trace/traced_build.h"

namespace cuarch::trace {

// Throws InputError if another CUDA compiler than the stand-in had a part in the build.
void refuse_other_compilers(const std::vector<Call>& calls, const BuildSetup& setup);

// Its paths are those of the original tree. `variables` are those that the build was started with. The
// recording has its workspace and copy, and gets the rest.
TracedBuild harvest(const Facts& facts, const BuildSetup& setup, const Strings& variables,
                    Recording& recording);

}  // namespace cuarch::trace
