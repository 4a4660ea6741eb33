#include "trace/pytorch.h"

#include <fmt/core.h>

#include "base/embedded.h"
#include "base/error.h"
#include "base/process.h"
#include "base/quote.h"
#include "host/pip.h"
#include "packaging/cuda_tag.h"
#include "packaging/environment.h"
#include "packaging/wheel_name.h"

namespace cuarch::trace {
namespace {

bool is_wheel(const std::string& release) { return lower(release).ends_with(".whl"); }

std::string public_version(const std::string& release) { return release.substr(0, release.find('+')); }

void fetch(const std::string& wanted, bool with_headers, const fs::path& into) {
  const TempDir scripts;
  const ProcessResult result =
      run_pip_script("fetch_torch.py", scripts.path(), {wanted, into, with_headers ? "headers" : ""},
                     {.timeout = std::chrono::minutes(20)});
  if (!result.ok()) {
    throw InputError(
        fmt::format("cannot get the build files of PyTorch {}: {}", wanted, complaint_of(result)),
        "`--torch` takes a version on the index that pip is set up for, or the path of a wheel");
  }
}

}  // namespace

std::string torch_version_of(const std::string& release) {
  return is_wheel(release) ? WheelName::parse(fs::path(release).filename().string()).version.str() : release;
}

fs::path torch_build_files(const std::string& release, bool with_headers, const fs::path& scratch) {
  const std::string wanted = is_wheel(release) ? fs::absolute(release).string() : public_version(release);
  if (!is_wheel(release) && (wanted.empty() || !is_digit(wanted.front()) || contains(wanted, "/"))) {
    throw InputError(fmt::format("`{}` is no version of PyTorch", release),
                     "write it as in `2.7.0` or `2.8.0+cu128`, or give the path of a wheel");
  }
  const auto fill = [&](const fs::path& folder) { fetch(wanted, with_headers, folder); };
  if (is_wheel(release)) {
    fill(scratch / fingerprint(wanted));
    return scratch / fingerprint(wanted);
  }
  // Another version of cuarch may take other files.
  const fs::path selection = "torch-" + fingerprint(embedded("fetch_torch.py"));
  return cached_folder(selection / (wanted + (with_headers ? "-headers" : "")), scratch, fill);
}

void install_stand_in_torch(const Workspace& workspace, const fs::path& build_files,
                            const std::string& release, const Version& nvcc) {
  const fs::path package = workspace.python() / "torch";
  fs::create_directories(package / "lib");
  for (const fs::path& part : children(build_files / "torch")) {
    if (part.filename() == "include") {
      fs::create_directory_symlink(part, package / "include");
    } else {
      fs::copy(part, package / part.filename(), fs::copy_options::recursive);
    }
  }
  for (const std::string& library : split(read_text(build_files / "libraries"))) {
    fs::copy_file(workspace.empty_library(), package / "lib" / library);
  }
  write_scratch(package / "__init__.py", embedded("stand_in_torch.py"));

  const CudaVersion own{nvcc[0], nvcc[1]};
  const CudaVersion cuda = is_wheel(release) ? own : cuda_tag_in(release).value_or(own);
  const std::string version = fmt::format("{}+{}", trim(read_text(build_files / "version")), cuda.tag());
  write_scratch(package / "version.py",
                fmt::format("{}\n__version__ = {}\ncuda = \"{}\"\n", read_text(package / "version.py"),
                            string_literal(version), cuda.str()));
  write_scratch(workspace.python() / fmt::format("torch-{}.dist-info/METADATA", version),
                fmt::format("Metadata-Version: 2.1\nName: torch\nVersion: {}\n", version));
}

void write_sitecustomize(const Workspace& workspace, const std::optional<Version>& nvcc) {
  const std::string cuda = nvcc ? fmt::format("{}.{}", (*nvcc)[0], (*nvcc)[1]) : "";
  write_scratch(workspace.python() / "sitecustomize.py",
                replace_all(embedded("sitecustomize.py"), "@CUDA@", cuda));
}

}  // namespace cuarch::trace
