// `--compile` for a traced build, in `trace` and in `check`.
#pragma once

#include "compile/compile_traces.h"
#include "project/traces.h"

namespace cuarch {

// Gives each cell its real toolkit. Returns what is wrong for each that has none.
std::vector<Stop> find_real_toolkits(ToolkitFinder& finder, Tracing& tracing);

// The sources that differ from those of `base`, which was traced at that commit.
SourceChoice changed_sources(const fs::path& project, const std::string& commit, const Traces& now,
                             const Traces& base);

}  // namespace cuarch
