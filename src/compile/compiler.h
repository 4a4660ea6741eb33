// Compiles sources side by side, and keeps each result in cuarch's cache under what it depends on.
#pragma once

#include <atomic>

#include "compile/includes.h"
#include "compile/toolkit_finder.h"
#include "compile/unit_compiler.h"

namespace cuarch::compile {

using Units = std::vector<const SourceUnit*>;

class Compiler {
 public:
  explicit Compiler(const CompileOptions& options);

  // One result for each. For Extent::all, it tells the first error as soon as that is known.
  std::vector<UnitResult> compile(const Units& units, Extent extent);

  IncludeScanner& scanner() { return scanner_; }
  Cores& cores() { return cores_; }
  // For a commit whose errors are not news.
  void keep_quiet() { has_told_error_ = true; }

 private:
  UnitResult result_of(const SourceUnit& unit, Extent extent);
  std::string identity_of(const std::string& compiler);
  std::optional<UnitResult> cached(const fs::path& entry, const SourceUnit& unit);
  void keep(const fs::path& entry, const SourceUnit& unit, const Closure& closure, const UnitResult& result);
  void show(size_t done, size_t count);

  const CompileOptions& options_;
  std::optional<fs::path> cache_;
  IncludeScanner scanner_;
  Cores cores_;
  std::atomic<bool> has_told_error_ = false;
  std::mutex mutex_;  // for the last two
  std::map<std::string, std::string> identities_;
  std::chrono::steady_clock::time_point last_told_ = std::chrono::steady_clock::now();
};

}  // namespace cuarch::compile
