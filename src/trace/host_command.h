// One command line of gcc or clang.
#pragma once

#include <optional>

#include "base/text.h"

namespace cuarch::trace {

struct HostCommand {
  Strings inputs;
  Strings flags;  // each with its value joined to it
  // The words that say how to compile: all but the inputs, the outputs and `-c`.
  Strings settings;
  std::optional<std::string> output;
  std::optional<std::string> dependency_file;
  std::optional<std::string> dependency_target;
  std::string language;

  bool has(std::string_view flag) const { return std::ranges::find(flags, flag) != flags.end(); }
};

HostCommand read_host_command(const Strings& words);

// C or C++, by its name.
bool is_host_source(std::string_view path);

}  // namespace cuarch::trace
