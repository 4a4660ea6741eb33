#include "run/observer.h"

#include <fmt/core.h>

#include "base/error.h"
#include "base/paths.h"
#include "packaging/environment.h"
#include "run/played_gpu.h"
#include "run/stand_in_files.h"

namespace cuarch::run {
namespace {

constexpr size_t kLogBytes = size_t{16} << 20;

// Nothing if there is no place for them, as with a home folder that is read-only.
std::optional<fs::path> make_kept_caches() {
  const std::optional<fs::path> all = cache_directory();
  std::error_code error;
  if (all) {
    fs::create_directories(*all / "run", error);
  }
  return all && !error ? std::optional(fs::canonical(*all / "run")) : std::nullopt;
}

std::vector<fs::path> writable_folders(const RunOptions& options,
                                       const std::optional<fs::path>& kept_caches) {
  if (!Confinement::is_enforced() && !options.is_unconfined) {
    throw InputError(
        "this kernel has no Landlock, so the program could replace your files with results that are "
        "worthless",
        "add `--unconfined` where nothing real can be lost, as in a CI job or a throwaway Docker container");
  }
  if (options.command.front() != kSmiName && !find_program(options.command.front())) {
    throw InputError(fmt::format("there is no program `{}` to run", options.command.front()),
                     "activate its environment, or give its path");
  }
  std::vector<fs::path> folders = options.writable;
  if (kept_caches) {
    folders.push_back(*kept_caches);
  }
  return folders;
}

// uv installs no bytecode, and Python may not write any beside the sources. It would compile all of PyTorch
// at every start.
bool lacks_bytecode(const Strings& command) {
  for (const std::string& name : {command.front(), std::string("python")}) {
    const fs::path settings = find_program(name).value_or("").parent_path().parent_path() / "pyvenv.cfg";
    if (name == "uv" || contains(text_or_nothing(settings), "\nuv = ")) {
      return true;
    }
  }
  return false;
}

// pytest-xdist imports each file in every worker, and a command that is run again has its own step again.
void add_step(Record& record, Step step) {
  const auto [known, is_new] = record.steps.try_emplace(step.name, step);
  Step& all = known->second;
  if (is_new) {
    return;
  }
  if (all.name.empty() || all.ending < step.ending) {
    all.ending = step.ending;
    all.failure = step.failure;
  }
  all.launched.merge(step.launched);
  append(all.refused_launches, step.refused_launches);
  all.unanswered.merge(step.unanswered);
  all.unseen.merge(step.unseen);
  all.not_preloaded.merge(step.not_preloaded);
}

void end_open_steps(StepBook& book, const ProcessResult& result) {
  using enum Step::Ending;
  const auto is_bad = [](const Step& step) {
    return !step.name.empty() && step.ending != passed && step.ending != skipped;
  };
  constexpr int kNoTestsChosen = 5;
  const bool is_pytests_status =
      std::ranges::any_of(book.steps(), is_bad) || (book.has_pytest() && result.status == kNoTestsChosen);
  for (Step& step : book.steps()) {
    if (step.ending != open) {
      continue;
    }
    const bool is_command = step.name.empty();
    // Python's faulthandler says this as it ends a process that is stuck.
    const bool was_stuck =
        std::chrono::steady_clock::now() > step.deadline && contains(result.out, "Timeout (");
    if (result.timed_out || was_stuck) {
      step.ending = timed_out;
    } else if (is_command && (result.status == 0 || is_pytests_status)) {
      step.ending = passed;
    } else {
      step.ending = failed;
      step.failure = is_command ? failure_in(result.out, result.status)
                                : Failure{.error = "a crash or an exit of its process"};
    }
  }
}

}  // namespace

Observer::Observer(const Facts& facts, const RunOptions& options)
    : options_(options),
      kept_caches_(make_kept_caches()),
      confinement_(fs::current_path(), writable_folders(options, kept_caches_)),
      store_(facts) {}

ConfinedResult Observer::run_command(const PretendGpu& gpu, Hush hush, StepBook& book, Record& record) {
  const fs::path folder = confinement_.folder() / std::to_string(++runs_);
  const fs::path caches = kept_caches_.value_or(confinement_.folder());
  size_t steps_shown = 1;
  PlayedGpu played(folder / "gpu", Responder(gpu, options_.devices, hush, store_, book), [&] {
    if (options_.progress && std::exchange(steps_shown, book.steps().size()) != book.steps().size()) {
      options_.progress(fmt::format("{}: {}", gpu.product, book.steps().back().name));
    }
  });
  ProcessOptions process{.environment = played.variables(), .log_bytes = kLogBytes, .is_overdue = [&] {
                           return book.is_overdue();
                         }};
  append(process.environment, install_plugin(folder / "python"));
  if (lacks_bytecode(options_.command)) {
    append(process.environment,
           {"PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX=" + (caches / "python").string()});
  }
  Strings command = options_.command;
  if (command.front() == kSmiName) {
    command.front() = folder / "gpu" / kSmiName;
  }
  ConfinedResult result = confinement_.run(command, process, folder / "tmp", caches / gpu.key());
  const Responder& responder = played.finish();
  confinement_.require_room();
  remove_tree(folder);

  record.has_pytest = record.has_pytest || book.has_pytest();
  record.has_asked = record.has_asked || responder.was_asked();
  record.kernel_files.insert(responder.kernel_files().begin(), responder.kernel_files().end());
  record.status = record.status == 0 ? result.status : record.status;
  record.log += result.out;
  record.denied_write = fatal_denial(result);
  return result;
}

bool Observer::run_once(const PretendGpu& gpu, Hush hush, Selection& selection, Record& record) {
  StepBook book(selection, options_.timeout);
  const ConfinedResult result = run_command(gpu, hush, book, record);
  const size_t done_before = selection.done.size();
  const bool died_in_import =
      book.steps().back().is_import && book.steps().back().ending == Step::Ending::open;
  for (const Step& step : book.steps()) {
    if (!step.name.empty() && (!step.is_import || step.ending == Step::Ending::open)) {
      selection.done.insert(step.name);
    }
  }
  end_open_steps(book, result);
  for (Step& step : book.steps()) {
    add_step(record, std::move(step));
  }
  std::set<std::string> left = book.chosen_tests();
  std::erase_if(left, [&](const std::string& test) { return selection.done.contains(test); });
  const bool goes_on = selection.done.size() > done_before && (died_in_import || !left.empty());
  if (goes_on && !left.empty()) {
    selection.only = left;
  }
  for (const std::string& test : goes_on ? std::set<std::string>() : left) {
    add_step(record, {.name = test});
  }
  return goes_on;
}

Record Observer::observe(const PretendGpu& gpu, Hush hush, Selection selection) {
  Record record;
  while (run_once(gpu, hush, selection, record)) {
  }
  return record;
}

}  // namespace cuarch::run
