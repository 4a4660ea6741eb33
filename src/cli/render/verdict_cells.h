// How every table shows a verdict.
#pragma once

#include <string>

#include "cli/render/document.h"
#include "coverage/judge.h"

namespace cuarch::cli {

// "runs", "runs, without moe", "doesn't run"
Cell verdict_cell(const Verdict& verdict);
// "570.26 (to compile CUDA 12.8 code)"; empty for none.
std::string floor_text(const std::optional<DriverFloor>& floor);
// "H100, H200", or the first alone where two would be long. The user's own name for it comes before both.
std::string products_of(const Facts& facts, const Rig& rig, size_t most = 2);
bool are_shown_alike(const Verdict& first, const Verdict& second);

// A row for each GPU, with its verdict and lowest driver. With `fold`, neighbours that get nothing share a
// row.
Table verdict_table(const Facts& facts, const Verdicts& verdicts, bool fold);
// A row for each verdict and lowest driver, with the GPUs that have it.
Table short_verdict_table(const Verdicts& verdicts);
// A sentence on whether the verdicts are declared or inferred, and why any is `unknown`.
std::string basis_note(const Verdicts& verdicts);

}  // namespace cuarch::cli
