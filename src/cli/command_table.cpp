#include "cli/command.h"

namespace cuarch::cli {

#define CUARCH_COMMAND(name) Command name();
#include "commands.inc"
#undef CUARCH_COMMAND

std::vector<Command> all_commands() {
  std::vector<Command> commands = {
#define CUARCH_COMMAND(name) name(),
#include "commands.inc"
#undef CUARCH_COMMAND
  };
  for (Command& command : commands) {
    Strings formats = {"table", "json"};
    formats.insert(formats.end(), command.formats.begin(), command.formats.end());
    command.flags.push_back({"--format", "FORMAT", "How to print the result", Arity::value, false, formats});
  }
  return commands;
}

}  // namespace cuarch::cli
