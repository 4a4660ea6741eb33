// Says why a build showed nothing, and what to do next.
#pragma once

#include "trace/attempt.h"

namespace cuarch::trace {

// The line of a build's output that best says why it stopped.
std::string cause_in(const std::string& log);
// The lines around that: all of CMake's first error, or else the line alone.
std::string error_in(const std::string& log);

std::string hint_to_allow(const fs::path& denied);

// It also writes the whole log to cuarch's cache.
Stop stop_of(const Shared& shared, const Job& job, const Outcome& outcome);

}  // namespace cuarch::trace
