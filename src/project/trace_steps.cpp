#include "project/trace_steps.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/process.h"
#include "cuda/pytorch.h"
#include "host/git.h"
#include "host/machine.h"
#include "init/from_build.h"
#include "lock/history.h"
#include "project/build_request.h"
#include "project/compile_findings.h"
#include "project/compile_steps.h"
#include "project/since.h"
#include "trace/pytorch.h"
#include "trace/saved_builds.h"

namespace cuarch {
namespace {

// Those that the named PyTorch is released for, or else this machine's.
std::vector<Version> usual_toolkits(const Facts& facts, const std::optional<std::string>& version) {
  const TorchFacts torch(facts);
  if (const TorchRelease* release = version ? torch.find(trace::torch_version_of(*version)) : nullptr) {
    std::vector<Version> releases;
    releases.reserve(release->builds.size());
    for (const TorchBuild& build : release->builds) {
      releases.push_back(Version::parse(build.cuda.str()).value());
    }
    return releases;
  }
  if (const auto installed = locate_nvcc()) {
    return {Version::parse(query_nvcc(*installed).full_version).value()};
  }
  throw InputError("nothing says which toolkit to trace for",
                   "name one or more, as in `--cuda 11.8,12.8`; none need be installed");
}

// A toolkit keeps the cells of the manifest's variant for it.
std::vector<TraceCell> cells_for(const Facts& facts, const Tracing& own,
                                 const std::vector<Version>& releases) {
  const auto cuda_of = [](const Version& release) { return CudaVersion{release[0], release[1]}; };
  std::vector<TraceCell> cells;
  const auto is_taken = [&](const std::string& label) {
    return std::ranges::any_of(cells, [&](const TraceCell& cell) { return cell.request.label == label; });
  };
  for (const Version& release : releases) {
    const CudaVersion cuda = cuda_of(release);
    const auto first =
        std::ranges::find_if(own.cells, [&](const TraceCell& cell) { return cell.request.cuda == cuda; });
    if (first != own.cells.end() && std::ranges::count(releases, cuda, cuda_of) == 1) {
      for (const TraceCell& cell : own.cells) {
        if (cell.variant == first->variant) {
          cells.push_back(cell);
          cells.back().release = release.size() > 2 ? release : cell.release;
        }
      }
      continue;
    }
    TraceCell cell{.request = {.cuda = cuda}, .variables = {"CUARCH_VARIANT"}};
    if (own.manifest != nullptr) {
      cell = cell_of(plan_setting(*own.manifest, {.toolkit = &facts.toolkit(cuda)}));
    }
    cell.release = release;
    cell.request.label = free_label(cuda, is_taken);
    cell.request.variant_name = cell.request.label;
    cells.push_back(std::move(cell));
  }
  return cells;
}

// `--archs`; or, without a manifest, the list that the build would read from this shell.
void apply_archs(const Facts& facts, const TraceFlags& flags, Tracing& tracing) {
  std::optional<std::string> list = flags.archs;
  for (const std::string& name : tracing.manifest == nullptr ? kArchListVariables : Strings{}) {
    list = list ? list : env(name);
  }
  for (TraceCell& cell : tracing.cells) {
    cell.request.native_gpus = native_gpus;
    if (list) {
      cell.list = list;
      cell.request.archs =
          parse_arch_list(facts, *list, flags.archs ? "--archs" : "the environment's arch list");
      cell.request.archs_where = {};
      cell.request.require.clear();
    }
  }
}

// One for all toolkits, or one for each.
void apply_torch(const std::string& text, std::vector<TraceCell>& cells) {
  Strings variants;
  for (const TraceCell& cell : cells) {
    variants.push_back(cell.request.variant_name);
  }
  remove_repeats(variants);
  const Strings versions = fs::exists(text) ? Strings{text} : split(text, ", ");
  if (versions.size() != 1 && versions.size() != variants.size()) {
    throw InputError(fmt::format("`--torch` has {} for {}", count_of(versions.size(), "version"),
                                 count_of(variants.size(), "toolkit")),
                     "give one for all toolkits, or one for each, in the order of `--cuda`");
  }
  for (TraceCell& cell : cells) {
    const auto index =
        static_cast<size_t>(std::ranges::find(variants, cell.request.variant_name) - variants.begin());
    cell.torch = {versions[index % versions.size()]};
  }
}

Tracing tracing_with(const Facts& facts, const Manifest* manifest, const TraceFlags& flags) {
  Tracing tracing = manifest != nullptr ? tracing_of(*manifest) : Tracing{.root = flags.project};
  BuildCommand& build = tracing.command;
  build.command = flags.command.command.empty() ? build.command : flags.command.command;
  build.timeout = flags.command.timeout ? flags.command.timeout : build.timeout;
  build.is_offline = build.is_offline || flags.command.is_offline;
  append(build.variables, flags.command.variables);
  append(build.writable, flags.command.writable);
  if (!flags.toolkits.empty()) {
    tracing.cells = cells_for(facts, tracing, flags.toolkits);
  } else if (tracing.cells.empty()) {
    tracing.cells = cells_for(facts, tracing, usual_toolkits(facts, flags.torch));
  }
  apply_archs(facts, flags, tracing);
  if (flags.torch) {
    apply_torch(*flags.torch, tracing.cells);
  }
  return tracing;
}

void save_manifest(const Tracing& tracing, const Gpus& named, TraceResult& result) {
  std::vector<BuildSetup> setups;
  setups.reserve(result.traced.traces.size());
  for (const TracedBuild& trace : result.traced.traces) {
    setups.push_back(trace.setup);
  }
  Draft draft{.path = tracing.root / "cuarch.toml",
              .writer = "cuarch trace",
              .origin = "the build",
              .archs = setups.front().archs.value_or("")};
  add_setups(draft, setups);
  draft.build->variables = setups.front().switches;
  append(draft.build->variables, tracing.command.variables);
  draft.build->timeout = tracing.command.timeout;
  draft.build->writable = tracing.command.writable;
  leave_out_secrets(draft);
  append(result.findings, draft.findings);
  // A `require` is about a GPU of the list.
  for (size_t index = 0; index < setups.size(); ++index) {
    for (const Gpu gpu : named) {
      if (!setups[index].archs || std::ranges::binary_search(result.traced.builds[index].requested, gpu)) {
        draft.variants[index].require.push_back(gpu);
      }
    }
  }
  write_file(draft.path, to_toml(draft));
  result.written.push_back(draft.path);
}

// A base that doesn't build is a warning, so that the change which mends it can land.
void compare_with_base(const Facts& facts, const Since& since, const Traces& base, const Promise& named,
                       TraceResult& result) {
  const auto has_stopped = [&](const std::string& label) {
    return std::ranges::any_of(result.traced.stopped,
                               [&](const TracedBuild& trace) { return trace.setup.label == label; });
  };
  std::vector<DeclaredBuild> before(base.builds.begin(), base.builds.end());
  std::erase_if(before, [&](const DeclaredBuild& build) { return has_stopped(build.label); });
  result.since = since.ref;
  result.changes = compare_release(facts, before, result.traced.builds, since.tree, named);
  append(result.findings, findings_since(facts, since, result.changes, result.traced.builds));
  for (const TracedBuild& trace : base.stopped) {
    if (!has_stopped(trace.setup.label)) {
      result.findings.push_back(
          {.code = Code::not_checked,
           .severity = Severity::warning,
           .message =
               fmt::format("`{}` has nothing to be compared with, so a lost GPU would go unnoticed: {}",
                           trace.setup.label, trace.stop->message),
           .hint = "if this change mends that, later ones can be compared again. Otherwise, " +
                   trace.stop->hint});
    }
  }
}

}  // namespace

TraceResult trace_project(const Facts& facts, const Manifest* manifest, const TraceFlags& flags) {
  std::vector<Tracing> tracings = {tracing_with(facts, manifest, flags)};
  std::optional<Manifest> earlier;
  if (flags.since) {
    const std::string commit = fork_point(flags.project, *flags.since);
    earlier = manifest != nullptr ? traceable_manifest_at(*manifest, commit) : std::nullopt;
    tracings.push_back(tracing_with(facts, earlier ? &*earlier : manifest, flags));
    tracings.back().commit = commit;
    tracings.back().commit_name = *flags.since;
  }
  if (flags.compile) {
    ToolkitFinder finder(facts, *flags.compile);
    if (const std::vector<Stop> lacks = find_real_toolkits(finder, tracings.front()); !lacks.empty()) {
      throw InputError("`--compile` needs a real toolkit, and " + lacks.front().message, lacks.front().hint);
    }
    find_real_toolkits(finder, tracings.back());
  }
  std::vector<Traces> traced = run_traces(facts, tracings, flags.named, flags.progress);

  TraceResult result = result_of(facts, std::move(traced.front()), flags.named);
  if (flags.since) {
    const Since since{.tree = {flags.project, tracings.back().commit},
                      .ref = *flags.since,
                      .manifest = manifest,
                      .saves_manifest = flags.saves};
    compare_with_base(facts, since, traced.back(), flags.named, result);
  }
  if (flags.compile) {
    SourceChoice choice =
        flags.since ? changed_sources(flags.project, *tracings.back().commit, result.traced, traced.back())
                    : SourceChoice{};
    choice.patterns = flags.compiled_patterns;
    result.compiled = compile_traces(facts, result.traced.traces, choice, *flags.compile);
    append(result.findings, compile_findings(facts, flags.project, result.compiled, result.since));
    for (size_t index = 0; index < result.compiled.size(); ++index) {
      for (Verdict& verdict : result.verdicts[index]) {
        if (result.compiled[index].is_broken()) {
          verdict = {.rig = verdict.rig,
                     .answer = Answer::unknown,
                     .basis = verdict.basis,
                     .doubt = "the build does not compile or link"};
        }
      }
    }
  }
  if (flags.out) {
    result.written = save_builds(*flags.out, result.traced.traces, flags.project);
  }
  if (flags.saves && result.traced.stopped.empty()) {
    save_manifest(tracings.front(), gpus_of(flags.named.required), result);
  }
  return result;
}

TraceResult result_of(const Facts& facts, Traces traced, const Promise& named) {
  TraceResult result{.traced = std::move(traced)};
  result.findings = result.traced.findings;
  for (const TracedBuild& trace : result.traced.stopped) {
    result.findings.push_back({.code = Code::build_stopped,
                               .severity = Severity::error,
                               .message = trace.stop->message,
                               .hint = trace.stop->hint,
                               .subject = {.variant = trace.setup.label},
                               .can_be_allowed = false});
  }
  for (const VariantBuild& build : result.traced.builds) {
    result.verdicts.push_back(judge(facts, build.build, named.rigs_with(build.requested)));
    for (const Finding& finding : build.findings) {
      result.findings.push_back(with_label(build, finding));
    }
  }
  return result;
}

}  // namespace cuarch
