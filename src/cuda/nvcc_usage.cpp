// Each rule here was measured on nvcc 11.8, 12.8 and 13.0, and the tests hold it to them.

#include <fmt/core.h>

#include <algorithm>

#include "cuda/nvcc_parts.h"

namespace cuarch {
namespace {

constexpr std::string_view kInputEndings =
    ".cu .c .cc .cpp .cxx .cup .ii .i .ptx .cubin .fatbin .ltoir .o .obj .a .lib .so .res .s .S";
constexpr std::string_view kPhasesBeforeLinking =
    "--compile --device-c --device-w --cubin --ptx --fatbin --cuda --ltoir --optix-ir --preprocess "
    "--generate-dependencies --generate-nonsystem-dependencies";

// Options that nvcc refuses together, as `name` or `name=value`.
constexpr std::pair<std::string_view, std::string_view> kClashes[] = {
    {"--device-c", "--device-w"},
    {"--device-c", "--relocatable-device-code=false"},
    {"--device-w", "--relocatable-device-code=true"},
    {"--device-c", "--extensible-whole-program"},
    {"--relocatable-device-code=true", "--extensible-whole-program"},
    {"--dlink-time-opt", "--device-debug"}};

class UsageCheck {
 public:
  UsageCheck(const Toolkit& toolkit, NvccCommand& command) : toolkit_(toolkit), command_(command) {}

  void run() {
    check_inputs();
    check_values();
    check_clashes();
    if (!command_.cuda_sources().empty()) {
      check_phase();
    }
    check_tools();
  }

 private:
  void refuse(std::string what, std::string message) {
    command_.refusals.push_back(
        {.kind = Refusal::Kind::usage, .what = std::move(what), .message = std::move(message)});
  }

  bool has(std::string_view option) const {
    const size_t equals = option.find('=');
    return equals == std::string_view::npos
               ? command_.has(option)
               : command_.value(option.substr(0, equals)) == option.substr(equals + 1);
  }

  bool has_any(std::string_view options) const {
    return std::ranges::any_of(split(options), [&](const std::string& option) { return has(option); });
  }

  static bool is_known_input(const std::string& input) {
    static const Strings endings = split(kInputEndings);
    return std::ranges::any_of(endings, [&](const std::string& end) { return input.ends_with(end); });
  }

  // A word that has lost its flag, or a quoted list that is empty, ends up as an input.
  void check_inputs() {
    const Strings& inputs = command_.inputs;
    const auto stray = std::ranges::find_if_not(inputs, is_known_input);
    const auto named = [](const std::string& input) { return input.empty() ? "\"\"" : input; };
    if (inputs.size() > 1 && has("--output-file") && has_any(kPhasesBeforeLinking) && !has("--device-link")) {
      refuse(named(stray != inputs.end() ? *stray : inputs.back()),
             "A single input file is required for a non-link phase when an outputfile is specified");
    } else if (stray != inputs.end() && !has("--x") && !has("--run")) {
      refuse(named(*stray), fmt::format("Don't know what to do with '{}'", *stray));
    }
  }

  void check_values() {
    for (const auto& [name, value] : command_.options) {
      const bool is_list =
          name == "--define-macro" || name == "--compiler-options" || name == "--generate-code";
      if (is_list && std::ranges::count(replace_all(value, "\\\"", ""), '"') % 2 == 1) {
        refuse(fmt::format("{}={}", name, value), "Stray '\"' character");
      } else if ((name == "--optimize" || name == "--threads") && value.starts_with('-')) {
        refuse(fmt::format("{}={}", name, value), fmt::format("Argument for {} must be non-negative", name));
      } else if (name == "--machine" && value != "64" &&
                 (value != "32" || toolkit_.version > CudaVersion{12, 0})) {
        refuse(fmt::format("{}={}", name, value),
               fmt::format("Value '{}' is not defined for option 'machine'", value));
      }
    }
  }

  void check_clashes() {
    for (const auto& [first, second] : kClashes) {
      if (has(first) && has(second)) {
        refuse(fmt::format("{} {}", first, second),
               fmt::format("'{}' is not compatible with '{}'", first, second));
      }
    }
    const bool lists_dependencies = has_any(
        "--generate-dependencies --generate-nonsystem-dependencies --generate-dependencies-with-compile "
        "--generate-nonsystem-dependencies-with-compile");
    if (has("--dependency-output") && !lists_dependencies) {
      refuse("-MF",
             "Option '--dependency-file' requires one of '-M', '-MM', '-MD' or '-MMD' to be specified");
    }
  }

  void check_phase() {
    const bool names_codes = has_any("--generate-code --gpu-code");
    for (const char* phase : {"--ptx", "--optix-ir"}) {
      if (has(phase) && command_.front_ends.size() > 1) {
        refuse(phase, fmt::format("Option '{}' is not allowed when compiling for multiple GPU architectures",
                                  phase));
      }
    }
    // Alone, `-arch=sm_80` gives one cubin here, and no PTX.
    if (has("--cubin") && (names_codes ? command_.targets.size() : command_.front_ends.size()) > 1) {
      refuse("--cubin", "Option '--cubin' is not allowed when compiling for multiple GPU code instances");
    } else if (has("--cubin") && !command_.targets.empty() && !has_cubin()) {
      refuse("--cubin", "Option '--cubin' is not allowed when compiling for a virtual compute architecture");
    }
    const bool only_compiles = has_any(kPhasesBeforeLinking) && !has("--device-link");
    if (has("--dlink-time-opt") && names_codes && only_compiles) {
      refuse("-dlto -gencode", "'-dlto' conflicts with '-gencode' or '-code' to control what is generated");
    }
    const bool is_relocatable = has_any("--device-c --relocatable-device-code=true --dlink-time-opt --lto");
    if (command_.has_lto_target && only_compiles && !is_relocatable &&
        toolkit_.version >= CudaVersion{12, 4}) {
      refuse("code=lto_", "Cannot use '-arch=lto_<arch>' unless '-rdc=true' is specified or implied");
    }
  }

  bool has_cubin() const { return !std::ranges::all_of(command_.targets, &Target::is_ptx); }

  Strings words_for(std::string_view options) const {
    const Strings names = split(options);
    Strings words;
    for (const auto& [name, value] : command_.options) {
      if (std::ranges::count(names, name) > 0) {
        append(words, split(value, ", \""));
      }
    }
    return words;
  }

  void check_tool(Tool tool, const std::string& flag, const Strings& words) {
    NvccCommand own;
    read_options(tool, toolkit_.version, words, own);
    for (Refusal& refusal : own.refusals) {
      refusal.what = flag + "=" + refusal.what;
    }
    append(command_.refusals, own.refusals);
    append(own.unsure, own.inputs);
    for (const std::string& word : own.unsure) {
      command_.unsure.push_back(flag + "=" + word);
    }
  }

  void check_tools() {
    const bool stops_early = has_any("--ptx --optix-ir --preprocess --generate-dependencies");
    if (!stops_early && (command_.targets.empty() || has_cubin())) {
      check_tool(Tool::ptxas, "-Xptxas", words_for("--ptxas-options"));
    }
    if (!stops_early && !has("--cubin")) {
      check_tool(Tool::fatbinary, "-Xfatbin", words_for("-Xfatbin --fatbin-options"));
    }
    if (has("--device-link")) {
      check_tool(Tool::nvlink, "-Xnvlink", words_for("--nvlink-options"));
    }
    // The front end's flags are not documented. Every version has those that silence its warnings.
    for (const std::string& word : words_for("-Xcudafe --cudafe-options -Xcicc --cicc-options")) {
      const bool is_usual =
          word.starts_with("--diag_") || word == "--display_error_number" || word.starts_with("-O");
      if (word.starts_with('-') && !is_usual) {
        command_.unsure.push_back(word);
      }
    }
  }

  const Toolkit& toolkit_;
  NvccCommand& command_;
};

}  // namespace

void check_usage(const Toolkit& toolkit, NvccCommand& command) { UsageCheck(toolkit, command).run(); }

}  // namespace cuarch
