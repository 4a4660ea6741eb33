// Preloaded into every program of a traced build.
//
// Many builds name the toolkit by its usual path. They must get the stand-in there, whether this machine has
// a toolkit or not, so such paths are led to the workspace. Mounting it would take a privilege.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "trace/preload/variables.h"

namespace cuarch::trace {
namespace {

using Path = std::array<char, PATH_MAX>;

// What follows `/usr/local/cuda`, `/opt/cuda-12.8` and the like. Null for any other path.
const char* within_toolkit(const char* path) {
  for (const std::string_view home : {"/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"}) {
    if (std::strncmp(path, home.data(), home.size()) == 0) {
      const char* rest = path + home.size();
      rest += *rest == '-' ? 1 + std::strspn(rest + 1, "0123456789.") : 0;
      return *rest == '\0' || *rest == '/' ? rest : nullptr;
    }
  }
  return nullptr;
}

const char* led_to_stand_in(const char* path, bool is_run, Path& other) {
  if (path == nullptr || *path != '/') {
    return path;
  }
  const bool is_nvcc = is_run && std::string_view(path).ends_with("/bin/nvcc");
  const char* rest = is_nvcc ? "/bin/nvcc" : within_toolkit(path);
  const char* workspace = rest == nullptr ? nullptr : std::getenv(kWorkspaceVariable);
  // A project may have a script of that name.
  if (workspace == nullptr || std::getenv(kRealVariable) != nullptr ||
      std::string_view(path).starts_with(workspace)) {
    return path;
  }
  std::snprintf(other.data(), other.size(), "%s/cuda%s", workspace, rest);
  return other.data();
}

bool may_be_source(const char* path) {
  const char* ending = std::strrchr(path, '.');
  for (const char* start : {".c", ".h", ".in", ".ipp", ".tpp", ".def"}) {
    if (ending != nullptr && std::strncmp(ending, start, std::strlen(start)) == 0) {
      return true;
    }
  }
  return false;
}

// `--compile` needs the sources after the build has ended, and pip and others clean up before that.
void keep(int folder, const char* path) {
  const char* kept = std::getenv(kKeepVariable);
  if (kept == nullptr || path == nullptr || !may_be_source(path)) {
    return;
  }
  const long file = syscall(SYS_openat, folder, path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
  Path link{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%ld", file);
  Path copy{};
  const size_t start = std::snprintf(copy.data(), copy.size(), "%s", kept);
  const long size = syscall(SYS_readlinkat, AT_FDCWD, link.data(), &copy[start], copy.size() - start - 1);
  syscall(SYS_close, file);
  if (size <= 0) {
    return;
  }
  for (char* slash = &copy[start]; slash != nullptr; slash = std::strchr(slash + 1, '/')) {
    *slash = '\0';
    syscall(SYS_mkdirat, AT_FDCWD, copy.data(), 0700);
    *slash = '/';
  }
  syscall(SYS_unlinkat, AT_FDCWD, copy.data(), 0);
  syscall(SYS_linkat, folder, path, AT_FDCWD, copy.data(), 0);
}

// None of these functions has more than six arguments, and each is a number or a pointer. So they can be
// handed on as they lie in their registers.
using Word = const char*;
using Function = long (*)(Word, Word, Word, Word, Word, Word);

Function next(Function& known, const char* name) {
  known = known != nullptr ? known : reinterpret_cast<Function>(dlsym(RTLD_NEXT, name));
  return known;
}

}  // namespace

#define CUARCH_WRAP(name, before)                                                                            \
  extern "C" [[gnu::visibility("default")]] long wrap_##name(Word, Word, Word, Word, Word, Word) asm(#name); \
  long wrap_##name(Word first, Word second, Word third, Word fourth, Word fifth, Word sixth) {               \
    static Function real = nullptr;                                                                          \
    before;                                                                                                  \
    return next(real, #name)(first, second, third, fourth, fifth, sixth);                                    \
  }
#define CUARCH_LEAD(name, path, is_run) \
  CUARCH_WRAP(name, Path other; (path) = led_to_stand_in(path, is_run, other))

CUARCH_LEAD(access, first, false)
CUARCH_LEAD(eaccess, first, false)
CUARCH_LEAD(euidaccess, first, false)
CUARCH_LEAD(faccessat, second, false)
CUARCH_LEAD(stat, first, false)
CUARCH_LEAD(stat64, first, false)
CUARCH_LEAD(lstat, first, false)
CUARCH_LEAD(lstat64, first, false)
CUARCH_LEAD(fstatat, second, false)
CUARCH_LEAD(fstatat64, second, false)
CUARCH_LEAD(statx, second, false)
CUARCH_LEAD(__xstat, second, false)
CUARCH_LEAD(__xstat64, second, false)
CUARCH_LEAD(__lxstat, second, false)
CUARCH_LEAD(__lxstat64, second, false)
CUARCH_LEAD(readlink, first, false)
CUARCH_LEAD(open, first, false)
CUARCH_LEAD(open64, first, false)
CUARCH_LEAD(openat, second, false)
CUARCH_LEAD(openat64, second, false)
CUARCH_LEAD(fopen, first, false)
CUARCH_LEAD(fopen64, first, false)
CUARCH_LEAD(opendir, first, false)
CUARCH_LEAD(execv, first, true)
CUARCH_LEAD(execve, first, true)
CUARCH_LEAD(execvp, first, true)
CUARCH_LEAD(posix_spawn, second, true)
CUARCH_LEAD(posix_spawnp, second, true)

CUARCH_WRAP(unlink, keep(AT_FDCWD, first))
CUARCH_WRAP(remove, keep(AT_FDCWD, first))
CUARCH_WRAP(unlinkat, keep(static_cast<int>(reinterpret_cast<long>(first)), second))

}  // namespace cuarch::trace
