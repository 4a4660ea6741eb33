#include "trace/host_flags.h"

#include <map>

#include "base/process.h"
#include "cuda/nvcc_command.h"
#include "trace/host_command.h"

namespace cuarch::trace {
namespace {

Strings refused_flags(const fs::path& compiler, const Strings& flags) {
  const HostCommand own = read_host_command(flags);
  Strings command = {compiler, "-E", "-x", "c++", "/dev/null"};
  append(command, own.settings);
  const ProcessResult result = run_process(command, {.environment = {"LC_ALL=C"}});
  Strings refused;
  for (const std::string& line : split(result.ok() ? "" : result.err, "\n")) {
    const bool is_refusal = contains(line, "error: unrecognized") || contains(line, "error: unknown") ||
                            contains(line, "error: unsupported option");
    const auto is_named = [&](const std::string& flag) { return contains(line, "'" + flag + "'"); };
    if (const auto named = std::ranges::find_if(flags, is_named); is_refusal && named != flags.end()) {
      refused.push_back(*named);
    }
  }
  // A flag of Microsoft's compiler, such as /bigobj.
  for (const std::string& input : own.inputs) {
    if (input.starts_with('/') && input.rfind('/') == 0 && !fs::exists(input)) {
      refused.push_back(input);
    }
  }
  return refused;
}

}  // namespace

void ask_host_compiler(const Facts& facts, const Toolkit& toolkit, const fs::path& compiler,
                       std::vector<Compilation>& compilations) {
  std::map<Strings, Strings> answers = {{{}, {}}};
  for (Compilation& compilation : compilations) {
    Strings flags = read_nvcc_command(facts, toolkit, compilation.arguments).host_flags();
    std::erase(flags, "-fPIC");
    if (!answers.contains(flags)) {
      answers[flags] = refused_flags(compiler, flags);
    }
    compilation.refused_by_host = answers[flags];
  }
}

}  // namespace cuarch::trace
