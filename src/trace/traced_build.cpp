#include "trace/traced_build.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

namespace cuarch {
namespace {

// The flags that cuda/driver_floor.h and the audit ask about.
Strings telling_flags(const NvccCommand& command) {
  Strings flags;
  for (const char* name : {"--compress-mode", "--concat", "--no-compress"}) {
    if (const auto value = command.value(name)) {
      flags.push_back(value->empty() ? name : name + ("=" + *value));
    }
  }
  for (const char* name : {"-Xfatbin", "--fatbin-options"}) {
    for (const std::string& value : command.values(name)) {
      flags.push_back("-Xfatbin=" + value);
    }
  }
  if (command.has("--device-c") || command.value("--relocatable-device-code") == "true") {
    flags.emplace_back("-rdc=true");
  }
  return flags;
}

NvccCommand read_compilation(const Facts& facts, const Toolkit& toolkit, const Compilation& compilation) {
  NvccCommand command = read_nvcc_command(facts, toolkit, compilation.arguments);
  // A wrapper has a command line of its own.
  if (!compilation.is_by_nvcc()) {
    std::erase_if(command.refusals, [](const Refusal& each) { return each.kind == Refusal::Kind::usage; });
  }
  for (const std::string& flag : compilation.refused_by_host) {
    // These come with a version of the compiler, or a processor. The release may be built with another.
    const auto starts_so = [&](const std::string& start) { return flag.starts_with(start); };
    if (std::ranges::any_of(split("-f -g -m -std -W"), starts_so) && !contains(flag, " ")) {
      command.unsure.push_back(flag);
    } else {
      command.refusals.push_back({.kind = Refusal::Kind::usage,
                                  .what = flag,
                                  .message = fmt::format("unrecognized command-line option '{}'", flag)});
    }
  }
  return command;
}

// `-cubin` and `-ptx` write one kind of image alone.
Targets emitted_targets(const Toolkit& toolkit, const NvccCommand& command) {
  Targets targets = command.targets.empty() ? default_targets(toolkit) : command.targets;
  if (command.has("--cubin") && !std::ranges::all_of(targets, &Target::is_ptx)) {
    std::erase_if(targets, [](Target target) { return target.is_ptx(); });
  } else if (command.has("--ptx")) {
    targets = {Target::ptx(targets.back().arch())};
  }
  return targets;
}

}  // namespace

std::vector<CompiledSource> TracedBuild::compiled() const {
  std::vector<CompiledSource> all;
  all.reserve(sources.size());
  for (const TracedSource& source : sources) {
    all.push_back(source.compiled);
    for (const Refusal& refusal : source.refusals) {
      if (refusal.kind == Refusal::Kind::target) {
        std::erase_if(all.back().targets,
                      [&](Target target) { return target.arch() == refusal.targets.front().arch(); });
      }
    }
  }
  return all;
}

bool TracedBuild::is_refused() const {
  const auto has_refusal = [](const TracedSource& source) { return !source.refusals.empty(); };
  return std::ranges::any_of(sources, has_refusal) || std::ranges::any_of(hidden_sources, has_refusal) ||
         !refused_steps.empty();
}

std::vector<TracedSource> sources_of(const Facts& facts, const Toolkit& toolkit, const fs::path& root,
                                     const std::vector<Compilation>& compilations, const Strings& generated) {
  const std::set<std::string> generated_paths(generated.begin(), generated.end());
  std::map<std::pair<std::string, std::string>, TracedSource> by_path_and_binary;
  for (const Compilation& compilation : compilations) {
    const NvccCommand command = read_compilation(facts, toolkit, compilation);
    const std::string path = relative_source(compilation.source, root);
    const auto [entry, is_new] = by_path_and_binary.try_emplace({path, compilation.binary});
    TracedSource& source = entry->second;
    if (is_new) {
      source.compiled = {.path = path,
                         .binary = compilation.binary,
                         .binary_kind = compilation.binary_kind,
                         .is_generated = generated_paths.contains(compilation.source.string())};
      source.names_targets = false;
    }
    source.names_targets = source.names_targets || !command.targets.empty();
    source.asks_for_native = source.asks_for_native || command.asks_for_native;
    append(source.compiled.targets, emitted_targets(toolkit, command));
    append(source.compiled.flags, telling_flags(command));
    append(source.refusals, command.refusals);
    append(source.unsure, command.unsure);
    sort_unique(source.compiled.targets);
    sort_unique(source.compiled.flags);
    sort_unique(source.refusals);
    sort_unique(source.unsure);
    if (!command.refusals.empty()) {
      source.arguments = compilation.arguments;
    }
    if (!compilation.problem.empty()) {
      source.problem = compilation.problem;
    }
  }
  std::vector<TracedSource> sources;
  sources.reserve(by_path_and_binary.size());
  for (auto& [key, source] : by_path_and_binary) {
    sources.push_back(std::move(source));
  }
  return sources;
}

}  // namespace cuarch
