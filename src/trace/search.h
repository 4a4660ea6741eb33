// Finds how to run a build so that it shows its CUDA sources, and says all that it chose on the way.
//
// All toolkits are run alike. While none shows a source, each failure is met with one remedy, and then the
// next way of building is tried. A command that the user gave is never changed.
#pragma once

#include "trace/attempt.h"
#include "trace/build_command.h"

namespace cuarch::trace {

struct Approach {
  Way way;
  Surroundings surroundings;
  Strings switches;  // NAME=VALUE
  bool gives_list = false;
  bool is_offline = false;
  Strings tried;  // the remedies
  Findings notes;
};

struct Found {
  Approach approach;
  std::vector<Outcome> outcomes;  // one for each job
};

// The jobs are those of one commit. Throws InputError.
Found search(Shared& shared, const std::vector<Job>& jobs);
Found follow(Shared& shared, const std::vector<Job>& jobs, const Approach& approach);

}  // namespace cuarch::trace
