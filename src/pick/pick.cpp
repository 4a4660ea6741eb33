#include "pick/pick.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "coverage/gate.h"
#include "cuda/gpu_drivers.h"
#include "pick/torch_builds.h"

namespace cuarch {
namespace {

template <class Predicate>
Gpus gpus_where(const Offer& offer, Predicate holds) {
  Gpus gpus;
  for (const Verdict& verdict : offer.verdicts) {
    if (holds(verdict)) {
      gpus.push_back(verdict.gpu());
    }
  }
  sort_unique(gpus);
  return gpus;
}

Gpus gpus_by_ptx(const Offer& offer) {
  return gpus_where(offer, [](const Verdict& verdict) { return verdict.uses_ptx; });
}

auto merit(const Offer& offer, const Machine& machine) {
  Answer worst = Answer::yes;
  for (const Verdict& verdict : offer.verdicts) {
    worst = std::min(worst, verdict.answer);
  }
  int lacking = 0;
  for (const Strings& groups : offer.lacking) {
    lacking += static_cast<int>(groups.size());
  }
  const bool in_full = std::ranges::all_of(offer.verdicts, [&](const Verdict& verdict) {
    return !verdict.rig.driver || verdict.rig.driver->cuda(machine.os()) >= offer.cuda;
  });
  return std::tuple(worst, -lacking, offer.unknown_to_nvrtc.empty(), offer.doubt.empty(),
                    gpus_by_ptx(offer).empty(), offer.is_default, offer.cuda.major, in_full, offer.cuda);
}

// What the best offer does without on one GPU, if another offer has it there or it leaves a gap.
Findings missing_groups(const Facts& facts, const Offers& offers, const Offer& best, size_t column) {
  const Verdict& verdict = best.verdicts[column];
  Finding finding{.code = Code::partial_coverage,
                  .severity = Severity::warning,
                  .hint = "that is fine if those kernels are never launched there"};
  Strings missing = verdict.missing;
  for (const Offer& other : offers) {
    Strings lost = best.lacking[column];
    std::erase_if(
        lost, [&](const std::string& group) { return std::ranges::count(other.lacking[column], group) > 0; });
    if (!lost.empty() && other.verdicts[column].has_code()) {
      const std::string problem = objection(facts, other);
      finding.hint = fmt::format("`{}` has {}{}", other.name, missing.empty() ? "that" : join_names(lost),
                                 problem.empty() ? "" : ", but " + problem);
      append(missing, lost);
      break;
    }
  }
  if (missing.empty()) {
    return {};
  }
  remove_repeats(missing);
  finding.message =
      fmt::format("`{}` lacks {} on {}", best.name, join_names(missing), verdict.rig.describe(facts));
  return {finding};
}

Finding nvrtc_finding(const Facts& facts, const Offers& offers, const Offer& best) {
  CudaVersion first;
  for (const Gpu gpu : best.unknown_to_nvrtc) {
    first = std::max(first, facts.first_toolkit(gpu)->version);
  }
  std::string hint = fmt::format("use a PyTorch that is built with CUDA {} or newer", first.str());
  for (const Offer& other : offers) {
    if (other.unknown_to_nvrtc.empty() && other.has_code() && !other.fits()) {
      hint = fmt::format("that of `{}` does, but it {}", other.name, objection(facts, other));
      break;
    }
  }
  return {
      .code = Code::toolkit_too_old,
      .severity = Severity::warning,
      .message = fmt::format("the operators that PyTorch compiles at run time fail with `{}`: the NVRTC of "
                             "CUDA {} does not know {}",
                             best.name, best.cuda.str(), facts.describe(best.unknown_to_nvrtc)),
      .hint = hint};
}

Findings caveats(const Facts& facts, const Offers& offers, const Offer& best, const Machine& machine) {
  Findings findings;
  Strings doubts = {best.doubt};
  for (size_t column = 0; column < best.verdicts.size(); ++column) {
    append(findings, missing_groups(facts, offers, best, column));
    doubts.push_back(best.verdicts[column].doubt);
  }
  if (!best.unknown_to_nvrtc.empty()) {
    findings.push_back(nvrtc_finding(facts, offers, best));
  }
  if (const Gpus jit = gpus_by_ptx(best); !jit.empty()) {
    findings.push_back(
        {.code = Code::ptx_only,
         .severity = Severity::warning,
         .message = fmt::format("on {}, the driver has to compile some or all of `{}` (PTX) at first use",
                                facts.describe(jit), best.name),
         .hint = "expect a slow first start"});
  }
  remove_repeats(doubts);
  std::erase(doubts, "");
  for (const std::string& doubt : doubts) {
    findings.push_back({.code = Code::not_verified,
                        .severity = Severity::warning,
                        .message = doubt,
                        .hint = "after installing it, run `cuarch doctor`, which reads the binaries"});
  }
  if (best.install.index.starts_with(kUnknownIndex)) {
    findings.push_back(
        {.code = Code::not_verified,
         .severity = Severity::note,
         .message = "the manifest does not say where its variants are published",
         .hint = fmt::format("put that address in place of {}, or set `index-url` under [release]",
                             kUnknownIndex)});
  }
  if (best.install.package == kUnknownPackage) {
    findings.push_back({.code = Code::not_verified,
                        .severity = Severity::note,
                        .message = "the manifest does not say what its package is called",
                        .hint = fmt::format("put that name in place of {}, or set `package` under [release]",
                                            kUnknownPackage)});
  }
  if (!machine.driver && !machine.is_fleet() && best.floor()) {
    const auto drivers = drivers_to_install(facts, *best.floor(), machine.gpus);
    findings.push_back({.code = Code::not_verified,
                        .severity = Severity::warning,
                        .message = fmt::format("no driver was found or given; `{}` needs {}", best.name,
                                               drivers.value_or("one that has dropped one of these GPUs")),
                        .hint = "give the driver that it will run on, with `--driver`"});
  }
  return findings;
}

// "`cu126` for 6.1 (P40) and `cu128` for 12.0 (RTX 5090)", if some offer has each GPU.
std::string split_by_gpu(const Facts& facts, const Offers& offers, const Machine& machine) {
  Strings parts;
  for (size_t column = 0; column < machine.rigs().size(); ++column) {
    Offers alone = offers;
    for (Offer& offer : alone) {
      offer.verdicts = {offer.verdicts[column]};
      offer.lacking = {offer.lacking[column]};
    }
    if (const Offer* best = best_offer(alone, machine)) {
      parts.push_back(fmt::format("`{}` for {}", best->name, machine.rigs()[column].describe(facts)));
    }
  }
  return join_and(parts);
}

std::string build_it_yourself(const Facts& facts, const Gpus& gpus) {
  std::vector<CudaVersion> able;
  for (const Toolkit& toolkit : facts.toolkits()) {
    const auto builds = [&](Gpu gpu) { return facts.spell(toolkit, gpu).has_value(); };
    if (std::ranges::all_of(gpus, builds)) {
      able.push_back(toolkit.version);
    }
  }
  if (able.empty()) {
    return fmt::format("no toolkit from {} on builds that", facts.toolkits().front().version.str());
  }
  const bool open_ended = able.back() == facts.toolkits().back().version;
  return fmt::format("build it from source for the arch list `{}`, with CUDA {} {}", join(strs(gpus), " "),
                     able.front().str(), open_ended ? "or newer" : "to " + able.back().str());
}

// The drivers with which an offer would fit. A fleet needs them only where its driver is too old.
std::optional<std::string> upgrade_for(const Facts& facts, const Offer& offer, const Machine& machine) {
  Rigs blocked;
  std::optional<DriverFloor> floor;
  for (const Verdict& verdict : offer.verdicts) {
    if (!verdict.blocked.empty()) {
      blocked.push_back(verdict.rig);
      raise_floor(floor, verdict.floor);
    }
  }
  if (!floor) {
    return std::nullopt;
  }
  if (!machine.is_fleet()) {
    return drivers_to_install(facts, *offer.floor(), machine.gpus);
  }
  const std::optional<std::string> drivers = drivers_to_install(facts, *floor, gpus_of(blocked));
  return drivers ? std::optional(fmt::format("{} on {}", *drivers, describe(facts, blocked))) : std::nullopt;
}

Finding nothing_fits(const Facts& facts, const Offers& offers, const Machine& machine) {
  // The offer that the smallest upgrade of the driver would make fit.
  const Offer* nearest = nullptr;
  for (const Offer& offer : offers) {
    const bool can_upgrade = offer.has_code() && upgrade_for(facts, offer, machine);
    if (can_upgrade && (nearest == nullptr || nearest->floor()->is_above(*offer.floor()))) {
      nearest = &offer;
    }
  }
  const bool is_torch = offers.front().install.package.empty() && !offers.front().install.torch.empty();
  const std::string other_torch =
      is_torch ? torch_advice(facts, machine, {.version = offers.front().install.torch}) : "";
  Strings ways;
  if (nearest != nullptr) {
    ways = {fmt::format("upgrade the driver to {}, and `{}` fits", *upgrade_for(facts, *nearest, machine),
                        nearest->name)};
  }
  if (!other_torch.empty()) {
    // A Jetson's driver changes only with its whole system.
    ways.insert(is_jetson(facts, machine) ? ways.begin() : ways.end(), other_torch);
  }
  if (const std::string split = machine.rigs().size() > 1 ? split_by_gpu(facts, offers, machine) : "";
      !split.empty()) {
    ways.push_back((machine.is_fleet()
                        ? "install a build for each: "
                        : "use one kind of GPU at a time, chosen with CUDA_VISIBLE_DEVICES: ") +
                   split);
  }
  if (nearest == nullptr) {
    ways.push_back(build_it_yourself(facts, machine.gpus));
  }
  const std::string gpus = (machine.rigs().size() > 1 ? "all of " : "") + describe(facts, machine.rigs());
  if (nearest == nullptr) {
    return {.code = Code::no_kernel_image,
            .severity = Severity::error,
            .message = "no build serves " + gpus,
            .hint = join(ways, "\nor ")};
  }
  return {.code = Code::driver_too_old,
          .severity = Severity::error,
          .message = fmt::format("no build serves {} on {}", gpus,
                                 machine.driver ? "the driver " + machine.driver->str() : "their drivers"),
          .hint = join(ways, "\nor ")};
}

}  // namespace

bool is_jetson(const Facts& facts, const Machine& machine) {
  return std::ranges::any_of(machine.gpus, [&](Gpu gpu) { return facts.is_tegra(gpu); });
}

std::string jetpack_advice(const std::string& package) {
  return fmt::format(
      "install the build of {} for your JetPack version (NVIDIA's Jetson AI Lab keeps an index for each, "
      "under https://pypi.jetson-ai-lab.io)",
      package);
}

void Offer::judge_on(const Facts& facts, Build judged, const Machine& machine) {
  build = std::move(judged);
  verdicts = judge(facts, build, machine.rigs());
  for (const Rig& rig : machine.rigs()) {
    const Gpu gpu = rig.gpu;
    Strings& groups = lacking.emplace_back();
    for (const Unit& unit : build.units) {
      const bool is_wanted = unit.range.contains(gpu) && !is_replaced(facts, build, unit, gpu);
      const Load load = load_unit(facts, unit, gpu, rig.driver);
      const bool is_lacking = load.status == Status::none && load.obstacle != Obstacle::driver_too_new;
      // Only a manifest's units are groups.
      if (build.basis == Basis::declared && is_wanted && is_lacking) {
        groups.push_back(unit.name);
      }
    }
  }
}

bool Offer::has_code() const { return std::ranges::all_of(verdicts, &Verdict::has_code); }

std::optional<DriverFloor> Offer::floor() const {
  std::optional<DriverFloor> result;
  for (const Verdict& verdict : verdicts) {
    raise_floor(result, verdict.floor);
  }
  return result;
}

bool Offer::fits() const { return std::ranges::all_of(verdicts, &Verdict::passes); }

const Offer* best_offer(const Offers& offers, const Machine& machine) {
  const Offer* best = nullptr;
  for (const Offer& offer : offers) {
    if (offer.fits() && (best == nullptr || merit(offer, machine) > merit(*best, machine))) {
      best = &offer;
    }
  }
  return best;
}

std::string objection(const Facts& facts, const Offer& offer) {
  const auto failed = std::ranges::find_if_not(offer.verdicts, &Verdict::passes);
  if (failed == offer.verdicts.end()) {
    return "";
  }
  if (failed->obstacle == Obstacle::no_driver_fits) {
    return fmt::format("needs a driver that no longer knows {}", facts.describe(failed->gpu()));
  }
  if (!offer.has_code()) {
    const Gpus gpus = gpus_where(offer, [](const Verdict& verdict) { return !verdict.has_code(); });
    const std::string whose = offer.blocker.empty() ? "" : fmt::format("needs {}, which ", offer.blocker);
    return fmt::format("{}has no code for {}", whose, facts.describe(gpus));
  }
  if (failed->obstacle == Obstacle::driver_too_new) {
    return fmt::format("needs a driver that still knows {}", facts.describe(failed->gpu()));
  }
  if (failed->blocked.empty()) {
    return fmt::format("is not known to run on {}", facts.describe(failed->gpu()));
  }
  return "needs driver " + offer.floor()->str();
}

Findings review_offers(const Facts& facts, const Offers& offers, const Machine& machine) {
  if (machine.gpus.empty()) {
    return {{.code = Code::no_gpu_visible,
             .severity = Severity::error,
             .message = "no GPU is visible, so there is nothing to choose by",
             .hint =
                 "name the GPU that it will run on, such as `--gpu H100 --driver 570`; `cuarch doctor` shows "
                 "what was found"}};
  }
  if (offers.empty()) {
    return {{.code = Code::variant_not_on_index,
             .severity = Severity::error,
             .message = fmt::format("no CUDA build is known for {}", machine.platform),
             .hint = (is_jetson(facts, machine) ? jetpack_advice("it") : "check `--platform` and `--torch`") +
                     ", or " + build_it_yourself(facts, machine.gpus)}};
  }
  Findings dropped = machine_findings(facts, machine.rigs());
  std::erase_if(dropped, [](const Finding& finding) { return finding.code != Code::driver_too_new; });
  if (!dropped.empty()) {
    return dropped;
  }
  const Offer* best = best_offer(offers, machine);
  return best != nullptr ? caveats(facts, offers, *best, machine)
                         : Findings{nothing_fits(facts, offers, machine)};
}

}  // namespace cuarch
