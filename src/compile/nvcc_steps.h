// nvcc only drives other programs, and `--dryrun` prints their command lines:
//
//   gcc -E, cicc    for each "virtual" architecture: the source as that one sees it, and then its PTX
//   ptxas           for each cubin
//   gcc -E, cudafe++, fatbinary, gcc -c    the host's code, with a stub for each kernel
#pragma once

#include "base/files.h"
#include "base/text.h"
#include "cuda/target.h"

namespace cuarch::compile {

// Every command is a line for the shell.
struct NvccSteps {
  struct Assembly {
    std::string target;
    std::string command;
  };
  struct FrontEnd {
    Arch arch;
    std::string preprocess;
    fs::path text;
    std::string compile;
    fs::path ptx;
    fs::path stubs;
    std::vector<Assembly> assemblies;
  };

  Strings variables;
  std::vector<FrontEnd> front_ends;  // sorted
  // These are empty if the command makes no object.
  std::string host_preprocess;
  fs::path host_text;
  std::string host_front_end;
  std::string pack;
  std::string host_compile;
};

// Nothing if it has steps of another kind, or no CUDA source.
std::optional<NvccSteps> read_nvcc_steps(const std::string& dry_run);

// The word after a flag in such a line.
std::string value_after(const std::string& line, std::string_view flag);

}  // namespace cuarch::compile
