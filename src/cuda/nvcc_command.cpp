#include "cuda/nvcc_command.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/quote.h"
#include "cuda/nvcc_parts.h"

namespace cuarch {
namespace {

// Whether a host compiler takes a flag that newer toolkits keep for themselves.
bool is_host_flag_too(std::string_view name) {
  const bool is_nvccs_alone = name.starts_with("-fdevice-") || name.starts_with("-force-");
  return (name.starts_with("-f") && !is_nvccs_alone) || name.starts_with("-W") || name == "-r" ||
         name == "-stdlib" || name == "-m32";
}

class OptionReader {
 public:
  OptionReader(Tool tool, CudaVersion cuda, const Strings& arguments, NvccCommand& command)
      : tool_(tool), cuda_(cuda), arguments_(arguments), command_(command) {}

  void run() {
    while (next_ < arguments_.size()) {
      const std::string& word = arguments_[next_++];
      if (is_option(word)) {
        read_option(word);
      } else {
        command_.inputs.push_back(word);
      }
    }
    const bool forwards =
        command_.has("--forward-unknown-to-host-compiler") || command_.has("--forward-unknown-opts");
    for (const std::string& word : unknown_) {
      settle_unknown(word, forwards);
    }
  }

 private:
  using Takes = NvccOption::Takes;

  static bool is_option(const std::string& word) { return word.size() > 1 && word.starts_with('-'); }

  bool is_in(const ToolkitSpan& span, const std::string& flag) {
    const std::optional<bool> answer = span.contains(cuda_);
    if (!answer) {
      command_.unsure.push_back(flag);
    }
    return answer.value_or(true);
  }

  void refuse(std::string flag, std::string message) {
    command_.refusals.push_back({.what = std::move(flag), .message = std::move(message)});
  }

  void read_option(const std::string& word) {
    const size_t equals = word.find('=');
    const std::string name(trim(word.substr(0, equals)));
    const NvccOption* option = find_nvcc_option(name, tool_);
    const bool has_value_next = next_ < arguments_.size() && !is_option(arguments_[next_]);
    if (option == nullptr || !is_in(option->span, name)) {
      read_unknown(word, option);
    } else if (option->takes == Takes::nothing && equals != std::string::npos) {
      refuse(word, fmt::format("no argument expected after '{}'", name));
    } else if (equals != std::string::npos) {
      add(*option, word, word.substr(equals + 1));
    } else if (option->takes == Takes::nothing || (option->is_value_optional && !has_value_next)) {
      command_.options.push_back({.name = option->name});
    } else if (next_ < arguments_.size()) {
      const std::string& value = arguments_[next_++];
      add(*option, word + " " + value, value);
    } else {
      refuse(word, fmt::format("argument expected after '{}'", word));
    }
  }

  // `elsewhere` is the option of that name in other toolkits, if any has one.
  void read_unknown(const std::string& word, const NvccOption* elsewhere) {
    const NvccOption* letter = find_nvcc_option(word.substr(0, 2), tool_);
    if (letter != nullptr && letter->is_attachable) {
      add(*letter, word, word.substr(2));
      return;
    }
    unknown_.push_back(word);
    const bool value_follows =
        elsewhere != nullptr && elsewhere->takes != Takes::nothing && !contains(word, "=");
    if (value_follows && next_ < arguments_.size() && !is_option(arguments_[next_])) {
      ++next_;
    }
  }

  void add(const NvccOption& option, const std::string& flag, const std::string& value) {
    command_.options.push_back({.name = option.name, .value = value});
    for (const std::string& item :
         option.takes_list ? split(join(list_items(value), ","), ", ") : Strings{value}) {
      check_value(option, flag, item);
    }
  }

  void check_value(const NvccOption& option, const std::string& flag, const std::string& value) {
    if (option.takes == Takes::number && !is_number(value)) {
      refuse(flag, fmt::format("'{}': expected a number", value));
    }
    if (option.takes == Takes::boolean && !is_boolean(value)) {
      refuse(flag, fmt::format("'{}': expected true or false", value));
    }
    if (option.takes != Takes::choice) {
      return;
    }
    const auto choice = option.choices.find(value);
    if (choice == option.choices.end() || !is_in(choice->second, flag)) {
      const std::string_view name = std::string_view(option.name).substr(option.name.find_first_not_of('-'));
      refuse(flag, fmt::format("Value '{}' is not defined for option '{}'", value, name));
    }
  }

  // As C writes one: 64, +64 or 0x40. Nothing at all counts as 0.
  static bool is_number(const std::string& value) {
    char* end = nullptr;
    static_cast<void>(std::strtoll(value.c_str(), &end, 0));
    return *end == '\0';
  }

  static bool is_boolean(const std::string& value) { return value == "true" || value == "false"; }

  // CMake always has nvcc forward what it does not know. A newer nvcc's flag then fails in the host compiler.
  void settle_unknown(const std::string& word, bool forwards) {
    const std::string name = word.substr(0, word.find('='));
    const bool is_nvccs = find_nvcc_option(name, tool_) != nullptr;
    // Only the documented options of nvcc's tools are on record.
    const bool may_be_unrecorded = tool_ != Tool::nvcc || cuda_ > toolkits_with_measured_options().back();
    if (forwards && (!is_nvccs || is_host_flag_too(name))) {
      command_.forwarded.push_back(word);
    } else if (!is_nvccs && command_.has("--forward-unknown-to-host-linker")) {
      command_.options.push_back({.name = "--linker-options", .value = word});
    } else if (!is_nvccs && may_be_unrecorded) {
      command_.unsure.push_back(word);
    } else {
      refuse(word, fmt::format("Unknown option '{}'", word));
    }
  }

  Tool tool_;
  CudaVersion cuda_;
  const Strings& arguments_;
  NvccCommand& command_;
  size_t next_ = 0;
  Strings unknown_;
};

}  // namespace

Strings list_items(std::string_view list) {
  Strings items(1);
  bool is_quoted = false;
  int depth = 0;
  for (const char c : list) {
    if (c == '"') {
      is_quoted = !is_quoted;
    } else if (c == '[') {
      ++depth;
    } else if (c == ']') {
      --depth;
    } else if (c == ',' && !is_quoted && depth == 0) {
      items.emplace_back();
    } else {
      items.back() += c;
    }
  }
  return items;
}

void read_options(Tool tool, CudaVersion cuda, const Strings& arguments, NvccCommand& command) {
  OptionReader(tool, cuda, arguments, command).run();
}

bool NvccCommand::has(std::string_view name) const {
  return std::ranges::find(options, name, &Option::name) != options.end();
}

Strings NvccCommand::values(std::string_view name) const {
  Strings found;
  for (const Option& option : options) {
    if (option.name == name) {
      found.push_back(option.value);
    }
  }
  return found;
}

std::optional<std::string> NvccCommand::value(std::string_view name) const {
  const Strings found = values(name);
  return found.empty() ? std::nullopt : std::optional(found.back());
}

Strings NvccCommand::cuda_sources() const {
  const std::optional<std::string> language = value("--x");
  Strings sources = inputs;
  std::erase_if(sources, [&](const std::string& input) {
    return language ? *language != "cu" : !input.ends_with(".cu");
  });
  return sources;
}

Strings NvccCommand::host_flags() const {
  Strings flags = forwarded;
  for (const std::string& list : values("--compiler-options")) {
    append(flags, shell_split(list.starts_with("-Wl,") ? list : replace_all(list, ",", " ")));
  }
  return flags;
}

Strings nvcc_words(std::string_view text, WordsFrom from) {
  Strings words(1);
  bool is_quoted = false;
  bool is_escaped = false;
  for (const char c : text) {
    const bool is_mark = c == '"' || (c == '\\' && !is_escaped);
    if (trim({&c, 1}).empty() && !is_quoted && !is_escaped) {
      words.emplace_back();
    } else if (!is_mark || from == WordsFrom::variable) {
      words.back() += c;
    }
    is_quoted = is_quoted != (c == '"');
    is_escaped = c == '\\' && !is_escaped;
  }
  std::erase(words, "");
  return words;
}

NvccCommand read_nvcc_command(const Facts& facts, const Toolkit& toolkit, const Strings& arguments) {
  NvccCommand command;
  read_options(Tool::nvcc, toolkit.version, arguments, command);
  read_targets(facts, toolkit, command);
  check_usage(toolkit, command);
  return command;
}

Targets targets_of_arch_flag(Target target) {
  return {target, Target::ptx(target.arch()), Target::ptx({target.sm})};
}

Targets default_targets(const Toolkit& toolkit) {
  return {Target::cubin(toolkit.default_target), Target::ptx(toolkit.default_target)};
}

}  // namespace cuarch
