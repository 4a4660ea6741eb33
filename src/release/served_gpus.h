#pragma once

#include <string>
#include <vector>

#include "binary/package.h"
#include "release/catalog.h"
#include "release/matrix.h"

namespace cuarch {

// The GPUs to advertise for a wheel that passed its audit. One that the arch list doesn't name is among them
// only if every group in its range reaches it, or a fallback does. One that `torch` is known to lack is not.
std::vector<ServedGpu> served_gpus(const Plan& plan, const binary::Package& package,
                                   const std::string& torch);

// The PyTorch version of these cells; empty if they have none, or several.
std::string torch_of(const MatrixCells& cells);

}  // namespace cuarch
