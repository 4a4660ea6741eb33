// The doctor works in three steps, with a type between each two:
//
//   Observations   all that is known: from flags, probes, an environment and a log (this file)
//   Cause          what may be wrong, as a kind and its values (cause.h)
//   Finding        that cause in words, with advice for this system (words.h)
#pragma once

#include <optional>
#include <set>
#include <string>

#include "host/python_env.h"
#include "pick/torch_builds.h"

namespace cuarch {

// Each has its own packages and its own way to get a driver.
enum class System { linux_, arm, jetson, wsl, windows, rocm };

std::string_view name_of(System system);

struct Observations {
  Machine machine;
  std::optional<CudaVersion> cuda;     // the toolkit that builds
  bool is_cuda_given = false;          // it also built what runs, and is not merely installed
  std::optional<CudaVersion> runtime;  // that the failing program says it was built with
  std::optional<Version> cmake;
  std::optional<Version> gcc;
  GpuNames names;
  PythonEnv python;             // the packages in sight: those of an environment, and those that a log lists
  bool has_files = false;       // there is an environment
  bool is_driver_here = false;  // the driver was found on this machine
  std::optional<Targets> requested;  // by the user's arch lists
  Targets compiled;                  // by nvcc's command lines
  std::set<std::string> signs;       // see `sign` in data/messages.toml
  System system = System::linux_;

  void add_environment(std::optional<PythonEnv> environment);
  // Sets the system, and the machine's platform and driver with it, once all else is known.
  void settle(const Facts& facts);

  // Under WSL the driver is that of Windows.
  Os os() const { return system == System::wsl ? Os::windows : machine.os(); }
  // Null if the one that builds is not known, or not on record.
  const Toolkit* toolkit(const Facts& facts) const { return cuda ? facts.find_toolkit(*cuda) : nullptr; }
  InstalledTorch torch() const;
  // The toolkit behind the code that ran, as far as is known.
  std::optional<CudaVersion> built_with() const;
};

}  // namespace cuarch
