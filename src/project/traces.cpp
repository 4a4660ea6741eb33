#include "project/traces.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "binary/input_kind.h"
#include "project/build_request.h"
#include "trace/saved_builds.h"
#include "trace/tracer.h"

namespace cuarch {
namespace {

std::vector<trace::Job> jobs_of(const Tracing& tracing, const TraceCell& cell) {
  const BuildCommand& build = tracing.command;
  trace::Job job{.setup = {.label = cell.request.label,
                           .release = cell.release,
                           .archs = cell.list,
                           .command = build.command,
                           .is_offline = build.is_offline},
                 .real = cell.real,
                 .variables = cell.variables,
                 .commit = tracing.commit,
                 .commit_name = tracing.commit_name};
  append(job.variables, build.variables);
  std::vector<trace::Job> jobs(std::max<size_t>(cell.torch.size(), 1), job);
  for (size_t index = 0; index < cell.torch.size(); ++index) {
    jobs[index].setup.torch = cell.torch[index];
  }
  return jobs;
}

// Gathers builds. Some findings, such as what `--offline` hid, are the same for each, and are told once.
class Gatherer {
 public:
  Gatherer(const Facts& facts, const Promise& named) : facts_(facts), named_(named) {}

  void add(TracedBuild trace, const TraceRequest& request, const Manifest* manifest, const Variant* variant) {
    const VariantBuild& build = result_.builds.emplace_back(VariantBuild{
        traced_build(facts_, request, groups_by_source(trace.compiled()), named_, trace.is_refused()),
        manifest, variant});
    const auto known = std::ssize(told_);
    append(told_, build_findings(facts_, trace));
    merge(told_);
    Findings fresh(told_.begin() + known, told_.end());
    set_build(fresh, build.subject());
    append(result_.findings, std::move(fresh));
    result_.traces.push_back(std::move(trace));
  }

  // The last build once more, with another PyTorch.
  void add_other_torch(const TracedBuild& other) {
    const TracedBuild& first = result_.traces.back();
    for (Finding& finding : build_findings(facts_, other)) {
      if (finding.severity == Severity::error && !first.is_refused()) {
        finding.message.insert(0, fmt::format("with PyTorch {}, ", *other.setup.torch));
        result_.findings.push_back(std::move(finding));
      }
    }
    if (other.compiled() != first.compiled()) {
      result_.findings.push_back(
          {.code = Code::not_checked,
           .severity = Severity::warning,
           .message = fmt::format("`{}` builds other targets with PyTorch {} than with {}, and only the "
                                  "latter are judged and locked",
                                  first.setup.label, *other.setup.torch, *first.setup.torch),
           .hint = "give each PyTorch version a variant of its own"});
    }
  }

  Traces& result() { return result_; }

 private:
  const Facts& facts_;
  const Promise& named_;
  Findings told_;
  Traces result_;
};

}  // namespace

TraceCell cell_of(const Plan& setting) {
  const Manifest& manifest = *setting.manifest;
  TraceCell cell{
      .request = trace_request(setting), .variant = setting.variant, .variables = {"CUARCH_VARIANT"}};
  if (setting.variant != nullptr) {
    cell.release = Version::parse(setting.variant->cuda_text).value();
    cell.torch = setting.settings()->torch.value;
  }
  if (manifest.build && manifest.build->archs) {
    cell.list = manifest.build->archs->empty() ? std::nullopt : manifest.build->archs;
  } else if (const Placed<ArchList>* list = setting.stated_archs()) {
    cell.list = list->text;
  }
  for (const Option& option : manifest.options) {
    if (!option.env.empty()) {
      cell.variables.push_back(fmt::format("{}={:d}", option.env, setting.options.at(option.name)));
    }
  }
  return cell;
}

Tracing tracing_of(const Manifest& manifest) {
  Tracing tracing{
      .root = manifest.root(), .manifest = &manifest, .command = manifest.build.value_or(BuildCommand{})};
  for (const Variant& variant : manifest.variants) {
    for (const Platform& platform : variant.platforms) {
      tracing.cells.push_back(cell_of(plan_setting(manifest, inputs_of(manifest, variant, platform.name))));
    }
  }
  return tracing;
}

Tracing release_tracing(const Manifest& manifest) {
  Tracing tracing = tracing_of(manifest);
  for (TraceCell& cell : tracing.cells) {
    append(cell.variables, kArchListVariables);
    append(cell.variables, {"CUDAFLAGS", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"});
    // A build that is ported already asks cuarch for its flags.
    if (!manifest.groups.empty()) {
      std::ranges::replace(cell.variables, "CUARCH_VARIANT", "CUARCH_VARIANT=" + cell.variant->name);
    }
  }
  return tracing;
}

std::vector<Traces> run_traces(const Facts& facts, const std::vector<Tracing>& tracings, const Promise& named,
                               const Progress& progress) {
  std::vector<trace::Job> jobs;
  for (const Tracing& tracing : tracings) {
    for (const TraceCell& cell : tracing.cells) {
      append(jobs, jobs_of(tracing, cell));
    }
  }
  const Tracing& first = tracings.front();
  trace::TraceOptions options{.project = first.root,
                              .writable = first.command.writable,
                              .may_install = first.may_install,
                              .native_gpus = first.cells.front().request.native_gpus,
                              .progress = progress};
  options.timeout = std::chrono::seconds(first.command.timeout.value_or(options.timeout.count()));
  std::vector<TracedBuild> traces = trace::trace_builds(facts, jobs, options);

  std::vector<Traces> results;
  auto next = traces.begin();
  for (const Tracing& tracing : tracings) {
    Gatherer gatherer(facts, named);
    for (const TraceCell& cell : tracing.cells) {
      const auto end = next + std::max<ptrdiff_t>(std::ssize(cell.torch), 1);
      const auto stopped =
          std::find_if(next, end, [](const TracedBuild& trace) { return trace.stop.has_value(); });
      if (stopped != end) {
        gatherer.result().stopped.push_back(*stopped);
        next = end;
        continue;
      }
      gatherer.add(std::move(*next++), cell.request, tracing.manifest, cell.variant);
      while (next != end) {
        gatherer.add_other_torch(*next++);
      }
    }
    results.push_back(std::move(gatherer.result()));
  }
  return results;
}

Traces read_traces(std::shared_ptr<const Facts>& facts, const Strings& paths,
                   const std::optional<CudaVersion>& cuda, const std::optional<fs::path>& root,
                   const Promise& named) {
  std::vector<TracedBuild> traces;
  for (const std::string& path : paths) {
    if (!names_traces(path)) {
      throw InputError(fmt::format("`{}` is no compile_commands.json, and another input is one", path),
                       "give compile commands alone, or binaries alone");
    }
    for (const fs::path& database :
         fs::is_directory(path) ? saved_databases(path) : std::vector<fs::path>{path}) {
      traces.push_back(read_build(facts, database, cuda, root));
    }
  }
  Gatherer gatherer(*facts, named);
  const auto is_taken = [&](const std::string& label) {
    return std::ranges::count(gatherer.result().builds, label, &VariantBuild::label) > 0;
  };
  for (TracedBuild& trace : traces) {
    const BuildSetup& setup = trace.setup;
    const std::string own = replace_all(setup.label, "/", "_");
    const std::string label = is_taken(own) ? free_label(setup.cuda(), is_taken) : own;
    TraceRequest request{.variant_name = label, .label = label, .cuda = setup.cuda()};
    if (setup.archs) {
      request.archs = parse_arch_list(*facts, *setup.archs, "--archs");
    }
    gatherer.add(std::move(trace), request, nullptr, nullptr);
  }
  return std::move(gatherer.result());
}

bool names_traces(const std::string& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) {
    return !saved_databases(path).empty();
  }
  return (path == "-" || fs::exists(path, error)) &&
         binary::identify_input(path).kind == binary::InputKind::compile_commands;
}

std::string free_label(CudaVersion cuda, const std::function<bool(const std::string&)>& is_taken) {
  std::string label = cuda.tag();
  for (int number = 2; is_taken(label); ++number) {
    label = fmt::format("{}_{}", cuda.tag(), number);
  }
  return label;
}

}  // namespace cuarch
