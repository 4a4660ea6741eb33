// Runs compilers from any number of threads, so that they fill the cores and fit the memory.
#pragma once

#include <condition_variable>
#include <mutex>

#include "base/process.h"

namespace cuarch::compile {

class Cores {
 public:
  explicit Cores(unsigned count) : count_(count) {}

  unsigned count() const { return count_; }
  // Waits for its turn. A program that the system kills, as it does for lack of memory, is run again alone.
  ProcessResult run(const Strings& command, const ProcessOptions& options);

  static bool was_killed(const ProcessResult& result);

 private:
  ProcessResult run_with(unsigned share, const Strings& command, const ProcessOptions& options);

  unsigned count_;
  unsigned taken_ = 0;
  std::mutex turn_;  // is held by the one that waits next
  std::mutex mutex_;
  std::condition_variable is_free_;
};

}  // namespace cuarch::compile
