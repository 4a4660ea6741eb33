#include "install/releases.h"

#include <fmt/core.h>

#include "coverage/gate.h"
#include "coverage/width.h"

namespace cuarch::install {
namespace {

using Evidence = TriedRelease::Evidence;

// If this many of the newest wheels can't be judged, the package is taken to be of that kind.
constexpr size_t kMostUnjudged = 3;

bool all_pass(const Verdicts& verdicts) { return std::ranges::all_of(verdicts, &Verdict::passes); }

// A machine is ruled out only if no library's start runs there, and some of that code is not specialised.
std::optional<Verdicts> ruled_out_by(const Facts& facts, const std::vector<Build>& samples,
                                     const Rigs& rigs) {
  std::vector<Verdicts> each;
  bool has_plain_code = false;
  for (const Build& sample : samples) {
    each.push_back(judge(facts, sample, rigs));
    for (const Unit& unit : sample.units) {
      has_plain_code = has_plain_code || has_plain_target(unit.targets());
    }
  }
  Verdicts verdicts = best_of(each);
  const bool is_ruled_out = has_plain_code && std::ranges::count(verdicts, Answer::no, &Verdict::answer) > 0;
  return is_ruled_out ? std::optional(std::move(verdicts)) : std::nullopt;
}

class ReleaseSearch {
 public:
  ReleaseSearch(const Facts& facts, const Promise& promise, const Setting& setting)
      : facts_(facts), promise_(promise), setting_(setting) {}

  ReleaseChoice run(const std::string& requirement, bool may_sample) {
    const Downloads releases = list_releases(facts_, requirement, setting_);
    choice_ = {
        .name = releases.packages.front().name, .python = releases.python, .findings = releases.findings};
    size_t wheels = 0;
    for (const Download& release : releases.packages) {
      choice_.tried.push_back(release.is_wheel ? try_wheel(release, may_sample)
                                               : TriedRelease{release.version, Evidence::source_only});
      wheels += release.is_wheel ? 1 : 0;
      if (choice_.is_found || (wheels == kMostUnjudged && !has_judged_)) {
        break;
      }
    }
    note_doubts();
    if (!choice_.is_found) {
      choice_.findings.push_back(has_judged_ ? nothing_fits() : nothing_to_judge(wheels));
    }
    return std::move(choice_);
  }

 private:
  Summary read(const Download& release, bool may_sample) {
    Downloads downloads = read_release(facts_, release, setting_, may_sample);
    choice_.fetched += downloads.fetched;
    return std::move(downloads.packages.front().summary);
  }

  TriedRelease try_wheel(const Download& release, bool may_sample) {
    Summary summary = read(release, may_sample);
    if (summary.samples) {
      if (const auto verdicts = ruled_out_by(facts_, *summary.samples, promise_.required)) {
        has_judged_ = true;
        return {.version = release.version, .evidence = Evidence::sample, .verdicts = *verdicts};
      }
      summary = read(release, /*may_sample=*/false);
    }
    const Use* use = summary.use_beside(std::nullopt);
    if (use == nullptr) {
      return {.version = release.version, .evidence = Evidence::no_gpu_code};
    }
    std::vector<audit::PackageBuild> package = {use->package};
    package.front().report.name = release.name;
    package.front().report.version = release.version;
    const Verdicts verdicts = judge(facts_, use->package.build, promise_.required);
    if (!use->package.build.doubt.empty()) {
      in_doubt_.push_back(package.front());
    } else {
      has_judged_ = true;
      choice_.is_found = all_pass(verdicts);
    }
    if (choice_.is_found) {
      append(choice_.findings, audit::package_findings(facts_, package, promise_, ""));
    }
    return {.version = release.version, .verdicts = verdicts};
  }

  void note_doubts() {
    for (audit::PackageBuild& package : in_doubt_) {
      package.report.is_optional = true;
    }
    append(choice_.findings, audit::doubt_findings(in_doubt_, promise_));
  }

  Finding nothing_to_judge(size_t wheels) const {
    std::string why =
        fmt::format("it has only source archives for Python {} on {}", choice_.python, setting_.platform);
    if (wheels > 0) {
      why = fmt::format("there are no kernels to judge in its newest {}", count_of(wheels, "wheel"));
    }
    return {
        .code = Code::no_device_code,
        .severity = Severity::error,
        .message = fmt::format("cuarch can't tell which release of `{}` runs there: {}", choice_.name, why),
        .hint = "if its kernels are in another package, name that; or install it, and " +
                audit::hint_to_run(promise_)};
  }

  // The driver that would let in the newest release, if any would.
  std::optional<std::string> advice_to_upgrade() const {
    for (const TriedRelease& release : choice_.tried) {
      std::optional<DriverFloor> floor;
      Strings machines;
      const auto is_mendable = [&](const Verdict& verdict) {
        if (verdict.passes() || verdict.blocked.empty() || !verdict.floor) {
          return verdict.passes();
        }
        raise_floor(floor, verdict.floor);
        machines.push_back(audit::machine_name(verdict.rig));
        return true;
      };
      if (std::ranges::all_of(release.verdicts, is_mendable) && floor) {
        return fmt::format("upgrade the driver of {} to {}, for `{}=={}`", join_and(machines), floor->str(),
                           choice_.name, release.version);
      }
    }
    return std::nullopt;
  }

  std::string newest_for_each_machine() const {
    Strings each;
    for (size_t index = 0; index < promise_.required.size(); ++index) {
      const auto runs = std::ranges::find_if(choice_.tried, [&](const TriedRelease& release) {
        return !release.verdicts.empty() && release.verdicts[index].passes();
      });
      each.push_back(fmt::format("{} for {}",
                                 runs == choice_.tried.end() ? "a build from source" : runs->version,
                                 audit::machine_name(promise_.required[index])));
    }
    return "try " + join_and(each);
  }

  Finding nothing_fits() const {
    Strings machines;
    for (const Rig& rig : promise_.required) {
      machines.push_back(audit::machine_name(rig));
    }
    const std::optional<std::string> upgrade = advice_to_upgrade();
    return {.code = upgrade ? Code::driver_too_old : Code::no_kernel_image,
            .severity = Severity::error,
            .message = fmt::format("no release of `{}` for Python {} was found to run on {}{}", choice_.name,
                                   choice_.python, machines.size() > 1 ? "all of " : "", join_and(machines)),
            .hint = upgrade.value_or(newest_for_each_machine()),
            .subject = {.gpus = strs(gpus_of(promise_.required))}};
  }

  const Facts& facts_;
  const Promise& promise_;
  const Setting& setting_;
  ReleaseChoice choice_;
  std::vector<audit::PackageBuild> in_doubt_;
  bool has_judged_ = false;
};

}  // namespace

ReleaseChoice choose_release(const Facts& facts, const std::string& requirement, const Promise& promise,
                             const Setting& setting, bool may_sample) {
  if (Findings faults = machine_findings(facts, promise.required); !faults.empty()) {
    return {.name = requirement, .findings = std::move(faults)};
  }
  return ReleaseSearch(facts, promise, setting).run(requirement, may_sample);
}

}  // namespace cuarch::install
