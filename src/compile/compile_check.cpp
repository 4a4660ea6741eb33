#include "compile/compile_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "base/quote.h"
#include "compile/compiler.h"
#include "plan/dispatch_header.h"
#include "plan/sources.h"

namespace cuarch {
namespace {

// One compilation that a plan asks for.
struct Task {
  size_t plan;
  std::string file;  // empty for the probe
  SourcePlan source;
  Strings command;
};

std::vector<Task> probe_tasks(const VariantBuild& build, size_t index) {
  std::map<Strings, SourcePlan> by_flags;
  for (const DeclaredGroup& group : build.groups) {
    if (!group.targets.empty()) {
      Strings flags = to_gencode_flags(group.targets);
      append(flags, group.flags);
      by_flags[flags].groups.push_back(group.name);
      by_flags[flags].targets = group.targets;
    }
  }
  std::vector<Task> tasks;
  tasks.reserve(by_flags.size());
  for (const auto& [flags, source] : by_flags) {
    tasks.push_back({index, "", source, flags});
  }
  return tasks;
}

std::vector<Task> source_tasks(const VariantBuild& build, size_t index, const fs::path& scratch,
                               Findings& findings) {
  const Plan& plan = *build.plan;
  const std::string header = dispatch_header(plan);
  const fs::path include = scratch / fingerprint(header);
  write_file(include / "cuarch_plan.h", header);
  std::vector<Task> tasks;
  for (const auto& [module, defines] : plan.module_defines) {
    for (const auto& [file, source] : plan_sources(plan, groups_of(plan, module))) {
      if (!is_cuda_source(file)) {
        continue;
      }
      Task& task = tasks.emplace_back(Task{index, file, source, source.flags});
      append(task.command, define_flags(defines, true));
      task.command.push_back("-I" + include.string());
    }
  }
  Strings unlisted;
  for (const GroupPlan& group : plan.groups) {
    if (group.built() && (group.sources.empty() || group.group->jit)) {
      unlisted.push_back(group.group->name);
    }
  }
  if (!unlisted.empty()) {
    findings.push_back(
        {.code = Code::not_checked,
         .severity = Severity::note,
         .message = fmt::format("`{}`: the manifest lists no sources to compile ahead of time for {}",
                                plan.label(), join_names(unlisted)),
         .hint = "only a real build can check generated or fetched files",
         .where = plan.variant->where,
         .subject = {plan.variant->name, plan.platform}});
  }
  return tasks;
}

// Nothing if the plan can't be checked here.
std::optional<RealToolkit> toolkit_for(const VariantBuild& build, ToolkitFinder& finder,
                                       const PlanCompilation& what, CompileResult& result) {
  const Subject subject{build.variant->name, build.platform};
  std::optional<RealToolkit> toolkit = finder.find(build.cuda, what.sources);
  if (!toolkit) {
    result.findings.push_back(
        {.code = Code::not_checked,
         .severity = Severity::warning,
         .message = fmt::format("`{}` is not checked: {}", build.label, finder.lack_of(build.cuda)),
         .hint = ToolkitFinder::how_to_get(build.cuda),
         .where = build.variant->where,
         .subject = subject});
    return std::nullopt;
  }
  result.nvcc = toolkit->nvcc;
  const Strings flags = build.plan ? flag_words(*build.plan, what.flags) : split(join(what.flags, " "), " =");
  if (ccbin_in(flags)) {
    toolkit->host_compiler.clear();
  }
  const auto compiler = toolkit->host_compiler.empty()
                            ? host_compiler({.path = toolkit->nvcc}, ccbin_in(flags))
                            : host_compiler({}, toolkit->host_compiler);
  result.findings =
      compiler ? check_host_compiler(build.facts(), build.facts().toolkit(build.cuda), *compiler, flags)
               : Findings{};
  for (Finding& finding : result.findings) {
    finding.message.insert(0, fmt::format("`{}`{}: ", build.label,
                                          finding.severity == Severity::error ? " is not checked" : ""));
    finding.subject = subject;
  }
  return has_error(result.findings) ? std::nullopt : toolkit;
}

compile::SourceUnit unit_of(const VariantBuild& build, const RealToolkit& toolkit, const Task& task,
                            const fs::path& scratch) {
  const fs::path root = fs::absolute(build.manifest->root());
  // The real nvcc is to judge the flags, so it gets them as they are.
  Strings more = task.command;
  for (const fs::path& folder : toolkit.includes) {
    more.push_back("--system-include=" + folder.string());
  }
  const compile::SourceUnit start{
      .name = task.file.empty() ? "the flags of " + build.label : display_path(task.file),
      .directory = root,
      .source = task.file.empty() ? scratch / "probe.cu" : root / task.file,
      .places = std::make_shared<const compile::Places>(compile::Places{
          .project = root, .top = root, .temporary = scratch.parent_path(), .toolkit = toolkit.includes})};
  compile::SourceUnit unit = with_nvcc(start, toolkit, {}, more);
  unit.include_folders =
      with_nvcc(start, toolkit,
                read_nvcc_command(build.facts(), build.facts().toolkit(build.cuda), task.command), {})
          .include_folders;
  unit.variables.clear();
  return unit;
}

CompileFailure failure_of(const VariantBuild& build, const Task& task, const compile::SourceUnit& unit,
                          const compile::UnitResult& outcome) {
  const std::string groups = some_names(task.source.groups, build.plan ? task.source.groups.size() : 3);
  return {task.file.empty() ? "the flags of " + groups
                            : fmt::format("`{}` of {}", display_path(task.file), groups),
          task.source.targets, shell_join(unit.command) + " " + shell_quote(unit.source.string()),
          outcome.failures.empty() ? outcome.doubt : outcome.failures.front().output,
          build.manifest->groups.empty()
              ? build.where()
              : build.manifest->groups[build.manifest->group_index(task.source.groups.front())].where};
}

}  // namespace

std::string_view name_of(CompileResult::Status status) {
  return status == CompileResult::Status::passed   ? "passed"
         : status == CompileResult::Status::failed ? "failed"
                                                   : "not-checked";
}

std::vector<CompileResult> compile_builds(const VariantBuilds& builds, const PlanCompilation& what,
                                          const CompileOptions& options) {
  const TempDir temporary;
  const fs::path scratch = temporary.path() / "made";
  write_file(scratch / "probe.cu", "__global__ void cuarch_probe(int* out) { *out = 1; }\n");
  ToolkitFinder finder(builds.front().facts(), options);
  std::vector<CompileResult> results(builds.size());
  std::vector<Task> tasks;
  std::deque<compile::SourceUnit> units;
  compile::Units all;
  for (size_t index = 0; index < builds.size(); ++index) {
    const VariantBuild& build = builds[index];
    const std::optional<RealToolkit> toolkit = toolkit_for(build, finder, what, results[index]);
    if (!toolkit) {
      continue;
    }
    for (Task& task : what.sources ? source_tasks(build, index, scratch, results[index].findings)
                                   : probe_tasks(build, index)) {
      append(task.command, what.flags);
      all.push_back(&units.emplace_back(unit_of(build, *toolkit, task, scratch)));
      tasks.push_back(std::move(task));
    }
  }

  compile::Compiler compiler(options);
  const std::vector<compile::UnitResult> outcomes = compiler.compile(all, compile::Extent::all);
  for (size_t index = 0; index < tasks.size(); ++index) {
    CompileResult& result = results[tasks[index].plan];
    ++result.compilations;
    if (!outcomes[index].has_symbols()) {
      result.failures.push_back(
          failure_of(builds[tasks[index].plan], tasks[index], units[index], outcomes[index]));
    }
    result.status = result.failures.empty() ? CompileResult::Status::passed : CompileResult::Status::failed;
  }
  return results;
}

}  // namespace cuarch
