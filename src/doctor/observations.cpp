#include "doctor/observations.h"

#include <algorithm>
#include <array>

namespace cuarch {

std::string_view name_of(System system) {
  static constexpr std::array kNames = {"linux", "arm", "jetson", "wsl", "windows", "rocm"};
  return kNames.at(static_cast<size_t>(system));
}

void Observations::add_environment(std::optional<PythonEnv> environment) {
  has_files = environment.has_value();
  python = std::move(environment).value_or(PythonEnv());
}

void Observations::settle(const Facts& facts) {
  if (machine.driver && machine.gpus.size() == 1) {
    machine.driver = machine.driver->on(machine.gpus.front());
  }
  const auto is_arm_only = [&](Gpu gpu) { return facts.is_arm_only(gpu); };
  // A job may build or probe for both makers' GPUs, and then fail on NVIDIA's.
  const bool has_only_hip = signs.contains("hip") && !signs.contains("cuda-failure");
  const bool has_rocm = has_only_hip || signs.contains("rocm") || contains(torch().version, "+rocm");
  if (has_rocm && machine.gpus.empty() && !machine.driver) {
    system = System::rocm;
  } else if (is_jetson(facts, machine) || (signs.contains("tegra") && machine.gpus.empty())) {
    system = System::jetson;
    machine.platform = "aarch64";
  } else if (signs.contains("aarch64") || machine.platform == "aarch64" ||
             std::ranges::any_of(machine.gpus, is_arm_only)) {
    system = System::arm;
    machine.platform = "aarch64";
  } else if (signs.contains("wsl-kernel")) {
    system = System::wsl;
  } else if (signs.contains("windows-path") && !has_files) {
    system = System::windows;
    machine.platform = "win_amd64";
  }
}

InstalledTorch Observations::torch() const {
  const Distribution* own = python.find("torch");
  if (own == nullptr) {
    return {};
  }
  InstalledTorch installed{.version = own->version, .cuda = own->declared_cuda};
  // A log need not list all that is installed.
  std::erase_if(installed.companions,
                [&](const std::string& name) { return has_files && python.find(name) == nullptr; });
  return installed;
}

std::optional<CudaVersion> Observations::built_with() const {
  for (const std::optional<CudaVersion>& known :
       {is_cuda_given ? cuda : std::nullopt, runtime, torch().cuda}) {
    if (known) {
      return known;
    }
  }
  return cuda;
}

}  // namespace cuarch
