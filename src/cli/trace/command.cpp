#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/quote.h"
#include "cli/inputs.h"
#include "cli/render/report.h"
#include "cli/trace/compile_flags.h"
#include "cli/trace/trace_report.h"
#include "init/init.h"
#include "manifest/manifest_values.h"

namespace cuarch::cli {
namespace {

fs::path project_folder(const Args& args) {
  const fs::path folder = args.value("DIR").value_or(".");
  if (!fs::is_directory(folder)) {
    throw InputError(fmt::format("{} is no folder", folder.string()),
                     "name the project's folder, and put its build command after `--`");
  }
  return fs::canonical(folder);
}

// The project's own manifest, if it has one. It lends whatever no flag says.
std::optional<Manifest> own_manifest(const Args& args, const fs::path& project) {
  const std::optional<fs::path> path = find_manifest(project);
  if (!path || path->parent_path() != project) {
    return std::nullopt;
  }
  return load_manifest(*path, [&](const Facts& facts) {
    return args.has("--facts") ? *facts_of(args) : with_given_names(args, facts);
  });
}

std::vector<Version> named_toolkits(const Args& args, const Facts& facts) {
  std::vector<Version> releases;
  for (const std::string& word : split(join(args.values("--cuda"), ","), ", ;")) {
    const std::optional<CudaVersion> cuda = CudaVersion::parse(word);
    if (!cuda) {
      throw InputError(fmt::format("`{}` in `--cuda` is not a CUDA version", word),
                       "write it as in `--cuda 11.8,12.8`");
    }
    const std::string plain = facts.toolkit(*cuda).version.str();
    const Version release = Version::parse(word).value_or(Version::parse(plain).value());
    if (std::ranges::count(releases, release) == 0) {
      releases.push_back(release);
    }
  }
  return releases;
}

BuildCommand command_of(const Args& args) {
  BuildCommand build{.is_offline = args.has("--offline")};
  const Strings words = args.values("COMMAND");
  if (words.size() == 3 && words[0] == "sh" && words[1] == "-c") {
    build.command = words[2];
  } else if (!words.empty()) {
    build.command = shell_join(words);
  }
  for (const std::string& setting : args.values("--env")) {
    read_name(key_and_value("--env", setting).first, "a variable", {});
    build.variables.push_back(setting);
  }
  for (const std::string& folder : args.values("--write")) {
    build.writable.push_back(fs::absolute(folder).lexically_normal());
  }
  if (const auto seconds = args.value("--timeout")) {
    build.timeout = parse_int(*seconds);
    if (build.timeout.value_or(0) < 1) {
      throw InputError(fmt::format("`--timeout {}` is not a number of seconds", *seconds), "give 1 or more");
    }
  }
  return build;
}

int run_trace(const Args& args) {
  const fs::path project = project_folder(args);
  if (args.has("--save")) {
    require_no_manifest(project / "cuarch.toml");
  }
  const std::optional<Manifest> own = own_manifest(args, project);
  const Manifest* manifest = own ? &*own : nullptr;
  const auto facts = own ? own->facts : facts_of(args);
  const TraceResult result = trace_project(*facts, manifest,
                                           {.project = project,
                                            .command = command_of(args),
                                            .toolkits = named_toolkits(args, *facts),
                                            .archs = arch_list_of(args),
                                            .torch = args.value("--torch"),
                                            .named = promise_of(args, *facts),
                                            .since = args.value("--since"),
                                            .out = args.value("--out"),
                                            .saves = args.has("--save"),
                                            .compile = compile_options(args),
                                            .compiled_patterns = args.values("--compile"),
                                            .progress = show_progress});
  const std::string title = fmt::format("{}: `{}`", own ? own->name : project.filename().string(),
                                        result.traced.traces.front().setup.command);
  const int status = print_report(args, {.ruling = policy_of(args, manifest).rule(result.findings),
                                         .json = [&] { return trace_json(result); },
                                         .document = [&] { return trace_document(*facts, title, result); },
                                         .is_for_pull_requests = true});
  return result.traced.stopped.empty() ? status : 2;
}

}  // namespace

Command trace_command() {
  return {
      .name = "trace",
      .summary = "See in seconds whether a project's build works with each CUDA version, and for which GPUs",
      .examples = {"cuarch trace --cuda 11.8,12.8 --archs \"8.0 9.0+PTX\"",
                   "cuarch trace --cuda 12.8 --torch 2.7.0 --archs \"8.0 10.0\" -- python setup.py build_ext",
                   "cuarch trace --cuda 12.8 --since origin/main --format markdown",
                   "cuarch trace --cuda 12.8,13.0 --compile --install --since origin/main"},
      .flags = under_headings<Flag>(
          {{"Which builds to trace",
            {{"DIR", "", "The project's folder (default: this one)"},
             {"COMMAND", "",
              "The build command, which is run (default: the usual one for the project's files)",
              Arity::rest},
             {"--cuda", "X.Y,...", "The toolkits; none need be installed", Arity::repeated},
             {"--archs", "LIST", "The arch list to give the build, as it is written"},
             {"--torch", "VERSION",
              "Use this PyTorch's build files or a wheel's, or one for each toolkit (default: the installed "
              "one)"}}},
           {"What they must meet",
            {{"--gpu", "GPU", "Fail unless each build runs on this GPU", Arity::repeated},
             {"--since", "GIT-REF", "Trace that commit too, and fail if a GPU has lost code"},
             toggle("--strict", "Make every warning an error")}},
           {"Compile with real toolkits",
            with_compile_flags(
                {{"--compile", "PATTERN",
                  "Also compile the sources that match (default: those changed with --since, or all)",
                  Arity::optional_repeated}})},
           {"How to run the command",
            {toggle("--offline", "Leave out what the build would download"),
             {"--env", "NAME=VALUE", "A variable for the build", Arity::repeated},
             {"--write", "DIR", "Let the build write to this folder too", Arity::repeated},
             {"--timeout", "SECONDS", "How long the command may take (default: 600)"}}},
           {"What to write",
            {{"--out", "DIR", "Write a compile_commands.json for each toolkit there"},
             toggle("--save", "Write a cuarch.toml with this command and these toolkits")}},
           {kGeneralFlags, {facts_flag()}}}),
      .formats = {"markdown", "html", "github"},
      .run = run_trace};
}

}  // namespace cuarch::cli
