#include <nlohmann/json.hpp>

#include "base/quote.h"
#include "cli/check/check_report.h"
#include "cli/inputs.h"
#include "cli/render/report.h"
#include "cli/trace/compile_flags.h"

namespace cuarch::cli {
namespace {

int run_check(const Args& args) {
  CheckFlags flags{.since = args.value("--since"),
                   .compile = compile_options(args),
                   .compile_flags = shell_split(join(args.values("--flags"), " ")),
                   .progress = show_progress};
  if (const auto what = args.value("--compile")) {
    flags.compiles_sources = *what == "sources";
  }
  const Manifest manifest = manifest_of(args);
  Policy policy = policy_of(args, &manifest);
  const CheckResult result = check_project(manifest, flags, policy);
  const Ruling ruling = policy.rule(result.findings, /*notes_unused=*/true);
  return print_report(args, {.ruling = ruling,
                             .json = [&] { return check_json(manifest, result, ruling); },
                             .document = [&] { return check_document(manifest, result, ruling); },
                             .is_for_pull_requests = true});
}

}  // namespace

Command check_command() {
  return {
      .name = "check",
      .summary = "Plan or trace every variant without building, compare with cuarch.lock, and report gaps",
      .examples = {"cuarch check", "cuarch check --since origin/main --format markdown",
                   "cuarch check --compile --install",
                   "cuarch check --compile=sources --flags \"-Iinclude -std=c++17\""},
      .flags = under_headings<Flag>(
          {{"What to check",
            {manifest_flag(),
             {"--since", "GIT-REF",
              "Also name the GPUs lost since this commit, and the variants that changed"},
             toggle("--strict", "Make every warning an error")}},
           {"Compile with real toolkits",
            with_compile_flags(
                {{"--compile",
                  "WHAT",
                  "Also compile with each variant's real nvcc (default: a traced build's sources, or a "
                  "plan's flags)",
                  Arity::optional,
                  false,
                  {"probe", "sources"}},
                 {"--flags", "FLAGS", "More nvcc flags for a plan's sources, such as include folders",
                  Arity::repeated}})}}),
      .formats = {"markdown", "html", "github"},
      .run = run_check};
}

}  // namespace cuarch::cli
