// What a build compiles with one toolkit: the result of a trace, or of reading its compile commands.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cuda/nvcc_command.h"
#include "diag/finding.h"
#include "trace/compile_commands.h"

namespace cuarch {

struct TracedSource {
  CompiledSource compiled;
  bool names_targets = true;  // false if it gets nvcc's default
  bool asks_for_native = false;
  std::vector<Refusal> refusals;
  Strings unsure;       // flags of which it is not known whether this toolkit takes them
  Strings arguments;    // of a compilation that has a refusal
  std::string problem;  // why its targets may not be the whole truth

  Targets named_targets() const { return names_targets ? compiled.targets : Targets{}; }
};

// How a build was run. A plain compile_commands.json tells little of this.
struct BuildSetup {
  std::string label;  // "cu128"
  Version release;    // of CUDA, as it was given: 12.8 or 12.8.1
  std::optional<std::string> archs;
  std::optional<std::string> torch;
  std::string command;
  bool is_offline = false;
  Strings switches;  // NAME=VALUE, for the variables that cuarch found and set

  CudaVersion cuda() const { return {release[0], release[1]}; }
};

namespace trace {
struct Recording;
}

// Why a build showed nothing.
struct Stop {
  std::string message;
  std::string hint;
};

struct TracedBuild {
  BuildSetup setup;
  std::optional<Stop> stop;
  std::shared_ptr<const trace::Recording> recording;  // if it had a real toolkit
  std::vector<Compilation> compilations;
  Strings generated;  // the sources that the project's tree does not have
  Strings hidden;     // the downloads that were left out
  // By path and binary. The sources of hidden downloads, as far as the build names them, stand apart.
  std::vector<TracedSource> sources;
  std::vector<TracedSource> hidden_sources;
  std::vector<TracedSource> refused_steps;  // links and host sources, each named by its output
  Findings notes;                           // on how far it can be trusted

  std::vector<CompiledSource> compiled() const;  // without the targets that nvcc refuses
  bool is_refused() const;
};

// The sources, named relative to `root`. One that a binary compiles more than once has all of their targets.
std::vector<TracedSource> sources_of(const Facts& facts, const Toolkit& toolkit, const fs::path& root,
                                     const std::vector<Compilation>& compilations,
                                     const Strings& generated = {});

// What the toolkit refuses, sources that got no target, and what was not seen.
Findings build_findings(const Facts& facts, const TracedBuild& build);

}  // namespace cuarch
