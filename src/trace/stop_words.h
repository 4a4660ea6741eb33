// Says why a build showed nothing, and what to do next.
#pragma once

#include "trace/attempt.h"

namespace cuarch::trace {

// The line of a build's output that best says why it stopped.
std::string cause_in(const std::string& log);
// The lines around that: all of CMake's first error, or else the line alone.
std::string error_in(const std::string& log);
// A build's output, after the error in any log file that its own error points to. Only files in `workspace`
// are read, since those go with it.
std::string with_named_logs(const std::string& log, const fs::path& workspace);

std::string hint_to_allow(const fs::path& denied);

// It also writes the whole log to cuarch's cache.
Stop stop_of(const Shared& shared, const Job& job, const Outcome& outcome);

}  // namespace cuarch::trace
