// Which symbols of an object may be the project's own. Only those can be missing by the project's fault, and
// a trace has no real library to look up the others in.
#pragma once

#include "compile/program_text.h"

namespace cuarch::compile {

// Fills in `needs`, `strong` and `weak`. A symbol is not needed from the project if headers from outside it
// have every part of its name.
void read_symbols(const fs::path& object, const ProgramText& text, UnitResult& result);

// `gemm` for `ops::gemm<float>(float*)`.
std::string own_name_of(const std::string& symbol);

}  // namespace cuarch::compile
