// nvcc hands the flags that it does not know to the host compiler, which may not know them either.
#pragma once

#include "cuda/facts.h"
#include "trace/compile_commands.h"

namespace cuarch::trace {

// Fills in `refused_by_host`. Each set of flags is tried once.
void ask_host_compiler(const Facts& facts, const Toolkit& toolkit, const fs::path& compiler,
                       std::vector<Compilation>& compilations);

}  // namespace cuarch::trace
