#include "trace/search.h"

#include <fmt/core.h>

#include "base/parallel.h"
#include "trace/build_options.h"
#include "trace/remedies.h"
#include "trace/stop_words.h"

namespace cuarch::trace {
namespace {

// What nearly every project and PyTorch can build. Some split their list only at semicolons.
std::string usual_list(const Toolkit& toolkit) {
  return toolkit.accepts({90}) ? "8.0;9.0+PTX" : "7.5;8.0+PTX";
}

template <class Predicate>
bool any_source(const Found& found, Predicate holds) {
  return std::ranges::any_of(
      found.outcomes, [&](const Outcome& each) { return std::ranges::any_of(each.build.sources, holds); });
}

bool shows_cuda(const Found& found) { return std::ranges::any_of(found.outcomes, &Outcome::shows_cuda); }

bool has_asked_gpu(const Found& found) {
  return std::ranges::any_of(found.outcomes, &Outcome::has_asked_gpu);
}

bool is_alike(const Found& one, const Found& other) {
  const auto compiled = [](const Outcome& outcome) { return outcome.build.compiled(); };
  return std::ranges::equal(one.outcomes, other.outcomes, {}, compiled, compiled);
}

bool shows_as_much(const Found& found, const Found& before) {
  const auto keeps = [](bool shows, bool showed) { return shows || !showed; };
  return std::ranges::equal(found.outcomes, before.outcomes, keeps, &Outcome::shows_cuda,
                            &Outcome::shows_cuda);
}

// An answer that a build didn't get often ends up as `-arch=sm_`.
bool names_all_targets(const Found& found) {
  return !any_source(found, [](const TracedSource& source) {
    const auto is_garbled = [](const Refusal& refusal) { return refusal.targets.empty(); };
    return !source.names_targets || std::ranges::any_of(source.refusals, is_garbled);
  });
}

class Search {
 public:
  Search(Shared& shared, const std::vector<Job>& jobs) : shared_(shared), jobs_(jobs) {}

  Found run() {
    const std::string& given = jobs_.front().setup.command;
    std::optional<Found> most_telling;
    Findings passed_over;
    for (const Way& way :
         given.empty() ? usual_ways(shared_.options.project) : std::vector<Way>{{.command = given}}) {
      Found found = try_way(way);
      if (shows_cuda(found)) {
        append(found.approach.notes, passed_over);
        return settle_spelling(settle_targets(std::move(found)));
      }
      const Outcome& last = found.outcomes.back();
      const bool has_failed = last.ending != Outcome::Ending::passed;
      // A build that breaks among its CUDA sources is the right one, and broken.
      if (any_source(found, [](const TracedSource&) { return true; }) ||
          last.ending == Outcome::Ending::timed_out) {
        return found;
      }
      passed_over.push_back(
          choice_note(has_failed ? Severity::warning : Severity::note,
                      fmt::format("cuarch tried `{}` first, which {}", way.command,
                                  has_failed ? "stopped: " + cause_in(last.log) : "compiles no CUDA source"),
                      "if your release is built that way, give that command after `--`"));
      if (!most_telling || (has_failed && most_telling->outcomes.back().ending == Outcome::Ending::passed)) {
        most_telling = std::move(found);
      }
    }
    return std::move(*most_telling);
  }

 private:
  Found try_way(const Way& way) {
    constexpr int kMostRemedies = 12;
    Found found = follow(shared_, jobs_, {.way = way});
    for (int count = 0; count < kMostRemedies && !shows_cuda(found); ++count) {
      Approach next = found.approach;
      // The newest toolkit is the least likely to be turned away, and tends to come last.
      bool has_remedy = false;
      for (size_t left = jobs_.size(); left > 0 && !has_remedy; --left) {
        has_remedy = apply_remedy(shared_, jobs_[left - 1], found.outcomes[left - 1], next);
      }
      if (!has_remedy) {
        break;
      }
      found = follow(shared_, jobs_, next);
    }
    return found;
  }

  // A build for the GPU that happens to be there says nothing of a release. Its own choice without one does.
  Found settle_targets(Found found) {
    bool follows_gpu = false;
    if (has_asked_gpu(found)) {
      Approach without = found.approach;
      without.surroundings.has_gpu = false;
      Found other = follow(shared_, jobs_, without);
      follows_gpu = !shows_as_much(other, found) || !is_alike(other, found);
      if (follows_gpu && shows_as_much(other, found) && names_all_targets(other)) {
        other.approach.notes.push_back(choice_note(
            Severity::note,
            "the build follows the GPU that it finds, and this is what it compiles where there is none",
            "a release that is built on a machine with a GPU differs" + own_list_hint()));
        return noting_list(std::move(other));
      }
    }
    const bool is_native =
        any_source(found, [](const TracedSource& source) { return source.asks_for_native; });
    if ((follows_gpu || is_native) && !jobs_.front().setup.archs && !found.approach.gives_list) {
      Approach with_list = found.approach;
      with_list.gives_list = true;
      if (Found other = follow(shared_, jobs_, with_list);
          shows_as_much(other, found) && !is_alike(other, found)) {
        return noting_list(std::move(other));
      }
    }
    if (follows_gpu) {
      const Gpu gpu = pretend_gpu_for(shared_.facts.toolkit(jobs_.back().setup.cuda()));
      found.approach.notes.push_back(choice_note(
          Severity::warning,
          fmt::format("what the build compiles depends on the GPU that it finds, which here is a pretend {}",
                      shared_.facts.describe(gpu)),
          "a release must not depend on the machine that builds it" + own_list_hint()));
    }
    return noting_list(std::move(found));
  }

  // Some projects paste the entries of CMake's list into nvcc's flags, and so can't take `90-real`.
  Found settle_spelling(Found found) {
    const auto has_ending = [](const std::string& text) {
      return contains(text, "-real") || contains(text, "-virtual");
    };
    const bool is_pasted = any_source(found, [&](const TracedSource& source) {
      return std::ranges::any_of(source.refusals, has_ending, &Refusal::what);
    });
    if (!is_pasted || has_ending(jobs_.front().setup.archs.value_or(""))) {
      return found;
    }
    Approach bare = found.approach;
    bare.surroundings.has_bare_cmake_list = true;
    bare.notes.push_back(choice_note(
        Severity::note,
        "the build can't take `-real` or `-virtual` in CMake's arch list, so cuarch gave it bare numbers",
        "a real build needs them bare too"));
    Found other = follow(shared_, jobs_, bare);
    return shows_as_much(other, found) ? std::move(other) : std::move(found);
  }

  std::string own_list_hint() const {
    const Strings names = arch_option_names(shared_.options.project);
    return names.empty() ? "" : fmt::format(". It may take an arch list in {}", some_names(names));
  }

  static Found noting_list(Found found) {
    if (found.approach.gives_list) {
      found.approach.notes.push_back(
          choice_note(Severity::note,
                      fmt::format("the build has no arch list of its own, so cuarch gave it `{}`",
                                  found.outcomes.back().build.setup.archs.value_or("")),
                      "give that of your release with `--archs`"));
    }
    return found;
  }

  Shared& shared_;
  const std::vector<Job>& jobs_;
};

}  // namespace

Found follow(Shared& shared, const std::vector<Job>& jobs, const Approach& approach) {
  Found found{approach, std::vector<Outcome>(jobs.size())};
  std::atomic<size_t> done = 0;
  const auto run_job = [&](size_t index) {
    Job job = jobs[index];
    BuildSetup& setup = job.setup;
    setup.command = approach.way.command;
    setup.switches = approach.switches;
    setup.is_offline = setup.is_offline || approach.is_offline;
    if (setup.is_offline && approach.way.tool == Way::Tool::meson) {
      setup.command += " --wrap-mode=nodownload";
    }
    if (approach.gives_list && !setup.archs) {
      setup.archs = usual_list(shared.facts.toolkit(setup.cuda()));
    }
    shared.options.progress(fmt::format("tracing {} with `{}` ({} of {} done)", setup.label, setup.command,
                                        done.load(), jobs.size()));
    found.outcomes[index] = attempt(shared, job, approach.surroundings);
    ++done;
  };
  // A build waits for its programs much of the time, so a few more than the cores finish sooner.
  constexpr unsigned kFewestAtOnce = 4;
  parallel_for(jobs.size(), run_job, std::max(core_count(), kFewestAtOnce));
  return found;
}

Found search(Shared& shared, const std::vector<Job>& jobs) { return Search(shared, jobs).run(); }

}  // namespace cuarch::trace
