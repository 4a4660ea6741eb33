#include "trace/stand_in/stand_in.h"

#include "base/error.h"
#include "trace/compile_commands.h"

namespace cuarch::trace {

Reply act_as_stand_in(const Strings& words) {
  const auto rest = [&](ptrdiff_t first) { return Strings(words.begin() + first, words.end()); };
  if (words.size() >= 2 && words[0] == "nvcc") {
    return act_as_nvcc(Workspace(words[1]), rest(2));
  }
  if (words.size() >= 3 && words[0] == "host-compiler") {
    return act_as_host_compiler(Workspace(words[1]), words[2], rest(3));
  }
  if (words.size() >= 3 && words[0] == "program") {
    return act_as_program(Workspace(words[1]), words[2], rest(3));
  }
  if (words.size() == 3 && words[0] == "may-write") {
    Workspace(words[1]).require_writable(words[2]);
    return {};
  }
  throw InputError("`--stand-in` is only for the scripts that `cuarch trace` writes",
                   "see `cuarch trace --help`");
}

Purpose purpose_of(const Workspace& workspace, const fs::path& input, const fs::path& output) {
  const std::string paths = input.string() + " " + output.string();
  const bool is_trial = is_place_of_trials(paths);
  const std::string name = input.filename().string();
  if (contains(paths, "/CompilerId") || (is_trial && (name == "main.cu" || name.starts_with("CMakeCUDA")))) {
    return Purpose::compiler_check;
  }
  if (is_trial || is_within(input, "/dev") || output == "/dev/null") {
    return Purpose::trial;
  }
  if (target_of_object(output).empty() && workspace.is_made_by_build(input)) {
    return Purpose::made_source;
  }
  return Purpose::source;
}

fs::path absolute_path(const std::string& word) {
  return word == "-" ? "/dev/stdin" : (fs::current_path() / word).lexically_normal();
}

}  // namespace cuarch::trace
