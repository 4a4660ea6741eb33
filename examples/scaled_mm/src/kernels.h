// One launcher for each group in cuarch.toml. Each exists only if its group was built, and takes
// a problem that `validate` has passed, with m and n above 0.
#pragma once

#include "scaled_mm.h"

namespace scaled_mm {

void validate(const Problem& problem);

// How many tiles of that size cover the length.
constexpr int64_t tiles(int64_t length, int size) { return (length + size - 1) / size; }

using Launcher = cudaError_t(const Problem& problem, int multiprocessors, cudaStream_t stream);

Launcher launch_c3x;
Launcher launch_c2x_int8;
Launcher launch_c2x_fp8;

}  // namespace scaled_mm
