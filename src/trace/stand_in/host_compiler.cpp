// gcc and clang. A build's C++ sources need the real toolkit's headers, and minutes, and tell nothing of
// GPUs. So only questions and trials reach the real compiler.

#include <fmt/core.h>

#include <algorithm>

#include "base/process.h"
#include "trace/compile_commands.h"
#include "trace/host_command.h"
#include "trace/stand_in/outputs.h"

namespace cuarch::trace {
namespace {

bool compiles_cuda(const HostCommand& command) {
  const auto names_gpu = [](const std::string& flag) {
    return flag.starts_with("--cuda-gpu-arch") || flag.starts_with("--offload-arch=sm_");
  };
  const auto is_cuda = [](const std::string& input) { return input.ends_with(".cu"); };
  return command.language == "cuda" || std::ranges::any_of(command.flags, names_gpu) ||
         (command.language.empty() && std::ranges::any_of(command.inputs, is_cuda));
}

// setuptools and scripts make their trials among the temporary files, away from where they build.
bool is_host_trial(const Workspace& workspace, const fs::path& input, const fs::path& output) {
  const Purpose purpose = purpose_of(workspace, input, output);
  if (purpose == Purpose::made_source) {
    return !is_within(input, workspace.tree()) && !is_within(input, fs::current_path());
  }
  return purpose != Purpose::source || !fs::exists(input);
}

Reply compile_on_host(const Workspace& workspace, const HostCommand& command, Call call) {
  const bool lists_dependencies = command.has("-M") || command.has("-MM");
  Reply reply;
  for (const std::string& input : command.inputs) {
    const std::string own_name = fs::path(input).filename().replace_extension(".o").string();
    const std::string object = lists_dependencies ? own_name : command.output.value_or(own_name);
    const std::string rule = dependency_rule(command.dependency_target.value_or(object), input);
    if (command.dependency_file) {
      write_output(workspace, *command.dependency_file, rule);
    } else if (command.has("-MD") || command.has("-MMD")) {
      write_output(workspace, fs::path(object).replace_extension(".d"), rule);
    } else if (lists_dependencies && command.output) {
      write_output(workspace, *command.output, rule);
    } else if (lists_dependencies) {
      reply.out += rule;
    }
    if (!lists_dependencies) {
      call.kind = Call::Kind::host_compile;
      call.inputs = {absolute_path(input)};
      call.output = absolute_path(object);
      write_object(workspace, object, {workspace.record(call)});
    }
  }
  return reply;
}

// rustc links its build scripts and macros through `cc`, and Cargo then runs them.
bool links_real_objects(const Call& link) {
  return std::ranges::any_of(link.inputs, [](const std::string& input) { return input.ends_with(".rlib"); });
}

Reply link_on_host(const Workspace& workspace, const HostCommand& command, Call link) {
  workspace.require_writable(link.output);
  Strings real = {link.compiler};
  append(real, link.arguments);
  if (links_real_objects(link) && run_compiler(real).status == 0) {
    return {};
  }
  Call compilation = link;
  compilation.kind = Call::Kind::host_compile;
  for (const std::string& input : link.inputs) {
    if (is_host_source(input)) {
      compilation.inputs = {input};
      link.objects.push_back(workspace.record(compilation));
    }
  }
  link.kind = Call::Kind::link;
  link.is_shared = command.has("-shared") || command.has("-r");
  return write_linked(workspace, link, command.flags);
}

Reply refuse_cuda_compiler(const Workspace& workspace, Call call, Call::Kind kind) {
  call.kind = kind;
  workspace.record(call);
  return {.status = 1, .err = "cuarch trace: only its stand-in for nvcc may compile CUDA code\n"};
}

}  // namespace

Reply act_as_host_compiler(const Workspace& workspace, const std::string& compiler,
                           const Strings& arguments) {
  Strings words = arguments;
  expand_options_files(words, fs::current_path(), Reader::other);
  const HostCommand command = read_host_command(words);
  Call call{.directory = fs::current_path(),
            .compiler = compiler,
            .arguments = words,
            .output = absolute_path(command.output.value_or("a.out"))};
  for (const std::string& input : command.inputs) {
    call.inputs.push_back(absolute_path(input).string());
  }
  if (command.has("-D__CUDACC__")) {
    return refuse_cuda_compiler(workspace, call, Call::Kind::real_nvcc);
  }
  if (contains(fs::path(compiler).filename().string(), "clang") && compiles_cuda(command)) {
    return refuse_cuda_compiler(workspace, call, Call::Kind::clang);
  }

  const bool lists_dependencies = command.has("-M") || command.has("-MM");
  const bool only_reads = command.has("-E") || command.has("-S") || command.has("-fsyntax-only");
  if (call.inputs.empty() || (only_reads && !lists_dependencies) ||
      is_host_trial(workspace, call.inputs.front(), call.output)) {
    for (const std::optional<std::string>& file : {command.output, command.dependency_file}) {
      if (file && *file != "-") {
        workspace.require_writable(*file);
      }
    }
    Strings real = {compiler};
    append(real, arguments);
    return {.hand_over = real};
  }
  if (lists_dependencies || command.has("-c")) {
    return compile_on_host(workspace, command, call);
  }
  return link_on_host(workspace, command, call);
}

Reply act_as_program(const Workspace& workspace, const fs::path& program, const Strings& arguments) {
  const fs::path built = workspace.folder() / "programs" / fingerprint(program.string()) / program.filename();
  Strings real = {built.string()};
  append(real, arguments);
  if (fs::exists(built)) {
    return {.hand_over = real};
  }

  const std::vector<Call> calls = workspace.calls();
  const auto link = std::find_if(calls.rbegin(), calls.rend(), [&](const Call& call) {
    return call.kind == Call::Kind::link && call.output == program;
  });
  const auto replay = [](const Call& call, const Strings& more) {
    Strings command = {call.compiler};
    append(command, call.arguments);
    append(command, more);
    return run_compiler(command, call.directory).status == 0;
  };
  bool is_built = link != calls.rend() && !link->compiler.empty();
  for (const Call& call : calls) {
    if (is_built && call.kind == Call::Kind::host_compile &&
        std::ranges::count(link->inputs, call.output.string()) > 0) {
      is_built = !call.compiler.empty() && replay(call, {});
    }
  }
  // The build may run it twice at once, so it gets its name only when it is whole.
  const TempDir draft;
  if (is_built && replay(*link, {"-o", (draft.path() / "program").string()})) {
    write_file(built, read_file(draft.path() / "program", size_t{1} << 30));
    fs::permissions(built, fs::perms::owner_exec, fs::perm_options::add);
    return {.hand_over = real};
  }
  workspace.record({.kind = Call::Kind::program_not_run, .output = program});
  return {.err = fmt::format("cuarch trace: {} was not run, since a trace does not build it\n",
                             program.filename().string())};
}

}  // namespace cuarch::trace
