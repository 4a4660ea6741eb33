// Runs a project's own build for each variant, and judges it. Only `trace`, `check` and `lock` do.
#pragma once

#include <functional>

#include "lock/variants.h"
#include "trace/real_toolkit.h"
#include "trace/traced_build.h"

namespace cuarch {

using Progress = std::function<void(const std::string&)>;

// One toolkit on one platform. It is traced once for each of its PyTorch versions.
struct TraceCell {
  TraceRequest request;
  const Variant* variant = nullptr;
  Version release;                  // of CUDA, as it was given
  std::optional<std::string> list;  // that the build is handed, as it was written
  Strings torch;
  Strings variables;  // NAME=VALUE, or NAME alone to unset
  RealToolkit real;   // with `--compile`
};

// All that is traced of one state of a project.
struct Tracing {
  fs::path root;
  const Manifest* manifest = nullptr;  // if it has one
  BuildCommand command;
  bool may_install = false;  // `--install`
  std::vector<TraceCell> cells;
  std::optional<std::string> commit;  // in place of the files as they are
  std::string commit_name;
};

// The cell for a plan_setting().
TraceCell cell_of(const Plan& setting);
// A manifest's variants, as this shell would build them.
Tracing tracing_of(const Manifest& manifest);
// The same without this shell's arch lists and nvcc flags, so that every machine gets one answer.
Tracing release_tracing(const Manifest& manifest);

// Each cell has one entry in `traces` and `builds`, or else in `stopped`.
struct Traces {
  std::vector<TracedBuild> traces;
  VariantBuilds builds;
  std::vector<TracedBuild> stopped;
  Findings findings;  // on what nvcc refuses, and on what was not seen; each build has its own besides
};

// The builds are also held to `named`. Throws InputError, also if all cells of the first tracing stop.
std::vector<Traces> run_traces(const Facts& facts, const std::vector<Tracing>& tracings, const Promise& named,
                               const Progress& progress);

// The same from compile_commands.json files and folders of `trace --out`. Sources are named from `root`.
Traces read_traces(std::shared_ptr<const Facts>& facts, const Strings& paths,
                   const std::optional<CudaVersion>& cuda, const std::optional<fs::path>& root,
                   const Promise& named);
// Whether a path is one of those.
bool names_traces(const std::string& path);

// "cu128", or "cu128_2" where that is taken.
std::string free_label(CudaVersion cuda, const std::function<bool(const std::string&)>& is_taken);

}  // namespace cuarch
