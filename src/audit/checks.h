// The checks behind audit_package(), and the phrases that their messages share.
#pragma once

#include <algorithm>

#include "audit/coverage.h"

namespace cuarch::audit {

struct Inquiry {
  const binary::Package& package;
  const Coverage& coverage;
  const Question& question;

  Severity caution() const { return question.strict ? Severity::error : Severity::warning; }
  std::string name() const;  // the package's, in backticks
  // A file's in backticks, with its folder only if another file has the same name.
  std::string name(const binary::File& file) const;
};

Findings check_gpus(const Inquiry& inquiry);
Findings check_kernels(const Inquiry& inquiry);
Findings check_libraries(const Inquiry& inquiry);
Findings check_symbols(const Inquiry& inquiry);
Findings check_size(const Inquiry& inquiry);
Findings check_default_targets(const Inquiry& inquiry);
Findings check_unread(const Inquiry& inquiry);

// "a, b, c and 4 more", each part once.
std::string some_of(const Strings& parts, size_t most = 3);
// " (`a.cu`, `moe::gemm` and 4 more)": the containers by their source or a kernel. Empty if none has either.
std::string examples_of(const std::vector<const binary::Container*>& containers);
// "sm_80 and compute_80"
std::string list_of(const Targets& targets);
std::string short_name(const binary::File& file, const Files& among);

}  // namespace cuarch::audit
