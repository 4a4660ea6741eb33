// Each check throws at the first thing that is wrong, and returns how many cases it ran.
#pragma once

#include <optional>

#include "scaled_mm.h"

// Problems that must be refused, with their messages. Needs no GPU.
int check_refusals();

// Every element of many products, against a reference. Without a kernel, the library chooses.
int check_products(scaled_mm::Input input, std::optional<scaled_mm::Kernel> kernel, bool llm_sizes);
