// The steps of read_nvcc_command(), in their order. Each adds to the command what it finds.
#pragma once

#include "cuda/nvcc_command.h"
#include "cuda/nvcc_options.h"

namespace cuarch {

// Options, their values and the inputs.
void read_options(Tool tool, CudaVersion cuda, const Strings& arguments, NvccCommand& command);
// `-gencode`, `-arch` and `-code`.
void read_targets(const Facts& facts, const Toolkit& toolkit, NvccCommand& command);
// What nvcc refuses of the line as a whole, and what its tools refuse of the flags that it hands them.
void check_usage(const Toolkit& toolkit, NvccCommand& command);

// nvcc's lists are separated by commas, except within brackets or double quotes, which it then drops.
Strings list_items(std::string_view list);

}  // namespace cuarch
