// What `cuarch trace` does. Its flags change what the project's manifest would trace, if it has one.
#pragma once

#include "compile/compile_traces.h"
#include "lock/changes.h"
#include "project/traces.h"

namespace cuarch {

struct TraceFlags {
  fs::path project;
  BuildCommand command;  // what is set in it replaces the manifest's, and lists are added
  std::vector<Version> toolkits;
  std::optional<std::string> archs;
  std::optional<std::string> torch;
  Promise named;
  std::optional<std::string> since;
  std::optional<fs::path> out;
  bool saves = false;
  std::optional<CompileOptions> compile;
  Strings compiled_patterns;
  Progress progress;
};

struct TraceResult {
  Traces traced;
  std::vector<Verdicts> verdicts;  // for each build: on the GPUs of its list, and those that are named
  std::string since;
  BuildChanges changes;                 // one for each build, with `since`
  std::vector<CompiledBuild> compiled;  // one for each build, with `compile`
  std::vector<fs::path> written;
  Findings findings;
};

// Throws InputError.
TraceResult trace_project(const Facts& facts, const Manifest* manifest, const TraceFlags& flags);

// The verdicts and findings of builds that were traced or read.
TraceResult result_of(const Facts& facts, Traces traced, const Promise& named);

}  // namespace cuarch
