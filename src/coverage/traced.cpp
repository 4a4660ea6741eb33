#include "coverage/traced.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "coverage/fit.h"
#include "coverage/gate.h"
#include "coverage/width.h"
#include "cuda/nvcc_command.h"

namespace cuarch {
namespace {

class TracedBuildJudge {
 public:
  TracedBuildJudge(const Facts& facts, const TraceRequest& request, DeclaredBuild& traced)
      : facts_(facts), request_(request), toolkit_(facts.toolkit(request.cuda)), traced_(traced) {
    // Fitting is the build's own business, and a release must give it the list that was traced.
    if (request.archs) {
      asked_ = requested_targets(facts, *request.archs, toolkit_, request.native_gpus, request.archs_where);
      traced_.findings = request.archs->notes;
    }
    fit_ = fit_request(facts, toolkit_, asked_);
    listed_ = fit_.requested_gpus();
    traced_.archs = request.archs ? asked_ : general_targets(facts, traced);
    add_built_gpus();
  }

  void check(Promise promise) {
    check_ptx();
    promise.wanted = listed_;
    const Breaches breaches = gate(facts_, traced_.build, promise);
    for (const Breach& breach : breaches) {
      traced_.findings.push_back(finding_of(facts_, breach, telling_of(breach)));
    }
    for (const Gpu gpu : listed_) {
      if (std::ranges::count(breaches, gpu, &Breach::gpu) == 0) {
        check_cubins(gpu);
      }
    }
  }

  void check_require() {
    for (const Gpu gpu : request_.require) {
      std::optional<Unmet> unmet = unmet_by_request(facts_, fit_, request_.cuda, gpu, "its arch list");
      const Verdict verdict = judge(facts_, traced_.build, gpu);
      if (!unmet && verdict.answer == Answer::no) {
        unmet = {.cause = some_names(verdict.missing, 2) + " got no code for it", .hint = why_dropped(gpu)};
      }
      if (unmet) {
        traced_.findings.push_back(
            require_finding(facts_, request_.label, gpu, *unmet, request_.require_where));
      }
    }
  }

 private:
  // A build may ignore its list, or add to it. Its lock file should guard those GPUs too.
  void add_built_gpus() {
    const Targets fallback = default_targets(toolkit_);
    const auto has_own_targets = [&](const DeclaredGroup& source) { return source.targets != fallback; };
    const bool any_has = std::ranges::any_of(traced_.groups, has_own_targets);
    Targets targets;
    for (const DeclaredGroup& source : traced_.groups) {
      if (has_own_targets(source) || !any_has) {
        append(targets, source.targets);
      }
    }
    sort_unique(targets);
    Gpus gpus = request_.archs ? Gpus{} : request_.require;
    for (const Target target : targets) {
      gpus.push_back(facts_.gpu_of(target.sm));
      // An `f` target is a request for its whole family.
      if (target.suffix == Suffix::f) {
        append(gpus, fit_request(facts_, toolkit_, {target}).built_gpus());
      }
    }
    for (const Gpu gpu : gpus) {
      if (fit_.find(gpu) == nullptr) {
        fit_.gpus.push_back({.gpu = gpu});
      }
    }
    std::ranges::sort(fit_.gpus, {}, &RequestedGpu::gpu);
    traced_.requested = fit_.requested_gpus();
    traced_.gpus = fit_.built_gpus();
  }

  bool is_asked(Gpu gpu, bool as_cubin) const {
    return std::ranges::any_of(asked_, [&](Target target) {
      return facts_.gpu_of(target.sm) == gpu && !(as_cubin && target.is_ptx());
    });
  }

  // Why a GPU has no general code, and what to do.
  std::string why_dropped(Gpu gpu) const {
    const RequestedGpu* requested = fit_.find(gpu);
    if (requested != nullptr && requested->left_out) {
      return toolkit_cause(*requested->left_out, request_.cuda);
    }
    if (!request_.archs) {
      return fmt::format("the build chose its own GPUs; give it an arch list that has {}", gpu.str());
    }
    if (!is_asked(gpu, /*as_cubin=*/false)) {
      return fmt::format("add {} to the arch list", gpu.str());
    }
    return fmt::format(
        "CUDA {} can build {}, so the build's own logic leaves it out, or does not read the list",
        request_.cuda.str(), gpu.str());
  }

  Telling telling_of(const Breach& breach) const {
    Telling telling{.name = "the build", .where = request_.archs_where};
    if (breach.cause == Breach::Cause::no_code && !breach.parts.empty()) {
      telling.why = some_names(breach.parts, 2) + " got no code for it";
      telling.remedy = why_dropped(breach.gpu());
    } else if (breach.cause == Breach::Cause::gap) {
      telling.remedy = "give those sources a target for this GPU too, unless they are not meant for it";
    }
    return telling;
  }

  void warn(Code code, std::string message, std::string hint, const Gpus& gpus = {}) {
    traced_.findings.push_back({.code = code,
                                .severity = Severity::warning,
                                .message = std::move(message),
                                .hint = std::move(hint),
                                .where = request_.archs_where,
                                .subject = {.gpus = strs(gpus)}});
  }

  // A list may ask for PTX alone, and gets what it asked for.
  void check_cubins(Gpu gpu) {
    if (std::ranges::count(traced_.groups, GroupRole::wide, &DeclaredGroup::role) == 0) {
      return;
    }
    for (size_t index = 0; index < traced_.groups.size(); ++index) {
      const bool has_cubin = load_unit(facts_, traced_.build.units[index], gpu).status == Status::cubin;
      if (has_cubin && traced_.groups[index].role == GroupRole::wide) {
        return;
      }
    }
    if (is_asked(gpu, /*as_cubin=*/true)) {
      warn(Code::ptx_only,
           fmt::format("the build drops the cubins for {}, and reaches it only through PTX",
                       facts_.describe(gpu)),
           why_dropped(gpu), {gpu});
    }
  }

  void check_ptx() {
    Targets ptx = asked_;
    std::erase_if(ptx, [](Target target) { return !target.is_ptx(); });
    Strings lacking;
    for (const DeclaredGroup& source : traced_.groups) {
      if (source.role == GroupRole::wide && std::ranges::none_of(source.targets, &Target::is_plain_ptx)) {
        lacking.push_back(source.name);
      }
    }
    if (ptx.empty() || lacking.empty()) {
      return;
    }
    if (std::ranges::any_of(ptx, &Target::is_plain_ptx)) {
      warn(Code::ptx_dropped,
           fmt::format("the build drops the `+PTX` of its list: {} got no PTX that later GPUs can load",
                       some_names(lacking, 2)),
           "a GPU newer than the list gets \"no kernel image\"; have the build pass `code=compute_XX` on");
    } else {
      warn(Code::ptx_dropped,
           fmt::format("the only PTX is that of {}, which no later generation can load",
                       ptx.back().arch().str()),
           fmt::format("add a plain entry with `+PTX`, such as `{}+PTX`", Gpu{ptx.back().sm}.str()));
    }
  }

  const Facts& facts_;
  const TraceRequest& request_;
  const Toolkit& toolkit_;
  DeclaredBuild& traced_;
  Targets asked_;
  Fit fit_;
  Gpus listed_;
};

// General code also serves the GPUs that a project's special kernels are for. So if most sources are written
// for one GPU, and all the plain ones start at a later GPU, then those too are written for their GPUs.
bool has_only_special_sources(const std::vector<Targets>& sources) {
  size_t plain_sources = 0;
  int oldest_plain = std::numeric_limits<int>::max();
  int newest_special = 0;
  for (const Targets& targets : sources) {
    const bool is_plain = has_plain_target(targets);
    plain_sources += is_plain ? 1 : 0;
    for (const Target target : targets) {
      if (is_plain) {
        oldest_plain = std::min(oldest_plain, target.sm);
      } else {
        newest_special = std::max(newest_special, target.sm);
      }
    }
  }
  return plain_sources > 0 && 2 * plain_sources < sources.size() && oldest_plain > newest_special;
}

}  // namespace

std::vector<DeclaredGroup> groups_by_source(std::span<const CompiledSource> sources) {
  // Generated sources are instances of one kernel, so those that are built alike count once.
  std::vector<Targets> counted;
  std::set<Targets> generated;
  std::map<std::string_view, int> uses;
  for (const CompiledSource& source : sources) {
    ++uses[source.path];
    if (!source.is_generated || generated.insert(source.targets).second) {
      counted.push_back(source.targets);
    }
  }
  const Width width(counted);
  const bool has_general_code = !has_only_special_sources(counted);

  std::vector<DeclaredGroup> groups;
  for (const CompiledSource& source : sources) {
    groups.push_back(
        {.name = uses[source.path] == 1 ? source.path : fmt::format("{} ({})", source.path, source.binary),
         .module = source.binary,
         .role = has_general_code && width.is_wide(source.targets) ? GroupRole::wide : GroupRole::specialised,
         .targets = source.targets,
         .flags = source.flags,
         .binary_kind = source.binary_kind,
         .is_generated = source.is_generated});
  }
  return groups;
}

DeclaredBuild traced_build(const Facts& facts, const TraceRequest& request,
                           std::vector<DeclaredGroup> sources, const Promise& named, bool is_refused) {
  DeclaredBuild traced{.variant_name = request.variant_name,
                       .platform = request.platform,
                       .label = request.label,
                       .cuda = request.cuda,
                       .groups = std::move(sources),
                       .is_traced = true};
  traced.build = build_of(facts, traced);
  TracedBuildJudge judged(facts, request, traced);
  if (is_refused) {
    traced.build.doubt = "nvcc refuses the build, so there is nothing to run";
  } else {
    judged.check(named);
  }
  judged.check_require();
  set_build(traced.findings, traced.subject());
  return traced;
}

Targets general_targets(const Facts& facts, const DeclaredBuild& traced) {
  const Targets fallback = default_targets(facts.toolkit(traced.cuda));
  Targets targets;
  for (const DeclaredGroup& source : traced.groups) {
    if (source.role == GroupRole::wide && source.targets != fallback) {
      append(targets, source.targets);
    }
  }
  normalize(targets);
  return targets.empty() ? fallback : targets;
}

}  // namespace cuarch
