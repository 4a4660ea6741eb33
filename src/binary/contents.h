#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "binary/package.h"

namespace cuarch::binary {

// What is inside a cubin or PTX image. The names point into its bytes.
struct Contents {
  struct Entry {
    std::string_view name;
    uint32_t size = 0;
    Body body = Body::real;
  };

  std::vector<Entry> kernels;  // at Depth::headers, only the first few, perhaps with their names cut short
  bool occupied = false;  // by a kernel, a variable, or a function for others to link to
  std::optional<CudaVersion> toolkit;
  int source_sm = 0;
};

// CUB puts this kernel into every source that includes it, to ask the driver which image it picked.
inline bool is_cub_probe(std::string_view name) { return name.starts_with("_ZN") && contains(name.substr(0, 128), "11EmptyKernel"); }

// Whether a variable is the compiler's or a header's, not the program's. Including Thrust or libcu++
// leaves one-byte tag objects in a source that has no device code of its own.
inline bool is_incidental_variable(std::string_view name, uint64_t size) {
  if (name.starts_with('$') || name.starts_with('.') || name.starts_with("__nv_reserved")) return true;
  return size <= 1 && name.starts_with("_ZN") && (contains(name, "6thrust") || contains(name, "4cuda"));
}

}  // namespace cuarch::binary
