#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "base/files.h"
#include "base/text.h"

namespace cuarch {

class Janitor;

struct ProcessResult {
  int status = -1;  // the exit status, or 128 plus the signal that ended it
  bool timed_out = false;
  std::string out;
  std::string err;

  bool ok() const { return status == 0 && !timed_out; }
  // Why it failed, in a line: "exit status 1: <the first line it printed>".
  std::string failure() const;
};

struct ProcessOptions {
  std::chrono::seconds timeout{20};
  fs::path directory;   // empty: the current folder
  Strings environment;  // NAME=VALUE on top of ours, or NAME alone to leave that out
  // If this is set, both streams go to `out` as they come, and only about that many of their last bytes are
  // kept.
  size_t log_bytes = 0;
  // If this is set, nothing that the program starts outlives it or cuarch, and the janitor waits for that.
  const Janitor* janitor = nullptr;
  // If this is set, it is asked again and again in place of `timeout`.
  std::function<bool()> is_overdue;
  std::function<void(std::string_view)> watch_err;  // is shown each piece of `err` as it comes
};

// Runs a program without a shell and with no input. One that can't be started has status 127 and the
// reason in `err`. At the timeout, it is killed together with its children. So it is at a
// deferred interrupt (base/interrupts.h), and then this throws.
ProcessResult run_process(const Strings& command, const ProcessOptions& options = {});

// Becomes that program. Throws InputError if it can't.
[[noreturn]] void replace_process(const Strings& command);

// An environment variable. An empty one counts as unset.
std::optional<std::string> env(const std::string& name);
// The same for a program that is given `variables` as its ProcessOptions::environment.
std::optional<std::string> env(const std::string& name, const Strings& variables);
// NAME=VALUE, with `entry` in front of the list that such a program would have in that variable.
std::string with_first_entry(const std::string& name, const std::string& entry,
                             const Strings& variables = {});
// All of them, as NAME=VALUE.
Strings own_environment();
// A program as the shell would find it: on PATH, unless the name has a slash. `variables` may set PATH.
std::optional<fs::path> find_program(const std::string& name, const Strings& variables = {});
// Where cuarch keeps what it can compute or download again.
std::optional<fs::path> cache_directory();

}  // namespace cuarch
