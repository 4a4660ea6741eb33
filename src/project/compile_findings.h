// Puts what the compilers said into words. One error is one finding, with every toolkit and target that has
// it.
#pragma once

#include "compile/compile_traces.h"

namespace cuarch {

// What the doctor makes of a compiler's output, if it knows the cause.
std::optional<std::string> remedy_for(const Facts& facts, CudaVersion cuda, const std::string& output);

// `since` names the base, if there is one. Places are looked for under `root`.
Findings compile_findings(const Facts& facts, const fs::path& root, const std::vector<CompiledBuild>& builds,
                          const std::string& since);

// For a check that must not pass having compiled nothing.
Finding nothing_compiled();

}  // namespace cuarch
