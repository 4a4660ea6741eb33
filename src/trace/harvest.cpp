#include "trace/harvest.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/process.h"
#include "trace/cmake_hook.h"
#include "trace/doubts.h"
#include "trace/host_flags.h"

namespace cuarch::trace {
namespace {

[[noreturn]] void refuse_clang() {
  throw InputError("this build compiles CUDA with Clang, and a trace stands in for nvcc alone",
                   "trace it with nvcc as its CUDA compiler, or audit the binaries that Clang built");
}

// `_C` for `_C.abi3.so`, and `ops` for `libops.so.1`.
std::string binary_name(const fs::path& file) {
  const std::string name = file.filename().string();
  const size_t start = name.starts_with("lib") && contains(name, ".so") ? 3 : 0;
  return name.substr(start, name.find('.') - start);
}

class Harvest {
 public:
  Harvest(const Facts& facts, const BuildSetup& setup, Recording& recording)
      : facts_(facts),
        toolkit_(facts.toolkit(setup.cuda())),
        recording_(recording),
        workspace_(*recording.workspace),
        copy_(recording.copy),
        calls_(workspace_.calls()),
        cmake_(read_cmake_notes(workspace_)),
        build_{.setup = setup} {
    for (const Call& call : calls_) {
      for (const std::string& input : call.kind == Call::Kind::link ? call.inputs : Strings{}) {
        links_[input] = &call;
      }
    }
  }

  TracedBuild run(const Strings& variables) {
    add_calls();
    add_databases(variables);
    ask_host_compiler(facts_, toolkit_, recording_.host_compiler, compilations_);
    const fs::path root = this->root();
    std::vector<Compilation> hidden;
    for (Compilation& compilation : compilations_) {
      name_binary(compilation);
      const bool is_hidden = is_in_hidden_download(compilation.source);
      move_to_original(compilation);
      (is_hidden ? hidden : build_.compilations).push_back(std::move(compilation));
    }
    for (const auto& [name, folder] : cmake_.hidden) {
      build_.hidden.push_back(name);
    }
    sort_unique(build_.generated);
    build_.sources = sources_of(facts_, toolkit_, root, build_.compilations, build_.generated);
    build_.hidden_sources = sources_of(facts_, toolkit_, root, hidden);
    build_.refused_steps = sources_of(facts_, toolkit_, root, refused_steps());
    build_.notes = doubts_about(facts_, build_, calls_, recording_);
    recording_.hidden = build_.hidden;
    return std::move(build_);
  }

 private:
  fs::path root() const { return copy_.out_of_copy(copy_.project.string()); }

  bool is_in_hidden_download(const fs::path& source) const {
    return std::ranges::any_of(cmake_.hidden,
                               [&](const auto& entry) { return is_within(source, entry.second); });
  }

  void add_step(const Call& call, bool is_cuda) {
    const fs::path source = call.inputs.front();
    if (!is_in_hidden_download(source)) {
      recording_.steps.push_back(
          {call, relative_source(copy_.out_of_copy(place_in_copy(source)), root()), is_cuda});
    }
  }

  // What the build wrote, compiled and threw away without linking it was a trial.
  bool is_part_of_build(const Call& call, const std::set<std::string>& refused) const {
    const std::string& source = call.inputs.front();
    const bool is_linked = links_.contains(call.output) || links_.contains(source);
    if (call.kind == Call::Kind::made_source) {
      return is_linked || (!refused.contains(source) && fs::exists(source));
    }
    if (call.kind == Call::Kind::small_program) {
      return links_.contains(call.output) && links_.at(call.output)->inputs.size() > 1;
    }
    return call.kind == Call::Kind::compile;
  }

  void add_calls() {
    std::set<std::string> refused;
    for (const Call& call : calls_) {
      if (call.kind == Call::Kind::refused_made_source) {
        refused.insert(call.inputs.begin(), call.inputs.end());
      }
    }
    for (const Call& call : calls_) {
      if (call.kind == Call::Kind::link) {
        recording_.links.push_back(call);
      } else if (call.kind == Call::Kind::host_compile) {
        add_step(call, false);
      } else if (!call.inputs.empty() && is_part_of_build(call, refused)) {
        // One object may be compiled again with other flags, and each counts.
        seen_.emplace(call.inputs.front(), call.output);
        add_step(call, true);
        compilations_.push_back({.directory = call.directory,
                                 .source = call.inputs.front(),
                                 .output = call.output,
                                 .compiler = "nvcc",
                                 .arguments = call.arguments,
                                 .binary = target_of_object(call.output)});
      }
    }
  }

  std::vector<Compilation> refused_steps() const {
    std::vector<Compilation> steps;
    for (const Call& call : calls_) {
      if (call.kind == Call::Kind::refused_step) {
        steps.push_back({.source = copy_.out_of_copy(place_in_copy(call.output)),
                         .compiler = "nvcc",
                         .arguments = call.arguments});
      }
    }
    return steps;
  }

  // A database does not show what nvcc takes from the environment.
  std::pair<Strings, Strings> flags_of_environment(const Strings& variables) const {
    const auto is_nvcc = [](const Call& call) { return call.kind == Call::Kind::compiler_check; };
    if (const auto last = std::find_if(calls_.rbegin(), calls_.rend(), is_nvcc); last != calls_.rend()) {
      return {last->prepended, last->appended};
    }
    const auto flags_in = [&](const std::string& name) {
      return nvcc_words(env(name, variables).value_or(""), WordsFrom::variable);
    };
    return {flags_in("NVCC_PREPEND_FLAGS"), flags_in("NVCC_APPEND_FLAGS")};
  }

  void add_databases(const Strings& variables) {
    const auto [prepended, appended] = flags_of_environment(variables);
    for (const fs::path& database : workspace_.made_files({"compile_commands.json"})) {
      for (Compilation& compilation : read_compile_commands(database)) {
        if (compilation.is_by_clang()) {
          refuse_clang();
        }
        if (!seen_.emplace(compilation.source, compilation.output).second) {
          continue;
        }
        compilation.arguments.insert(compilation.arguments.begin(), prepended.begin(), prepended.end());
        append(compilation.arguments, appended);
        add_step({.directory = compilation.directory,
                  .arguments = compilation.arguments,
                  .inputs = {compilation.source}},
                 true);
        compilations_.push_back(std::move(compilation));
      }
    }
  }

  void name_binary(Compilation& compilation) const {
    const auto link = links_.find(compilation.output.string());
    const auto linked_at_once = links_.find(compilation.source.string());
    if (const auto target = cmake_.targets.find(compilation.binary); target != cmake_.targets.end()) {
      compilation.binary = target->second.name;
      compilation.binary_kind = target->second.kind;
    } else if (link != links_.end() || linked_at_once != links_.end()) {
      const bool is_shared = (link != links_.end() ? link : linked_at_once)->second->is_shared;
      compilation.binary = binary_name(link != links_.end() ? link->second->output : compilation.output);
      compilation.binary_kind = is_shared ? BinaryKind::library : BinaryKind::program;
    }
  }

  // pip and `python -m build` build among the temporary files, under a name that differs each time.
  fs::path place_in_copy(const fs::path& path) const {
    if (!is_within(path, workspace_.temporary())) {
      return path;
    }
    const Strings parts = split(path.lexically_relative(workspace_.temporary()).string(), "/");
    const auto from = [&](size_t first) {
      return join({parts.begin() + static_cast<ptrdiff_t>(first), parts.end()}, "/");
    };
    for (size_t first = 1; first < parts.size(); ++first) {
      if (copy_.files.contains(from(first))) {
        return copy_.project / from(first);
      }
    }
    return copy_.project / from(parts.size() > 1 ? 1 : 0);
  }

  void move_to_original(Compilation& compilation) {
    const fs::path source = place_in_copy(compilation.source);
    const bool is_in_tree = copy_.files.contains(source.lexically_relative(copy_.project).string()) ||
                            (fs::exists(source) && !workspace_.is_made_by_build(source));
    compilation.source = copy_.out_of_copy(source.string());
    if (!is_in_tree) {
      build_.generated.push_back(compilation.source.string());
    }
    compilation.directory = copy_.out_of_copy(place_in_copy(compilation.directory).string());
    compilation.output = copy_.out_of_copy(place_in_copy(compilation.output).string());
    // Where the toolkit usually is, which also tells a reader of the commands its version.
    const std::string home = "/usr/local/cuda-" + toolkit_.version.str();
    compilation.compiler = home + "/bin/nvcc";
    for (std::string& argument : compilation.arguments) {
      argument = replace_all(copy_.out_of_copy(argument), workspace_.toolkit().string(), home);
    }
  }

  const Facts& facts_;
  const Toolkit& toolkit_;
  Recording& recording_;
  const Workspace& workspace_;
  const TreeCopy& copy_;
  std::vector<Call> calls_;
  CmakeNotes cmake_;
  std::map<std::string, const Call*> links_;      // by each of their inputs
  std::set<std::pair<fs::path, fs::path>> seen_;  // sources and their outputs
  std::vector<Compilation> compilations_;
  TracedBuild build_;
};

}  // namespace

void refuse_other_compilers(const std::vector<Call>& calls, const BuildSetup& setup) {
  if (contains(fs::path(env("CUDACXX").value_or("")).filename().string(), "clang") ||
      std::ranges::count(calls, Call::Kind::clang, &Call::kind) > 0) {
    refuse_clang();
  }
  if (std::ranges::count(calls, Call::Kind::real_nvcc, &Call::kind) > 0) {
    throw InputError(
        fmt::format("the build uses an installed nvcc, and not the stand-in for CUDA {}", setup.cuda().str()),
        "have it take nvcc from PATH, CUDA_HOME or CUDACXX, and keep LD_PRELOAD as it is");
  }
}

TracedBuild harvest(const Facts& facts, const BuildSetup& setup, const Strings& variables,
                    Recording& recording) {
  return Harvest(facts, setup, recording).run(variables);
}

}  // namespace cuarch::trace
