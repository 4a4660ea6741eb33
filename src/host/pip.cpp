#include "host/pip.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/embedded.h"
#include "base/error.h"
#include "base/paths.h"

namespace cuarch {
namespace {

constexpr const char* kPipModules[] = {"install_pip.py",   "install_target.py", "install_locks.py",
                                       "install_index.py", "install_reader.py", "install_resolver.py",
                                       "install_remote.py"};

}  // namespace

std::string find_python() {
  for (const std::string& name :
       Strings{"python", "python3", fs::canonical("/proc/self/exe").parent_path() / "python3"}) {
    if (find_program(name)) {
      return name;
    }
  }
  throw InputError("this needs Python, and there is no `python` or `python3` on PATH",
                   "activate an environment, or start cuarch with `uv run --with pip cuarch`");
}

ProcessResult run_pip_script(const std::string& script, const fs::path& folder, const Strings& arguments,
                             ProcessOptions options) {
  for (const char* name : kPipModules) {
    write_file(folder / name, embedded(name));
  }
  write_file(folder / script, embedded(script));
  options.environment.emplace_back("PYTHONSAFEPATH");
  Strings command = {find_python(), folder / script};
  append(command, arguments);
  return run_process(command, options);
}

std::string complaint_of(const ProcessResult& result) {
  const Strings lines = split(result.err, "\r\n");
  return lines.empty() ? result.failure() : lines.back();
}

fs::path cached_folder(const fs::path& name, const fs::path& scratch,
                       const std::function<void(const fs::path&)>& fill) {
  fs::path folder = fs::absolute(cache_directory().value_or(scratch)) / name;
  if (fs::exists(folder)) {
    return folder;
  }
  fs::create_directories(folder.parent_path());
  const fs::path draft = fmt::format("{}.{}.tmp", folder.string(), getpid());
  try {
    fill(draft);
  } catch (const std::exception&) {
    remove_tree(draft);
    throw;
  }
  // Another cuarch may have been quicker.
  std::error_code error;
  fs::rename(draft, folder, error);
  remove_tree(draft);
  return folder;
}

fs::path fetch_wheels(const Strings& requirements, const fs::path& scratch) {
  // Wheels are for one Python, and their scripts name it.
  const std::string python =
      run_process({find_python(), "-c", "import sys; print(sys.executable, sys.version)"}).out;
  const std::string name = fingerprint(python + join(requirements, "\n"));
  return cached_folder("packages/" + name, scratch, [&](const fs::path& folder) {
    Strings arguments = {"install",
                         "--quiet",
                         "--only-binary=:all:",
                         "--disable-pip-version-check",
                         "--no-input",
                         "--no-user",
                         "--target",
                         folder,
                         "--"};
    append(arguments, requirements);
    const TempDir scripts;
    const ProcessResult result =
        run_pip_script("install_pip.py", scripts.path(), arguments,
                       {.timeout = std::chrono::minutes(20), .environment = {"PIP_REQUIRE_VIRTUALENV=0"}});
    if (!result.ok()) {
      throw InputError(fmt::format("pip cannot get {}: {}", join_and(requirements), complaint_of(result)),
                       "cuarch uses pip's settings for indexes, proxies, certificates and credentials");
    }
  });
}

}  // namespace cuarch
