// cuarch runs other people's programs, and any of them may hang, print without end, or leave a child behind
// that holds its pipes open. So a run has a deadline, its output a limit, and it ends when the program does.

#include "base/process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/interrupts.h"
#include "base/keeper.h"

namespace cuarch {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMaxOutputBytes = size_t{64} << 20;
constexpr int kCannotStart = 127;

// Each child leads its own process group, so that a timeout reaches the compilers that nvcc starts.
// That also hides it from the terminal's Ctrl-C, which is therefore passed on.
std::array<std::atomic<pid_t>, 256> running;

void pass_on(int signal) {
  for (const auto& group : running) {
    if (const pid_t leader = group.load(); leader > 0) {
      kill(-leader, signal);
    }
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

std::atomic<pid_t>* forward_signals_to(pid_t child) {
  static std::once_flag once;
  std::call_once(once, [] {
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
      const auto previous = std::signal(signal, pass_on);
      if (previous == SIG_IGN) {
        std::signal(signal, SIG_IGN);
      }
    }
  });

  for (auto& slot : running) {
    pid_t empty = 0;
    const bool claimed = slot.compare_exchange_strong(empty, child);
    if (claimed) {
      return &slot;
    }
  }
  return nullptr;
}

std::vector<char*> pointers(const Strings& strings) {
  std::vector<char*> result;
  result.reserve(strings.size() + 1);
  for (const std::string& text : strings) {
    result.push_back(const_cast<char*>(text.c_str()));
  }
  result.push_back(nullptr);
  return result;
}

Strings environment_with(const Strings& extra) {
  std::map<std::string_view, std::string_view> entries;
  const auto add = [&](std::string_view entry) { entries[entry.substr(0, entry.find('='))] = entry; };
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    add(*entry);
  }
  std::ranges::for_each(extra, add);
  Strings all;
  for (const auto& [name, entry] : entries) {
    if (entry != name) {
      all.emplace_back(entry);
    }
  }
  return all;
}

// A build tool such as ninja gives its own children further process groups, and only it can stop those. So it
// is asked first, and gets a moment. A keeper gets longer, since it would leave its work undone.
void stop_group(pid_t child, bool is_keeper, bool has_ended, int& status) {
  const int steps = is_keeper ? 2000 : 100;
  constexpr std::chrono::milliseconds kStep{10};
  kill(-child, SIGTERM);
  for (int step = 0; step < steps && kill(-child, 0) == 0; ++step) {
    std::this_thread::sleep_for(kStep);
    has_ended = has_ended || waitpid(child, &status, WNOHANG) == child;
  }
  kill(-child, SIGKILL);
  if (!has_ended) {
    waitpid(child, &status, 0);
  }
}

// Reads both pipes until the child has ended, and returns its wait status.
int collect(pid_t child, int out, int err, const ProcessOptions& options, ProcessResult& result) {
  const Clock::time_point deadline = Clock::now() + options.timeout;
  std::array<pollfd, 2> pipes{{{out, POLLIN, 0}, {err, POLLIN, 0}}};
  std::array<char, 1 << 16> block;
  int status = 0;
  bool ended = false;
  const auto is_overdue = [&] {
    return options.is_overdue ? options.is_overdue() : Clock::now() >= deadline;
  };
  while (!is_overdue() && !is_interrupt_waiting()) {
    int wait_ms = 0;
    if (!ended) {
      const bool has_open_pipe = pipes[0].fd >= 0 || pipes[1].fd >= 0;
      wait_ms = has_open_pipe ? 50 : 1;
    }
    const int ready = poll(pipes.data(), pipes.size(), wait_ms);
    if (ready <= 0 && ended) {
      return status;
    }
    for (pollfd& pipe : pipes) {
      if (pipe.fd < 0 || pipe.revents == 0) {
        continue;
      }
      std::string& text = pipe.fd == out ? result.out : result.err;
      const ssize_t got = read(pipe.fd, block.data(), block.size());
      if (got <= 0) {
        pipe.fd = -1;
      }
      if (got > 0 && text.size() < kMaxOutputBytes) {
        text.append(block.data(), static_cast<size_t>(got));
      }
      if (got > 0 && pipe.fd == err && options.watch_err) {
        options.watch_err({block.data(), static_cast<size_t>(got)});
      }
      if (options.log_bytes > 0 && text.size() > 2 * options.log_bytes) {
        text.erase(0, text.size() - options.log_bytes);
      }
    }
    if (!ended) {
      ended = waitpid(child, &status, WNOHANG) == child;
    }
  }
  result.timed_out = true;
  stop_group(child, options.janitor != nullptr, ended, status);
  return status;
}

}  // namespace

std::string ProcessResult::failure() const {
  if (timed_out) {
    return "it did not finish in time";
  }
  const Strings lines = split(trim(err).empty() ? out : err, "\r\n");
  return fmt::format("exit status {}{}", status, lines.empty() ? "" : ": " + shortened(lines.front(), 300));
}

ProcessResult run_process(const Strings& command, const ProcessOptions& options) {
  const auto program = find_program(command.at(0));
  if (!program) {
    return {.status = kCannotStart, .err = command[0] + " is not an executable file"};
  }
  const Strings environment = environment_with(options.environment);
  const std::vector<char*> argv = pointers(command);
  const std::vector<char*> envp = pointers(environment);
  constexpr std::string_view kNotStarted = "the system could not start it\n";

  std::array<int, 2> out{};
  std::array<int, 2> err{};
  const bool piped = pipe2(out.data(), O_CLOEXEC) == 0 && pipe2(err.data(), O_CLOEXEC) == 0;
  const pid_t parent = getpid();
  const pid_t child = piped ? fork() : -1;
  if (child < 0) {
    throw InputError(fmt::format("cannot start {}: {}", command[0], std::strerror(errno)),
                     "check the limits on processes and open files");
  }
  if (child == 0) {
    setpgid(0, 0);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(out[1], STDOUT_FILENO);
    dup2(options.log_bytes > 0 ? out[1] : err[1], STDERR_FILENO);
    if (options.janitor != nullptr) {
      fork_under_keeper(parent, *options.janitor);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    if (options.directory.empty() || chdir(options.directory.c_str()) == 0) {
      execve(program->c_str(), argv.data(), envp.data());
    }
    [[maybe_unused]] const ssize_t ignored = write(STDERR_FILENO, kNotStarted.data(), kNotStarted.size());
    _exit(kCannotStart);
  }
  std::atomic<pid_t>* const slot = forward_signals_to(child);
  close(out[1]);
  close(err[1]);
  ProcessResult result;
  const int status = collect(child, out[0], err[0], options, result);
  if (slot != nullptr) {
    *slot = 0;
  }
  close(out[0]);
  close(err[0]);
  throw_if_interrupted();
  result.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return result;
}

void replace_process(const Strings& command) {
  execv(command.at(0).c_str(), pointers(command).data());
  throw InputError(fmt::format("cannot start {}: {}", command[0], std::strerror(errno)),
                   "check that it is a program for this machine");
}

std::optional<std::string> env(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || trim(value).empty()) {
    return std::nullopt;
  }
  return value;
}

std::optional<std::string> env(const std::string& name, const Strings& variables) {
  std::string value = env(name).value_or("");
  for (const std::string& variable : variables) {
    if (variable == name || variable.starts_with(name + "=")) {
      value = variable.substr(std::min(name.size() + 1, variable.size()));
    }
  }
  return value.empty() ? std::nullopt : std::optional(value);
}

std::string with_first_entry(const std::string& name, const std::string& entry, const Strings& variables) {
  const std::optional<std::string> rest = env(name, variables);
  return name + "=" + entry + (rest ? ":" + *rest : "");
}

Strings own_environment() { return environment_with({}); }

std::optional<fs::path> find_program(const std::string& name, const Strings& variables) {
  const Strings folders = contains(name, "/") ? Strings{""} : split(env("PATH", variables).value_or(""), ":");
  for (const std::string& folder : folders) {
    const fs::path path = fs::path(folder) / name;
    std::error_code error;
    if (fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0) {
      return fs::absolute(path);
    }
  }
  return std::nullopt;
}

std::optional<fs::path> cache_directory() {
  if (const auto folder = env("CUARCH_CACHE_DIR")) {
    return fs::path(*folder);
  }
  if (const auto folder = env("XDG_CACHE_HOME")) {
    return fs::path(*folder) / "cuarch";
  }
  if (const auto folder = env("HOME")) {
    return fs::path(*folder) / ".cache/cuarch";
  }
  return std::nullopt;
}

}  // namespace cuarch
