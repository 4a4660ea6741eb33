#pragma once

#include <string>

#include "plan/planner.h"

namespace cuarch {

// The text of `cuarch_plan.h`, with which host code asks whether a group serves a GPU. The answers are
// worked out here and written as a table, so the header holds no rule of its own.
std::string dispatch_header(const Plan& plan);

}  // namespace cuarch
