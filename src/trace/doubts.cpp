#include "trace/doubts.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "trace/stand_in/outputs.h"

namespace cuarch::trace {
namespace {

// CMake tests nvcc with the targets of CUDAARCHS before the project can filter them. It tries again without
// the project's flags, so only a target can stop it.
void note_compiler_check(const Facts& facts, const TracedBuild& build, const std::vector<Call>& calls,
                         Findings& notes) {
  // A PyTorch project takes its list from another variable, so its real build does not set that one.
  if (build.setup.torch || build.is_refused()) {
    return;
  }
  const Toolkit& toolkit = facts.toolkit(build.setup.cuda());
  for (const Call& call : calls) {
    if (call.kind != Call::Kind::compiler_check) {
      continue;
    }
    const NvccCommand command = read_nvcc_command(facts, toolkit, call.arguments);
    const auto refusal = std::ranges::find(command.refusals, Refusal::Kind::target, &Refusal::kind);
    if (refusal != command.refusals.end()) {
      notes.push_back(
          {.code = Code::not_checked,
           .severity = Severity::warning,
           .message =
               fmt::format("CMake's own test of nvcc {} gets {}, which it refuses, though no source does",
                           toolkit.version.str(), refusal->what),
           .hint = "a real build stops there if its list is in CUDAARCHS or CMAKE_CUDA_ARCHITECTURES "
                   "before CUDA is enabled",
           .cause = "compiler check " + toolkit.version.str()});
      return;
    }
  }
}

void note_guesses(const TracedBuild& build, const std::vector<Call>& calls, Findings& notes) {
  Strings programs;
  Strings trials;
  for (const Call& call : calls) {
    if (call.kind == Call::Kind::program_not_run) {
      programs.push_back(call.output.filename().string());
    } else if (call.kind == Call::Kind::guessed_trial && !contains(call.inputs.front(), "/meson-private/")) {
      trials.push_back(fs::path(call.inputs.front()).filename().string());
    }
  }
  const std::string cuda = build.setup.cuda().str();
  if (!programs.empty()) {
    notes.push_back({.code = Code::not_checked,
                     .severity = Severity::warning,
                     .message = fmt::format("the build ran {}, which a trace can't build, so it did nothing",
                                            some_names(programs)),
                     .hint = "if it generates CUDA sources or chooses GPUs, the real build differs",
                     .cause = "ran " + join(programs, " ")});
  }
  if (!trials.empty()) {
    notes.push_back(
        {.code = Code::not_checked,
         .severity = Severity::note,
         .message =
             fmt::format("the build tried whether {} compiles with CUDA {}, and got a yes on its flags alone",
                         some_names(trials), cuda),
         .hint = "if the real nvcc refuses that code, the real build differs; `--compile` asks it",
         .cause = "trials " + cuda});
  }
}

// The stand-ins write no GPU code. So any that the build has linked or made came from elsewhere: a prebuilt
// file, or a compiler that was not stood in for.
void note_unseen_code(const std::vector<Call>& calls, const Recording& recording, Findings& notes) {
  std::set<fs::path> files;
  std::set<fs::path> of_trials;
  for (const Call& call : calls) {
    files.insert(call.unseen.begin(), call.unseen.end());
    if (call.kind == Call::Kind::small_program) {
      of_trials.insert(call.output);
    }
  }
  for (const fs::path& file :
       recording.workspace->made_files({".o", ".a", ".so", ".cubin", ".fatbin", ".ptx"})) {
    const bool is_of_package =
        contains(file.string(), "/site-packages/") || contains(file.string(), "/caches/");
    if (!is_of_package && holds_gpu_code(file)) {
      files.insert(file);
    }
  }
  Strings names;
  for (const fs::path& file : files) {
    if (!of_trials.contains(file)) {
      names.push_back(file.filename());
    }
  }
  if (!names.empty()) {
    notes.push_back({.code = Code::not_checked,
                     .severity = Severity::warning,
                     .message = fmt::format(
                         "the GPU code in {} is part of the build, and the trace has not seen it compiled",
                         some_names(names)),
                     .hint = "the verdicts leave it out, so `cuarch audit` that file, or the finished build",
                     .cause = "unseen " + join(names, " ")});
  }
}

}  // namespace

Findings doubts_about(const Facts& facts, const TracedBuild& build, const std::vector<Call>& calls,
                      const Recording& recording) {
  Findings notes;
  note_compiler_check(facts, build, calls, notes);
  note_guesses(build, calls, notes);
  note_unseen_code(calls, recording, notes);
  return notes;
}

}  // namespace cuarch::trace
