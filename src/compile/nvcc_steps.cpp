#include "compile/nvcc_steps.h"

#include <map>

#include "base/quote.h"

namespace cuarch::compile {
namespace {

bool is_variable(std::string_view line) {
  const auto is_of_name = [](char c) { return is_alnum(c) || c == '_'; };
  const auto* end = std::ranges::find_if_not(line, is_of_name);
  return end != line.end() && *end == '=';
}

class StepReader {
 public:
  // Returns false for a step that is not known.
  bool read(const std::string& line) {
    const Strings words = shell_split(line);
    const std::string program = fs::path(words.empty() ? "" : words.front()).filename();
    const auto has = [&](const char* word) { return std::ranges::count(words, word) > 0; };
    if (program == "cicc") {
      return read_front_end(line, words);
    }
    if (program == "ptxas") {
      return read_assembly(line, words);
    }
    if (program == "cudafe++") {
      steps_.host_front_end = line;
      steps_.host_text = words.back();
      steps_.host_preprocess = preprocessing_[words.back()];
    } else if (program == "fatbinary") {
      steps_.pack = line;
    } else if (has("-E")) {
      preprocessing_[value_after(line, "-o")] = line;
    } else if (has("-c")) {
      steps_.host_compile = line;
    } else if (program != "rm") {
      return false;
    }
    return true;
  }

  NvccSteps& steps() { return steps_; }

 private:
  bool read_front_end(const std::string& line, const Strings& words) {
    const std::optional<Target> target = Target::parse(value_after(line, "-arch"));
    const auto input =
        std::ranges::find_if(words, [&](const std::string& word) { return preprocessing_.contains(word); });
    if (!target || input == words.end() || !value_after(line, "-o").ends_with(".ptx") ||
        contains(line, " -olto ")) {
      return false;
    }
    steps_.front_ends.push_back({.arch = target->arch(),
                                 .preprocess = preprocessing_[*input],
                                 .text = *input,
                                 .compile = line,
                                 .ptx = value_after(line, "-o"),
                                 .stubs = value_after(line, "--stub_file_name")});
    return true;
  }

  bool read_assembly(const std::string& line, const Strings& words) {
    const auto arch =
        std::ranges::find_if(words, [](const std::string& word) { return word.starts_with("-arch="); });
    for (NvccSteps::FrontEnd& front_end : steps_.front_ends) {
      if (arch != words.end() && std::ranges::count(words, front_end.ptx.string()) > 0) {
        front_end.assemblies.push_back({arch->substr(arch->find('=') + 1), line});
        return true;
      }
    }
    return false;
  }

  NvccSteps steps_;
  std::map<std::string, std::string> preprocessing_;  // by its output
};

}  // namespace

std::string value_after(const std::string& line, std::string_view flag) {
  const Strings words = shell_split(line);
  const auto found = std::find(words.rbegin(), words.rend(), flag);
  return found == words.rend() || found == words.rbegin() ? "" : *(found - 1);
}

std::optional<NvccSteps> read_nvcc_steps(const std::string& dry_run) {
  StepReader reader;
  NvccSteps& steps = reader.steps();
  for (const std::string& text : split(dry_run, "\n")) {
    const std::string line(text.starts_with("#$ ") ? trim(std::string_view(text).substr(3)) : "");
    if (is_variable(line)) {
      steps.variables.push_back(line);
    } else if (!line.empty() && !reader.read(line)) {
      return std::nullopt;
    }
  }
  std::ranges::sort(steps.front_ends, {}, &NvccSteps::FrontEnd::arch);
  const bool has_whole_host = steps.host_front_end.empty() == steps.host_compile.empty();
  return !steps.front_ends.empty() && has_whole_host ? std::optional(steps) : std::nullopt;
}

}  // namespace cuarch::compile
