// Sees what a build would compile, without compiling.
//
// A project's arch logic is a program, in CMake, Python or Make, and the only way to know what it does is to
// run it. What takes hours is nvcc. So the build runs as it is, in a copy of its tree, with stand-ins for
// nvcc, the host compiler and PyTorch that answer its questions and record its commands.
#pragma once

#include <chrono>
#include <functional>

#include "trace/real_toolkit.h"
#include "trace/traced_build.h"

namespace cuarch::trace {

struct Job {
  BuildSetup setup;                   // without a command, cuarch looks for one
  RealToolkit real;                   // if its sources are to be compiled
  Strings variables;                  // NAME=VALUE, or NAME alone to unset
  std::optional<std::string> commit;  // to trace in place of the files as they are
  std::string commit_name;            // as the user gave it
};

struct TraceOptions {
  fs::path project;
  std::chrono::seconds timeout{600};  // for each run of the command
  std::vector<fs::path> writable;     // folders that the command may write to, besides its workspace
  bool may_install = false;           // Python packages that a build lacks, even if it runs offline
  Gpus (*native_gpus)() = nullptr;    // for an arch list that asks for this machine's
  std::function<void(const std::string&)> progress;
};

// One build for each job. Those of one commit run side by side, and an earlier commit is run as the first
// jobs were. A build whose command fails or compiles no CUDA source has a `stop`. Throws InputError if all of
// the first jobs have.
std::vector<TracedBuild> trace_builds(const Facts& facts, const std::vector<Job>& jobs,
                                      const TraceOptions& options);

// Throws InputError if any of them has stopped.
void require_no_stop(const std::vector<TracedBuild>& builds);

}  // namespace cuarch::trace
