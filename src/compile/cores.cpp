#include "compile/cores.h"

#include <fstream>

namespace cuarch::compile {
namespace {

// What cicc takes for a source with PyTorch's or CUTLASS's headers.
constexpr uint64_t kBytesOfCompiler = uint64_t{2} << 30;

std::optional<uint64_t> number_in(const char* file, const std::string& key = "") {
  std::ifstream stream(file);
  std::string word;
  while (!key.empty() && stream >> word && word != key) {
  }
  uint64_t number = 0;
  return stream >> number ? std::optional(number) : std::nullopt;
}

// A container has a limit of its own.
uint64_t free_memory() {
  const uint64_t of_machine = number_in("/proc/meminfo", "MemAvailable:").value_or(UINT32_MAX) << 10;
  const std::optional<uint64_t> limit = number_in("/sys/fs/cgroup/memory.max");
  const uint64_t used = number_in("/sys/fs/cgroup/memory.stat", "anon").value_or(0);
  return limit ? std::min(of_machine, *limit - std::min(used, *limit)) : of_machine;
}

}  // namespace

bool Cores::was_killed(const ProcessResult& result) {
  constexpr int kKilled = 137;
  const std::string& output = result.out;
  return !result.ok() && !result.timed_out &&
         (result.status == kKilled || contains(output, "Killed") || contains(output, "out of memory"));
}

ProcessResult Cores::run(const Strings& command, const ProcessOptions& options) {
  // Compilers grow for a while after they start, so what is free now says too little.
  static const auto most_at_once =
      static_cast<unsigned>(std::clamp<uint64_t>(free_memory() / kBytesOfCompiler, 1, UINT16_MAX));
  const unsigned share = (count_ + most_at_once - 1) / most_at_once;
  ProcessResult result = run_with(share, command, options);
  return was_killed(result) && share < count_ ? run_with(count_, command, options) : result;
}

ProcessResult Cores::run_with(unsigned share, const Strings& command, const ProcessOptions& options) {
  {
    const std::scoped_lock turn(turn_);
    std::unique_lock lock(mutex_);
    const auto has_room = [&] {
      return taken_ == 0 || (taken_ + share <= count_ && free_memory() >= kBytesOfCompiler);
    };
    is_free_.wait(lock, has_room);
    taken_ += share;
  }
  const auto give_back = [&](Cores*) {
    const std::scoped_lock lock(mutex_);
    taken_ -= share;
    is_free_.notify_all();
  };
  const std::unique_ptr<Cores, decltype(give_back)> held(this, give_back);
  return run_process(command, options);
}

}  // namespace cuarch::compile
