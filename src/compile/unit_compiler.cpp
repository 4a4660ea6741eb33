#include "compile/unit_compiler.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "base/parallel.h"
#include "base/quote.h"
#include "compile/nvcc_steps.h"
#include "compile/ptx_limits.h"
#include "compile/symbols.h"
#include "trace/stand_in/workspace.h"

namespace cuarch::compile {
namespace {

constexpr std::chrono::minutes kCompilerPatience{120};
constexpr size_t kOutputBytes = size_t{1} << 20;
constexpr const char* kQuickHostFlags = " -O0 -g0";

using FrontEnd = NvccSteps::FrontEnd;
using SameProgram = std::vector<const FrontEnd*>;  // the oldest first

// The front end's errors come before any optimisation.
bool is_of_front_end(const ProcessResult& result) {
  return contains(result.out, "detected in the compilation of");
}

// One step makes up a name for the source, which the others read.
std::string naming_module(const std::string& step, bool makes_name) {
  const std::string flag = " --module_id_file_name";
  const std::string plain = replace_all(step, " --gen_module_id_file", "");
  return makes_name ? replace_all(plain, flag, " --gen_module_id_file" + flag) : plain;
}

Strings targets_of(const FrontEnd& front_end) {
  Strings targets;
  for (const NvccSteps::Assembly& assembly : front_end.assemblies) {
    targets.push_back(assembly.target);
  }
  return targets.empty() ? Strings{Target::ptx(front_end.arch).str()} : targets;
}

class UnitCompiler {
 public:
  UnitCompiler(const SourceUnit& unit, Extent extent, Cores& cores)
      : unit_(unit), extent_(extent), cores_(cores) {}

  UnitResult run() {
    if (unit_.is_by_nvcc) {
      compile_with_nvcc();
    } else {
      compile_on_host();
    }
    if (result_.has_symbols() && host_text_) {
      read_symbols(object(), *host_text_, result_);
    }
    result_.files.assign(files_.begin(), files_.end());
    std::ranges::sort(result_.failures, {}, &Failure::targets);
    return std::move(result_);
  }

  std::unique_ptr<ProgramText> host_text() {
    if (const std::optional<NvccSteps> steps = unit_.is_by_nvcc ? dry_run() : std::nullopt) {
      return steps->host_preprocess.empty() ? nullptr
                                            : preprocess(steps->host_preprocess, steps->host_text, {});
    }
    return preprocess_whole();
  }

 private:
  fs::path object() const { return folder_.path() / "out.o"; }

  std::string whole_command(const Strings& more) const {
    Strings words = unit_.command;
    append(words, more);
    words.push_back(unit_.source);
    return shell_join(words);
  }

  ProcessResult shell(const std::string& line) const {
    Strings variables = unit_.variables;
    append(variables,
           {trace::kRealVariable + std::string("=1"), "LC_ALL=C", "TMPDIR=" + folder_.path().string()});
    append(variables, step_variables_);
    return cores_.run({"/bin/sh", "-c", line}, {.timeout = kCompilerPatience,
                                                .directory = unit_.directory,
                                                .environment = variables,
                                                .log_bytes = kOutputBytes});
  }

  // Returns whether the step passed.
  bool settle(const ProcessResult& step, const Strings& targets) {
    const std::scoped_lock lock(mutex_);
    if (step.timed_out || Cores::was_killed(step)) {
      result_.doubt =
          step.timed_out ? "its compiler did not finish in time" : "its compiler ran out of memory";
    } else if (!step.ok()) {
      const std::string output =
          replace_all(trim(step.out).empty() ? step.failure() : step.out, folder_.path().string() + "/", "");
      result_.failures.push_back({targets, unit_.places->for_people(output)});
    }
    return step.ok();
  }

  std::unique_ptr<ProgramText> preprocess(const std::string& line, const fs::path& output,
                                          const Strings& targets) {
    if (!settle(shell(line), targets)) {
      return nullptr;
    }
    auto text = std::make_unique<ProgramText>(read_file(output, trace::kLargestSource), unit_);
    const std::scoped_lock lock(mutex_);
    files_.insert(text->files().begin(), text->files().end());
    return text;
  }

  std::unique_ptr<ProgramText> preprocess_whole() {
    const fs::path text = folder_.path() / "text";
    return preprocess(whole_command({"-E", "-o", text}), text, {});
  }

  void compile_on_host() {
    host_text_ = preprocess_whole();
    const std::string command = whole_command({"-c", "-fno-lto", "-o", object()});
    if (host_text_ && (extent_ == Extent::host_as_built || !shell(command + kQuickHostFlags).ok())) {
      settle(shell(command), {});
    }
  }

  std::optional<NvccSteps> dry_run() {
    const ProcessResult listed =
        shell(whole_command({"--dryrun", "--keep", "--keep-dir", folder_.path(), "-o", object()}));
    std::optional<NvccSteps> steps = listed.ok() ? read_nvcc_steps(listed.out) : std::nullopt;
    step_variables_ = steps ? steps->variables : Strings{};
    return steps;
  }

  void compile_as_built() {
    step_variables_.clear();
    if (settle(shell(whole_command({"-o", object()})), {}) && !host_text_) {
      host_text_ = preprocess_whole();
    }
  }

  void compile_with_nvcc() {
    const std::optional<NvccSteps> steps = dry_run();
    if (!steps) {
      compile_as_built();
      return;
    }
    const bool has_host = !steps->host_compile.empty();
    const std::vector<SameProgram> programs = preprocess_all(*steps);
    const bool host_parses =
        has_host && host_text_ && settle(shell(naming_module(steps->host_front_end, true)), {});
    makes_own_name_ = !host_parses;
    std::vector<const FrontEnd*> compiled(programs.size());
    parallel_for(
        programs.size(), [&](size_t index) { compiled[index] = compile_program(programs[index]); },
        cores_.count());
    if (!host_parses || !result_.has_symbols()) {
      return;
    }
    const FrontEnd& last = steps->front_ends.back();
    for (size_t index = 0; index < programs.size(); ++index) {
      if (programs[index].back() == &last && compiled[index] != &last) {
        fs::copy_file(compiled[index]->stubs, last.stubs, fs::copy_options::overwrite_existing);
      }
    }
    compile_host_code(*steps);
  }

  std::vector<SameProgram> preprocess_all(const NvccSteps& steps) {
    const std::vector<FrontEnd>& all = steps.front_ends;
    std::vector<std::optional<size_t>> signatures(all.size());
    const auto read = [&](size_t index) {
      if (index == all.size()) {
        host_text_ =
            steps.host_compile.empty() ? nullptr : preprocess(steps.host_preprocess, steps.host_text, {});
      } else if (extent_ == Extent::all || index + 1 == all.size()) {
        const auto text = preprocess(all[index].preprocess, all[index].text, targets_of(all[index]));
        signatures[index] = text ? std::optional(all.size() > 1 ? text->signature() : 0) : std::nullopt;
      }
    };
    parallel_for(all.size() + 1, read, cores_.count());
    // What compiles for a plain target does so for later ones. That does not hold for `a` and `f`.
    std::map<std::pair<size_t, Arch>, SameProgram> by_signature;
    for (size_t index = 0; index < all.size(); ++index) {
      const Arch arch = all[index].arch;
      if (signatures[index]) {
        by_signature[{*signatures[index], arch.suffix == Suffix::plain ? Arch{} : arch}].push_back(
            &all[index]);
      }
    }
    std::vector<SameProgram> programs;
    programs.reserve(by_signature.size());
    for (const auto& [signature, program] : by_signature) {
      programs.push_back(program);
    }
    return programs;
  }

  ProcessResult run_front_end(const FrontEnd& front_end, bool is_quick) const {
    std::string line = naming_module(front_end.compile, makes_own_name_);
    if (makes_own_name_) {
      line = replace_all(line, value_after(line, "--module_id_file_name"), front_end.ptx.string() + ".id");
    }
    if (is_quick) {
      const bool has_quickest = unit_.toolkit_version >= CudaVersion{12, 8} &&
                                !contains(line, "-Ofast-compile") && !contains(line, " -O");
      line = replace_all(line, " -generate-line-info", "") + (has_quickest ? " --Ofast-compile=max" : " -O0");
    }
    return shell(line);
  }

  bool compile_target_as_built(const FrontEnd& front_end) {
    if (!settle(run_front_end(front_end, false), targets_of(front_end))) {
      return false;
    }
    for (const NvccSteps::Assembly& assembly : front_end.assemblies) {
      settle(shell(assembly.command), {assembly.target});
    }
    return true;
  }

  // Returns a front end that has been run, if all of them pass.
  const FrontEnd* compile_program(SameProgram program) {
    const FrontEnd& oldest = *program.front();
    const ProcessResult quick = run_front_end(oldest, true);
    if (quick.ok()) {
      check_ptx(program);
      return &oldest;
    }
    if (!is_of_front_end(quick)) {
      std::ranges::for_each(program, [&](const FrontEnd* each) { compile_target_as_built(*each); });
      return &oldest;
    }
    // An error that the newest has as well is that of all between.
    const bool is_of_all = program.size() > 2 && run_front_end(*program.back(), true).out == quick.out;
    for (const FrontEnd* each : is_of_all ? program : SameProgram{&oldest}) {
      settle(quick, targets_of(*each));
    }
    program.erase(program.begin());
    return is_of_all || program.empty() ? nullptr : compile_program(program);
  }

  void check_ptx(const SameProgram& program) {
    if (extent_ != Extent::all) {
      return;
    }
    const FrontEnd& oldest = *program.front();
    const std::string ptx = read_file(oldest.ptx, trace::kLargestSource);
    const bool is_near_limit = needs_assembling(ptx, contains(oldest.compile, " --device-c"));
    const auto target_line = [](const FrontEnd& each) {
      return "\n.target " + Target::cubin(each.arch).str();
    };
    const auto check = [&](size_t index) {
      const FrontEnd& own = *program[index];
      if (&own != &oldest) {
        trace::write_scratch(own.ptx, replace_all(ptx, target_line(oldest), target_line(own)));
      }
      const auto passes = [&](const NvccSteps::Assembly& assembly) {
        return !is_near_limit && reads_well(assembly);
      };
      if (!std::ranges::all_of(own.assemblies, passes)) {
        compile_target_as_built(own);
      }
    };
    parallel_for(program.size(), check, cores_.count());
  }

  // Given a virtual architecture, ptxas stops after reading. Its warnings come later, and may be errors.
  bool reads_well(const NvccSteps::Assembly& assembly) const {
    if (contains(assembly.command, "-Werror") || contains(assembly.command, "--warning-as-error")) {
      return false;
    }
    const ProcessResult read = shell(replace_all(assembly.command, " -arch=sm_", " -arch=compute_"));
    // An older one has no virtual architecture with `a`.
    return contains(read.out, "Unsupported gpu architecture") ? shell(assembly.command + " -O0").ok()
                                                              : read.ok();
  }

  // With a container that holds no image.
  void compile_host_code(const NvccSteps& steps) {
    Strings pack = shell_split(steps.pack);
    std::erase_if(pack, [](const std::string& word) { return word.starts_with("--image"); });
    const std::string flags =
        std::string(" -fno-lto") + (extent_ == Extent::host_as_built ? "" : kQuickHostFlags);
    if (!shell(shell_join(pack) + " && " + steps.host_compile + flags).ok()) {
      compile_as_built();
    }
  }

  const SourceUnit& unit_;
  Extent extent_;
  Cores& cores_;
  const TempDir folder_;
  Strings step_variables_;
  bool makes_own_name_ = false;
  std::unique_ptr<ProgramText> host_text_;
  std::mutex mutex_;  // for the last two
  std::set<std::string> files_;
  UnitResult result_;
};

}  // namespace

UnitResult compile_unit(const SourceUnit& unit, Extent extent, Cores& cores) {
  return UnitCompiler(unit, extent, cores).run();
}

std::unique_ptr<ProgramText> host_text_of(const SourceUnit& unit, Cores& cores) {
  return UnitCompiler(unit, Extent::host, cores).host_text();
}

}  // namespace cuarch::compile
