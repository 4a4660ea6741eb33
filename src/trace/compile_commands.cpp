#include "trace/compile_commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/glob.h"
#include "base/json.h"
#include "base/quote.h"
#include "base/secrets.h"
#include "binary/input_kind.h"
#include "cuda/nvcc_command.h"

namespace cuarch {
namespace {

constexpr size_t kMaxDatabaseBytes = size_t{256} << 20;
constexpr int kMaxOptionsFiles = 32;  // for one command, so that a file which names itself ends
constexpr const char* kHowToGetOne =
    "CMake writes one with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON, and ninja with `ninja -t compdb`";

struct FlagValue {
  std::string text;
  size_t last_word;  // its index in the command
};

// The value of the word at `at`, if that is one of these flags, written `-flag=value` or `-flag value`.
std::optional<FlagValue> flag_value(const Strings& words, size_t at,
                                    std::initializer_list<std::string_view> names) {
  const std::string& word = words[at];
  for (const std::string_view name : names) {
    if (!word.starts_with(name)) {
      continue;
    }
    if (word.size() > name.size() && word[name.size()] == '=') {
      return FlagValue{.text = word.substr(name.size() + 1), .last_word = at};
    }
    if (word.size() == name.size() && at + 1 < words.size()) {
      return FlagValue{.text = words[at + 1], .last_word = at + 1};
    }
  }
  return std::nullopt;
}

// Clang's flags for targets, in nvcc's words.
Strings translate_clang_targets(const Strings& words) {
  Strings arguments;
  for (size_t at = 0; at < words.size(); ++at) {
    const auto gpus = flag_value(words, at, {"--cuda-gpu-arch", "--offload-arch"});
    for (const std::string& name : split(gpus ? gpus->text : "", ",")) {
      if (const auto target = Target::parse(name)) {
        arguments.push_back(target->gencode());
      }
    }
  }
  return arguments;
}

fs::path output_of(const Json& entry, const Strings& words, const fs::path& directory) {
  for (size_t at = 0; at < words.size(); ++at) {
    if (const auto output = flag_value(words, at, {"-o", "--output-file"})) {
      return (directory / output->text).lexically_normal();
    }
  }
  return entry.contains("output") ? (directory / entry.at("output").get<std::string>()).lexically_normal()
                                  : "";
}

bool is_cuda(const fs::path& source, const Strings& words) {
  for (size_t at = 1; at < words.size(); ++at) {
    if (const auto language = flag_value(words, at, {"-x", "--x"})) {
      return language->text.starts_with("cu");
    }
  }
  return source.extension() == ".cu";
}

bool ends_a_command(const std::string& word) {
  return word == "&&" || word == "||" || word == "|" || word == ";";
}

std::optional<Compilation> read_entry(const Json& entry, const fs::path& folder) {
  const fs::path directory = (folder / entry.value("directory", "")).lexically_normal();
  const Strings words = entry.contains("arguments") ? entry.at("arguments").get<Strings>()
                                                    : shell_split(entry.at("command").get<std::string>());
  Compilation compilation{.directory = directory,
                          .source = (directory / entry.at("file").get<std::string>()).lexically_normal()};
  if (words.empty() || !is_cuda(compilation.source, words)) {
    return std::nullopt;
  }
  // A launcher such as ccache may come first.
  auto compiler = std::ranges::find_if(words, [](const std::string& word) {
    const std::string name = fs::path(word).stem().string();
    return !word.starts_with('-') && (name == "nvcc" || name.starts_with("clang"));
  });
  if (compiler == words.end()) {
    compiler = words.begin();
  }
  compilation.compiler = contains(*compiler, "/") ? directory / *compiler : fs::path(*compiler);
  Strings& arguments = compilation.arguments;
  arguments.assign(compiler + 1, std::find_if(compiler + 1, words.end(), ends_a_command));
  const Reader reader = compilation.is_by_nvcc() ? Reader::nvcc : Reader::other;
  if (const auto problem = expand_options_files(arguments, directory, reader)) {
    compilation.problem = fmt::format("flags in an options file were not seen ({})", *problem);
  }
  // `ninja -t compdb` also lists the steps that copy or generate a .cu file.
  const auto shows_compiling = [](const std::string& word) {
    return word == "-c" || word.starts_with("-gencode") || word.starts_with("-arch");
  };
  if (!compilation.is_by_nvcc() && std::ranges::none_of(arguments, shows_compiling)) {
    return std::nullopt;
  }
  compilation.output = output_of(entry, arguments, directory);
  compilation.binary = target_of_object(compilation.output);
  if (compilation.is_by_clang()) {
    arguments = translate_clang_targets(arguments);
    compilation.problem = "clang compiled it, so the PTX that it carried is not known; cuarch plans for nvcc";
  } else if (!compilation.is_by_nvcc()) {
    // A wrapper such as nvcc_wrapper sorts out the host compiler's flags.
    arguments.emplace_back("--forward-unknown-to-host-compiler");
  }
  return compilation;
}

}  // namespace

std::vector<Compilation> read_compile_commands(const fs::path& path) {
  const std::string name = display_path(path);
  const Json database = parse_json({name, binary::read_input_text(path, kMaxDatabaseBytes)});
  if (!database.is_array()) {
    throw InputError(name + " is not a compilation database: it should be a JSON array", kHowToGetOne);
  }
  std::vector<Compilation> compilations;
  for (size_t index = 0; index < database.size(); ++index) {
    try {
      if (auto found = read_entry(database[index], fs::absolute(path).parent_path())) {
        compilations.push_back(std::move(*found));
      }
    } catch (const Json::exception&) {
      throw InputError(
          fmt::format("entry {} of {} is not a compile command: it needs `file`, and `command` or "
                      "`arguments`, as text",
                      index + 1, name),
          kHowToGetOne);
    }
  }
  return compilations;
}

std::string format_compile_commands(const std::vector<Compilation>& compilations) {
  Json database = Json::array();
  for (const Compilation& compilation : compilations) {
    Strings words = {compilation.compiler.string()};
    std::ranges::transform(compilation.arguments, std::back_inserter(words), without_secrets);
    Json entry = {{"directory", compilation.directory.string()},
                  {"file", compilation.source.string()},
                  {"command", shell_join(words)}};
    if (!compilation.output.empty()) {
      entry["output"] = compilation.output.string();
    }
    database.push_back(std::move(entry));
  }
  return dump_json(database);
}

std::optional<std::string> expand_options_files(Strings& arguments, const fs::path& directory,
                                                Reader reader) {
  std::optional<std::string> problem;
  int budget = kMaxOptionsFiles;
  size_t at = 0;
  while (at < arguments.size()) {
    auto files = flag_value(arguments, at, {"--options-file", "-optf"});
    if (reader == Reader::other && arguments[at].starts_with('@')) {
      files = FlagValue{.text = arguments[at].substr(1), .last_word = at};
    }
    if (!files) {
      ++at;
      continue;
    }
    Strings inner;
    for (const std::string& file : split(files->text, ",")) {
      --budget;
      try {
        if (budget < 0) {
          throw InputError("its options files name each other");
        }
        const std::string text = read_text(directory / file);
        append(inner, reader == Reader::nvcc ? nvcc_words(text, WordsFrom::options_file) : shell_split(text));
      } catch (const InputError& error) {
        problem = error.what();
      }
    }
    const auto place = arguments.erase(arguments.begin() + static_cast<ptrdiff_t>(at),
                                       arguments.begin() + static_cast<ptrdiff_t>(files->last_word) + 1);
    arguments.insert(place, inner.begin(), inner.end());
  }
  return problem;
}

// CMake's objects lie in CMakeFiles/TARGET.dir/, and Meson's in TARGET.p/.
std::string target_of_object(const fs::path& object) {
  const Strings parts = split(object.string(), "/");
  std::string target;
  for (size_t at = 0; at + 1 < parts.size(); ++at) {
    if (at > 0 && parts[at - 1] == "CMakeFiles" && parts[at].ends_with(".dir")) {
      return fs::path(parts[at]).stem().string();
    }
    if (parts[at].ends_with(".p")) {
      target = parts[at].substr(0, parts[at].find('.'));
    }
  }
  return target;
}

std::vector<fs::path> find_compile_commands(const fs::path& folder) {
  std::vector<fs::path> found;
  for (const std::string place : {"", "*build*/", "*build*/*/"}) {
    for (const std::string& path : expand_glob(folder, place + "compile_commands.json")) {
      found.push_back(folder / path);
    }
    if (!found.empty()) {
      break;
    }
  }
  return found;
}

}  // namespace cuarch
