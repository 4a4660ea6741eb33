#include "trace/tracer.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/interrupts.h"
#include "host/git.h"
#include "trace/harvest.h"
#include "trace/pytorch.h"
#include "trace/search.h"
#include "trace/stop_words.h"

namespace cuarch::trace {
namespace {

std::vector<fs::path> writable_for(const Job& job, const TraceOptions& options) {
  std::vector<fs::path> writable = options.writable;
  const fs::path top = repository_root(options.project).value_or(options.project);
  for (const fs::path& file : new_output_files(job.setup.command)) {
    if (!is_within(fs::weakly_canonical(file), top)) {
      write_scratch(file, "");
      writable.push_back(file);
    }
  }
  return writable;
}

void prepare(Shared& shared, const Job& job) {
  refuse_installing(job.setup.command);
  refuse_other_compilers({}, job.setup);
  if (const auto& torch = job.setup.torch; torch && !shared.torch.contains(*torch)) {
    shared.options.progress("getting the build files of PyTorch " + *torch);
    shared.torch[*torch] = torch_build_files(*torch, job.real.is_there(), shared.confinement->folder());
  }
}

std::vector<TracedBuild> builds_of(const Shared& shared, const std::vector<Job>& jobs, Found found) {
  std::vector<TracedBuild> builds;
  for (size_t index = 0; index < jobs.size(); ++index) {
    Outcome& outcome = found.outcomes[index];
    if (!outcome.shows_cuda()) {
      outcome.build.stop = stop_of(shared, jobs[index], outcome);
    }
    append(outcome.build.notes, found.approach.notes);
    builds.push_back(std::move(outcome.build));
  }
  return builds;
}

// A commit that can't even be checked out must not keep the change that mends it from landing.
std::vector<TracedBuild> trace_earlier(Shared& shared, const std::vector<Job>& jobs,
                                       const std::optional<Approach>& approach) {
  try {
    return builds_of(shared, jobs, approach ? follow(shared, jobs, *approach) : search(shared, jobs));
  } catch (const InputError& error) {
    std::vector<TracedBuild> builds;
    builds.reserve(jobs.size());
    for (const Job& job : jobs) {
      builds.push_back({.setup = job.setup, .stop = Stop{error.what(), error.hint}});
    }
    return builds;
  }
}

Findings note_on_claimed(const Confinement& confinement) {
  const std::vector<fs::path> claimed = confinement.rules().claimed();
  if (claimed.empty()) {
    return {};
  }
  return {{.code = Code::not_checked,
           .severity = Severity::note,
           .message = fmt::format("the build left {}, which the trace removes",
                                  some_names({claimed.begin(), claimed.end()})),
           .hint = fmt::format("to keep what it writes there, add `--write {}`",
                               claimed.front().parent_path().string())}};
}

}  // namespace

std::vector<TracedBuild> trace_builds(const Facts& facts, const std::vector<Job>& jobs,
                                      const TraceOptions& options) {
  const DeferredInterrupts interrupts;
  Shared shared{facts, options,
                std::make_shared<const Confinement>(options.project, writable_for(jobs.front(), options))};
  std::vector<Job> first;
  std::vector<Job> earlier;
  for (const Job& job : jobs) {
    prepare(shared, job);
    (job.commit == jobs.front().commit ? first : earlier).push_back(job);
  }
  Found found = search(shared, first);
  const Approach approach = found.approach;
  std::vector<TracedBuild> builds = builds_of(shared, first, std::move(found));
  if (std::ranges::all_of(builds, [](const TracedBuild& build) { return build.stop.has_value(); })) {
    require_no_stop(builds);
  }
  if (!earlier.empty()) {
    const bool is_built_alike = earlier.front().setup.command == first.front().setup.command;
    append(builds, trace_earlier(shared, earlier, is_built_alike ? std::optional(approach) : std::nullopt));
  }
  append(builds.front().notes, note_on_claimed(*shared.confinement));
  return builds;
}

void require_no_stop(const std::vector<TracedBuild>& builds) {
  const TracedBuild* last = nullptr;
  Strings others;
  for (const TracedBuild& build : builds) {
    if (build.stop && last != nullptr) {
      others.push_back(last->setup.cuda().str());
    }
    last = build.stop ? &build : last;
  }
  if (last != nullptr) {
    remove_repeats(others);
    throw InputError(
        last->stop->message +
            (others.empty() ? "" : "\n  It shows nothing with CUDA " + join_and(others) + " either"),
        last->stop->hint);
  }
}

}  // namespace cuarch::trace
