#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "cuda/facts.h"

namespace cuarch {

struct ProductMatch {
  Gpu gpu;
  size_t words = 0;  // how many of the given words name it
};

// The longest product name at the start of `words`, in any letter case and with or without its spaces.
std::optional<ProductMatch> match_product(const Facts& facts, std::span<const std::string> words);

// The GPU that a device name stands for: "NVIDIA A100-SXM4-80GB", "GeForce RTX 4070 Ti SUPER".
std::optional<Gpu> find_product(const Facts& facts, std::string_view name);

// One GPU, as `9.0`, `sm_90`, `90` or a product name. Throws InputError, at `where`.
Gpu parse_gpu(const Facts& facts, std::string_view text, const Location& where = {});

// Every product name, for suggestions.
Strings product_names(const Facts& facts);

// A hint for a number that is no GPU.
std::string known_gpus_hint(const Facts& facts, int sm);

}  // namespace cuarch
