#include "cli/command.h"

namespace cuarch::cli {

// Each is defined in the folder of its name.
Command plan_command();
Command archs_command();
Command trace_command();
Command run_command();
Command init_command();
Command check_command();
Command lock_command();
Command audit_command();
Command size_command();
Command diff_command();
Command slim_command();
Command release_matrix_command();
Command release_version_command();
Command release_requirements_command();
Command release_docker_args_command();
Command release_pipeline_command();
Command release_index_command();
Command release_sync_command();
Command release_verify_command();
Command doctor_command();
Command pick_command();
Command schema_command();
Command cmake_dir_command();
Command completion_command();

namespace {

constexpr const char* kWithManifest = "With a manifest (cuarch.toml)";

// In the order of `--help`: first the few that most people need.
std::vector<Command> command_rows() {
  return under_headings<Command>({
      {"Start with these", {audit_command(), trace_command(), run_command(), doctor_command()}},
      {"Compare, choose and shrink packages",
       {diff_command(), pick_command(), size_command(), slim_command()}},
      {kWithManifest, {init_command(), check_command(), lock_command(), plan_command()}},
      {"Build each variant", {release_matrix_command()}},
      {"Parts of the matrix, for scripts",
       {release_version_command(), release_requirements_command(), release_docker_args_command()}},
      {"Publish the wheels", {release_verify_command(), release_index_command()}},
      {"Keep files in step with the manifest", {release_pipeline_command(), release_sync_command()}},
      {kAlso, {archs_command(), completion_command(), schema_command(), cmake_dir_command()}},
  });
}

Flag format_flag(const Command& command) {
  Flag flag{.name = "--format",
            .value = "FORMAT",
            .help = "How to print the result",
            .choices = {"table", "json"},
            .hidden_choices = command.hidden_formats,
            .heading = kGeneralFlags};
  append(flag.choices, command.formats);
  return flag;
}

}  // namespace

std::vector<Command> all_commands() {
  std::vector<Command> commands = command_rows();
  for (Command& command : commands) {
    command.flags.push_back(format_flag(command));
    if (const auto gpu = std::ranges::find(command.flags, "--gpu", &Flag::name); gpu != command.flags.end()) {
      command.flags.insert(
          gpu + 1, {.name = "--fleet",
                    .value = "FILE",
                    .help = "More GPUs, each with its driver as in `--gpu T4@535`, or as nvidia-smi's CSV",
                    .heading = gpu->heading});
    }
  }
  return commands;
}

std::vector<Command> shown_commands() {
  std::vector<Command> commands = all_commands();
  for (Command& command : commands) {
    std::erase_if(command.flags, [](const Flag& flag) { return flag.heading == kHidden; });
  }
  return commands;
}

std::vector<Menu> all_menus() {
  Menu top{.summary = "Makes sure that a CUDA project's kernels run on the GPUs it promises",
           .examples = {"cuarch audit dist/*.whl --gpu H100",
                        "cuarch trace --cuda 11.8,12.8 --archs \"8.0 9.0 10.0\"",
                        "cuarch run --gpu T4,H100 -- pytest tests"}};
  Menu release{.name = "release",
               .summary = "Build, verify and publish the manifest's variants",
               .examples = {"cuarch release matrix", "cuarch release version 0.9.0 --variant cu118"}};
  for (const Command& command : command_rows()) {
    const Strings words = split(command.name);
    Menu& menu = words.front() == release.name ? release : top;
    menu.entries.push_back({words.back(), command.summary, command.heading});
  }
  const auto last = std::ranges::find(top.entries, "plan", &Menu::Entry::word);
  top.entries.insert(last + 1, {release.name, release.summary, kWithManifest});
  return {top, release};
}

}  // namespace cuarch::cli
