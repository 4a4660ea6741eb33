// What it takes to compile a traced build for real. Its workspace stays for as long as this does.
#pragma once

#include "trace/stand_in/workspace.h"
#include "trace/tree_copy.h"

namespace cuarch::trace {

struct Recording {
  struct Step {
    Call call;         // of one source
    std::string name;  // of that source, as reports have it
    bool is_cuda = false;
  };

  std::shared_ptr<const Workspace> workspace;
  RealToolkit toolkit;
  fs::path host_compiler;
  TreeCopy copy;
  std::vector<Step> steps;
  std::vector<Call> links;
  Strings hidden;  // the downloads that were left out
};

}  // namespace cuarch::trace
