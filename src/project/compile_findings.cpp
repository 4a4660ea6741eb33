#include "project/compile_findings.h"

#include <fmt/core.h>

#include "binary/object/demangle.h"
#include "doctor/log/diagnosis.h"

namespace cuarch {
namespace {

constexpr size_t kLongestCompilerLine = 300;

struct SameError {
  compile::Diagnostic diagnostic;
  std::string output;
  std::map<CudaVersion, Targets> targets;  // none for the host's code
  Strings sources;
  bool is_new = false;
  bool has_base = false;
};

// ptxas names the target in its words.
std::string without_targets(std::string words) {
  for (const std::string start : {"sm_", "compute_"}) {
    for (size_t at = words.find(start); at != std::string::npos; at = words.find(start, at)) {
      words.erase(at, words.find_first_not_of("0123456789af", at + start.size()) - at);
    }
  }
  return words;
}

// "CUDA 11.8 and 12.8 for sm_75; CUDA 13.0"
std::string toolkits_and_targets(const std::map<CudaVersion, Targets>& targets) {
  std::vector<std::pair<Targets, Strings>> alike;
  for (auto [cuda, own] : targets) {
    sort_unique(own);
    if (alike.empty() || alike.back().first != own) {
      alike.emplace_back(own, Strings{});
    }
    alike.back().second.push_back(cuda.str());
  }
  Strings parts;
  for (const auto& [own, toolkits] : alike) {
    parts.push_back("CUDA " + join_and(toolkits) + (own.empty() ? "" : " for " + join(strs(own), " ")));
  }
  return join(parts, ", or ");
}

Location place_of(const fs::path& root, const std::string& file, int line) {
  std::error_code error;
  const bool is_in_tree = !file.empty() && fs::path(file).is_relative() &&
                          fs::is_regular_file(root / file, error) &&
                          fs::file_size(root / file, error) <= kMaxTextBytes;
  if (!is_in_tree || line == 0) {
    return {};
  }
  return {std::make_shared<const SourceText>(SourceText{display_path(root / file), read_file(root / file)}),
          line};
}

std::string usual_hint(const SameError& error, size_t toolkit_count) {
  if (const std::string header = compile::missing_header(error.output); !header.empty()) {
    return fmt::format("if `{}` belongs to a submodule or another package, get that as for a real build",
                       header);
  }
  if (error.targets.size() < toolkit_count) {
    return "the other toolkits don't have this error. Guard the code by `CUDA_VERSION`, or leave that source "
           "or target out here";
  }
  return "if only some GPUs have what it uses, guard it by `__CUDA_ARCH__`. `--format json` has the "
         "compiler's whole output";
}

Finding finding_of(const Facts& facts, const fs::path& root, const SameError& error, size_t toolkit_count,
                   const std::string& since) {
  const compile::Diagnostic& diagnostic = error.diagnostic;
  Strings sources = error.sources;
  remove_repeats(sources);
  std::string message = fmt::format("{} {} not compile with {}", some_names(sources),
                                    sources.size() == 1 ? "does" : "do", toolkits_and_targets(error.targets));
  if (error.has_base) {
    message += error.is_new ? fmt::format(". This is new since `{}`", since)
                            : fmt::format(". This is old: `{}` has it too", since);
  }
  message += "\n  | " + shortened(diagnostic.line, kLongestCompilerLine);
  for (const std::string& line : diagnostic.context) {
    message += "\n  | " + shortened(line, kLongestCompilerLine);
  }
  Finding finding{.code = Code::compile_failed,
                  .severity = Severity::error,
                  .message = message,
                  .hint = remedy_for(facts, error.targets.begin()->first, error.output)
                              .value_or(usual_hint(error, toolkit_count)),
                  .where = place_of(root, diagnostic.file, diagnostic.line_number),
                  .can_be_allowed = error.has_base && !error.is_new};
  for (const auto& [cuda, targets] : error.targets) {
    for (const Target target : targets) {
      finding.subject.gpus.push_back(facts.gpu_of(target.sm).str());
    }
  }
  remove_repeats(finding.subject.gpus);
  return finding;
}

Findings error_findings(const Facts& facts, const fs::path& root, const std::vector<CompiledBuild>& builds,
                        const std::string& since) {
  std::map<std::tuple<std::string, int, std::string>, SameError> errors;
  for (const CompiledBuild& build : builds) {
    for (const CompiledBuild::Error& each : build.errors) {
      const compile::Diagnostic diagnostic = compile::first_diagnostic(each.failure.output);
      const auto key = std::tuple(diagnostic.file, diagnostic.line_number, without_targets(diagnostic.words));
      SameError& error = errors.try_emplace(key, SameError{diagnostic, each.failure.output}).first->second;
      Targets& targets = error.targets[build.cuda];
      for (const std::string& name : each.failure.targets) {
        targets.push_back(Target::parse(name).value());
      }
      error.sources.push_back(each.source);
      error.has_base = error.has_base || build.has_base;
      error.is_new = error.is_new || !each.is_old;
    }
  }
  Findings findings;
  for (const auto& [key, error] : errors) {
    findings.push_back(finding_of(facts, root, error, builds.size(), since));
  }
  return findings;
}

Findings symbol_findings(const std::vector<CompiledBuild>& builds) {
  struct Lack {
    Strings toolkits;
    Strings symbols;
    Strings users;
  };
  std::map<std::pair<std::string, std::string>, Lack> lacks;  // by the binary, and the doubt
  for (const CompiledBuild& build : builds) {
    for (const compile::MissingSymbol& missing : build.missing) {
      Lack& lack = lacks[{missing.binary, missing.doubt}];
      lack.toolkits.push_back(build.cuda.str());
      lack.symbols.push_back(binary::template_name(missing.symbol));
      lack.users.push_back(missing.user);
    }
  }
  Findings findings;
  for (auto& [key, lack] : lacks) {
    const auto& [binary, doubt] = key;
    remove_repeats(lack.toolkits);
    const std::string what = fmt::format("with CUDA {}, `{}` needs {} for {}", join_and(lack.toolkits),
                                         binary, some_names(lack.symbols), some_names(lack.users));
    if (doubt.empty()) {
      findings.push_back(
          {.code = Code::missing_symbol,
           .severity = Severity::error,
           .message = what + ", which nothing defines. It can't be linked, or it can't be loaded",
           .hint = "if the build leaves out the defining source for this toolkit or arch list, put the call "
                   "under the same condition. Otherwise, compare the declaration with the definition"});
    } else {
      findings.push_back(
          {.code = Code::not_checked,
           .severity = Severity::warning,
           .message = fmt::format("{}, which may be undefined. That can't be told, since {}", what, doubt),
           .hint = "mend that, or `cuarch audit` the finished build"});
    }
  }
  return findings;
}

Findings unchecked_findings(const std::vector<CompiledBuild>& builds) {
  Findings findings;
  for (const CompiledBuild& build : builds) {
    std::map<std::pair<std::string, std::string>, Strings> alike;
    for (const CompiledBuild::Unchecked& each : build.unchecked) {
      alike[{each.why, each.hint}].push_back(each.source);
    }
    // Otherwise the toolkit would pass with nothing checked.
    const bool has_none = build.count(Compiled::ok) + build.count(Compiled::failed) == 0;
    for (const auto& [cause, sources] : alike) {
      findings.push_back({.code = Code::not_checked,
                          .severity = has_none && !build.has_base ? Severity::error : Severity::warning,
                          .message = fmt::format("with CUDA {}, {} could not be compiled, since {}",
                                                 build.cuda.str(), some_names(sources), cause.first),
                          .hint = cause.second});
    }
  }
  return findings;
}

}  // namespace

std::optional<std::string> remedy_for(const Facts& facts, CudaVersion cuda, const std::string& output) {
  const TempDir folder;
  write_file(folder.path() / "log", output);
  const Findings causes = diagnose_log(facts, folder.path() / "log", {.cuda = cuda}).findings();
  return has_error(causes) ? std::optional(causes.front().hint) : std::nullopt;
}

Findings compile_findings(const Facts& facts, const fs::path& root, const std::vector<CompiledBuild>& builds,
                          const std::string& since) {
  Findings findings = error_findings(facts, root, builds, since);
  append(findings, symbol_findings(builds));
  append(findings, unchecked_findings(builds));
  return findings;
}

Finding nothing_compiled() {
  return {.code = Code::not_checked,
          .severity = Severity::error,
          .message = "`--compile` has compiled nothing",
          .hint = "the other findings say what it lacks",
          .can_be_allowed = false};
}

}  // namespace cuarch
