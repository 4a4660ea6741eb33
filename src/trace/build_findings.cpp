#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "cuda/arch_list.h"
#include "cuda/nvcc_options.h"
#include "trace/traced_build.h"

namespace cuarch {
namespace {

using Sources = std::vector<const TracedSource*>;

// "`a.cu` gets", "`a.cu`, `b.cu` and 3 more get"
std::string sources_get(const Sources& sources) {
  Strings paths;
  for (const TracedSource* source : sources) {
    paths.push_back("`" + source->compiled.path + "`");
  }
  remove_repeats(paths);
  return fmt::format("{} {}", some_of(paths, 2), paths.size() == 1 ? "gets" : "get");
}

class BuildFindings {
 public:
  BuildFindings(const Facts& facts, const TracedBuild& build)
      : facts_(facts), build_(build), toolkit_(facts.toolkit(build.setup.cuda())) {
    for (const auto* sources : {&build.sources, &build.hidden_sources}) {
      for (const TracedSource& source : *sources) {
        sources_.push_back(&source);
      }
    }
  }

  Findings run() {
    report_refusals();
    report_missing_targets();
    report_unseen();
    append(findings_, build_.notes);
    return std::move(findings_);
  }

 private:
  std::string cuda() const { return toolkit_.version.str(); }

  // Other platforms of a variant, and other variants of a toolkit, mostly have the same findings.
  std::string cause_of(const std::string& what, const Sources& sources) const {
    return fmt::format("{} {} {} {}", cuda(), what, sources.size(), sources.front()->compiled.path);
  }

  // The nearest toolkit that takes it: a newer one, if there is any.
  std::optional<CudaVersion> toolkit_that_takes(const Refusal& refusal, const Strings& arguments) const {
    std::optional<CudaVersion> older;
    for (const Toolkit& other : facts_.toolkits()) {
      const NvccCommand command = read_nvcc_command(facts_, other, arguments);
      const auto is_accepted = [&](Target target) { return other.accepts(target.arch()); };
      const bool takes = std::ranges::count(command.refusals, refusal) == 0 &&
                         std::ranges::all_of(refusal.targets, is_accepted) &&
                         (!refusal.targets.empty() || command.unsure.empty());
      if (takes && other.version > toolkit_.version) {
        return other.version;
      }
      if (takes && other.version < toolkit_.version) {
        older = other.version;
      }
    }
    return older;
  }

  // Whose doing a refused target is.
  std::string origin_of(Target target) const {
    if (!build_.setup.archs) {
      return "The build chose it, so it has to ask for nvcc's version first";
    }
    const Targets asked = resolve(facts_, parse_arch_list(facts_, *build_.setup.archs), toolkit_);
    if (std::ranges::count(asked, target.arch(), &Target::arch) == 0) {
      return fmt::format("Your list has no {}, so the build added it", target.arch().str());
    }
    return fmt::format("Take {} off the list for this toolkit, or have the build leave it out",
                       target.arch().str());
  }

  std::string refusal_hint(const Refusal& refusal, const std::optional<CudaVersion>& taker) const {
    if (refusal.kind == Refusal::Kind::pair) {
      return fmt::format("nvcc says \"{}\". No toolkit takes the two together", refusal.message);
    }
    if (refusal.kind == Refusal::Kind::usage) {
      return fmt::format(
          "nvcc would stop with \"{}\". Check how the build spells, quotes and joins its flags",
          refusal.message);
    }
    if (!taker) {
      return fmt::format("nvcc says \"{}\", and no toolkit that cuarch knows takes it. {}", refusal.message,
                         refusal.kind == Refusal::Kind::flag
                             ? "A flag for the host compiler goes after `-Xcompiler`"
                             : "Check its spelling, or upgrade cuarch");
    }
    const std::string needs = fmt::format("{} needs CUDA {}{}", refusal.what, taker->str(),
                                          *taker < toolkit_.version ? " or older" : "");
    if (refusal.kind == Refusal::Kind::flag) {
      return needs + ". The build has to ask for nvcc's version before it adds that";
    }
    return needs + ". " + origin_of(refusal.targets.front());
  }

  void report_refusals() {
    std::map<Refusal, Sources> refused;
    for (const TracedSource* source : sources_) {
      for (const Refusal& refusal : source->refusals) {
        refused[refusal].push_back(source);
      }
    }
    for (const TracedSource& step : build_.refused_steps) {
      for (const Refusal& refusal : step.refusals) {
        refused.try_emplace(refusal, Sources{&step});
      }
    }
    for (const auto& [refusal, sources] : refused) {
      const bool is_target = refusal.kind == Refusal::Kind::target;
      const Target target = is_target ? refusal.targets.front() : Target{};
      // A cubin and its PTX are one mistake.
      const auto cubin = refused.find({.what = Target::cubin(target.arch()).str()});
      if (target.is_ptx() && cubin != refused.end() && std::ranges::includes(cubin->second, sources)) {
        continue;
      }
      const std::optional<CudaVersion> taker = refusal.kind == Refusal::Kind::usage
                                                   ? std::nullopt
                                                   : toolkit_that_takes(refusal, sources.front()->arguments);
      const std::string what = refusal.targets.empty() ? "`" + refusal.what + "`" : refusal.what;
      Finding finding{
          .code = taker && *taker < toolkit_.version ? Code::toolkit_too_new : Code::toolkit_too_old,
          .severity = Severity::error,
          .message = fmt::format("CUDA {} refuses {}, which {}", cuda(), what, sources_get(sources)),
          .hint = refusal_hint(refusal, taker),
          .can_be_allowed = false,
          .cause = cause_of(refusal.what, sources)};
      if (is_target) {
        finding.subject.gpus = {facts_.gpu_of(target.sm).str()};
      }
      findings_.push_back(std::move(finding));
    }
  }

  void report_missing_targets() {
    Sources without;
    Sources native;
    for (const TracedSource* source : sources_) {
      if (!source->names_targets && source->problem.empty()) {
        Sources& kind = source->asks_for_native ? native : without;
        kind.push_back(source);
      }
    }
    const std::string fallback = toolkit_.default_target.str() + "+PTX";
    if (!without.empty()) {
      findings_.push_back(
          {.code = Code::source_without_target,
           .severity = Severity::warning,
           .message = fmt::format("with CUDA {}, {} no target at all, so nvcc falls back on its default, {}",
                                  cuda(), sources_get(without), fallback),
           .hint = "the driver then compiles that PTX on every newer GPU, and code for a newer "
                   "`__CUDA_ARCH__` is "
                   "left out; give each source targets, or leave it out of the build",
           .cause = cause_of("default", without)});
    }
    if (!native.empty()) {
      findings_.push_back(
          {.code = Code::source_without_target,
           .severity = Severity::warning,
           .message = fmt::format("with CUDA {}, {} `-arch=native`, which is {} on a machine without a GPU",
                                  cuda(), sources_get(native), fallback),
           .hint =
               "a release must not depend on the machine that builds it: have the build take an arch list",
           .cause = cause_of("native", native)});
    }
  }

  void report_unseen() {
    std::map<std::string, Sources> unsure;
    std::map<std::string, Sources> problems;
    for (const TracedSource* source : sources_) {
      for (const std::string& flag : source->unsure) {
        unsure[flag].push_back(source);
      }
      if (!source->problem.empty()) {
        problems[source->problem].push_back(source);
      }
    }
    for (const auto& [flag, sources] : unsure) {
      add_doubt(Severity::warning, cause_of(flag, sources),
                fmt::format("it is not known whether CUDA {} takes `{}`, which {}", cuda(), flag,
                            sources_get(sources)),
                "cuarch has no record of that; `--compile` tries it on the real toolkit");
    }
    for (const auto& [problem, sources] : problems) {
      add_doubt(Severity::warning, sources.front()->compiled.path,
                fmt::format("which targets {} is not certain: {}", sources_get(sources), problem),
                "audit the built binary to see what it holds");
    }
    const CudaVersion oldest = toolkits_with_measured_options().front();
    if (toolkit_.version < oldest) {
      add_doubt(
          Severity::note, cuda(),
          fmt::format("the flags of CUDA {} were held against the options of {}, the oldest that is measured",
                      cuda(), oldest.str()),
          "its targets are known, but a flag that came in between would pass");
    }
    if (build_.hidden.empty()) {
      return;
    }
    add_doubt(Severity::warning, join(build_.hidden, " "),
              fmt::format("offline, {} {} not downloaded, so any kernels there are unseen",
                          join_names(build_.hidden), build_.hidden.size() == 1 ? "was" : "were"),
              "trace without `--offline` to see them");
  }

  void add_doubt(Severity severity, std::string cause, std::string message, std::string hint) {
    findings_.push_back({.code = Code::not_checked,
                         .severity = severity,
                         .message = std::move(message),
                         .hint = std::move(hint),
                         .cause = std::move(cause)});
  }

  const Facts& facts_;
  const TracedBuild& build_;
  const Toolkit& toolkit_;
  Sources sources_;
  Findings findings_;
};

}  // namespace

Findings build_findings(const Facts& facts, const TracedBuild& build) {
  return BuildFindings(facts, build).run();
}

}  // namespace cuarch
