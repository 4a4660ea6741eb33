#include "doctor/examination.h"

#include <algorithm>

#include "cuda/gpu_drivers.h"
#include "cuda/rules.h"
#include "doctor/machine/wheel_checks.h"
#include "doctor/tables.h"
#include "doctor/toolkit_range.h"
#include "packaging/cuda_tag.h"

namespace cuarch {
namespace {

// A forward-compatibility package may stand in for the driver, so where CUDA works, the driver's number says
// nothing. No such package serves a GeForce.
Machine machine_as_met(const Observations& seen) {
  const auto is_geforce = [](const std::string& name) {
    const Strings words = split(name);
    const bool is_numbered_rtx =
        words.size() > 1 && words[0] == "RTX" && parse_int(words[1]).value_or(0) % 100 >= 50;
    return name.starts_with("GT") || is_numbered_rtx;
  };
  const auto has_geforce = [&](const auto& entry) { return std::ranges::any_of(entry.second, is_geforce); };
  Machine machine = seen.machine;
  if (seen.signs.contains("cuda-works") && std::ranges::none_of(seen.names, has_geforce)) {
    machine.driver.reset();
  }
  return machine;
}

class VersionChecker {
 public:
  VersionChecker(const Facts& facts, const Observations& seen, Examination& result)
      : facts_(facts), seen_(seen), machine_(machine_as_met(seen)), result_(result) {}

  void run() {
    for (const Distribution& package : seen_.python.distributions) {
      check_release(package);
      const bool goes_with_torch = package.name == "torch" || package.declared_cuda == seen_.torch().cuda;
      if (package.declared_cuda && !seen_.has_files && !goes_with_torch) {
        check_built_with(package.name, *package.declared_cuda);
      }
    }
    if (seen_.runtime && seen_.runtime != seen_.torch().cuda) {
      check_built_with("", *seen_.runtime);
    }
    const Gpus unserved = unserved_gpus(facts_, seen_.requested.value_or(Targets()), machine_);
    if (seen_.requested && !unserved.empty()) {
      add({.kind = "arch-list-lacks-gpu", .arch = Arch{unserved.front().sm}});
    }
    check_torch();
    check_toolkit();
  }

  const Machine& machine() const { return machine_; }

 private:
  void add(Cause cause) { result_.causes.push_back(std::move(cause)); }

  // The first GPU on which no cubin of that toolkit runs. Toolkits before CUDA 11 end at 7.5.
  std::optional<Arch> gpu_beyond(CudaVersion cuda) const {
    constexpr Arch kLastBeforeRecord{75};
    const Toolkit* toolkit = facts_.find_toolkit(cuda);
    Targets cubins;
    for (const Arch arch : toolkit != nullptr ? toolkit->accepted : std::vector<Arch>()) {
      cubins.push_back(Target::cubin(arch));
    }
    for (const Gpu gpu : unserved_gpus(facts_, cubins, machine_)) {
      const bool is_before_record = cuda < facts_.toolkits().front().version && gpu.sm > kLastBeforeRecord.sm;
      if (facts_.first_toolkit(gpu) != nullptr && (toolkit != nullptr || is_before_record)) {
        return Arch{gpu.sm};
      }
    }
    return std::nullopt;
  }

  // A driver that is too old for the major version, and that a newer one could replace.
  std::optional<Driver> driver_before(CudaVersion cuda) const {
    const auto floor = major_floor(facts_, cuda.major, seen_.os());
    for (const Rig& rig : machine_.gpus.empty() ? Rigs{{.driver = machine_.driver}} : machine_.rigs()) {
      const Gpus gpus = machine_.is_fleet() ? Gpus{rig.gpu} : machine_.gpus;
      if (floor && floor->rules_out(rig.driver) && drivers_to_install(facts_, *floor, gpus)) {
        return rig.driver;
      }
    }
    return std::nullopt;
  }

  void check_built_with(const std::string& package, CudaVersion cuda) {
    if (const std::optional<Arch> gpu = gpu_beyond(cuda)) {
      add({.kind = "built-without-gpu", .package = package, .arch = gpu, .found = cuda});
    } else if (driver_before(cuda)) {
      add({.kind = "built-beyond-driver", .package = package, .needs = cuda});
    }
  }

  void check_release(const Distribution& package) {
    const std::optional<Version> version = major_and_minor(package.version);
    for (const Gpu gpu : version ? machine_.gpus : Gpus()) {
      const auto range = ReleaseRange::of(package.name, gpu);
      if (range && (range->is_first ? *version < range->limit : *version > range->limit)) {
        add({.kind = "release-without-gpu",
             .package = package.name,
             .arch = Arch{gpu.sm},
             .details = {{"version", package.version}, {"title", range->title}}});
      }
    }
  }

  // Where PyTorch's binaries gave no verdict, what is known of its version has to do.
  void check_torch() {
    const InstalledTorch torch = seen_.torch();
    const auto was_audited = [](const audit::PackageReport& package) {
      return package.name.ends_with("torch") && !package.verdicts.empty();
    };
    if (!torch.cuda) {
      const bool is_certain =
          seen_.has_files || torch.version.ends_with("+cpu") || seen_.signs.contains("cpu-torch");
      if (!torch.version.empty() && is_certain && !machine_.gpus.empty()) {
        add({.kind = "torch-without-cuda", .package = "torch"});
      }
      return;
    }
    const Causes of_build = check_torch_build(torch);
    if (std::ranges::any_of(result_.environment.packages, was_audited)) {
      return;
    }
    if (const std::optional<Driver> driver = driver_before(*torch.cuda)) {
      add({.kind = "torch-beyond-driver",
           .package = "torch",
           .needs = torch.cuda,
           .details = {{"its-driver", driver->str()}}});
    } else {
      append(result_.causes, of_build);
    }
  }

  Causes check_torch_build(const InstalledTorch& torch) {
    // conda, NVIDIA's images and JetPack have builds of their own, for other GPUs.
    const bool is_released = cuda_tag_in(torch.version) && seen_.system != System::jetson;
    const TorchFacts known(facts_);
    const TorchRelease* release = known.find(torch.version);
    const Offers offers =
        release != nullptr ? torch_offers(facts_, *release, torch.version, machine_) : Offers();
    const auto offer = std::ranges::find(offers, *torch.cuda, &Offer::cuda);
    const std::optional<Arch> beyond = gpu_beyond(*torch.cuda);
    if (offer == offers.end() || (seen_.system == System::jetson && !cuda_tag_in(torch.version))) {
      return beyond ? Causes{{.kind = "built-without-gpu",
                              .package = "torch",
                              .arch = beyond,
                              .found = torch.cuda}}
                    : Causes();
    }
    if (is_released && offer->doubt.empty()) {
      result_.torch_verdicts = offer->verdicts;
    }
    if (seen_.system == System::windows && !beyond) {
      return offer->has_code() ? Causes() : Causes{{.kind = "torch-not-on-record", .package = "torch"}};
    }
    // A machine may have an old card just for its display.
    const bool is_certain = seen_.has_files || (is_released && (beyond || offer->doubt.empty()) &&
                                                std::ranges::none_of(offer->verdicts, &Verdict::has_code));
    for (const Breach& breach : gate(facts_, offer->build, {.required = machine_.rigs()})) {
      if (breach.severity != Severity::error || breach.is_about_machine()) {
        continue;
      }
      const Severity severity = is_certain ? Severity::error : Severity::warning;
      if (seen_.system == System::windows) {
        return {{.kind = "torch-without-gpu", .package = "torch", .arch = beyond, .at_most = severity}};
      }
      return {{.kind = "released-torch-fails", .package = "torch", .at_most = severity, .breach = breach}};
    }
    return {};
  }

  // What is wrong here breaks a build, and not what is installed.
  void check_toolkit() {
    const std::optional<CudaVersion>& cuda = seen_.cuda;
    const std::optional<CudaVersion> of_torch = seen_.torch().cuda;
    if (cuda && of_torch && cuda != of_torch) {
      add({.kind = cuda->major == of_torch->major ? "nvcc-beside-torch" : "nvcc-refused-by-torch",
           .needs = of_torch});
    }
    const Toolkit* toolkit = seen_.toolkit(facts_);
    for (const Gpu gpu : cuda ? machine_.gpus : Gpus()) {
      const auto range = ToolkitRange::of_gpu(facts_, Arch{gpu.sm});
      if (range && (toolkit != nullptr ? !facts_.spell(*toolkit, gpu) : gpu_beyond(*cuda) == Arch{gpu.sm})) {
        add({.kind = "toolkit-without-gpu",
             .arch = Arch{gpu.sm},
             .found = cuda,
             .own_code = range->code_for(cuda)});
      }
    }
    const auto floor = toolkit != nullptr ? major_floor(facts_, cuda->major, seen_.os()) : std::nullopt;
    if (floor && floor->rules_out(machine_.driver)) {
      add({.kind = "toolkit-beyond-driver", .found = cuda});
    } else if (toolkit != nullptr && ptx_floor(facts_, *cuda, seen_.os()).rules_out(machine_.driver)) {
      add({.kind = "toolkit-ptx-beyond-driver", .found = cuda});
    }
  }

  const Facts& facts_;
  const Observations& seen_;
  Machine machine_;
  Examination& result_;
};

}  // namespace

Gpus unserved_gpus(const Facts& facts, const Targets& targets, const Machine& machine) {
  Gpus unserved = machine.gpus;
  std::erase_if(unserved, [&](Gpu gpu) {
    return pick(facts, std::span<const Target>(targets), gpu, std::identity(), machine.driver) != nullptr;
  });
  return unserved;
}

Causes what_fits(const Facts& facts, const Observations& seen, const Examination& examination) {
  const Verdicts& verdicts = examination.torch_verdicts;
  if (!verdicts.empty() && std::ranges::all_of(verdicts, &Verdict::passes)) {
    return {{.kind = "torch-fits"}};
  }
  Cause toolkits{.kind = "toolkits-fit"};
  for (const Toolkit& toolkit : facts.toolkits()) {
    const auto builds = [&](Gpu gpu) { return facts.spell(toolkit, gpu).has_value(); };
    const auto floor = major_floor(facts, toolkit.version.major, seen.os());
    if (std::ranges::all_of(seen.machine.gpus, builds) && !(floor && floor->rules_out(seen.machine.driver))) {
      toolkits.needs = toolkits.needs.value_or(toolkit.version);
      toolkits.found = toolkit.version;
    }
  }
  return {{.kind = "no-gpu-named"}, toolkits};
}

Examination examine(const Facts& facts, const Observations& seen) {
  if (seen.system == System::rocm) {
    return {.causes = {{.kind = "rocm"}}};
  }
  Examination result;
  VersionChecker checker(facts, seen, result);
  result.causes = causes_of(machine_findings(facts, checker.machine().rigs()), "driver-without-gpu");
  std::set<std::string> gpu_packages;
  if (seen.has_files) {
    result.environment = audit_environment(facts, seen);
    append(result.causes, result.environment.causes);
    for (const audit::PackageReport& package : result.environment.packages) {
      gpu_packages.insert(package.name);
    }
  }
  checker.run();
  append(result.causes, companion_causes(facts, seen.python));
  append(result.causes, overwritten_causes(seen.python, gpu_packages));
  append(result.causes, pip_toolkit_causes(seen.python));
  return result;
}

}  // namespace cuarch
