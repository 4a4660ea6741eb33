// `check --compile`: the real nvcc of each variant gets the planned flags.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compile/toolkit_finder.h"
#include "lock/variants.h"

namespace cuarch {

struct PlanCompilation {
  bool sources = false;  // the groups' real sources, in place of a probe
  Strings flags;         // for every compilation: include folders, a standard
};

struct CompileFailure {
  std::string what;  // "`src/gemm.cu` of `gemm`", or "the flags of `gemm` and `attention`"
  Targets targets;
  std::string command;
  std::string output;
  Location where;
};

struct CompileResult {
  enum class Status { passed, failed, not_checked };
  Status status = Status::not_checked;
  std::optional<fs::path> nvcc;
  size_t compilations = 0;
  std::vector<CompileFailure> failures;
  Findings findings;  // why it was not checked
};

std::string_view name_of(CompileResult::Status status);

// One result for each build. Throws InputError if a named nvcc is broken or an installation fails.
std::vector<CompileResult> compile_builds(const VariantBuilds& builds, const PlanCompilation& what,
                                          const CompileOptions& options);

}  // namespace cuarch
