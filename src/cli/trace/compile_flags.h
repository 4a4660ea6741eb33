// The flags that go with `--compile`, in `trace` and in `check`.
#pragma once

#include "cli/command.h"
#include "compile/toolkit_finder.h"

namespace cuarch::cli {

std::vector<Flag> with_compile_flags(std::vector<Flag> own);

// Nothing without `--compile`. Throws InputError.
std::optional<CompileOptions> compile_options(const Args& args);

}  // namespace cuarch::cli
