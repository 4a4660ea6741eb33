#include "run/stand_in_files.h"

#include <fmt/core.h>

#include <fstream>

#include "base/embedded.h"
#include "base/error.h"
#include "base/process.h"
#include "base/quote.h"
#include "run/protocol.h"

CUARCH_INCLUDE_FILE(preload, "libcuarch_preload.so");
CUARCH_INCLUDE_FILE(redirect, "libcuarch_redirect.so");
CUARCH_INCLUDE_FILE(driver, "libcuda.so.1");
CUARCH_INCLUDE_FILE(nvml, "libnvidia-ml.so.1");
CUARCH_INCLUDE_FILE(smi, "nvidia-smi");

namespace cuarch::run {
namespace {

// Nothing reads the folder yet, so there is no need to wait for the disk.
void put(const fs::path& path, std::string_view content) {
  fs::create_directories(path.parent_path());
  if (!(std::ofstream(path, std::ios::binary) << content << std::flush)) {
    throw InputError(fmt::format("cannot write {}", path.string()),
                     "free some space there, or set TMPDIR to a folder with more");
  }
}

std::string behind(const std::string& variable, const std::string& entry, char separator = ':') {
  const std::optional<std::string> rest = env(variable);
  return fmt::format("{}={}{}", variable, rest ? *rest + separator : "", entry);
}

}  // namespace

Strings install_stand_ins(const fs::path& folder) {
  put(folder / kPreloadName, {preload_begin, preload_end});
  put(folder / "libcuarch_redirect.so", {redirect_begin, redirect_end});
  put(folder / kDriverName, {driver_begin, driver_end});
  put(folder / kNvmlName, {nvml_begin, nvml_end});
  put(folder / kSmiName, {smi_begin, smi_end});
  fs::permissions(folder / kSmiName, fs::perms::owner_all);
  fs::create_symlink(kDriverName, folder / "libcuda.so");
  fs::create_symlink(kNvmlName, folder / "libnvidia-ml.so");
  return {behind("LD_PRELOAD", folder / kPreloadName), behind("LD_AUDIT", folder / "libcuarch_redirect.so"),
          // With an auditor, glibc sets aside thread-local memory before it knows how much is needed.
          behind("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=262144"),
          behind("ASAN_OPTIONS", "verify_asan_link_order=0"), with_first_entry("PATH", folder),
          with_first_entry("LD_LIBRARY_PATH", folder), with_first_entry("LIBRARY_PATH", folder),
          "TRITON_LIBCUDA_PATH=" + folder.string(), "CUDA_VISIBLE_DEVICES", kStepVariable};
}

// As a package that pytest finds by itself. A program that sets its own PYTHONPATH then merely lacks it.
Strings install_plugin(const fs::path& folder) {
  for (const char* name : {"cuarch_pytest.py", "cuarch_comparisons.py", "cuarch_values.py"}) {
    put(folder / name, embedded(name));
  }
  const fs::path record = folder / "cuarch_pytest-0.dist-info";
  put(record / "METADATA", "Metadata-Version: 2.1\nName: cuarch-pytest\nVersion: 0\n");
  put(record / "entry_points.txt", "[pytest11]\ncuarch_pytest = cuarch_pytest\n");
  const std::string flags = shell_join({"--assert=plain", "-o", "cache_dir=" + (folder / "cache").string(),
                                        "-o", "log_file=" + (folder / "log").string()});
  return {behind("PYTEST_ADDOPTS", flags, ' '), behind("PYTHONPATH", folder)};
}

}  // namespace cuarch::run
