// The message and the hint of each breach.

#include <fmt/core.h>

#include <algorithm>

#include "coverage/gate.h"
#include "cuda/gpu_drivers.h"

namespace cuarch {
namespace {

struct Words {
  std::string message;
  std::string hint;
};

class BreachWords {
 public:
  BreachWords(const Facts& facts, const Breach& breach, const Telling& telling)
      : facts_(facts),
        breach_(breach),
        telling_(telling),
        name_(telling.name),
        rig_(breach.rigs.front()),
        gpu_(facts.describe(gpus_of(breach.rigs))) {}

  Words run() const {
    using enum Breach::Cause;
    switch (breach_.cause) {
      case driver_too_new:
        return on_dropped_gpu();
      case driver_before_gpu:
        return on_unknown_gpu();
      case floor:
        return on_floor();
      case jit_setting:
        return on_jit_setting();
      case no_driver_fits:
        return on_no_driver();
      case no_code:
        return on_no_code();
      case stubs:
        return {fmt::format("on {}, {} has only stubs for {}, which launch and compute nothing", gpu_, name_,
                            some_names(breach_.parts)),
                remedy_or(build_for_it() +
                          "; if it has that, the kernels need another target, often an `a` one")};
      case gap:
        return {fmt::format("{} runs on {} without {}", name_, gpu_, some_names(breach_.parts, 4)),
                remedy_or("that is fine if those kernels are never launched there")};
      case unknown:
        break;
    }
    return on_unknown();
  }

 private:
  std::string remedy_or(const std::string& usual) const {
    return telling_.remedy.empty() ? usual : telling_.remedy;
  }

  std::string build_for_it() const {
    std::string hint = fmt::format("use a build with {} in its arch list", rig_.gpu.str());
    const Toolkit* first = facts_.first_toolkit(rig_.gpu);
    if (first != nullptr && first != &facts_.toolkits().front()) {
      hint += fmt::format(", which takes CUDA {} or newer", first->version.str());
    }
    return hint;
  }

  Words on_dropped_gpu() const {
    const std::string last = last_driver(facts_, {rig_.gpu})->str();
    return {fmt::format("the driver {} no longer knows {}, so nothing runs there: {} is its last branch",
                        rig_.driver->str(), rig_.describe(facts_), last),
            fmt::format("install a driver of the {} branch", last)};
  }

  Words on_unknown_gpu() const {
    const DriverFloor first = *gpu_floor(facts_, rig_.gpu);
    return {fmt::format("the driver {} does not know {}, so nothing runs there: that takes driver {}",
                        rig_.driver->str(), rig_.describe(facts_), first.str()),
            "upgrade the driver to " + drivers_to_install(facts_, first, {rig_.gpu}).value_or(first.str())};
  }

  // Why the code has that floor, and how to get code without it.
  Words floor_cause() const {
    const DriverFloor& floor = *breach_.floor;
    const std::string targets = some_of(strs(breach_.targets));
    switch (floor.cause) {
      case DriverFloor::Cause::compression:
        return {fmt::format("its {} is compressed with zstd, which drivers read from CUDA {} on", targets,
                            floor.cuda.str()),
                "build with `--compress-mode=speed` or `none`"};
      case DriverFloor::Cause::concat:
        return {
            fmt::format("its {} is packed by `nvcc --concat`, which drivers presumably read from CUDA {} on",
                        targets, floor.cuda.str()),
            "build without `--concat`"};
      case DriverFloor::Cause::ptx:
        return {fmt::format(
                    "that code is not ready for the GPU, so the driver must compile it, and it is {} ({})",
                    floor.reason(), targets),
                "use a build with that GPU in its arch list, the list of GPUs that it is compiled for"};
      default:
        return {fmt::format("it was built with CUDA {}", floor.cuda.major),
                "use a build for an older CUDA major version"};
    }
  }

  Words on_floor() const {
    const Rigs& rigs = breach_.rigs;
    const Gpus gpus = gpus_of(rigs);
    const auto [why, other_way] = floor_cause();
    // The GPUs may be those of several machines, which need not get one driver.
    std::string hint =
        upgrade_or(facts_, *breach_.floor, gpus.size() == 1 ? gpus : Gpus{}, remedy_or(other_way));
    if (const auto last = last_driver(facts_, gpus); last && gpus.size() > 1) {
      hint += fmt::format("; no driver after the {} branch knows {}", last->str(), facts_.describe(rig_.gpu));
    }
    const bool are_listed = rigs.size() <= 2 || !rig_.name.empty() || !rig_.own_driver.empty();
    const std::string where =
        are_listed ? describe(facts_, rigs) : gpu_ranges(rigs, rigs_of(likely_gpus(facts_, gpus, {})));
    return {
        fmt::format("on {}, driver {} is too old for {}{}: {}. That takes driver {}", where,
                    rig_.driver->str(), some_names(breach_.parts), whose_parts(), why, breach_.floor->str()),
        hint};
  }

  // Nothing for a lone file, which is its own part.
  std::string whose_parts() const { return contains(name_, breach_.parts.front()) ? "" : " of " + name_; }

  Words on_jit_setting() const {
    const JitSettings& jit = rig_.driver->jit();
    Strings ignored;
    if (jit.is_forced) {
      ignored.emplace_back("cubins");
    }
    if (jit.is_disabled) {
      ignored.emplace_back("PTX");
    }
    const std::string variables = join_and(jit.variables());
    return {fmt::format("with {} set, the driver ignores {}, so code of {} doesn't load on {}", variables,
                        join_and(ignored), name_, gpu_),
            "unset " + variables};
  }

  Words on_no_driver() const {
    const Version last = last_driver(facts_, {rig_.gpu}).value_or(Version{});
    std::string hint = "use a build for an older CUDA version";
    for (const Toolkit& toolkit : facts_.toolkits()) {
      const std::optional<Version>& shipped = toolkit.driver.on_linux;
      if (shipped && (*shipped)[0] <= last[0] && facts_.spell(toolkit, rig_.gpu)) {
        hint = fmt::format("use a build with {} in its arch list, or one for CUDA {} or older",
                           rig_.gpu.str(), toolkit.version.str());
      }
    }
    return {fmt::format("{} can't run on {}: its code for that GPU needs a driver from after {}, the last "
                        "branch that knows the GPU",
                        name_, gpu_, last.str()),
            hint};
  }

  Words on_no_code() const {
    const std::string hint = remedy_or(build_for_it());
    if (!telling_.why.empty()) {
      return {fmt::format("{} won't run on {}: {}", name_, gpu_, telling_.why), hint};
    }
    if (!breach_.verdict.something_loads && breach_.verdict.stubs.empty()) {
      const Targets& targets = breach_.targets;
      return {fmt::format("{} has nothing for {}: it has {}", name_, gpu_,
                          targets.empty() ? "no code that a GPU can load" : join_and(strs(targets))),
              hint};
    }
    const std::string missing = breach_.parts.empty() ? "" : ". Missing: " + some_names(breach_.parts);
    return {fmt::format(
                "{} doesn't run on {}: some of its code loads there, and most of what every user needs does "
                "not{}",
                name_, gpu_, missing),
            hint};
  }

  Words on_unknown() const {
    const std::string& doubt = breach_.verdict.doubt;
    return {breach_.verdict.something_loads
                ? fmt::format("cuarch can't tell whether {} runs on {}: {}", name_, gpu_, doubt)
                : fmt::format("{} has nothing that is known to run on {}: {}", name_, gpu_, doubt),
            remedy_or("try it on that GPU; where the code is newer than cuarch, a newer cuarch may tell")};
  }

  const Facts& facts_;
  const Breach& breach_;
  const Telling& telling_;
  const std::string& name_;
  const Rig& rig_;
  std::string gpu_;
};

}  // namespace

Finding finding_of(const Facts& facts, const Breach& breach, const Telling& telling) {
  auto [message, hint] = BreachWords(facts, breach, telling).run();
  return {.code = breach.code(),
          .severity = breach.severity,
          .message = std::move(message),
          .hint = std::move(hint),
          .where = telling.where,
          .subject = {.gpus = strs(gpus_of(breach.rigs))},
          // A machine's own fault is found again with every build, and is told once.
          .cause = breach.is_about_machine() ? breach.rigs.front().str() : ""};
}

std::string upgrade_or(const Facts& facts, const DriverFloor& floor, const Gpus& gpus,
                       const std::string& other_way) {
  if (const auto drivers = drivers_to_install(facts, floor, gpus)) {
    return fmt::format("upgrade the driver to {}, or {}", *drivers, other_way);
  }
  return fmt::format("no driver that is new enough knows {}{}, so {}", gpus.size() > 1 ? "all of " : "",
                     facts.describe(gpus), other_way);
}

std::string gpu_ranges(const Rigs& some, const Rigs& all) {
  const auto has = [&](size_t index) {
    return index < all.size() && std::ranges::count(some, all[index]) > 0;
  };
  Strings runs;
  for (size_t first = 0; first < all.size(); ++first) {
    if (!has(first)) {
      continue;
    }
    size_t last = first;
    while (has(last + 1)) {
      ++last;
    }
    std::string run = all[first].str();
    if (last > first) {
      run += (last == first + 1 ? ", " : " to ") + all[last].str();
    }
    runs.push_back(run);
    first = last;
  }
  return join(runs, ", ");
}

}  // namespace cuarch
