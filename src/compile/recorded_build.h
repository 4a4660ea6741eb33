// A traced build as sources to compile, and what is known of each so far.
#pragma once

#include "compile/compiler.h"
#include "trace/recording.h"

namespace cuarch::compile {

struct RecordedUnit {
  SourceUnit unit;
  std::string id;  // of its object, if the build compiled it
  bool is_cuda = false;
  bool is_refused = false;  // for its flags, which the trace reports
  bool is_chosen = false;
  std::optional<UnitResult> result;  // of all of it if it is chosen, and else of its host code
};

struct RecordedBuild {
  RecordedBuild(const Facts& facts, const trace::Recording& traced);

  const trace::Recording& recording;
  std::vector<RecordedUnit> units;
};

// Gives a result to those that have none.
void fill_in(Compiler& compiler, const std::vector<RecordedUnit*>& units, Extent extent);

}  // namespace cuarch::compile
