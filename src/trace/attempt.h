// One run of one job's command, in a workspace of its own.
#pragma once

#include <atomic>
#include <map>

#include "host/confinement.h"
#include "trace/build_folders.h"
#include "trace/tracer.h"

namespace cuarch::trace {

// What all attempts of one trace share.
struct Shared {
  const Facts& facts;
  const TraceOptions& options;
  std::shared_ptr<const Confinement> confinement;
  std::map<std::string, fs::path> torch;  // the build files of each release
  std::atomic<size_t> workspaces = 0;
};

// How the machine looks to the build, beyond what its job says.
struct Surroundings {
  bool has_gpu = true;
  bool tells_cmake_of_gpu = false;
  bool has_bare_cmake_list = false;  // `90`, not `90-real`
  std::vector<fs::path> packages;    // of Python, which were fetched for it
};

struct Outcome {
  enum class Ending { passed, failed, timed_out };

  TracedBuild build;  // as far as it came
  Ending ending = Ending::passed;
  int status = 0;
  std::string log;  // with the paths of the original tree
  bool has_asked_gpu = false;
  std::vector<CmakeOption> cmake_options;
  std::optional<fs::path> fatal_denial;
  std::vector<fs::path> denied;
  std::string refused_in_trial;  // the last thing that nvcc refused in one of the build's own tests

  bool shows_cuda() const { return ending == Ending::passed && !build.sources.empty(); }
};

// The GPU that a build finds.
Gpu pretend_gpu_for(const Toolkit& toolkit);

// Throws InputError if the job can't be set up, or uses another CUDA compiler.
Outcome attempt(Shared& shared, const Job& job, const Surroundings& surroundings);

}  // namespace cuarch::trace
