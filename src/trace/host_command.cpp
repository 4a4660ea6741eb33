#include "trace/host_command.h"

#include "base/files.h"

namespace cuarch::trace {

HostCommand read_host_command(const Strings& words) {
  static const Strings take_a_value = split(
      "-o -x -MF -MT -MQ -I -D -U -L -l -B -T -u -z -include -imacros -isystem -iquote -idirafter -isysroot "
      "--sysroot -target --param -Xlinker -Xassembler -Xpreprocessor -Xclang");
  HostCommand command;
  for (size_t at = 0; at < words.size(); ++at) {
    const std::string& word = words[at];
    if (word == "-" || !word.starts_with('-')) {
      command.inputs.push_back(word);
      continue;
    }
    const bool has_value = std::ranges::count(take_a_value, word) > 0 && at + 1 < words.size();
    const std::string value = has_value ? words[++at] : word.substr(2);
    command.flags.push_back(has_value ? word + value : word);
    if (word.starts_with("-o")) {
      command.output = value;
    } else if (word.starts_with("-x")) {
      command.language = value;
    } else if (word == "-MF") {
      command.dependency_file = value;
    } else if (word == "-MT" || word == "-MQ") {
      command.dependency_target = value;
    }
    if (!word.starts_with("-o") && !word.starts_with("-M") && !word.starts_with("-Wp,-M") && word != "-c") {
      append(command.settings, has_value ? Strings{word, value} : Strings{word});
    }
  }
  return command;
}

bool is_host_source(std::string_view path) {
  static const Strings endings = split(".c .cc .cpp .cxx .c++ .C");
  return std::ranges::count(endings, fs::path(path).extension().string()) > 0;
}

}  // namespace cuarch::trace
