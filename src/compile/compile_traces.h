// `trace --compile`: the sources that a trace has recorded, compiled with the real toolkit.
#pragma once

#include <map>

#include "compile/diagnostics.h"
#include "compile/missing_symbols.h"
#include "trace/traced_build.h"

namespace cuarch {

enum class Compiled { skipped, ok, failed };

std::string_view name_of(Compiled compiled);

struct SourceChoice {
  Strings patterns;  // if there are any, they alone choose
  // One for each build, or null. Only the sources that differ from it are compiled.
  std::vector<const TracedBuild*> bases;
  bool has_changed_header = false;  // of any kind, for the sources whose includes can't be followed
};

struct CompiledBuild {
  struct Error {
    std::string source;
    compile::Failure failure;
    bool is_old = false;
  };
  struct Unchecked {
    std::string source;
    std::string why;
    std::string hint;
  };

  std::string label;
  CudaVersion cuda;
  fs::path nvcc;
  std::map<std::string, Compiled> sources;  // the host's too
  size_t cached = 0;
  bool has_base = false;
  std::vector<Error> errors;
  std::vector<compile::MissingSymbol> missing;
  std::vector<Unchecked> unchecked;

  size_t count(Compiled compiled) const;
  bool is_broken() const;
};

// One for each build. Throws InputError if the patterns match nothing.
std::vector<CompiledBuild> compile_traces(const Facts& facts, const std::vector<TracedBuild>& builds,
                                          const SourceChoice& choice, const CompileOptions& options);

}  // namespace cuarch
