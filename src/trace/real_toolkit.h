// An installed toolkit, for a trace whose sources are then compiled.
#pragma once

#include "base/files.h"
#include "base/text.h"
#include "base/version.h"

namespace cuarch {

struct RealToolkit {
  fs::path nvcc;
  Version version;  // nvcc's whole one
  std::vector<fs::path>
      includes;  // its own unless that is the system's, and those of the libraries that were fetched
  fs::path host_compiler;  // if this machine's won't do

  bool is_there() const { return !nvcc.empty(); }
};

}  // namespace cuarch
