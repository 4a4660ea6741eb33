// One source, with all that it takes to compile it for real, and what came of that.
#pragma once

#include <memory>

#include "cuda/nvcc_command.h"
#include "trace/real_toolkit.h"

namespace cuarch::compile {

// Where one build lies. Each trace has another folder, which no result may depend on.
struct Places {
  fs::path project;
  fs::path top;        // all that lies in it is the project's own, or its build's
  fs::path temporary;  // the folders in it have random names
  std::vector<fs::path> toolkit;

  // With words that are the same in every workspace.
  std::string neutral(const std::string& text) const;
  // With paths from the project's folder.
  std::string for_people(const std::string& text) const;
  bool is_own(const fs::path& file) const;
  // The system's, the toolkit's or PyTorch's.
  bool is_vendors(const fs::path& file) const;
};

struct SourceUnit {
  std::string name;
  fs::path directory;
  fs::path source;
  Strings command;  // the compiler and its flags, without the source or an output
  Strings variables;
  bool is_by_nvcc = true;
  CudaVersion toolkit_version;
  std::vector<fs::path> include_folders;
  Strings first_includes;  // those of `-include`
  std::shared_ptr<const Places> places;
};

// `more` are flags that cuarch adds.
SourceUnit with_nvcc(SourceUnit unit, const RealToolkit& toolkit, const NvccCommand& command,
                     const Strings& more);
SourceUnit with_host_compiler(SourceUnit unit, const fs::path& compiler, const Strings& arguments,
                              const Strings& more);

struct Failure {
  Strings targets;  // none for the host's code
  std::string output;
};

struct UnitResult {
  std::vector<Failure> failures;
  std::string doubt;  // why there is no answer, such as a compiler that ran out of memory
  // Those that may be the project's own: see symbols.h.
  Strings needs;
  Strings strong;
  Strings weak;
  Strings files;  // all that were included
  bool was_cached = false;

  bool has_symbols() const { return failures.empty() && doubt.empty(); }
};

}  // namespace cuarch::compile
