// nvcc. cuda/nvcc_command.h says what it refuses; this file decides whether the build gets to hear of it.

#include <fmt/core.h>

#include <algorithm>

#include "base/process.h"
#include "base/quote.h"
#include "trace/compile_commands.h"
#include "trace/host_command.h"
#include "trace/stand_in/nvcc_texts.h"
#include "trace/stand_in/outputs.h"
#include "trace/stand_in/toolkit.h"

namespace cuarch::trace {
namespace {

// A flag that makes nvcc stop before it links, and the ending of what it then writes.
struct Phase {
  std::string_view flag;
  std::string_view ending;
};

constexpr Phase kPhases[] = {{"--compile", ".o"},      {"--device-c", ".o"},  {"--device-w", ".o"},
                             {"--cubin", ".cubin"},    {"--ptx", ".ptx"},     {"--fatbin", ".fatbin"},
                             {"--cuda", ".cu.cpp.ii"}, {"--ltoir", ".ltoir"}, {"--optix-ir", ".optixir"}};

Reply fatal(const std::string& message) { return {.status = 1, .err = "nvcc fatal   : " + message + "\n"}; }

class StandInNvcc {
 public:
  StandInNvcc(const Workspace& workspace, const Strings& arguments)
      : workspace_(workspace),
        settings_(workspace.settings()),
        facts_(settings_.read_facts()),
        toolkit_(facts_->toolkit({settings_.nvcc[0], settings_.nvcc[1]})),
        call_{.directory = fs::current_path(),
              .prepended = nvcc_words(env("NVCC_PREPEND_FLAGS").value_or(""), WordsFrom::variable),
              .appended = nvcc_words(env("NVCC_APPEND_FLAGS").value_or(""), WordsFrom::variable)} {
    call_.arguments = call_.prepended;
    append(call_.arguments, arguments);
    append(call_.arguments, call_.appended);
    unread_options_ = expand_options_files(call_.arguments, call_.directory, Reader::nvcc);
    command_ = read_nvcc_command(*facts_, toolkit_, call_.arguments);
    for (const std::string& input : command_.inputs) {
      call_.inputs.push_back(absolute_path(input).string());
    }
  }

  Reply run() {
    if (unread_options_) {
      return fatal("Could not open options file: " + *unread_options_);
    }
    // Before 12.8, `-arch` has a list of choices, which is checked before anything is done.
    const bool has_bad_arch = command_.has("--gpu-architecture") && !command_.refusals.empty();
    if (has_bad_arch && command_.inputs.empty() && toolkit_.version < CudaVersion{12, 8}) {
      return fatal(command_.refusals.front().message);
    }
    if (command_.has("--version")) {
      return {.out = version_text(settings_.nvcc)};
    }
    if (command_.has("--help")) {
      return {.out = help_text(toolkit_)};
    }
    Reply reply = answer();
    if (command_.has("--run") && reply.status == 0 && reply.hand_over.empty() && phase() == nullptr) {
      reply.hand_over = {call_.output.string()};
    }
    if (command_.has("--verbose") || command_.has("--dryrun")) {
      reply.err.insert(0, steps_text(workspace_, toolkit_, command_));
    }
    return reply;
  }

 private:
  const Phase* phase() const {
    const auto* found =
        std::ranges::find_if(kPhases, [&](const Phase& each) { return command_.has(each.flag); });
    return found == std::end(kPhases) ? nullptr : found;
  }

  bool lists_dependencies() const {
    return command_.has("--generate-dependencies") || command_.has("--generate-nonsystem-dependencies");
  }

  fs::path output_of(const std::string& input) const {
    if (const auto named = command_.value("--output-file")) {
      return *named;
    }
    const fs::path folder = command_.value("--output-directory").value_or("");
    if (phase() != nullptr || lists_dependencies()) {
      return folder / fs::path(input).stem().concat(phase() != nullptr ? phase()->ending : ".o");
    }
    return folder / (command_.has("--device-link") ? "a_dlink.o" : "a.out");
  }

  Strings host_flags() const {
    Strings flags = command_.host_flags();
    for (const std::string& list : command_.values("--linker-options")) {
      flags.push_back("-Wl," + list);
    }
    return flags;
  }

  bool asks_host_compiler() const {
    const auto is_question = [](const std::string& flag) {
      return flag == "--version" || flag.starts_with("-dump");
    };
    return std::ranges::any_of(host_flags(), is_question);
  }

  Reply answer() {
    const bool lists_gpus = command_.has("--list-gpu-arch") || command_.has("--list-gpu-code");
    if (lists_gpus) {
      return {.out = gpu_list_text(*facts_, toolkit_, command_.has("--list-gpu-arch"),
                                   command_.has("--list-gpu-code"))};
    }
    if (command_.inputs.empty()) {
      return fatal(command_.refusals.empty()
                       ? "No input files specified; use option --help for more information"
                       : command_.refusals.front().message);
    }
    // Meson tests a toolkit so.
    const std::string program = replace_all(command_.inputs.front(), "\"", "");
    if (command_.has("--run") && find_program(absolute_path(program).string())) {
      return {.hand_over = {program}};
    }
    const Strings sources = cuda_sources();
    const std::string& first = sources.empty() ? command_.inputs.front() : sources.front();
    call_.output = absolute_path(output_of(first));
    const Purpose purpose = purpose_of(workspace_, absolute_path(first), call_.output);
    if (purpose == Purpose::compiler_check) {
      // Its failure would hide what the build makes of the same targets, so the tracer reports it instead.
      record(Call::Kind::compiler_check);
      return compile_in_earnest({"-DCUARCH_COMPILER_CHECK"});
    }
    if (command_.has("--preprocess") && command_.refusals.empty() && !command_.has("--dryrun")) {
      return preprocess(purpose);
    }
    if (purpose == Purpose::trial || command_.has("--dryrun") || asks_host_compiler()) {
      if (!command_.refusals.empty()) {
        record(Call::Kind::refused_trial);
      }
      return answer_trial();
    }
    // Among the inputs of a link, a stray word may come first.
    const auto is_there = [](const std::string& input) { return fs::exists(input); };
    if (sources.empty() ? std::ranges::none_of(call_.inputs, is_there) : !is_there(first)) {
      return fatal(fmt::format("Could not open input file {}", first));
    }
    if (purpose == Purpose::source || sources.empty()) {
      return compile(Call::Kind::compile);
    }
    return answer_made_source(first);
  }

  Reply answer_made_source(const std::string& source) {
    const bool is_known_trial =
        std::ranges::count(settings_.known_trials, absolute_path(source).string()) > 0;
    if (!command_.refusals.empty() && (is_known_trial || !settings_.trusts_made_sources)) {
      record(Call::Kind::refused_made_source);
      return answer_trial();
    }
    if (!command_.refusals.empty() || command_.inputs.size() > 1 || !looks_like_trial(source)) {
      return compile(Call::Kind::made_source);
    }
    Reply reply = answer_trial();
    if (reply.status == 0) {
      call_.inputs = {absolute_path(source)};
      record(Call::Kind::small_program);
    }
    return reply;
  }

  // It is empty, or a short program. Generated kernels are neither.
  static bool looks_like_trial(const std::string& source) {
    constexpr uintmax_t kLongestTrial = 4096;
    if (fs::file_size(source) > kLongestTrial) {
      return false;
    }
    const std::string text = read_file(source);
    return trim(text).empty() || contains(text, "int main(") || contains(text, "int main (");
  }

  // After `-x cu`, a stray word would count as one too.
  Strings cuda_sources() const {
    Strings sources = command_.cuda_sources();
    std::ranges::stable_partition(sources, [](const std::string& source) { return fs::exists(source); });
    const bool has_stray_word =
        !command_.refusals.empty() && command_.has("--output-file") && phase() != nullptr;
    sources.resize(has_stray_word ? std::min<size_t>(sources.size(), 1) : sources.size());
    return sources;
  }

  void record(Call::Kind kind) {
    call_.kind = kind;
    workspace_.record(call_);
  }

  Reply answer_trial() {
    if (!command_.refusals.empty()) {
      return fatal(command_.refusals.front().message);
    }
    if (command_.has("--dryrun")) {
      return {};
    }
    return settings_.real.is_there() && !asks_host_compiler() ? ask_real_nvcc() : compile_in_earnest();
  }

  Strings real_command() const {
    Strings command = {
        "env", "-u", "NVCC_PREPEND_FLAGS", "-u", "NVCC_APPEND_FLAGS", kRealVariable + std::string("=1")};
    append(command, real_nvcc_command(settings_.real, command_, {}));
    command.push_back(more_headers_flag(workspace_));
    append(command, command_.inputs);
    return command;
  }

  Reply ask_real_nvcc() {
    workspace_.require_writable(call_.output);
    const Reply real = run_compiler(real_command());
    if (real.status != 0 || phase() != nullptr) {
      return real;
    }
    // A program with a real runtime in it would not see the pretend GPU.
    const fs::path plain = call_.output.string() + ".plain";
    Strings command = host_command();
    append(command, {"-o", plain});
    if (call_.output != "/dev/null" && run_compiler(command).status == 0) {
      fs::rename(plain, call_.output);
    }
    return real;
  }

  // A build asks for a macro so. Without a real toolkit, its own sources would miss their headers.
  Reply preprocess(Purpose purpose) const {
    if (command_.has("--output-file")) {
      workspace_.require_writable(call_.output);
    }
    if (settings_.real.is_there()) {
      return {.hand_over = real_command()};
    }
    Strings command = host_command();
    append(command, arch_macros(toolkit_, command_, front_ends_of(toolkit_, command_).back()));
    append(command, {"-E", "-o", command_.has("--output-file") ? call_.output.string() : "-"});
    if (purpose != Purpose::source) {
      return {.hand_over = command};
    }
    const Reply reply = run_compiler(command);
    return reply.status == 0 ? reply : print_for_sources();
  }

  // The host compiler's command for the same job, with nvcc's macros.
  Strings host_command() const {
    Strings command = {settings_.host_compiler};
    for (const fs::path& folder : {workspace_.plain_headers(), workspace_.toolkit() / "include",
                                   workspace_.toolkit() / "include/cccl"}) {
      append(command, {"-I", folder});
    }
    const std::pair<std::string_view, std::string_view> kAlike[] = {
        {"--include-path", "-I"},   {"--system-include", "-isystem"}, {"--define-macro", "-D"},
        {"--undefine-macro", "-U"}, {"--library-path", "-L"},         {"--std", "-std="}};
    for (const auto& [name, flag] : kAlike) {
      for (const std::string& value : command_.values(name)) {
        command.push_back(std::string(flag) + value);
      }
    }
    append(command, host_flags());
    append(command, {"-D__NVCC__", fmt::format("-D__CUDACC_VER_MAJOR__={}", settings_.nvcc[0]),
                     fmt::format("-D__CUDACC_VER_MINOR__={}", settings_.nvcc[1]),
                     fmt::format("-D__CUDACC_VER_BUILD__={}", settings_.nvcc[2])});
    if (!command_.cuda_sources().empty()) {
      append(command, {"-D__CUDACC__", "-include", "cuda_runtime.h", "-x", "c++"});
    }
    append(command, command_.inputs);
    return command;
  }

  // CMake reads what its test programs hold and print, so the host compiler builds them. Code that is truly
  // CUDA is beyond it. Then only the preprocessor's verdict counts, which is how builds test for a version.
  Reply compile_in_earnest(const Strings& flags = {}) {
    Strings command = host_command();
    append(command, flags);
    if (asks_host_compiler()) {
      command.emplace_back("-E");
      return run_compiler(command);
    }
    if (phase() != nullptr) {
      command.emplace_back("-c");
    } else if (command_.has("--shared")) {
      command.emplace_back("-shared");
    }
    workspace_.require_writable(call_.output);
    append(command, {"-o", call_.output.string()});
    write_dependency_file(command_.inputs.front());
    Reply compiled = run_compiler(command);
    if (compiled.status == 0) {
      return compiled;
    }
    Strings preprocess = host_command();
    append(preprocess, {"-M", "-MG"});
    if (run_compiler(preprocess).status != 0) {
      return compiled;
    }
    record(Call::Kind::guessed_trial);
    if (phase() == nullptr && call_.output != "/dev/null") {
      write_script(call_.output, "");
    } else if (call_.output != "/dev/null") {
      write_object(workspace_, call_.output);
    }
    return {};
  }

  std::string rule_for(const std::string& input) const {
    const std::string object =
        lists_dependencies() ? fs::path(input).stem().string() + ".o" : output_of(input).string();
    return dependency_rule(command_.value("--dependency-target-name").value_or(object), input);
  }

  void write_dependency_file(const std::string& input) const {
    if (const auto file = command_.value("--dependency-output")) {
      write_output(workspace_, *file, rule_for(input));
    } else if (command_.has("--generate-dependencies-with-compile") ||
               command_.has("--generate-nonsystem-dependencies-with-compile")) {
      write_output(workspace_, output_of(input).replace_extension(".d"), rule_for(input));
    }
  }

  // `-M` and `-E` print, and build nothing.
  Reply print_for_sources() const {
    std::string text;
    for (const std::string& input : command_.inputs) {
      text += lists_dependencies() ? rule_for(input) : "";
    }
    const auto file = command_.has("--dependency-output") ? command_.value("--dependency-output")
                                                          : command_.value("--output-file");
    if (!file) {
      return {.out = text};
    }
    write_output(workspace_, *file, text);
    return {};
  }

  Reply compile(Call::Kind kind) {
    if (lists_dependencies() || command_.has("--preprocess")) {
      return print_for_sources();
    }
    const Strings sources = cuda_sources();
    if (sources.empty() && !command_.refusals.empty()) {
      record(Call::Kind::refused_step);
    }
    Strings ids;
    for (const std::string& input : command_.inputs) {
      const bool is_cuda = std::ranges::count(sources, input) > 0;
      if (!is_cuda && !is_host_source(input)) {
        continue;
      }
      Call call = call_;
      call.kind = is_cuda ? kind : Call::Kind::host_compile;
      call.inputs = {absolute_path(input).string()};
      call.output = absolute_path(output_of(input));
      ids.push_back(workspace_.record(call));
      if (phase() != nullptr) {
        write_compiled(input, {ids.back()});
      }
    }
    if (phase() != nullptr && ids.empty()) {
      write_compiled(command_.inputs.front(), {});
    }
    call_.objects = ids;
    return phase() == nullptr ? link() : Reply{};
  }

  void write_compiled(const std::string& input, const Strings& ids) const {
    write_dependency_file(input);
    if (phase()->ending == ".o") {
      write_object(workspace_, output_of(input), ids);
    } else {
      write_output(workspace_, output_of(input), "// cuarch trace compiles nothing\n");
    }
  }

  Reply link() {
    if (command_.has("--device-link")) {
      write_object(workspace_, call_.output);
      return {};
    }
    if (command_.has("--lib")) {
      look_into_inputs(call_, {});
      write_archive(workspace_, call_.output, call_.objects);
      return {};
    }
    Strings flags = host_flags();
    for (const auto& [name, value] : command_.options) {
      for (const std::string& item :
           name == "--library" || name == "--library-path" ? split(value, ",") : Strings{}) {
        flags.push_back((name == "--library" ? "-l" : "-L") + item);
      }
    }
    call_.kind = Call::Kind::link;
    call_.is_shared = command_.has("--shared") || std::ranges::count(flags, "-shared") > 0;
    return write_linked(workspace_, call_, flags);
  }

  const Workspace& workspace_;
  Settings settings_;
  std::shared_ptr<const Facts> facts_;
  const Toolkit& toolkit_;
  Call call_;
  std::optional<std::string> unread_options_;
  NvccCommand command_;
};

}  // namespace

Reply act_as_nvcc(const Workspace& workspace, const Strings& arguments) {
  return StandInNvcc(workspace, arguments).run();
}

}  // namespace cuarch::trace
