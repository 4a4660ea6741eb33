// What a trace has not seen, or had to guess. A pass is worth only as much as this is complete.
#pragma once

#include "trace/recording.h"
#include "trace/traced_build.h"

namespace cuarch::trace {

Findings doubts_about(const Facts& facts, const TracedBuild& build, const std::vector<Call>& calls,
                      const Recording& recording);

}  // namespace cuarch::trace
