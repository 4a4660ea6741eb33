// What to change about a build that has shown no CUDA source.
#pragma once

#include "trace/search.h"

namespace cuarch::trace {

// One that cuarch has made for the user.
Finding choice_note(Severity severity, const std::string& message, std::string hint);

// Changes one thing, and notes it. Returns false if there is nothing left to try.
bool apply_remedy(const Shared& shared, const Job& job, const Outcome& outcome, Approach& approach);

}  // namespace cuarch::trace
