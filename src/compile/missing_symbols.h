// Symbols that nothing defines. A program then fails to link, and a library links, and can't be loaded.
#pragma once

#include "compile/recorded_build.h"

namespace cuarch::compile {

struct MissingSymbol {
  std::string symbol;
  std::string user;    // the source that needs it
  std::string binary;  // the name of its file
  std::string doubt;   // why it may be defined all the same
};

// Those that the chosen sources need. Other sources are compiled only if they may define one.
//
// `replaced` are the sources of an earlier commit that have changed or gone. Then only what the change can
// have broken is looked for: a symbol that was not needed before, or that one of those defined.
std::vector<MissingSymbol> missing_symbols(Compiler& compiler, RecordedBuild& build,
                                           const std::optional<std::vector<RecordedUnit*>>& replaced);

}  // namespace cuarch::compile
