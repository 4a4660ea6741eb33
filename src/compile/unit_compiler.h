// Compiles one source with the least work that gives the real build's answer.
//
// - Targets that see the same program share one front end, that of the oldest.
// - Nothing is optimised, and ptxas only reads the PTX, once for each target.
// - An error that optimisation could change counts only once the build's own commands have it too.
#pragma once

#include "compile/cores.h"
#include "compile/program_text.h"

namespace cuarch::compile {

enum class Extent {
  all,
  host,           // for its symbols
  host_as_built,  // the same with the build's optimisation, which drops the calls that are never made
};

UnitResult compile_unit(const SourceUnit& unit, Extent extent, Cores& cores);

// As the host's compiler sees it. Null if it can't be preprocessed.
std::unique_ptr<ProgramText> host_text_of(const SourceUnit& unit, Cores& cores);

}  // namespace cuarch::compile
