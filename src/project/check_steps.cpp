#include "project/check_steps.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "host/git.h"
#include "init/port_check.h"
#include "lock/lock.h"
#include "plan/check.h"
#include "project/compile_findings.h"
#include "project/compile_steps.h"
#include "project/since.h"
#include "release/checks.h"
#include "trace/tracer.h"

namespace cuarch {
namespace {

// Each toolkit builds what it can of the project's list, and a group may wait for a newer one: that is by
// design, and the lock file records it. A variant's own list, though, was written for its toolkit.
bool concerns_release(const VariantBuild& build, const Finding& finding) {
  const bool has_own_list = build.variant->find_platform(build.platform)->archs.has_value();
  const auto is_left_out = [&](const std::string& gpu) {
    return std::ranges::count(strs(build.gpus), gpu) == 0;
  };
  const Subject& subject = finding.subject;
  const bool is_about_list = finding.severity == Severity::warning && subject.group.empty();
  const bool is_about_left_out = !subject.gpus.empty() && std::ranges::all_of(subject.gpus, is_left_out);
  const bool is_about_result =
      (build.is_traced || finding.code == Code::no_kernel_image) && !is_about_left_out;
  return finding.severity == Severity::error || is_about_result || (has_own_list && is_about_list);
}

Findings check_builds(const Manifest& manifest, const VariantBuilds& builds, Policy& policy) {
  if (builds.empty()) {
    return {
        {.code = Code::not_checked,
         .severity = Severity::warning,
         .message = "the manifest has no variants, so no plan was checked",
         .hint =
             "add one for each toolkit that you release for, as in `[variants.cu128]` with `cuda = \"12.8\"`",
         .where = manifest.base.where}};
  }
  Findings findings;
  for (const VariantBuild& build : builds) {
    for (const Finding& finding : build.findings) {
      if (concerns_release(build, finding)) {
        findings.push_back(with_label(build, finding));
      }
    }
    if (build.variant_name == manifest.default_variant.value) {
      append(findings,
             check_default(plan_setting(manifest, inputs_of(manifest, *build.variant, build.platform))));
    }
    if (build.plan) {
      append(findings, check_coverage(*build.plan, policy));
    }
  }
  return findings;
}

// What that commit locked; or, if it had no lock file yet, what its build does.
std::vector<DeclaredBuild> traced_at(const Manifest& manifest, const Since& since, const Progress& progress) {
  if (std::optional<Lock> lock = read_lock(manifest, since.tree.commit)) {
    return std::move(lock->builds);
  }
  const std::optional<Manifest> earlier = traceable_manifest_at(manifest, *since.tree.commit);
  Tracing tracing = release_tracing(earlier ? *earlier : manifest);
  tracing.commit = since.tree.commit;
  tracing.commit_name = since.ref;
  const Traces traced = run_traces(*manifest.facts, {tracing}, {}, progress).front();
  trace::require_no_stop(traced.stopped);
  return {traced.builds.begin(), traced.builds.end()};
}

Findings check_since(const Manifest& manifest, const VariantBuilds& builds, const CheckFlags& flags) {
  const Since since{.tree = {manifest.root(), fork_point(manifest.root(), *flags.since)},
                    .ref = *flags.since,
                    .manifest = &manifest};
  std::vector<DeclaredBuild> earlier;
  try {
    earlier = manifest.is_traced() ? traced_at(manifest, since, flags.progress)
                                   : planned_at(manifest, *since.tree.commit);
  } catch (const InputError& error) {
    return {{.code = Code::not_checked,
             .severity = Severity::warning,
             .message = fmt::format("a GPU lost since `{}` would go unnoticed: {}", since.ref, error.what()),
             .hint = "compare with a commit whose manifest can be planned, or that has a cuarch.lock"}};
  }
  const Facts& facts = *manifest.facts;
  return findings_since(facts, since, compare_release(facts, earlier, builds, since.tree), builds,
                        /*with_guarded=*/false);
}

Finding failure_finding(const VariantBuild& build, const CompileFailure& failure) {
  return {
      .code = Code::compile_failed,
      .severity = Severity::error,
      .message =
          fmt::format("`{}`: nvcc {} fails on {} ({}): {}", build.label, build.cuda.str(), failure.what,
                      join(strs(failure.targets), " "), compile::first_diagnostic(failure.output).line),
      .hint =
          remedy_for(build.facts(), build.cuda, failure.output)
              .value_or(
                  "`--format json` has the command and all of its output; include folders go in `--flags`"),
      .where = failure.where,
      .subject = build.subject(),
      .can_be_allowed = false};
}

void compile_plans(const CheckFlags& flags, CheckResult& result) {
  const PlanCompilation what{flags.compiles_sources.value_or(false), flags.compile_flags};
  result.compiled = compile_builds(result.builds, what, flags.compile.value());
  for (size_t index = 0; index < result.compiled.size(); ++index) {
    append(result.findings, result.compiled[index].findings);
    for (const CompileFailure& failure : result.compiled[index].failures) {
      result.findings.push_back(failure_finding(result.builds[index], failure));
    }
  }
}

CompileResult result_of(const CompiledBuild& build) {
  CompileResult result{.nvcc = build.nvcc,
                       .compilations = build.count(Compiled::ok) + build.count(Compiled::failed)};
  for (const CompiledBuild::Error& error : build.errors) {
    result.failures.push_back({.what = error.source, .output = error.failure.output});
  }
  using enum CompileResult::Status;
  result.status = build.is_broken()                           ? failed
                  : result.compilations > 0 || build.has_base ? passed
                                                              : not_checked;
  return result;
}

// It is traced once more, since the real toolkit may answer the build otherwise, and the lock file must not
// depend on that.
void compile_traced(const Manifest& manifest, const CheckFlags& flags, CheckResult& result) {
  const Facts& facts = *manifest.facts;
  std::vector<Tracing> tracings = {release_tracing(manifest)};
  ToolkitFinder finder(facts, flags.compile.value());
  for (const Stop& lack : find_real_toolkits(finder, tracings.front())) {
    result.findings.push_back({.code = Code::not_checked,
                               .severity = Severity::warning,
                               .message = "a variant is not compiled: " + lack.message,
                               .hint = lack.hint,
                               .cause = lack.message});
  }
  std::erase_if(tracings.front().cells, [](const TraceCell& cell) { return !cell.real.is_there(); });
  result.compiled.resize(result.builds.size());
  if (tracings.front().cells.empty()) {
    return;
  }
  if (flags.since) {
    tracings.push_back(tracings.front());
    tracings.back().commit = fork_point(manifest.root(), *flags.since);
    tracings.back().commit_name = *flags.since;
  }
  const std::vector<Traces> traced = run_traces(facts, tracings, {}, flags.progress);
  trace::require_no_stop(traced.front().stopped);
  const SourceChoice choice =
      flags.since ? changed_sources(manifest.root(), *tracings.back().commit, traced.front(), traced.back())
                  : SourceChoice{};
  const std::vector<CompiledBuild> compiled =
      compile_traces(facts, traced.front().traces, choice, *flags.compile);
  append(result.findings, compile_findings(facts, manifest.root(), compiled, flags.since.value_or("")));
  for (const CompiledBuild& build : compiled) {
    result.compiled.at(std::ranges::find(result.builds, build.label, &VariantBuild::label) -
                       result.builds.begin()) = result_of(build);
  }
}

}  // namespace

CheckResult check_project(const Manifest& manifest, const CheckFlags& flags, Policy& policy) {
  const Traces traced = trace_release(manifest, flags.progress);
  CheckResult result{.builds = manifest.is_traced() ? traced.builds : variant_builds(manifest),
                     .findings = traced.findings};
  const VariantBuilds& builds = result.builds;
  Findings& findings = result.findings;
  append(findings, check_builds(manifest, builds, policy));
  for (size_t index = 0; !manifest.is_traced() && index < traced.traces.size(); ++index) {
    append(findings, compare_with_build(*builds[index].plan, traced.traces[index], Severity::error));
  }
  LockCheck locked = check_lock(manifest, builds);
  result.lock = std::move(locked.changes);
  append(findings, std::move(locked.findings));
  append(findings, check_release(manifest, builds));
  if (flags.since) {
    result.affected = affected_variants(manifest, builds, *flags.since);
    append(findings, check_since(manifest, builds, flags));
  }
  if (!flags.compile) {
    return result;
  }
  if (manifest.is_traced() && flags.compiles_sources.value_or(true)) {
    compile_traced(manifest, flags, result);
  } else if (!builds.empty()) {
    compile_plans(flags, result);
  }
  const auto is_unchecked = [](const CompileResult& each) {
    return each.status == CompileResult::Status::not_checked;
  };
  if (std::ranges::all_of(result.compiled, is_unchecked)) {
    findings.push_back(nothing_compiled());
  }
  return result;
}

}  // namespace cuarch
