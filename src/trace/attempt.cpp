#include "trace/attempt.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/process.h"
#include "cuda/nvcc_options.h"
#include "run/played_gpu.h"
#include "trace/build_command.h"
#include "trace/cmake_hook.h"
#include "trace/harvest.h"
#include "trace/pytorch.h"
#include "trace/stand_in/install.h"
#include "trace/stop_words.h"

namespace cuarch::trace {
namespace {

constexpr size_t kLogBytes = size_t{16} << 20;

// It is removed with its last owner, and the folder of all workspaces stays until then.
std::shared_ptr<const Workspace> new_workspace(Shared& shared) {
  const fs::path folder = shared.confinement->folder() / std::to_string(shared.workspaces++);
  return {new Workspace(folder), [all = shared.confinement](const Workspace* workspace) {
            remove_tree(workspace->folder());
            delete workspace;
          }};
}

fs::path host_compiler_for(const Job& job) {
  const std::optional<fs::path> own = find_host_compiler();
  if (!own && job.real.host_compiler.empty()) {
    throw InputError("a trace needs a C++ compiler for the build's own tests, and there is none on PATH",
                     "install g++ or clang++, or name one in CXX");
  }
  return own.value_or(job.real.host_compiler);
}

class JobRunner {
 public:
  JobRunner(Shared& shared, const Job& job, const Surroundings& surroundings)
      : facts_(shared.facts),
        job_(job),
        setup_(job.setup),
        options_(shared.options),
        shared_(shared),
        surroundings_(surroundings),
        confinement_(*shared.confinement),
        recording_{
            .workspace = new_workspace(shared), .toolkit = job.real, .host_compiler = host_compiler_for(job)},
        workspace_(*recording_.workspace),
        copy_(recording_.copy),
        copying_{.project = fs::canonical(options_.project),
                 .commit = job.commit,
                 .workspaces = confinement_.folder(),
                 .writable = confinement_.rules().writable,
                 .links_to_bulk = Confinement::stops_writes(),
                 .is_offline = setup_.is_offline},
        settings_{.nvcc = job.real.is_there() ? job.real.version : nvcc_version_of(job.setup.release),
                  .facts = facts_.extension(),
                  .host_compiler = recording_.host_compiler,
                  .rules = confinement_.rules(),
                  .real = job.real} {}

  Outcome run() {
    constexpr int kMostRuns = 20;
    run_command();
    for (int count = 1; count < kMostRuns && !result_.timed_out && learn_from_run(); ++count) {
      remove_tree(workspace_.folder());
      run_command();
    }
    using enum Outcome::Ending;
    Outcome outcome{.build = harvest(facts_, setup_, variables_, recording_),
                    .ending = result_.timed_out ? timed_out
                              : result_.ok()    ? passed
                                                : failed,
                    .status = result_.status,
                    .log = copy_.out_of_copy(
                        result_.ok() ? result_.out : with_named_logs(result_.out, workspace_.folder())),
                    .has_asked_gpu = has_asked_gpu_,
                    .fatal_denial = fatal_denial(result_),
                    .denied = result_.denied,
                    .refused_in_trial = refused_in_trial()};
    if (!outcome.shows_cuda()) {
      confinement_.require_room();
      outcome.cmake_options = cmake_options(workspace_);
      return outcome;
    }
    append(outcome.build.notes, notes_);
    note_what_was_withheld(outcome.build);
    if (job_.real.is_there()) {
      restore_deleted_sources();
      outcome.build.recording = std::make_shared<const Recording>(std::move(recording_));
    }
    return outcome;
  }

 private:
  void run_command() {
    copy_ = copy_tree(copying_, workspace_.tree());
    const Gpu number = pretend_gpu_for(facts_.toolkit(setup_.cuda()));
    const run::PretendGpu gpu = run::pretend_gpu(facts_, {.name = number.str(), .gpu = number}, std::nullopt);
    const run::Selection all;
    run::StepBook book(all, std::nullopt);
    run::CodeStore store(facts_);
    run::PlayedGpu played(workspace_.folder() / "gpu", run::Responder(gpu, 1, run::Hush::all, store, book));
    set_up(played.variables());

    result_ = run_in_copy(copy_.into_copy(setup_.command));
    notes_.clear();
    for (const std::string& command :
         result_.ok() ? commands_to_go_on(workspace_, job_.real.is_there()) : Strings{}) {
      go_on(command);
    }
    has_asked_gpu_ = played.finish().was_asked();
    const std::vector<Call> calls = workspace_.calls();
    refuse_other_compilers(calls, setup_);
    for (const Call& call : calls) {
      if (call.kind == Call::Kind::denied_write) {
        result_.denied.push_back(call.output);
      }
    }
  }

  void set_up(const Strings& of_gpu) {
    variables_ = variables_into_copy();
    append(variables_, sheltering_variables(setup_.is_offline));
    if (surroundings_.has_gpu && std::ranges::count(job_.variables, "CUDA_VISIBLE_DEVICES=") == 0) {
      append(variables_, of_gpu);
      variables_.emplace_back(surroundings_.tells_cmake_of_gpu ? "CUARCH_TRACE_NATIVE=1"
                                                               : "CUARCH_TRACE_NATIVE");
    } else if (find_program("nvidia-smi")) {
      write_script(workspace_.shims() / "nvidia-smi", "echo 'No devices were found'; exit 6");
    }
    link_packages();
    // Before the shims come onto PATH, one of which will call it.
    const std::optional<fs::path> cmake = find_program("cmake", variables_);
    install_stand_ins(workspace_, settings_, variables_);
    install_python();
    append(variables_,
           install_cmake_hook(workspace_, confinement_.folder() / "downloads", setup_.is_offline));
    if (setup_.is_offline && cmake) {
      install_offline_cmake(workspace_, *cmake);
    }
    variables_.push_back("PWD=" + copy_.project.string());
    append(variables_, setup_.switches);
    for (const std::string& variable : job_.variables) {
      variables_.push_back(copy_.into_copy(variable));
    }
    if (setup_.archs) {
      append(variables_,
             arch_list_variables(facts_, facts_.toolkit(setup_.cuda()), *setup_.archs, options_.native_gpus));
    }
    if (const auto list = env("CUDAARCHS", variables_); list && surroundings_.has_bare_cmake_list) {
      Strings numbers = split(replace_all(replace_all(*list, "-real", ""), "-virtual", ""), ";");
      remove_repeats(numbers);
      variables_.push_back("CUDAARCHS=" + join(numbers, ";"));
    }
    workspace_.save(settings_);
  }

  ConfinedResult run_in_copy(const std::string& command) const {
    return confinement_.run({"/bin/sh", "-c", command},
                            {.timeout = options_.timeout,
                             .directory = copy_.project,
                             .environment = variables_,
                             .log_bytes = kLogBytes},
                            workspace_.temporary());
  }

  // What configuring has shown stands, whatever becomes of this.
  void go_on(const std::string& command) {
    const ConfinedResult built = run_in_copy(command);
    result_.out += built.out;
    if (built.ok()) {
      return;
    }
    const std::string why =
        built.timed_out ? "it did not finish in time" : cause_in(copy_.out_of_copy(built.out));
    notes_.push_back(
        {.code = Code::not_checked,
         .severity = Severity::warning,
         .message = fmt::format(
             "configuring does not show every step, and building stopped, so some may be unseen: {}", why),
         .hint = "to see all of its output, make building a part of the command",
         .cause = "went on"});
  }

  // A variable such as OUT=/src/app/build leads into the copy, unless what it names was left behind.
  Strings variables_into_copy() const {
    Strings variables;
    for (const std::string& variable : own_environment()) {
      const size_t value = variable.find('=') + 1;
      const std::string path = variable.substr(value);
      const bool is_path = path.starts_with('/') && !contains(path, ":") && !variable.starts_with("HOME=");
      const std::string moved = is_path ? copy_.into_copy(path) : path;
      std::error_code error;
      if (moved != path && (fs::exists(moved, error) || !fs::exists(path, error))) {
        variables.push_back(variable.substr(0, value) + moved);
      }
    }
    return variables;
  }

  // By way of a link, since the name of cuarch's cache must not reach nvcc: see Confinement.
  void link_packages() {
    for (const fs::path& packages : surroundings_.packages) {
      const fs::path link = workspace_.folder() / "packages" / packages.filename();
      fs::create_directories(link.parent_path());
      fs::create_directory_symlink(packages, link);
      append(variables_, {with_first_entry("PYTHONPATH", link, variables_),
                          with_first_entry("PATH", link / "bin", variables_)});
    }
  }

  void install_python() {
    variables_.push_back(with_first_entry("PYTHONPATH", workspace_.python(), variables_));
    if (setup_.torch) {
      install_stand_in_torch(workspace_, shared_.torch.at(*setup_.torch), *setup_.torch, settings_.nvcc);
    }
    if (!setup_.torch || !Confinement::stops_writes()) {
      write_sitecustomize(workspace_, setup_.torch ? std::nullopt : std::optional(settings_.nvcc));
    }
    if (!Confinement::stops_writes()) {
      turn_away_installers(workspace_);
    }
    // An isolated build would download its requirements, and among them another PyTorch. pip's variable has
    // its meaning reversed.
    if (setup_.torch || setup_.is_offline) {
      append(variables_, {"PIP_NO_BUILD_ISOLATION=0", "UV_NO_BUILD_ISOLATION=1"});
    }
  }

  // Returns whether another run would go differently.
  bool learn_from_run() {
    const size_t known = copying_.wanted.size();
    for (const fs::path& path : needed_bulk()) {
      if (std::ranges::count(copying_.wanted, path) == 0) {
        copying_.wanted.push_back(path);
      }
    }
    return copying_.wanted.size() > known ||
           (!result_.ok() && !settings_.trusts_made_sources && learn_from_refused_trials());
  }

  // The parts of the bulk that the build wanted to write to, or missed.
  std::vector<fs::path> needed_bulk() const {
    // What was left out, or denied by Landlock alone, shows only in the output.
    const bool is_untold = !copying_.links_to_bulk || (result_.denied.empty() && fatal_denial(result_));
    std::vector<fs::path> needed;
    for (const fs::path& bulk : copy_.bulk) {
      for (const fs::path& denied : result_.denied) {
        if (is_within(denied, bulk)) {
          append(needed, {denied, bulk});
        }
      }
      if (!result_.ok() && is_untold && contains(result_.out, "/" + bulk.filename().string())) {
        needed.push_back(bulk);
      }
    }
    const bool has_no_known_cause = !result_.ok() && needed.empty() && result_.denied.empty();
    return has_no_known_cause ? left_out() : needed;
  }

  // An environment's packages are found all the same.
  std::vector<fs::path> left_out() const {
    std::vector<fs::path> paths = copying_.links_to_bulk ? std::vector<fs::path>() : copy_.bulk;
    std::erase_if(paths,
                  [](const fs::path& path) { return path.parent_path().filename() == "site-packages"; });
    return paths;
  }

  // The build passed, but may have taken another way for it.
  void note_what_was_withheld(TracedBuild& build) const {
    const auto note = [&](Severity severity, const std::string& message, const std::string& hint) {
      build.notes.push_back(
          {.code = Code::not_checked, .severity = severity, .message = message, .hint = hint});
    };
    // Many tools try to save some state in passing. A compiler that can't write fails a test of the build's.
    if (!result_.denied.empty()) {
      const bool is_output =
          std::ranges::count(workspace_.calls(), Call::Kind::denied_write, &Call::kind) > 0;
      note(is_output ? Severity::warning : Severity::note,
           "the build went on after a denied write, so the real build may differ",
           hint_to_allow(is_output ? result_.denied.back() : result_.denied.front()));
    }
    if (const std::vector<fs::path> missing = left_out(); !missing.empty()) {
      note(Severity::note,
           fmt::format("this kernel can't confine the build, so its copy lacks {}",
                       some_names({missing.begin(), missing.end()})),
           "if the build looks for those, have git track them, or trace on Linux 5.7 or later");
    }
  }

  // A refused trial does not stop a build, so one of them may have been a real source. Those that the build
  // has deleted were trials indeed.
  bool learn_from_refused_trials() {
    for (const Call& call : workspace_.calls()) {
      if (call.kind != Call::Kind::refused_made_source) {
        continue;
      }
      if (fs::exists(call.inputs.front())) {
        settings_.trusts_made_sources = true;
      } else {
        settings_.known_trials.push_back(call.inputs.front());
      }
    }
    return settings_.trusts_made_sources;
  }

  // CMake's find_package(OpenMP), for one, fails if its test gets a target that nvcc refuses.
  std::string refused_in_trial() const {
    std::string what;
    for (const Call& call : result_.ok() ? std::vector<Call>() : workspace_.calls()) {
      if (call.kind == Call::Kind::refused_trial) {
        what = read_nvcc_command(facts_, facts_.toolkit(setup_.cuda()), call.arguments).refusals.at(0).what;
      }
    }
    return what;
  }

  void restore_deleted_sources() const {
    const fs::path kept = workspace_.deleted() / workspace_.folder().relative_path();
    std::error_code error;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(kept, error)) {
      const fs::path place = workspace_.folder() / entry.path().lexically_relative(kept);
      if (!entry.is_directory() && !fs::exists(place)) {
        fs::create_directories(place.parent_path(), error);
        fs::create_hard_link(entry.path(), place, error);
      }
    }
  }

  const Facts& facts_;
  const Job& job_;
  const BuildSetup& setup_;
  const TraceOptions& options_;
  const Shared& shared_;
  const Surroundings& surroundings_;
  const Confinement& confinement_;
  Recording recording_;
  const Workspace& workspace_;
  TreeCopy& copy_;
  CopyOptions copying_;
  Settings settings_;
  Strings variables_;
  ConfinedResult result_;
  bool has_asked_gpu_ = false;
  Findings notes_;
};

}  // namespace

Gpu pretend_gpu_for(const Toolkit& toolkit) { return {toolkit.accepts({90}) ? 90 : 80}; }

Outcome attempt(Shared& shared, const Job& job, const Surroundings& surroundings) {
  JobRunner runner(shared, job, surroundings);
  try {
    return runner.run();
  } catch (const std::runtime_error&) {
    shared.confinement->require_room();
    throw;
  }
}

}  // namespace cuarch::trace
