// Runs the command on one pretend GPU, and records what it does.
#pragma once

#include "host/confinement.h"
#include "run/responder.h"

namespace cuarch::run {

struct RunOptions {
  Strings command;
  int devices = 1;
  bool keeps_going = false;
  bool is_unconfined = false;  // so it may run where the kernel can't confine it
  std::vector<fs::path> writable;
  std::optional<std::chrono::seconds> timeout;
  Selection selection;
  std::function<void(const std::string&)> progress;  // called from several threads
};

class Observer {
 public:
  // Throws InputError.
  Observer(const Facts& facts, const RunOptions& options);

  // A test that kills pytest costs only itself, since the command is run again for the rest. Several threads
  // may call this at once.
  Record observe(const PretendGpu& gpu, Hush hush, Selection selection);

 private:
  // Adds all to the record but the steps.
  ConfinedResult run_command(const PretendGpu& gpu, Hush hush, StepBook& book, Record& record);
  // Adds to the record, and returns whether tests are left that another process could run.
  bool run_once(const PretendGpu& gpu, Hush hush, Selection& selection, Record& record);

  const RunOptions& options_;
  std::optional<fs::path> kept_caches_;
  Confinement confinement_;
  CodeStore store_;
  std::atomic<int> runs_ = 0;
};

}  // namespace cuarch::run
